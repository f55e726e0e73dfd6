"""Reads a test file as tests and assertions, in any language: what each expects, and how to quote it in a prompt."""

import itertools
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from runner.ecosystems.tokens import Token
from runner.fairness.versions import FileVersion

_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_ASSERTS = re.compile(
    r"(?!def |func |function |import |from )[\w .!]*(?:assert|expect\b|pytest \. (?:raises|warns))"
    r"|(?:await )?(?:t|require) \. (?!test|Run|plan|end|teardown|after|before|mock|Parallel|Helper|Set)"
    r"|.* \. should\b|if .*(?:!=|DeepEqual).*\{$"
)
_SETS_EXPECTED = re.compile(r"(?:const |let |var )?(?:expect|want)\w* (?:: )?=")
_COMPARES = re.compile(
    r".*(?:[eE]qual|EQ$|_eq$|eql$)|to(?:Be|Contain|Match\w*)$|assertIn$|is$|same$|dedent$|approx$"
)
_OUTPUT_KEY = re.compile(r"\W*(?:expect|want|out|result)", re.IGNORECASE)
_DECLARES_TEST = re.compile(r"(?:await )?(?:\w+ \. )?(?:it|test|specify|Run)\b")
_MAX_EXCERPT_LINES = 20
_MAX_EXCERPT_CHARACTERS = 1500


@dataclass(frozen=True)
class WrittenTest:
    """A test as its file defines it."""

    name: str
    """A function's name, or the title that a test is declared with."""
    lines: range
    body_line: int

    @property
    def title(self) -> str:
        if " " in self.name:
            return self.name
        words = re.sub(r"_+|(?<=[a-z])(?=[A-Z])", " ", self.name)
        return re.sub(r"^test ?", "", words.lower()) or self.name

    def has_id(self, test_id: str) -> bool:
        name = re.escape(self.name).replace(r"\ ", "[ _]")
        return bool(re.search(rf"(?<!\w){name}(?!\w)", test_id))


@dataclass(frozen=True, eq=False)
class Assertion:
    """A statement that checks something, or a row in a table of cases."""

    file: FileVersion
    lines: range
    expected: list[Token]
    """The strings and numbers that it compares a result with."""
    test: WrittenTest | None
    table_line: int | None = None
    """Where the table starts, if it is a row."""

    @property
    def place(self) -> str:
        return f"{self.file.path}:{self.lines.start + 1}"

    @property
    def values(self) -> list[str]:
        """The expected strings without their quotes, and the expected numbers."""
        strings = [unquoted(token) for token in self.expected if token.kind == "string"]
        return [text for text in strings if text.strip()] + list(self.file.numbers_in(self.expected).values())

    def is_quoted_in(self, text: str) -> bool:
        """Whether a text has every value that it expects."""
        values = self.values
        return bool(values) and all(re.search(rf"(?<!\w){re.escape(each)}(?!\w)", text) for each in values)


def unquoted(token: Token) -> str:
    return re.sub(r"""^[rbfuRBFU]{0,2}["'`]+|["'`]+$""", "", token.text)


def assertions_in(file: FileVersion, tests: list[WrittenTest]) -> list[Assertion]:
    found = []
    brackets: list[tuple[int, bool]] = []  # The line of each that is open, and whether it can hold rows.
    line = 0
    while line < len(file.lines):
        lines = range(line, line + 1)
        if _ASSERTS.match(_spaced(file, line)) or _SETS_EXPECTED.match(_spaced(file, line)):
            lines, expected = _assertion_at(file, line)
            found.append(Assertion(file, lines, expected, test_at(tests, line)))
        elif brackets and brackets[-1][1] and (row := _row_at(file, line)):
            lines = row
            test = test_at(tests, line) or next((each for each in tests if each.lines.start > line), None)
            expected = _last_column(file.tokens_in(file.span_of(row)))
            start = test.lines.start if test and line in test.lines else brackets[0][0]
            found.append(Assertion(file, row, expected, test, start))
        else:
            for before, token in itertools.pairwise([None, *file.tokens_on(line)]):
                if token and token.text in _OPENING:
                    is_call = token.text == "(" and before and (before.kind == "name" or before.text == ")")
                    brackets.append((line, not is_call))
                elif token and token.text in _CLOSING and brackets:
                    brackets.pop()
        line = lines.stop
    return found


def tests_in(file: FileVersion) -> list[WrittenTest]:
    """The tests of a file, each before those that it holds."""
    found = []
    for definition in file.definitions:
        if definition.kind != "function":
            continue
        first, last = file.line_at(definition.span.start), file.line_at(definition.span.stop - 1)
        name = definition.name
        if not name and _DECLARES_TEST.match(_spaced(file, first)):
            name = next((unquoted(each) for each in file.tokens_on(first) if each.kind == "string"), "")
        elif not (name.lower().startswith("test") or _spaced(file, first - 1) == "# [ test ]"):
            continue
        if name:
            body_line = file.line_at(definition.signature.stop) + 1
            found.append(WrittenTest(name, range(first, last + 1), body_line))
    return found


