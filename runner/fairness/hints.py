"""Words what mending adds to a prompt: each name or text with what it is for, and examples from the tests."""

import re
from collections.abc import Sequence

from runner.fairness.assertions import Assertion, test_at
from runner.fairness.changes import FileChange, TaskCode
from runner.fairness.needs import Need

_MAX_USE = 240


def addition(
    code: TaskCode, needs: Sequence[Need], examples: Sequence[Assertion], further: Sequence[Assertion]
) -> str:
    """The text for the end of a prompt. `further` shows the changes that the prompt does not mention."""
    sections = []
    if needs:
        hints = {need.hint: need for need in needs}
        lines = (f"- {hint}.{_purpose(need)}" for hint, need in hints.items())
        sections += ["The tests for this change expect:", "\n".join(lines)]
    for each in examples:
        sections += [f"An example of what is expected{_case(each)}:", fenced(code.excerpt(each) or "")]
    for each in further:
        sections += [f"A further change is needed{_case(each)}, so that:", fenced(code.excerpt(each) or "")]
    return "\n\n".join(sections)


def fenced(text: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}\n{text}\n{fence}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall(r"`+", text)), default=0)


def _case(assertion: Assertion) -> str:
    return f' ("{assertion.test.title}")' if assertion.test else ""


def _purpose(need: Need) -> str:
    """The sentences that say what a name or a text is for: its own documentation, and how a test uses it."""
    purpose = f" {need.summary}" if need.summary else ""
    if need.use is None:
        return purpose
    file, offset = need.use
    test = test_at(file.written_tests, file.new.line_at(offset))
    user = f'The test "{test.title}"' if test else "A test"
    if use := _use(need, file, offset):
        ticks = "`" * (_longest_backticks(use) + 1)
        padding = " " if "`" in use else ""
        return f"{purpose} {user} uses it as in {ticks}{padding}{use}{padding}{ticks}."
    return f"{purpose} {user} needs it." if test else purpose


def _use(need: Need, file: FileChange, offset: int) -> str:
    """The assertion or the line at an offset, on one line, with `...` for the values that it expects."""
    line = file.new.line_at(offset)
    assertion = next((each for each in file.assertions if line in each.lines), None)
    expected = assertion.expected if assertion else []
    for lines in (assertion.lines if assertion else range(0), range(line, line + 1)):
        text, end = "", 0
        for token in file.new.tokens_in(file.new.span_of(lines)):
            shown = token.text
            if token in expected:
                shown = f'"{need.value}"' if token.start <= offset < token.end else "..."
            text, end = f"{text} {shown}" if token.start > end else text + shown, token.end
        if len(text) <= _MAX_USE and re.search(r"\w", text.replace(need.value, "")):
            return re.sub(r"\.{4,}", "...", text.strip().rstrip(","))
    return ""
