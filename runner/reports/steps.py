"""A run's trajectory and logs, as a reader sees it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.formats.lenient import Json, mapping, mappings, parsed, string
from runner.formats.loading import MAX_JSON_BYTES
from runner.formats.text import call_words
from runner.reports.redact import hide_sandbox_paths

_MAX_STEP_TEXT = 4000
_MAX_PARTS = 20


def read_document(path: Path) -> Json:
    return parsed(path.read_bytes()) if path.is_file() and path.stat().st_size <= MAX_JSON_BYTES else {}


def read_steps(run: Path) -> list[Json]:
    return mappings(read_document(run / "trajectory.json").get("steps"))


def shown_steps(steps: Sequence[Json], budget: int) -> Iterator[Json]:
    """The steps within a budget. A long run, step or text loses its middle, since the end often says why it failed."""
    kept = max(2, budget // 600)
    limit = min(_MAX_STEP_TEXT, budget // (3 * max(1, min(len(steps), kept))))
    for number, step in enumerate(steps, 1):
        if number <= kept // 2 or number > len(steps) - kept // 2:
            parts = [[kind, clip(text, limit)] for kind, text in _parts(step) if text]
            if (cut := len(parts) - _MAX_PARTS) > 0:
                notice = ["caution", f"{cut:,} more parts of this step are only in trajectory.json."]
                parts[_MAX_PARTS // 2 : -_MAX_PARTS // 2] = [notice]
            yield {"number": number, "source": string(step.get("source")), "parts": parts}


def last_words(steps: Sequence[Json]) -> str:
    """The last that the model said, as opposed to did."""
    said = (string(step.get("message")).strip() for step in reversed(steps) if step.get("source") == "agent")
    return next(filter(None, said), "")


def log_end(stem: Path, limit: int) -> str:
    """The last `limit` bytes of each of a command's two streams."""
    tails = []
    for path in filter(Path.is_file, (stem.with_suffix(".stdout"), stem.with_suffix(".stderr"))):
        with path.open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - limit))
            data = file.read(limit)
        # A line that is cut is dropped, since it could hold the half of a path.
        cut = data.rstrip().find(b"\n") + 1 if start else 0
        notice = f"[{start + cut:,} earlier bytes are in {path.name}]\n" if start else ""
        tails.append(notice + as_text(data[cut:]))
    return "\n".join(tail.rstrip() for tail in tails if tail.strip())


def as_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace").replace("\r\n", "\n")


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    text = hide_sandbox_paths(text)  # A path that is cut in two could not be told afterwards.
    half = limit // 2
    if len(text) <= limit:
        return text
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out]\n{text[len(text) - half :]}"


def _parts(step: Json) -> Iterator[tuple[str, str]]:
    yield "reasoning", string(step.get("reasoning_content"))
    yield "message", string(step.get("message"))
    for call in mappings(step.get("tool_calls")):
        yield "call", call_words(call)
    for result in mappings(mapping(step.get("observation")).get("results")):
        yield "result", string(result.get("content"))
    yield "failure", string(mapping(step.get("extra")).get("failure"))