def test_at(tests: list[WrittenTest], line: int) -> WrittenTest | None:
    return next((each for each in reversed(tests) if line in each.lines), None)


def excerpt(assertion: Assertion, all_in_file: list[Assertion]) -> str | None:
    """An assertion with the code that leads up to it, and without the other cases. None if that is too long."""
    file, test, own = assertion.file, assertion.test, assertion.lines
    others = [each for each in all_in_file if each is not assertion]
    if assertion.table_line is not None:
        others = [each for each in others if each.table_line is not None]
        choices = [range(assertion.table_line, max(own.stop, test.lines.stop if test else 0))]
    else:
        start = min(test.body_line, own.start) if test else own.start
        previous = max((each.lines.stop for each in others if each.lines.stop <= own.start), default=0)
        choices = [range(start, own.stop), range(max(start, previous), own.stop)]
    hidden = {line for each in others for line in each.lines}
    for lines in choices:
        # A line with no token is blank or a comment, which may tell the cause.
        kept = [file.lines[n] for n in lines if n in own or (n not in hidden and file.tokens_on(n))]
        text = textwrap.dedent("".join(kept).replace("\r\n", "\n")).rstrip()
        if len(kept) <= _MAX_EXCERPT_LINES and len(text) <= _MAX_EXCERPT_CHARACTERS:
            return text
    return None


def _spaced(file: FileVersion, line: int) -> str:
    return " ".join('""' if token.kind == "string" else token.text for token in file.tokens_on(line)[:60])


def _statement(file: FileVersion, start: int) -> range:
    """The lines up to the one that closes what this line opens, be it a bracket, a string or an indented block."""
    depth, end = 0, start
    while end < len(file.lines):
        tokens = file.tokens_on(end)
        depth += sum((token.text in _OPENING) - (token.text in _CLOSING) for token in tokens)
        end += 1
        following = file.tokens_on(end)
        if depth > 0 or (following and following[0].text == "."):
            continue
        is_text = not tokens or tokens[-1].kind == "string"
        if is_text and following and following[0].kind == "string":
            continue
        if not (following and _indent(file.lines[end]) > _indent(file.lines[start])):
            break
    return range(start, end)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _assertion_at(file: FileVersion, start: int) -> tuple[range, list[Token]]:
    """An assertion's lines and expected values. One that starts as `expected = ...` ends where that is compared."""
    lines = _statement(file, start)
    expected = list(_compared(file.tokens_in(file.span_of(lines))))
    if _SETS_EXPECTED.match(_spaced(file, start)):
        following = range(lines.stop, lines.stop + _MAX_EXCERPT_LINES // 2)
        if check := next((line for line in following if _ASSERTS.match(_spaced(file, line))), None):
            lines = range(start, _statement(file, check).stop)
    return lines, expected


def _compared(tokens: list[Token]) -> Iterator[Token]:
    """The literals of a statement that are no input to a call, no index and no message for a failure."""
    # For each open bracket: how many more of its elements can be a compared value.
    room = [1]
    for previous, token in zip([tokens[0], *tokens], tokens, strict=False):
        if token.text in _OPENING:
            is_applied = token.text != "{" and (previous.kind == "name" or previous.text in _CLOSING)
            if not is_applied:
                room.append(len(tokens))
            else:
                room.append(2 if token.text == "(" and _COMPARES.match(previous.text) else 0)
        elif token.text in _CLOSING and len(room) > 1:
            room.pop()
        elif token.text == ",":
            room[-1] -= 1
        elif token.kind in ("string", "number") and min(room) > 0:
            yield token


def _row_at(file: FileVersion, line: int) -> range | None:
    """The lines of a table's row that starts here: a bracketed element, with a literal, in a list."""
    if not re.match(r'[(\[{]|pytest \. param \(|"" : \{', _spaced(file, line)):
        return None
    first = file.tokens_on(line)[0]
    before = file.tokens_in(range(max(0, first.start - 500), first.start))
    if not before or before[-1].text not in ("[", "{", ",", "("):
        return None
    lines = _statement(file, line)
    tokens = file.tokens_in(file.span_of(lines))
    if not any(token.kind in ("string", "number") for token in tokens):
        return None
    return lines


def _last_column(row: list[Token]) -> list[Token]:
    """The literals of the columns whose keys name an output, or else of the last column."""
    columns: list[list[Token]] = [[]]
    depth = 0
    for token in row:
        depth -= token.text in _CLOSING
        if depth == 1 and token.text == ",":
            columns.append([])
        elif depth:
            columns[-1].append(token)
        depth += token.text in _OPENING
    columns = [each for each in columns if each and each[0].text not in ("id", "marks")]
    keyed = [each[1:] for each in columns if each[1:] and _OUTPUT_KEY.match(each[0].text)]
    chosen = keyed or columns[1:][-1:]
    return [token for column in chosen for token in column if token.kind in ("string", "number")]
