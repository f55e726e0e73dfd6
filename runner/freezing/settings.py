"""Lays the options that a caller gave over those in the repository's `replay.toml`."""

from pathlib import Path
from typing import Any

from runner.errors import BadInput
from runner.formats.loading import parse_toml, read_text, user_path, validate
from runner.formats.options import OptionsT
from runner.formats.prompts import read_prompts
from runner.formats.settings import SETTINGS, Settings
from runner.formats.task_options import WalkOptions
from runner.host.waiting import Progress, no_progress


def with_settings(repository: Path, options: OptionsT, progress: Progress = no_progress) -> OptionsT:
    """The same record, with the repository's value for each option that the caller did not give."""
    kind, given = type(options), options.given()
    kept = _read(repository / SETTINGS, progress)
    if any(given.get(name) for name in WalkOptions.model_fields):
        kept = {name: value for name, value in kept.items() if name not in WalkOptions.model_fields}
    else:
        given = {name: value for name, value in given.items() if name not in WalkOptions.model_fields}
    return kind.of({name: value for name, value in kept.items() if name in kind.model_fields} | given)


def _read(path: Path, progress: Progress) -> dict[str, Any]:
    if not path.is_file():
        return {}
    data = parse_toml(read_text(path), path)
    table = data.pop("mine") if isinstance(data.get("mine"), dict) else {}
    if twice := sorted(data.keys() & table.keys()):
        raise BadInput(f"{path} gives `{twice[0]}` twice: at the top and under [mine].")
    settings = validate(Settings, data | table, path).given()
    settings.pop("format", None)
    progress(f"Taking {', '.join(settings) or 'nothing'} from {path}")
    if "prompts" in settings:
        if not (file := user_path(settings["prompts"], path.parent)).is_relative_to(path.parent):
            raise BadInput(f"{path}: `prompts` leads out of {path.parent}.")
        settings["prompts"] = read_prompts(file)
    return settings
