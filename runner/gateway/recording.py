"""`recording.jsonl.gz`: the body of each request and each whole answer, which is what a rerun needs."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from runner.errors import BadInput
from runner.formats.lenient import Json, mapping
from runner.gateway.exchange import Exchange
from runner.gateway.policy import Admitted
from runner.gateway.spool import MAX_ANSWER_BYTES
from runner.gateway.wires import WIRES

RECORDING = "recording.jsonl.gz"
MAX_RECORDING_BYTES = 512 << 20
"""Before compression."""


class Recorder:
    """Once a limit is passed it records nothing more, and says why in `incomplete`."""

    def __init__(self, path: Path) -> None:
        self._file = gzip.open(path, "wb", compresslevel=1)  # noqa: SIM115 (It lasts as long as the gateway.)
        self._last_asked: Json = {}
        self._last_sent: Json = {}
        self.incomplete: str | None = None

    def request(self, number: int, asked: Admitted, **outcome: object) -> None:
        same, changed = _abridged(asked.body, self._last_asked)
        self._write(number=number, path=asked.wire.path, same=same, request=changed, **outcome)
        self._last_asked = asked.body

    def exchange(self, exchange: Exchange) -> None:
        number, sent = exchange.number, exchange.request
        if exchange.spool.overflowed:
            self.incomplete = self.incomplete or f"an answer is longer than {MAX_ANSWER_BYTES:,} bytes"
        self.request(number, exchange.asked, status=exchange.status, content_type=exchange.content_type)
        if sent.data != exchange.asked.data:
            same, changed = _abridged(sent.body, self._last_sent)
            self._write(number=number, same=same, sent=changed)
            self._last_sent = sent.body
        for piece in exchange.spool.pieces():
            self._write(number=number, answer=_text(piece))

    def denied(self, number: int, reason: str) -> None:
        self._write(number=number, denied=reason)

    def rewritten(self, number: int, answer: bytes) -> None:
        self._write(number=number, rewritten=_text(answer))

    def close(self) -> None:
        with self._file:
            self._file.write(_line(end=True, incomplete=self.incomplete))

    def _write(self, **entry: object) -> None:
        if not self.incomplete:
            line = _line(**entry)
            if self._file.tell() + len(line) > MAX_RECORDING_BYTES - 1000:
                self.incomplete = f"it reached its limit of {MAX_RECORDING_BYTES:,} bytes"
            else:
                self._file.write(line)


def _abridged(body: Json, previous: Json) -> tuple[list[str], Json]:
    """The keys whose value is as in the previous request, and the rest, with each list's repeat only counted.

    Agents send the whole conversation each time, so a full record would grow with its square.
    """
    same = [key for key, value in body.items() if key in previous and previous[key] == value]
    return same, {key: _continued(body[key], previous.get(key)) for key in body if key not in same}


def _continued(value: object, before: object) -> object:
    if not isinstance(value, list) or not isinstance(before, list):
        return value
    pairs = enumerate(zip(value, before, strict=False))
    same = next((index for index, (new, old) in pairs if new != old), min(len(value), len(before)))
    return {"repeated": same, "then": value[same:]} if same else value


def _line(**entry: object) -> bytes:
    return f"{json.dumps(entry)}\n".encode()


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


@dataclass
class Recorded:
    """One request of the agent's, and what came of it."""

    number: int
    request: Admitted
    status: int | None = None
    """None if the request was denied, or the server never answered."""
    content_type: str = ""
    answer: bytes = b""
    denied: str | None = None
    rewritten: bytes | None = None
    """What the agent got in place of the server's answer."""


class _Outcome(BaseModel, strict=True):
    number: int
    status: int | None = None
    content_type: str = ""


class _Incomplete(Exception):
    pass


def read_recording(folder: Path) -> list[Recorded]:
    """A run's exchanges, in the order of their requests. Raises BadInput unless they are whole."""
    try:
        with gzip.open(folder / RECORDING, "rb") as packed:
            return _exchanges(_ended(_entries(packed)))
    except _Incomplete as error:
        why = str(error)
    except FileNotFoundError:
        why = f"the run has no {RECORDING}"
    except EOFError:
        why = "the runner ended before it was closed"
    except (OSError, zlib.error, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        why = "it is damaged"
    raise BadInput(f"The recording is incomplete, so the run cannot be rerun: {why}.")


def _entries(file: gzip.GzipFile) -> Iterator[Json]:
    while line := file.readline(MAX_RECORDING_BYTES + 1 - file.tell()):
        if file.tell() > MAX_RECORDING_BYTES:
            raise _Incomplete(f"it passes the limit of {MAX_RECORDING_BYTES:,} bytes")
        yield mapping(json.loads(line))


def _ended(entries: Iterable[Json]) -> Iterator[Json]:
    for entry in entries:
        if entry.get("incomplete"):
            raise _Incomplete(entry["incomplete"])
        if entry.get("end"):
            return
        yield entry
    raise EOFError


def _exchanges(entries: Iterable[Json]) -> list[Recorded]:
    found: dict[int, Recorded] = {}
    body: Json = {}
    for entry in entries:
        outcome = _Outcome.model_validate(entry)
        if "request" in entry:
            changed = {key: _expanded(value, body.get(key)) for key, value in entry["request"].items()}
            body = {key: body[key] for key in entry["same"]} | changed
            request = Admitted(WIRES[entry["path"]], body, b"", [], False)
            found[outcome.number] = Recorded(outcome.number, request, outcome.status, outcome.content_type)
        recorded = found[outcome.number]
        recorded.answer += entry.get("answer", "").encode(errors="surrogateescape")
        if "rewritten" in entry:
            recorded.rewritten = entry["rewritten"].encode(errors="surrogateescape")
        if "denied" in entry:
            recorded.denied = str(entry["denied"])
    return [found[number] for number in sorted(found)]


def _expanded(value: object, before: object) -> object:
    if isinstance(value, dict) and isinstance(before, list) and value.keys() == {"repeated", "then"}:
        return [*before[: value["repeated"]], *value["then"]]
    return value
