"""Finds the limits that the fix sets, such as a greatest length, and that the hidden tests probe from either side."""

from functools import partial

from runner.fairness.changes import FileChange, TaskCode
from runner.fairness.examples import states_number
from runner.fairness.needs import Need, Variant
from runner.git.plumbing import Changes

_LEAST_LIMIT = 5
"""Smaller numbers meet by chance."""


def needed_limits(code: TaskCode) -> list[Need]:
    needs = []
    expected = {value for each in code.new_assertions for value in each.values}
    for number, (source, start) in code.new_numbers.items():
        if not number.isdigit() or int(number) < _LEAST_LIMIT or number in expected:
            continue
        uses = [(file, at) for file in code.tests for at in _near(file, int(number))]
        if uses:
            needs.append(
                Need(
                    code="unstated-value",
                    value=number,
                    place=f"{source.path}:{source.new.line_at(start) + 1}",
                    hint=f"a limit of {number}",
                    use=uses[0],
                    is_free_choice=False,
                    stated_in=partial(states_number, number=number),
                    variant=partial(_raised, code, int(number)),
                )
            )
    return needs


def _near(file: FileChange, limit: int) -> dict[int, str]:
    """The added numbers that lie at most one from a limit, by their offsets."""
    found = file.new.numbers_in(file.added).items()
    return {at: text for at, text in found if text.isdigit() and abs(int(text) - limit) <= 1}


def _raised(code: TaskCode, limit: int) -> Variant:
    def edited(changes: Changes, files: list[FileChange]) -> Changes:
        return changes | {
            file.path: file.edited(
                (at, at + len(text), str(int(text) + limit)) for at, text in _near(file, limit).items()
            )
            for file in files
        }

    return Variant(edited(code.fix, code.sources), edited(code.hidden, code.tests))
