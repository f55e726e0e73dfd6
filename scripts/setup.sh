# Sourced by the other scripts: installs the system packages, and makes .venv in the checkout.
set -eu
cd "$(dirname "$0")/.."

say() { printf '%s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null 2>&1; }

# Installs Debian packages, or says how.
apt_install() {
  [ $# -gt 0 ] || return 0
  has apt-get || { say "Install these with your package manager, then run this again: $*"; exit 1; }
  sudo=
  if [ "$(id -u)" != 0 ]; then
    if has sudo && { sudo -n true 2>/dev/null || [ -t 0 ]; }; then sudo=sudo; else sudo=none; fi
  fi
  say "Installing system packages: $*"
  if [ "$sudo" = none ] || ! { $sudo apt-get update -qq &&
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"; } >&2; then
    say "That could not be done from here. Run this, then try again:"
    say "  sudo apt-get update && sudo apt-get install -y $*"
    exit 1
  fi
}

find_python() {
  for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return 0
  done
  return 1
}

# Usage: set_up [EXTRA]
set_up() {
  if ! find_python && has brew; then
    say "Installing python@3.13 with Homebrew"
    brew install python@3.13 >&2
  fi
  find_python || { say "Python 3.11 or later is needed. Install it, or name it in PYTHON."; exit 1; }

  if [ "$(uname)" = Linux ]; then
    packages=
    has bwrap || packages="$packages bubblewrap"
    has bsdtar || packages="$packages libarchive-tools"
    "$python" -c 'import ensurepip' 2>/dev/null ||
      packages="$packages $("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
    # shellcheck disable=SC2086
    apt_install $packages
  fi

  wanted="$(cksum < pyproject.toml) $PWD"
  stamp=".venv/installed${1:+-$1}"
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    say "Installing replay-runner${1:+[$1]} into .venv"
    "$python" -m venv .venv
    .venv/bin/python -m pip install --quiet --editable ".${1:+[$1]}" > .venv/install.log 2>&1 ||
      { cat .venv/install.log >&2; exit 1; }
    printf '%s\n' "$wanted" > "$stamp"
  fi
  # An editable install is not compiled, and under PYTHONDONTWRITEBYTECODE it never would be.
  .venv/bin/python -m compileall -q runner
}
