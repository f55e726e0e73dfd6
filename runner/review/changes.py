"""A task's fix and hidden tests as hunks of tokens, and what its base already says."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from runner.ecosystems import ecosystem_of
from runner.ecosystems.paths import is_in_side_folder
from runner.ecosystems.project import Project
from runner.git.plumbing import LINK, Blob, Changes
from runner.review.tokens import Token, lines_of, tokens_of

MAX_FILE_BYTES = 512 << 10
MAX_FILES = 100

_CONTROL = frozenset({"if", "elif", "else", "for", "while", "switch", "catch", "except", "with", "return"})
_DEFINERS = frozenset({"def", "class", "function", "func", "fn", "struct", "enum", "trait", "interface"})

Edit = tuple[int, int, str]
"""The start and end of a piece of a text, and what takes its place."""


@dataclass(frozen=True, eq=False)
class Hunk:
    file: "ChangedFile"
    old: range
    new: range
    """Lines, from 0."""

    @cached_property
    def removed(self) -> list[Token]:
        return [token for line in self.old for token in self.file.old_tokens.get(line, ())]

    @cached_property
    def added(self) -> list[Token]:
        return [token for line in self.new for token in self.file.new_tokens.get(line, ())]

    @property
    def place(self) -> str:
        return f"{self.file.path}:{(self.added[0].line if self.added else self.new.start) + 1}"

    def undone(self) -> Edit:
        start = sum(map(len, self.file.new_lines[: self.new.start]))
        size = sum(len(self.file.new_lines[line]) for line in self.new)
        return start, start + size, "".join(self.file.old_lines[line] for line in self.old)


class ChangedFile:
    def __init__(self, path: str, old: bytes, new: Blob) -> None:
        self.path, self.mode = path, new.mode
        self.old, self.new = (data.decode(errors="surrogateescape") for data in (old, new.data))
        self.old_lines, self.new_lines = lines_of(self.old), lines_of(self.new)

    @cached_property
    def old_tokens(self) -> dict[int, list[Token]]:
        return _by_line(tokens_of(self.path, self.old))

    @cached_property
    def new_tokens(self) -> dict[int, list[Token]]:
        return _by_line(tokens_of(self.path, self.new))

    @cached_property
    def old_names(self) -> set[str]:
        return {token.text for line in self.old_tokens.values() for token in line if token.kind != "string"}

    @cached_property
    def hunks(self) -> list[Hunk]:
        """Changes with no word between them are one hunk."""
        found: list[Hunk] = []
        for tag, a, b, c, d in difflib.SequenceMatcher(None, self.old_lines, self.new_lines).get_opcodes():
            if tag == "equal":
                continue
            if found and not re.search(r"\w", "".join(self.new_lines[found[-1].new.stop : c])):
                last = found.pop()
                a, c = last.old.start, last.new.start
            found.append(Hunk(self, range(a, b), range(c, d)))
        return found

    @cached_property
    def added(self) -> list[Token]:
        return [token for hunk in self.hunks for token in hunk.added]

    def edited(self, edits: Iterable[Edit]) -> Blob:
        text, limit = self.new, len(self.new)
        for start, end, replacement in sorted(set(edits), reverse=True):
            if end <= limit:
                text, limit = text[:start] + replacement + text[end:], start
        return Blob(self.mode, text.encode(errors="surrogateescape"))

    def defined_on(self, line: int) -> Token | None:
        """The name of the function or class whose definition starts on a line of the new file."""
        tokens = self.new_tokens.get(line, [])
        words = [token for token in tokens if token.kind in ("name", "keyword")]
        if not words or words[0].text in _CONTROL:
            return None
        code = "".join(token.text for token in tokens)
        for before, token in zip([None, *tokens], tokens, strict=False):
            if token.kind != "name":
                continue
            after = self.new[token.end : tokens[-1].end]
            if before and before.text in _DEFINERS:
                return token
            method = code.endswith("{") and re.match(r"\s*(<.*>)?\((?!.*(=>|function|func\b))", after)
            assigned = re.match(r"\s*[=:]\s*(async\s*)?(function\b|\(.*\).*=>|\w+\s*=>)", after)
            if assigned or (method and not (before and before.text.endswith((".", "=", "(")))):
                return token
        return None

    def enclosing(self, line: int) -> list[Token]:
        """The functions and classes around a line, innermost first, as its indentation shows them."""
        found: list[Token] = []
        depth = None
        for number in range(min(line, len(self.new_lines) - 1), -1, -1):
            tokens, text = self.new_tokens.get(number), self.new_lines[number]
            indent = len(text) - len(text.lstrip())
            if not tokens or (number != line and tokens[0].kind in ("string", "symbol")):
                continue
            if depth is None or indent < depth:
                depth = indent
                found += filter(None, [self.defined_on(number)])
        return found


class TaskCode:
    """All that a review reads, apart from the prompt."""

    def __init__(self, base: Project, fix: Changes, hidden: Changes) -> None:
        self.base, self.fix, self.hidden = base, fix, hidden
        self.unread: list[str] = []
        """Files that are too large or too many."""
        product = [path for path in fix if ecosystem_of(path) and not is_in_side_folder(path)]
        self.sources = self._read(product or list(filter(ecosystem_of, fix)), fix)
        self.tests = self._read(sorted(hidden, key=lambda path: not ecosystem_of(path)), hidden)

    @cached_property
    def hunks(self) -> list[Hunk]:
        return [hunk for file in self.sources for hunk in file.hunks if hunk.added or hunk.removed]

    @cached_property
    def test_words(self) -> set[str]:
        """The words of the lines that the hidden tests add."""
        tokens = (token for file in self.tests for token in file.added)
        return {word for token in tokens for word in re.findall(r"\w+", token.text)}

    def in_base(self, patterns: Mapping[str, str]) -> set[str]:
        """Those patterns that match in a file of the base. Each maps to a word that every match holds."""
        left = {pattern: word.encode(errors="surrogateescape") for pattern, word in patterns.items()}
        for data in self._base_files() if left else ():
            if likely := [pattern for pattern, word in left.items() if word in data]:
                text = data.decode(errors="surrogateescape")
                for pattern in likely:
                    if re.search(pattern, text):
                        del left[pattern]
            if not left:
                break
        return patterns.keys() - left.keys()

    def _base_files(self) -> Iterator[bytes]:
        """The changed ones first, since they are the likeliest to end a search."""
        for path in sorted(
            self.base.paths, key=lambda path: path not in self.fix and path not in self.hidden
        ):
            if b"\0" not in (data := self.base.read(path)):
                yield data

    def _read(self, paths: list[str], changes: Changes) -> list[ChangedFile]:
        files: list[ChangedFile] = []
        for path in paths:
            blob = changes[path]
            if blob is None or blob.mode == LINK or b"\0" in blob.data:
                continue
            old = self.base.read(path) if path in self.base.paths else b""
            if max(len(old), len(blob.data)) > MAX_FILE_BYTES or len(files) >= MAX_FILES:
                self.unread.append(path)
            else:
                files.append(ChangedFile(path, old, blob))
        return files


def _by_line(tokens: list[Token]) -> dict[int, list[Token]]:
    lines: dict[int, list[Token]] = {}
    for token in tokens:
        lines.setdefault(token.line, []).append(token)
    return lines
