"""A run's trajectory and logs, as a reader sees it."""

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
