"""`import.json`: what became of each record, so that one bad record neither stops the rest nor goes unseen."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from pydantic import BaseModel, Field

from runner.errors import BadInput, Refused
from runner.formats.base import Record, Stored
from runner.formats.lenient import Json, string
from runner.formats.loading import printable, validate
from runner.formats.result import Outcome

IMPORT_FILE = "import.json"

M = TypeVar("M", bound=BaseModel)


class Imported(Record):
    instance_id: str
    path: str
    model: str | None = None
    outcome: Outcome | None = None
    notes: list[str] = Field(default_factory=list)


class Skipped(Record):
    instance_id: str
    code: str
    reason: str


class ImportLog(Stored):
    imported: list[Imported] = Field(default_factory=list)
    skipped: list[Skipped] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)

    def skip(self, instance_id: str, error: BadInput) -> None:
        code, reason = (
            (error.code, error.message) if isinstance(error, Refused) else ("bad-record", str(error))
        )
        self.skipped.append(Skipped(instance_id=printable(instance_id), code=code, reason=printable(reason)))


def each_valid(
    model: type[M], records: Sequence[Json], log: ImportLog, key: Callable[[M], Hashable]
) -> Iterator[tuple[str, M]]:
    """Each valid record that repeats no earlier `key`, with its place in words. The others go to the log."""
    seen = set()
    for number, record in enumerate(records, 1):
        try:
            valid = validate(model, record, f"Record {number}")
            if key(valid) in seen:
                raise Refused("duplicate", f"Record {number} repeats an earlier one, which stands.")
        except BadInput as error:
            log.skip(string(record.get("instance_id"))[:200] or f"record {number}", error)
            continue
        seen.add(key(valid))
        yield f"{number} of {len(records)}", valid
