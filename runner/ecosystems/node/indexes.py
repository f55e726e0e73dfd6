"""The user's settings for the registries of npm, pnpm, Yarn and Bun."""

import os
import re

import tomli_w
import yaml

from runner.ecosystems.project import table
from runner.ecosystems.user_settings import IndexSettings, user_text, user_toml, xdg_config
from runner.errors import BadInput

_VARIABLE = re.compile(r"(?<!\\)\$\{(\w+)(\?|:?-([^}]*))?\}")
_OF_REGISTRIES = re.compile(r"registry|proxy|cafile|strict-ssl|_auth|username|password", re.IGNORECASE)
_YARN_KEYS = re.compile(
    r"npm(Auth|AlwaysAuth|Registr|Scopes).*|https?\w+|caFilePath|networkSettings"
    r"|unsafeHttpWhitelist|enableStrictSsl"
)


def node_settings() -> IndexSettings:
    """Each manager's file from the home folder, with the variables that it names filled in."""
    chosen = os.environ.get("NPM_CONFIG_USERCONFIG") or os.environ.get("npm_config_userconfig")  # noqa: SIM112
    npmrc = _expanded(user_text(chosen or "~/.npmrc"))
    pnpm = _registry_lines(user_text(xdg_config() / "pnpm/rc", "~/Library/Preferences/pnpm/rc"))
    files = {
        ".npmrc": npmrc + "\n" + _expanded(pnpm) if pnpm else npmrc,
        ".yarnrc": _registry_lines(user_text("~/.yarnrc")),
        ".yarnrc.yml": _yarn_settings(npmrc),
        ".bunfig.toml": _bun_settings(),
    }
    return IndexSettings(files={name: text for name, text in files.items() if text})


def _expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        return os.environ.get(found[1]) or ((found[3] or "") if found[2] else found[0])

    return _VARIABLE.sub(value, text)


def _registry_lines(text: str) -> str:
    """The other lines may name a program or a folder that set-up cannot reach."""
    return "".join(f"{line}\n" for line in text.splitlines() if _OF_REGISTRIES.search(line))


def _yarn_settings(npmrc: str) -> str:
    """Those of Yarn 2 and later. It does not read npm's registry, which serves unless Yarn is given another."""
    try:
        given = table(yaml.safe_load(_expanded(user_text("~/.yarnrc.yml"))))
    except yaml.YAMLError:
        raise BadInput("~/.yarnrc.yml is not valid YAML. `yarn config` shows where.") from None
    settings = {key: value for key, value in given.items() if _YARN_KEYS.fullmatch(str(key))}
    in_file = re.search(r"""(?m)^[ \t]*registry[ \t]*=[ \t]*["']?([^\s"']+)""", npmrc)
    in_variable = os.environ.get("NPM_CONFIG_REGISTRY") or os.environ.get("npm_config_registry")  # noqa: SIM112
    if registry := in_variable or (in_file and in_file[1]):
        settings.setdefault("npmRegistryServer", registry)
    return yaml.safe_dump(settings) if settings else ""


def _bun_settings() -> str:
    given = table(user_toml(xdg_config() / ".bunfig.toml", "~/.bunfig.toml"), "install")
    kept = {key: given[key] for key in ("registry", "scopes", "cafile", "ca") if key in given}
    return os.path.expandvars(tomli_w.dumps({"install": kept})) if kept else ""
