"""One version of a changed file: its tokens, and what its syntax tree says of them. Offsets count characters."""

import bisect
import itertools
import re
from collections.abc import Collection, Iterable
from functools import cached_property

from runner.ecosystems import ecosystem_of, parse_source
from runner.ecosystems.syntax import Condition, Definition, Source, Usage
from runner.ecosystems.tokens import Token, lexed_tokens, parsed_tokens

# Without a grammar, a line is judged by its first word.
_IMPORT_WORDS = frozenset({"import", "require", "require_relative", "use", "include", "package"})
_INERT_WORDS = _IMPORT_WORDS | {"assert", "log", "logger"}
_NUMBER = re.compile(r"(?<![\w.])\d[\d_]{0,30}(?:\.\d+)?(?!\w)")


class FileVersion:
    def __init__(self, path: str, data: bytes) -> None:
        self.path, self._data = path, data
        self.text = data.decode(errors="surrogateescape")
        self.lines: list[str] = re.findall(r".*\n|.+", self.text)
        """With their ends. Unlike in `splitlines`, only a line feed ends one."""
        self._line_starts = list(itertools.accumulate(map(len, self.lines), initial=0))

    def span_of(self, lines: range) -> range:
        return range(self._line_starts[lines.start], self._line_starts[lines.stop])

    def line_at(self, offset: int) -> int:
        return bisect.bisect_right(self._line_starts, offset) - 1

    def numbers_in(self, tokens: Iterable[Token]) -> dict[int, str]:
        """The decimal numbers among some tokens, by their offsets. A fraction is several tokens, and one number."""
        found = (_NUMBER.match(self.text, token.start) for token in tokens if token.kind == "number")
        return {match.start(): match[0] for match in found if match}

    @cached_property
    def tokens(self) -> list[Token]:
        if self._source:
            return parsed_tokens(self._source)
        ecosystem = ecosystem_of(self.path)
        return lexed_tokens(self.path, self.text, ecosystem.suffixes if ecosystem else ())

    def tokens_in(self, span: range) -> list[Token]:
        first, last = (bisect.bisect_left(self._token_starts, at) for at in (span.start, span.stop))
        return self.tokens[first:last]

    def tokens_on(self, line: int) -> list[Token]:
        return self.tokens_in(self.span_of(range(line, line + 1))) if 0 <= line < len(self.lines) else []

    @cached_property
    def words(self) -> set[str]:
        """The text of each token that is not a string."""
        return {token.text for token in self.tokens if token.kind != "string"}

    @cached_property
    def conditions(self) -> list[Condition]:
        return self._source.conditions() if self._source else []

    def defined_by(self, token: Token) -> Definition | None:
        """The function or type whose definition gives it this name."""
        return self._definitions_by_start.get(token.start)

    def enclosing(self, offset: int) -> list[Definition]:
        """The functions, types and blocks around a place, innermost first."""
        return [each for each in reversed(self.definitions) if offset in each.span]

    def is_used_as(self, token: Token, *usages: Usage) -> bool:
        return any(token.start in self._usages.get(usage, {}) for usage in usages)

    def names_used_as(self, usage: Usage) -> Collection[str]:
        return self._usages.get(usage, {}).values()

    def is_in_import(self, token: Token) -> bool:
        return token.start in self._imported

    def is_inert(self, token: Token) -> bool:
        """Whether a token is part of code whose effect no test should see, such as an import, a type or logging."""
        return token.start in self._inert

    @cached_property
    def _source(self) -> Source | None:
        return parse_source(self.path, self._data)

    @cached_property
    def _token_starts(self) -> list[int]:
        return [token.start for token in self.tokens]

    @cached_property
    def definitions(self) -> list[Definition]:
        return self._source.definitions() if self._source else []

    @cached_property
    def _definitions_by_start(self) -> dict[int, Definition]:
        return {each.start: each for each in self.definitions if each.name and each.kind != "block"}

    @cached_property
    def _usages(self) -> dict[Usage, dict[int, str]]:
        found: dict[Usage, dict[int, str]] = {}
        if self._source:
            for name in self._source.names():
                found.setdefault(name.usage, {})[name.start] = name.text
        return found

    @cached_property
    def _imported(self) -> set[int]:
        if self._source:
            return self._starts_in(each.span for each in self._source.imports())
        return self._starts_on_lines(_IMPORT_WORDS)

    @cached_property
    def _inert(self) -> set[int]:
        if self._source:
            return self._starts_in(self._source.inert_spans())
        return self._starts_on_lines(_INERT_WORDS)

    def _starts_in(self, spans: Iterable[range]) -> set[int]:
        return {token.start for span in set(spans) for token in self.tokens_in(span)}

    def _starts_on_lines(self, first_words: Collection[str]) -> set[int]:
        found: set[int] = set()
        for tokens in map(self.tokens_on, range(len(self.lines))):
            first = next((token.text.lower() for token in tokens if token.kind != "symbol"), "")
            if first in first_words:
                found.update(token.start for token in tokens)
        return found
