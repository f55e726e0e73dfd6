"""Keeps one copy of each part that many runs have in common, such as a contract's profiles."""

import hashlib
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

T = TypeVar("T")


class Interner:
    """What it returns is shared, and so must not be changed."""

    def __init__(self) -> None:
        self._known: dict[bytes, Any] = {}

    def intern(self, value: T) -> T:
        if not isinstance(value, BaseModel | list | dict):
            return value
        key = hashlib.sha256(type(value).__name__.encode() + to_json(value)).digest()
        if key not in self._known:
            self._known[key] = value
            if isinstance(value, BaseModel):
                self.intern_parts(value)
            elif isinstance(value, list):
                value[:] = map(self.intern, value)
        return self._known[key]  # type: ignore[no-any-return]

    def intern_parts(self, record: BaseModel) -> None:
        """For a record that is itself unique."""
        vars(record).update({name: self.intern(part) for name, part in vars(record).items()})
