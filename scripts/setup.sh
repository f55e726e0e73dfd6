# Sourced by the other scripts: gets the system's programs, and makes .venv in the checkout.
set -eu
cd "$(dirname "$0")/.."

say() { printf '%s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null 2>&1; }

# Installs Debian packages, if this user may.
apt_install() {
  [ $# -gt 0 ] || return 0
  has apt-get || return 1
  sudo=
  if [ "$(id -u)" != 0 ]; then
    has sudo && { sudo -n true 2>/dev/null || [ -t 0 ]; } || return 1
    sudo=sudo
  fi
  say "Installing system packages: $*"
  { $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"; } >&2
}

# Stops, and names the packages that are missing.
lacking() {
  say "These are needed, and could not be installed from here: $*"
  if has apt-get; then say "  sudo apt-get update && sudo apt-get install -y $*"; fi
  exit 1
}

own_apt() { apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Debug::NoLocking=1 "$@"; }

# Unpacks a Debian package, and those that it needs and the system lacks, in .venv/debian. Any user can.
apt_unpack() {
  has apt-get || return 1
  say "Unpacking $1 in .venv/debian"
  state="$PWD/.venv/apt"
  mkdir -p "$state/lists/partial" "$state/archives/partial"
  {
    { [ -e "$state/updated" ] || { own_apt update && : > "$state/updated"; }; } &&
      own_apt install -y --download-only --reinstall --no-install-recommends "$1"
  } >> .venv/apt.log 2>&1 || { tail -n 3 .venv/apt.log >&2; return 1; }
  for archive in "$state"/archives/*.deb; do dpkg-deb -x "$archive" .venv/debian || return 1; done
}

# Usage: provide PROGRAM DEBIAN_PACKAGE CONDA_PACKAGE. Puts it in .venv/bin, where replay looks after PATH.
provide() {
  if has "$1" || [ -x ".venv/bin/$1" ]; then return 0; fi
  if apt_unpack "$2"; then
    if ".venv/debian/usr/bin/$1" --version >/dev/null 2>&1; then
      ln -sf "../debian/usr/bin/$1" ".venv/bin/$1"
      return 0
    fi
    triplet="$(uname -m)-linux-gnu"
    cat > ".venv/bin/$1" <<END
#!/bin/sh
root=\${0%/*}/../debian
LD_LIBRARY_PATH="\$root/usr/lib/$triplet:\$root/lib/$triplet" exec "\$root/usr/bin/$1" "\$@"
END
    chmod +x ".venv/bin/$1"
    return 0
  fi
  for conda in micromamba mamba conda; do
    if has $conda && $conda create -y -q -p "$PWD/.venv/conda-$1" --override-channels -c conda-forge "$3" >&2; then
      ln -sf "../conda-$1/bin/$1" ".venv/bin/$1"
      return 0
    fi
  done
  return 1
}

find_python() {
  for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return 0
  done
  return 1
}
has_ensurepip() { "$python" -c 'import ensurepip' 2>/dev/null; }

make_venv() {
  folder=.venv
  # iCloud hides the files of a synced .venv, and Python then skips the one that finds this checkout.
  if [ -L .venv ] || { [ "$(uname)" = Darwin ] && [ ! -e .venv ]; }; then
    folder=venv.nosync
    [ -L .venv ] || ln -s $folder .venv
  fi
  if has_ensurepip; then "$python" -m venv $folder; else "$python" -m venv --without-pip $folder; fi
}

# Installs into .venv, with another installer where Python came without its own.
pip_install() {
  if [ -x .venv/bin/pip ]; then
    .venv/bin/python -m pip install "$@"
  elif has uv; then
    uv pip install --python .venv/bin/python "$@"
  elif "$python" -m pip --python .venv/bin/python --version >/dev/null 2>&1; then
    "$python" -m pip --python .venv/bin/python install "$@"
  else
    apt_unpack python3-pip-whl || lacking "$venv_package"
    .venv/bin/python "$(echo .venv/debian/usr/share/python-wheels/pip-*.whl)/pip" install pip "$@"
  fi
}

# Usage: set_up [EXTRA]
set_up() {
  if ! find_python && has brew; then
    say "Installing python@3.13 with Homebrew"
    brew install python@3.13 >&2
  fi
  find_python || { say "Python 3.11 or later is needed. Install it, or name it in PYTHON."; exit 1; }
  venv_package=$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')

  wanted="$(cksum < pyproject.toml) $PWD"
  stamp=".venv/installed${1:+-$1}"
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    if [ "$(uname)" = Linux ]; then
      packages=
      has bwrap || packages="$packages bubblewrap"
      has bsdtar || packages="$packages libarchive-tools"
      has_ensurepip || packages="$packages $venv_package"
      # shellcheck disable=SC2086
      apt_install $packages || say "Not installed for the whole system:$packages. Trying without that."
    fi
    make_venv
    if [ "$(uname)" = Linux ]; then
      provide bwrap bubblewrap bubblewrap || say "There is no bubblewrap, so replay will try Landlock."
      provide bsdtar libarchive-tools libarchive || lacking libarchive-tools
    fi
    say "Installing replay-runner${1:+[$1]} into .venv"
    (pip_install --quiet --editable ".${1:+[$1]}") > .venv/install.log 2>&1 || { cat .venv/install.log >&2; exit 1; }
    rm -rf .venv/apt
    printf '%s\n' "$wanted" > "$stamp"
  fi
  # An editable install is not compiled, and under PYTHONDONTWRITEBYTECODE it never would be.
  .venv/bin/python -m compileall -q runner
}
