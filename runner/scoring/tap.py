"""TAP 13 and 14. A subtest's id is `parent > child`, and each parent is a test too."""

import itertools
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from runner.scoring.report import MAX_DEPTH, ListedTest, SuiteReport, TestOutcome, UniqueNames, report_of

_POINT = re.compile(r"(not )?ok(?: +\d+)?(?: +-)?(?: (.*))?", re.DOTALL)
_PLAN = re.compile(r"1\.\.(\d{1,12})\s*(?:#.*)?", re.DOTALL)
_DIRECTIVE = re.compile(r"(?:^|\s)#\s*+(?:(skip|todo)|time=[\d.]+m?s\b)", re.IGNORECASE)
# Node's mark for a test that passes by failing. It stays in the id, as stored tasks have it.
EXPECTED_FAILURE = re.compile(r"(?:^|\s)# EXPECTED FAILURE\b")
_ESCAPE = re.compile(r"\\([\\#])")
_INDENT = 4
_DIAGNOSTICS_END = re.compile(r"\s*(?:(?:not )?ok\b|1\.\.\d|# Subtest|\.\.\.$)")
_NOT_DIAGNOSTIC = re.compile(r"\s*(?:---$|(?:duration_ms|type|failureType): )")
_MAX_DIAGNOSTIC_LINES = 60


@dataclass(slots=True)
class _Point:
    name: str
    outcome: TestOutcome
    group: str = ""
    children: "_Level | None" = None
    message: str = ""


@dataclass(slots=True)
class _Level:
    points: list[_Point] = field(default_factory=list)
    plans: list[int] = field(default_factory=list)
    plan_after: int = 0
    """How many points came before the plan."""
    orphaned: bool = False

    @property
    def problem(self) -> str | None:
        if len(self.plans) != 1:
            return "it has more than one plan" if self.plans else "it has no plan, so it may be cut short"
        if self.plans[0] != len(self.points):
            return f"its plan is for {self.plans[0]} tests, but it lists {len(self.points)}"
        if self.plan_after not in (0, len(self.points)):
            return "its plan stands between its tests"
        return "it has subtests that belong to no test" if self.orphaned else None


class _Parser:
    def __init__(self) -> None:
        self.levels = [_Level()]
        self.problem: str | None = None
        self._buffered: list[tuple[int, _Point]] = []
        self._versioned = False
        self._grouping: bool | None = None
        self._group = ""

    def feed(self, depth: int, line: str, message: str) -> None:
        if line[:9].lower() == "bail out!":
            self.problem = "the run bailed out"
        elif point := _POINT.fullmatch(line):
            self._point(depth, point[2] or "", message, failed=bool(point[1]))
        elif plan := _PLAN.fullmatch(line):
            self._grouping = self._grouping or False
            level = self._enter(depth)
            level.plans.append(int(plan[1]))
            level.plan_after = len(level.points)
        elif line == "}" and self._buffered and self._buffered[-1][0] == depth:
            _adopt(self._buffered.pop()[1], self._leave(depth))
        elif line.startswith("TAP version"):
            self._versioned = True
        elif line.startswith("# Subtest"):
            self._grouping = False
        elif line.startswith("# ") and depth == 0 and self._versioned and self._grouping is not False:
            # tape names a group in a comment. Elsewhere comments are diagnostics, which must not change ids.
            self._grouping = True
            self._group = line[2:]

    def finish(self) -> str | None:
        self._enter(0)
        unclosed = "it ends inside a subtest" if self._buffered else None
        return self.problem or self.levels[0].problem or unclosed

    def _point(self, depth: int, text: str, message: str, *, failed: bool) -> None:
        self._grouping = self._grouping or False
        # In a grouped stream nothing nests, and a name may well end with a brace.
        opens = text.endswith(" {") and not self._grouping
        point = _parse_point(text[:-2] if opens else text, failed=failed)
        point.message = message
        point.group = self._group if self._grouping else ""
        while self._buffered and self._buffered[-1][0] >= depth:
            _, unopened = self._buffered.pop()
            unopened.name += " {"
        children = self._leave(depth)
        _adopt(point, children)
        self._enter(depth).points.append(point)
        if opens and children is None:
            self._buffered.append((depth, point))

    def _leave(self, depth: int) -> _Level | None:
        """Close the level below `depth`, if one is open."""
        if len(self.levels) <= depth + 1:
            return None
        self._enter(depth + 1)
        return self.levels.pop()

    def _enter(self, depth: int) -> _Level:
        if depth >= MAX_DEPTH:
            self.problem = f"it is nested more than {MAX_DEPTH} levels deep"
            return _Level()
        if len(self.levels) > depth + 1:
            del self.levels[depth + 1 :]
            self.levels[depth].orphaned = True
        self.levels.extend(_Level() for _ in range(depth + 1 - len(self.levels)))
        return self.levels[depth]

    def restore_braces(self) -> None:
        """Put each final brace that opened no subtest back into its test's name."""
        while self._buffered and len(self.levels) <= self._buffered[-1][0] + 1:
            self._buffered.pop()[1].name += " {"


