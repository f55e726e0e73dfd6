"""What the page shows of one run, cut to a budget so that a thousand runs still make one usable file."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from runner.errors import STAGES
from runner.evidence.runs import PATCH
from runner.evidence.sources import Sealed
from runner.formats.lenient import Json, mapping, mappings, parsed, string
from runner.formats.loading import MAX_JSON_BYTES
from runner.formats.result import RunResult
from runner.formats.text import dollars, visible
from runner.reports.model import RunRow
from runner.reports.sharing import shareable_reason

_MAX_FAILING = 100
_MAX_STEP_TEXT = 4000


def run_details(run: Sealed, row: RunRow, budget: int, *, hidden_output: bool) -> Json:
    """`budget` is in characters, for each of the diff, the steps and the logs."""
    result, folder = run.result, run.folder
    stop = result.stop if hidden_output else row.stop
    suites = [name for name in ("visible", "hidden") if name in row.failures]
    logs = {"Agent output": "agent"} | {f"Output of the {name} tests": f"tests/{name}" for name in suites}
    withheld = not hidden_output and logs.pop("Output of the hidden tests", None) is not None
    tails = {title: _log(folder / name, budget // 4) for title, name in logs.items()}
    details = {
        **row.model_dump(include={"run_id", "task", "agent", "attempt", "outcome", "started_at", "reviews"}),
        "authority": result.authority,
        "stop": stop and stop.model_dump(),
        "notes": result.remarks(),
        "stages": [[stage, result.stage_seconds.get(stage)] for stage in STAGES],
        "gates": list(_gates(result, min(_MAX_FAILING, budget // 200), hidden_output)),
        "facts": _facts(result),
        "diff": _head(folder / PATCH, budget),
        "steps": list(_steps(folder / "trajectory.json", budget)),
        "logs": {title: text for title, text in tails.items() if text},
        "withheld": withheld,
        "prompt": _head(folder / "prompt.md", budget),
        "identities": _identities(run),
        "probes": _probes(folder / "probes.json"),
    }
    return mapping(_made_visible(details))


def _gates(result: RunResult, listed: int, hidden_output: bool) -> Iterator[Json]:
    for name, gate in result.gates.items():
        yield {
            "name": name,
            "status": gate.status,
            "reason": shareable_reason(gate) if name == "hidden" and not hidden_output else gate.reason,
            "failing": [test[:500] for test in gate.failing[:listed]],
            "more": max(0, len(gate.failing) - listed),
        }


def _facts(result: RunResult) -> dict[str, str]:
    agent, usage = result.agent, result.usage
    facts = {}
    if agent.ended:
        facts["Agent ended"] = agent.ended + ("" if agent.exit_code is None else f", code {agent.exit_code}")
    if agent.model:
        facts["Requests"] = f"{usage.requests:,}, and {usage.refused:,} refused"
        facts["Tool calls"] = f"{usage.tool_calls:,}"
        facts["Tokens"] = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
        facts["Cost"] = dollars(usage.cost_usd)
    if usage.retries:
        facts["Retries"] = f"{usage.retries:,}, taking {usage.retry_seconds:,.1f} s"
    return facts | {"Cleanup": "complete" if result.cleanup.complete else "incomplete"}


def _identities(run: Sealed) -> dict[str, str]:
    """Versions and hashes; the paths would only tell a reader about this machine."""
    result, seen = run.result, run.result.identities
    pins = {"python": seen.interpreter, "launcher": seen.launcher, **seen.tools}
    model = seen.model
    facts = {
        "platform": seen.platform,
        "sandbox": seen.sandbox,
        "model": model and f"{model.name}, digest {model.digest or 'not pinned'}",
        "parameters": model and model.parameters and json.dumps(model.parameters),
        **{name: f"{pin.version}\n{pin.sha256}" for name, pin in pins.items() if pin},
        "protocol": result.protocol,
        "contract": result.contract_digest,
        "task": result.task.digest,
        "scorer": result.task.scorer_digest,
        "environment": result.task.environment_digest,
        "ledger": result.ledger and result.ledger.id,
    }
    return {name: str(value) for name, value in facts.items() if value}


def _probes(path: Path) -> list[list[str]]:
    cells = mappings(_json(path).get("cells"))
    rows = [[string(cell.get(key)) for key in ("profile", "probe", "expected", "status")] for cell in cells]
    details = [string(cell.get("detail")) if cell.get("status") != "pass" else "" for cell in cells]
    return [[*row, detail] for row, detail in zip(rows, details, strict=True)]


def _steps(path: Path, budget: int) -> Iterator[Json]:
    """The trajectory's steps. A long run loses its middle, since the last steps often say why it failed."""
    steps = mappings(_json(path).get("steps"))
    kept = max(2, budget // 600)
    limit = min(_MAX_STEP_TEXT, budget // (3 * max(1, min(len(steps), kept))))
    for number, step in enumerate(steps, 1):
        if number <= kept // 2 or number > len(steps) - kept // 2:
            parts = [[kind, _clip(text, limit)] for kind, text in _parts(step) if text]
            yield {"number": number, "source": string(step.get("source")), "parts": parts[:20]}


def _parts(step: Json) -> Iterator[tuple[str, str]]:
    yield "reasoning", string(step.get("reasoning_content"))
    yield "message", string(step.get("message"))
    for call in mappings(step.get("tool_calls")):
        arguments = mapping(call.get("arguments")).values()
        words = (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in arguments
        )
        yield "call", f"{string(call.get('function_name'))}: {' '.join(words)}"
    for result in mappings(mapping(step.get("observation")).get("results")):
        yield "result", string(result.get("content"))
    yield "failure", string(mapping(step.get("extra")).get("failure"))


def _json(path: Path) -> Json:
    return parsed(path.read_bytes()) if path.is_file() and path.stat().st_size <= MAX_JSON_BYTES else {}


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters]"


def _head(path: Path, limit: int) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        data = file.read(limit)
    rest = path.stat().st_size - len(data)
    return _text(data) + (f"\n[{rest:,} more bytes are in {path.name}]" if rest else "")


def _log(stem: Path, limit: int) -> str:
    tails = []
    for path in filter(Path.is_file, (stem.with_suffix(".stdout"), stem.with_suffix(".stderr"))):
        with path.open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - limit))
            tails.append(
                (f"[{start:,} earlier bytes are in {path.name}]\n" if start else "") + _text(file.read())
            )
    return "\n".join(tail.rstrip() for tail in tails if tail.strip())


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace").replace("\r\n", "\n")


def _made_visible(value: object) -> object:
    if isinstance(value, dict):
        return {visible(key): _made_visible(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_made_visible, value))
    return visible(value) if isinstance(value, str) else value
