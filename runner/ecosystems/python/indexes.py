"""The indexes of pip, uv and Poetry, as settings for uv, which installs for all three."""

import configparser
import contextlib
import os
import re
from collections.abc import Mapping
from typing import Any

import tomli_w

from runner.ecosystems.project import Project, table
from runner.ecosystems.user_settings import IndexSettings, native_config, user_toml, xdg_config
from runner.formats.lenient import mappings

_PIP_FILES = (
    "/etc/xdg/pip/pip.conf",
    "/etc/pip.conf",
    "/Library/Application Support/pip/pip.conf",
    "~/.pip/pip.conf",
    "~/.config/pip/pip.conf",
    "~/Library/Application Support/pip/pip.conf",
)
_UV_KEYS = (
    "index", "index-url", "extra-index-url", "index-strategy", "find-links", "no-index",
    "allow-insecure-host", "native-tls", "system-certs", "http-proxy", "https-proxy", "no-proxy",
)  # fmt: skip
_UV_FOR_PIP = {
    "PIP_INDEX_URL": ["UV_DEFAULT_INDEX"],
    "PIP_EXTRA_INDEX_URL": ["UV_INDEX"],
    "PIP_TRUSTED_HOST": ["UV_INSECURE_HOST"],
    "PIP_CERT": ["SSL_CERT_FILE"],
    "PIP_CLIENT_CERT": ["SSL_CLIENT_CERT"],
    "PIP_PROXY": ["HTTP_PROXY", "HTTPS_PROXY"],
}
_UV_FILE = ".config/uv/uv.toml"


def python_settings(project: Project) -> IndexSettings:
    """pip's settings as variables, and a `uv.toml` with the user's indexes after those of a Poetry project."""
    variables = _pip_settings()
    given = user_toml(os.environ.get("UV_CONFIG_FILE"), xdg_config() / "uv/uv.toml", "/etc/uv/uv.toml")
    config = {key: given[key] for key in _UV_KEYS if key in given}
    if for_pip := {key: value for key, value in table(given, "pip").items() if key in _UV_KEYS}:
        config["pip"] = for_pip
    if sources := _poetry_sources(project):
        config["index"] = [*sources, *mappings(config.get("index"))]
        variables["UV_INDEX_STRATEGY"] = "first-index"  # A name that a source has is asked of no later index.
        for source in sources:
            variables |= _poetry_login(source["name"])
    defaults = [each.get("url") for each in mappings(config.get("index")) if each.get("default")]
    defaults += [config.get("index-url"), for_pip.get("index-url")]
    # Otherwise pip's index would take its place, since a variable counts for more than a file.
    if default := next(filter(None, defaults), None):
        name = next(
            (each.get("name") for each in mappings(config.get("index")) if each.get("url") == default), None
        )
        variables["UV_DEFAULT_INDEX"] = f"{name}={default}" if name else str(default)
    return IndexSettings(variables, {_UV_FILE: tomli_w.dumps(config)} if config else {})


def uv_settings(variables: Mapping[str, str], dated: bool) -> dict[str, str]:
    """uv's variables for the user's pip settings, which it does not read."""
    found = {
        name: variables[key] for key, names in _UV_FOR_PIP.items() if variables.get(key) for name in names
    }
    if "UV_INDEX" in found:
        found["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # As pip chooses.
    offline = variables.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on")
    if offline:
        found["UV_OFFLINE"] = "1"
    # Loose files have no date, so they would displace the releases of the commit's time.
    if (links := variables.get("PIP_FIND_LINKS")) and (offline or not dated):
        found["UV_FIND_LINKS"] = links if os.path.isdir(links) else ",".join(links.split())
    return found


def _pip_settings() -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None)
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return {}
    for name in (*_PIP_FILES, xdg_config() / "pip/pip.conf", chosen):
        with contextlib.suppress(configparser.Error, UnicodeDecodeError):
            parser.read(os.path.expanduser(name))
    return {
        f"PIP_{key.upper().replace('-', '_')}": " ".join(value.split())
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }


def _poetry_sources(project: Project) -> list[dict[str, Any]]:
    """The sources other than the public index from which the project takes packages, as uv's indexes."""
    poetry = table(project.toml("pyproject.toml"), "tool", "poetry")
    locked = mappings(project.toml("poetry.lock").get("package")) if poetry.get("source") else []
    used = {table(package, "source").get("reference") for package in locked}
    groups = [poetry, *table(poetry, "group").values()]
    wanted = [*table(poetry, "dev-dependencies").values()]
    wanted += (each for group in groups for each in table(group, "dependencies").values())
    used |= {table(each).get("source") for each in wanted}
    sources = []
    for source in mappings(poetry.get("source")):
        name, url, priority = str(source.get("name")), str(source.get("url", "")), source.get("priority")
        is_public = not url or re.match(r"https://pypi\.(python\.)?org/", url)
        if not is_public and (name in used or not (locked or priority == "explicit")):
            is_default = priority == "default" or source.get("default") is True
            sources.append({"name": name, "url": url, "default": is_default})
    return sources


def _poetry_login(source: str) -> dict[str, str]:
    """uv's variables for the login that Poetry has for a source, in its own variables or in `auth.toml`."""
    folder = os.environ.get("POETRY_CONFIG_DIR") or native_config() / "pypoetry"
    stored = table(user_toml(os.path.join(folder, "auth.toml")), "http-basic", source)
    name = re.sub(r"\W", "_", source).upper()
    login = {
        part: os.environ.get(f"POETRY_HTTP_BASIC_{name}_{part}") or stored.get(part.lower())
        for part in ("USERNAME", "PASSWORD")
    }
    return {f"UV_INDEX_{name}_{part}": str(value) for part, value in login.items() if value}
