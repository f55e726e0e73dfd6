"""SWE-bench's records, read from JSON Lines, a JSON list, an object keyed by id, or Parquet."""

import importlib
import json
import re
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from runner.errors import BadInput
from runner.formats.base import Positive, Record
from runner.formats.lenient import Json
from runner.formats.loading import decode, parse_json, read_bytes

MAX_FILE_BYTES = 512 << 20


def _listed(value: object) -> object:
    return parse_json(value or "[]", "A list of tests") if isinstance(value, str) else value or []


TestIds = Annotated[list[str], BeforeValidator(_listed)]
InstanceId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+-]{0,119}$")]
"""It becomes a folder's name."""


class Foreign(BaseModel):
    """Another tool's record, whose further keys are ignored."""

    model_config = ConfigDict(extra="ignore", protected_namespaces=())


class TaskRecipe(Record):
    """An exported instance's key `replay`: what SWE-bench keeps in its images, and the task's scope."""

    setup: str | None = None
    test: str | None = None
    subdir: str = ""
    tools: list[str] = Field(default_factory=list)
    allow: list[str] = Field(default_factory=list)
    protect: list[str] = Field(default_factory=list)
    test_paths: list[str] = Field(default_factory=list)
    local_ports: bool = False
    test_timeout_seconds: Positive = 600
    bundled: bool = False
    as_of: str | None = None
    test_files: list[str] | None = None
    setup_patch: str = ""
    """The changes to dependency files that set-up needs."""


class Instance(Foreign):
    instance_id: InstanceId
    repo: str = ""
    base_commit: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{7,40}$")]
    patch: str
    test_patch: str
    problem_statement: str
    created_at: str | int | None = None
    FAIL_TO_PASS: TestIds = Field(default_factory=list)
    PASS_TO_PASS: TestIds = Field(default_factory=list)
    replay: TaskRecipe | None = None


class Prediction(Foreign):
    instance_id: InstanceId
    model_name_or_path: Annotated[str, Field(min_length=1, max_length=500)]
    model_patch: str | None


def read_records(path: Path) -> list[Json]:
    data = read_bytes(path, MAX_FILE_BYTES)
    if data.startswith(b"PAR1"):
        return _parquet_records(path, data)
    text = decode(data, path)
    # Only a line feed ends a record: JSON lets other line separators stand in a string.
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if lines and re.fullmatch(r"\{.*\}", lines[0][1].strip()):
        documents = [parse_json(line, f"{path}, line {number},") for number, line in lines]
    else:
        documents = [parse_json(text, path)] if lines else []
    records = [record for document in documents for record in _records_in(document)]
    if not records or not all(isinstance(record, dict) for record in records):
        raise BadInput(f"{path} must hold instances or predictions, each a JSON object.")
    return [record for record in records if isinstance(record, dict)]


def is_prediction(record: Json) -> bool:
    return "model_patch" in record or "model_name_or_path" in record


def patch_bytes(text: str) -> bytes:
    """A patch's bytes. Those that are not UTF-8 travel through JSON as Python's escaped surrogates."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def patch_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _records_in(document: object) -> list[object]:
    if isinstance(document, dict) and all(isinstance(value, dict) for value in document.values()):
        return [{"instance_id": key, **value} for key, value in document.items()]
    return document if isinstance(document, list) else [document]


def _parquet_records(path: Path, data: bytes) -> list[Json]:
    if find_spec("pyarrow") is None:
        raise BadInput(f"{path} is Parquet. Install replay-runner[parquet], or convert it to JSON Lines.")
    parquet, arrow = map(importlib.import_module, ("pyarrow.parquet", "pyarrow"))
    try:
        file = parquet.ParquetFile(arrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MAX_FILE_BYTES:
            raise BadInput(f"{path} expands to more than the limit of {MAX_FILE_BYTES:,} bytes.")
        records: list[Json] = json.loads(json.dumps(file.read().to_pylist(), default=str))
    except (arrow.ArrowException, OSError) as error:
        raise BadInput(f"{path} is not a whole Parquet file: {error}") from None
    return records


def changed_lines(*patches: bytes) -> tuple[Counter[bytes], Counter[bytes]]:
    """The lines that patches add and those that they remove, however the diffs are laid out."""
    lines = [
        line for patch in patches for line in patch.splitlines() if not line.startswith((b"+++ ", b"--- "))
    ]
    added = Counter(line[1:] for line in lines if line.startswith(b"+"))
    removed = Counter(line[1:] for line in lines if line.startswith(b"-"))
    return added - removed, removed - added
