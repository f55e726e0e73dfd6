"""The user's settings for Cargo's registries and mirrors, and what takes their place when the tests run."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from runner.ecosystems.project import table
from runner.ecosystems.user_settings import IndexSettings, user_toml
from runner.formats.loading import dump_json
from runner.host.digests import file_sha256
from runner.host.files import write_atomic

CONFIG = ".cargo/config.toml"
_DOWNLOADED = "replay-downloaded"


def cargo_settings() -> IndexSettings:
    """The tables of the user's configuration that say where crates come from, with the registries' tokens."""
    home = Path(os.environ.get("CARGO_HOME") or "~/.cargo")
    given = user_toml(home / "config", home / "config.toml")
    config = {name: dict(table(given, name)) for name in ("registries", "registry", "source", "http", "net")}
    config["registry"].pop("token", None)  # It publishes to the public registry.
    if any("directory" in table(source) for source in config["source"].values()):
        config["source"] = {}  # Crates in such a folder are never copied to where the tests could read them.
    for name, login in table(
        user_toml(home / "credentials", home / "credentials.toml"), "registries"
    ).items():
        config["registries"][name] = table(config["registries"], name) | table(login)
    kept = {name: settings for name, settings in config.items() if settings}
    return IndexSettings(files={CONFIG: tomli_w.dumps(kept)} if kept else {})


def serve_offline(home: Path, variables: Mapping[str, str]) -> None:
    """Replace set-up's configuration with one that has no token, and takes each crate from what was downloaded.

    Cargo finds a registry's crates by a hash of its address, so they would be lost once a token is taken out of it.
    """
    given = user_toml(home / "config.toml")
    (home / "config.toml").unlink(missing_ok=True)
    indexes = {
        name: each["index"] for name, each in table(given, "registries").items() if "index" in table(each)
    }
    for variable, value in variables.items():
        if found := re.fullmatch(r"CARGO_REGISTRIES_(\w+)_INDEX", variable):
            # The variable stands for either spelling of the name.
            indexes |= dict.fromkeys({found[1].lower(), found[1].lower().replace("_", "-")}, value)
    replaced = {name: each for name, each in table(given, "source").items() if "replace-with" in table(each)}
    if not (indexes or replaced) or not (home / "registry/src").is_dir():
        return
    addresses = {*indexes.values(), *(each["registry"] for each in replaced.values() if "registry" in each)}
    sources: dict[str, Any] = {
        f"replay-{number}": {"registry": address, "replace-with": _DOWNLOADED}
        for number, address in enumerate(sorted(addresses))
    }
    if "crates-io" in replaced:
        sources["crates-io"] = {"replace-with": _DOWNLOADED}
    sources[_DOWNLOADED] = {"directory": f"{home.name}/{_DOWNLOADED}"}
    _link_crates(home)
    registries = {name: {"index": address} for name, address in indexes.items()}
    write_atomic(home / "config.toml", tomli_w.dumps({"registries": registries, "source": sources}).encode())


def _link_crates(home: Path) -> None:
    """Lay out the unpacked crates as `cargo vendor` would."""
    (folder := home / _DOWNLOADED).mkdir()
    for crate in sorted(home.glob("registry/cache/*/*.crate")):
        unpacked = Path("registry/src", crate.parent.name, crate.stem)
        is_inside = (home / unpacked).resolve() == home.resolve() / unpacked
        if is_inside and (home / unpacked).is_dir() and not (folder / crate.stem).exists():
            checksums = dump_json({"files": {}, "package": file_sha256(crate)})
            write_atomic(home / unpacked / ".cargo-checksum.json", checksums)
            (folder / crate.stem).symlink_to(".." / unpacked)
