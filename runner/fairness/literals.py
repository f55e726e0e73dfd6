"""The strings that a change adds, as words and the gaps where values are filled in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from runner.ecosystems.tokens import Token
from runner.fairness.changes import FileChange

# Braces straight after a word, as in TeX, hold text and not a value.
PLACEHOLDER = r"%(?:\(\w+\))?[-+#0-9.]*[a-zA-Z]|\$\{[^{}\n]*\}|(?<![a-z]{2})\{[^{}\n]*\}|\{\d*\}"
ESCAPE = r"\\(?:[nrtsdwb](?![a-z]+[{ (\\])|x\w\w|u\w{4})"
PIECE = re.compile(rf"""(?P<gap>{PLACEHOLDER})|{ESCAPE}|\b[rbfuRBFU]{{1,2}}["']|(?P<word>\w+)""")
_FLAGS = r"\(\?[a-z]+\)|(?<=/)[gimsu]{1,3}\Z"
TEST_PIECE = re.compile(rf"""{ESCAPE}|{_FLAGS}|\b[rbfuRBFU]{{1,2}}["']|(?P<word>\w+)""")


@dataclass(frozen=True)
class Word:
    text: str
    """Empty where a value is filled in."""
    start: int


@dataclass(frozen=True)
class StringLiteral:
    """A string, or several that are joined."""

    file: FileChange
    tokens: list[Token]
    words: list[Word]

    @property
    def place(self) -> str:
        return f"{self.file.path}:{self.tokens[0].line + 1}"

    @cached_property
    def text(self) -> str:
        """The string as a reader would see it: without its quotes, and with `...` where a value is filled in."""
        text = self.file.new.text[self.tokens[0].start : self.tokens[-1].end]
        text = re.sub(r"""(?<=.)["'`](?: *\+ *|[ \t+\\]*\r?\n[\s+\\]*)[rbfuRBFU]{0,2}["'`]""", "", text)
        text = re.sub(
            r"""^[rbfuRBFU]{0,2}(?:"{3}|'{3}|["'`])(.*?)(?:"{3}|'{3}|["'`])$""", r"\1", text, flags=re.DOTALL
        )
        return re.sub(PLACEHOLDER, "...", text)


def literals_of(file: FileChange, pieces: re.Pattern[str]) -> Iterator[StringLiteral]:
    groups: list[list[Token]] = []
    for token in (each for each in file.added if each.kind == "string"):
        last = groups[-1][-1] if groups else None
        between = file.new.text[last.end : token.start] if last else ""
        filled = last and last.text.endswith("{") and token.text.startswith("}") and "\n" not in between
        if last and (filled or not between.strip(" \t\r\n+\\")):
            groups[-1].append(token)
        else:
            groups.append([token])
    for tokens in groups:
        found = pieces.finditer(file.new.text, tokens[0].start, tokens[-1].end)
        words = [Word(match["word"] or "", match.start()) for match in found if match.lastgroup]
        yield StringLiteral(file, tokens, words)