def _parse_point(text: str, *, failed: bool) -> _Point:
    directives = list(_DIRECTIVE.finditer(text)) if "#" in text else []
    name = text[: directives[0].start()] if directives else text
    excused = any(directive[1] for directive in directives) or EXPECTED_FAILURE.search(text)
    return _Point(
        _ESCAPE.sub(r"\1", name.strip()), "skipped" if excused else "failed" if failed else "passed"
    )


def _adopt(parent: _Point, children: _Level | None) -> None:
    if children is None:
        return
    parent.children = children
    spoiled = children.problem or any(child.outcome == "failed" for child in children.points)
    if spoiled and parent.outcome == "passed":
        parent.outcome = "failed"


def _rows(level: _Level, prefix: str, ceiling: TestOutcome) -> Iterator[ListedTest]:
    """`ceiling` is what a pass is worth here: nothing under a TODO, or where the plan does not add up."""
    names = UniqueNames()
    for point in level.points:
        name = prefix + names.unique(f"{point.group} > {point.name}" if point.group else point.name)
        if point.children:
            below = "skipped" if point.outcome == "skipped" else ceiling
            yield from _rows(point.children, f"{name} > ", "failed" if point.children.problem else below)
        yield ListedTest(name, ceiling if point.outcome == "passed" else point.outcome, point.message)


def _statements(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """The index, depth and text of each line that could be TAP. A YAML block can quote anything, and is left out."""
    block: int | None = None
    after_point = False
    for index, line in enumerate(lines):
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        text = text.rstrip()
        if not text:
            continue
        if block is not None and indent >= block:
            block = None if (indent, text) == (block, "...") else block
            continue
        block = indent if after_point and indent and text == "---" else None
        after_point = text.startswith(("ok", "not ok"))
        if indent % _INDENT == 0:
            yield index, indent // _INDENT, text


def _diagnostics(lines: list[str], start: int) -> str:
    """The YAML block or the comments from a line on."""
    following = (line.rstrip() for line in lines[start : start + _MAX_DIAGNOSTIC_LINES])
    block = itertools.takewhile(lambda line: not _DIAGNOSTICS_END.match(line), following)
    return textwrap.dedent("\n".join(line for line in block if not _NOT_DIAGNOSTIC.match(line))).strip()


def read_tap(text: str, *, with_messages: bool = False) -> SuiteReport:
    lines = text.split("\n")
    parser = _Parser()
    for index, depth, line in _statements(lines):
        has_message = with_messages and line.startswith("not ok")
        parser.feed(depth, line, _diagnostics(lines, index + 1) if has_message else "")
        if parser.problem:
            break
    parser.restore_braces()
    problem = parser.finish()
    top = parser.levels[0]
    if not top.points and not top.plans and not parser.problem:
        problem = "it is neither JUnit XML nor TAP with a test in it"
    elif _POINT.fullmatch(lines[-1].strip()):
        # The lost end of the line could have been a SKIP.
        problem = problem or "its last line is cut short"
    return report_of(_rows(top, "", "passed"), problem)
