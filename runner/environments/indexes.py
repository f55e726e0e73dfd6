"""The user's package-index settings, carried into the set-up sandbox and no other."""

import contextlib
import os
import re
from pathlib import Path
from urllib.parse import unquote

from runner.ecosystems import INSTALLER_PREFIXES, index_variables
from runner.environments.tokens import Tokens

_INSTALLERS = "|".join(INSTALLER_PREFIXES)
_PASSED = re.compile(
    rf"({_INSTALLERS})_\w+|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)"
    r"|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO",
    re.IGNORECASE,
)
# These would send an install somewhere other than the environment.
_LOCAL = re.compile(rf"({_INSTALLERS})_(USER|TARGET|PREFIX|ROOT|GLOBAL|CACHE|CACHE_DIR|PYTHON|LOG)", re.I)
_CERTIFICATE = re.compile(r"-----BEGIN.*?-----END", re.DOTALL)
_MAX_SETTINGS_BYTES = 1 << 20


def index_settings() -> tuple[dict[str, str], list[Path]]:
    """Variables for the installers, and the files and folders that they name."""
    variables = index_variables()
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


def index_tokens() -> Tokens:
    """The tokens in the settings that set-up gets, and in those with which runtimes are installed."""
    variables, paths = index_settings()
    variables |= {name: value for name, value in os.environ.items() if name.startswith(("CONDA_", "MAMBA_"))}
    # A proxy's address may lack its scheme.
    settings = [
        f"{name}=//{value}" if name.upper().endswith("_PROXY") and "//" not in value else f"{name}={value}"
        for name, value in variables.items()
    ]
    for path in (*paths, Path.home() / ".condarc", Path.home() / ".mambarc"):
        with contextlib.suppress(OSError):
            if path.stat().st_size <= _MAX_SETTINGS_BYTES:
                text = path.read_text(errors="replace")
                settings.append(os.path.expandvars(_CERTIFICATE.sub("", text)))
    return Tokens(settings)


def _with_files(path: Path) -> Path:
    """The folder to grant for a path. A local index, `simple/`, links to files that lie beside it."""
    return path.parent if path.name == "simple" and not Path.home().is_relative_to(path.parent) else path
