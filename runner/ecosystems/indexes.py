"""The user's package-index settings, carried into the set-up sandbox and no other."""

import configparser
import contextlib
import os
import re
from pathlib import Path
from urllib.parse import unquote

_PASSED = re.compile(
    r"(PIP|UV|NPM_CONFIG|COREPACK)_\w+|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)"
    r"|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO",
    re.IGNORECASE,
)
# These would send an install somewhere other than the environment.
_LOCAL = re.compile(r"(PIP|UV|NPM_CONFIG)_(USER|TARGET|PREFIX|ROOT|GLOBAL|CACHE|CACHE_DIR|PYTHON|LOG)", re.I)
_PIP_FILES = (
    "/etc/xdg/pip/pip.conf",
    "/etc/pip.conf",
    "/Library/Application Support/pip/pip.conf",
    "~/.pip/pip.conf",
    "~/.config/pip/pip.conf",
    "~/Library/Application Support/pip/pip.conf",
)


def index_settings() -> tuple[dict[str, str], list[Path]]:
    """Variables for pip and npm, and the files and folders that they name."""
    parser = configparser.ConfigParser(interpolation=None)
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    for name in () if chosen == os.devnull else (*_PIP_FILES, chosen):
        with contextlib.suppress(configparser.Error, UnicodeDecodeError):
            parser.read(os.path.expanduser(name))
    variables = {
        f"PIP_{key.upper().replace('-', '_')}": " ".join(value.split())
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    if (npmrc := Path.home() / ".npmrc").is_file():
        variables["NPM_CONFIG_USERCONFIG"] = str(npmrc)
    variables |= {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    variables = {name: value for name, value in variables.items() if not _LOCAL.fullmatch(name)}
    words = (
        unquote(word.removeprefix("file://"))
        for value in variables.values()
        for word in (value, *value.split())
    )
    # Not devices: PIP_CONFIG_FILE is often /dev/null, which must stay the sandbox's own.
    paths = (Path(word) for word in words if word.startswith("/"))
    return variables, [_with_files(path) for path in paths if os.path.isfile(path) or os.path.isdir(path)]


def _with_files(path: Path) -> Path:
    """The pages of a local index, `simple/`, link to files that lie beside that folder."""
    return path.parent if path.name == "simple" and not Path.home().is_relative_to(path.parent) else path
