"""Lays the options that a caller gave over those in the repository's `replay.toml`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.errors import BadInput
from runner.formats.loading import parse_toml, read_text, user_path, validate
from runner.formats.settings import SETTINGS, Settings
from runner.freezing.mine import Selection
from runner.freezing.options import FreezeOptions
from runner.host.waiting import Progress, no_progress
from runner.review.messages import read_prompts

_SELECTING = {field.name for field in dataclasses.fields(Selection)}


def mining_options(
    repository: Path, given: Mapping[str, Any], progress: Progress = no_progress
) -> tuple[FreezeOptions, Selection]:
    """`given` holds fields of both results. One that is None was not given."""
    typed = {name: value for name, value in given.items() if value is not None}
    kept = _read(repository / SETTINGS, progress)
    if typed.keys() & {"revisions", "commits"}:
        kept = {name: value for name, value in kept.items() if name not in ("revisions", "commits")}
    chosen = kept | typed
    return (
        FreezeOptions(**{name: value for name, value in chosen.items() if name not in _SELECTING}),
        Selection(**{name: value for name, value in chosen.items() if name in _SELECTING}),
    )


def _read(path: Path, progress: Progress) -> dict[str, Any]:
    if not path.is_file():
        return {}
    data = parse_toml(read_text(path), path)
    table = data.pop("mine") if isinstance(data.get("mine"), dict) else {}
    if twice := sorted(data.keys() & table.keys()):
        raise BadInput(f"{path} gives `{twice[0]}` twice: at the top and under [mine].")
    settings = validate(Settings, data | table, path).model_dump(exclude={"format"}, exclude_none=True)
    progress(f"Taking {', '.join(settings) or 'nothing'} from {path}")
    if "prompts" in settings:
        if not (file := user_path(settings["prompts"], path.parent)).is_relative_to(path.parent):
            raise BadInput(f"{path}: `prompts` leads out of {path.parent}.")
        settings["prompts"] = read_prompts(file)
    return {name: value for name, value in settings.items() if value != []}
