"""Decides a task's concerns from its prompt and from what the trials showed, and words the mending. It runs nothing."""

from collections.abc import Sequence

from runner.fairness.changes import TaskCode
from runner.fairness.needs import Need
from runner.fairness.prompt_checks import gives_fix, is_vague
from runner.formats.loading import printable
from runner.formats.review import UNFINISHED_SUITE, Concern, Dismissal, Fairness, MutationResult
from runner.formats.text import counted, listed

_MAX_MENDED = 12
"""A longer list would describe the fix. The task stays doubtful instead."""
MAX_LISTED = 5


def decide(
    earlier: Fairness, prompt: str, code: TaskCode, unstated: Sequence[Need], *, mend: bool
) -> Fairness:
    """The review of `prompt`, with the trials, the weakness and the dismissals of `earlier`."""
    trials = {(trial.code, trial.value): trial for trial in earlier.trials}
    dismissed = {(each.code, each.message): each for each in earlier.dismissed}
    needed, untried = [], []
    for need in unstated:
        trial = trials.get((need.code, need.value))
        if trial.failing if trial else need.is_free_choice:
            needed.append((need, _unstated(need, trial)))
        if trial is None:
            untried.append(f"`{need.value[:60]}`")
    mended = [need for need, each in needed if mend and (each.code, each.message) not in dismissed]
    mended = mended if len(mended) <= _MAX_MENDED else []
    found = [
        *(concern.model_copy(update={"mended": need in mended}) for need, concern in needed),
        *(Concern(code=each.code, message=each.message) for each in _shown_by_tests(earlier)),
        *filter(None, [gives_fix(prompt, code), is_vague(prompt, code)]),
    ]
    for concern in found:
        concern.message = printable(concern.message)
    not_tried = list(earlier.not_run)
    if untried:
        not_tried.append(
            f"Changing {counted(len(untried), 'name or text')} of the fix: {listed(untried, MAX_LISTED)}."
        )
    if code.unread:
        not_tried.append(
            f"Reading {counted(len(code.unread), 'file')} past the limits: {listed(code.unread, MAX_LISTED)}."
        )
    return earlier.model_copy(
        update={
            "concerns": [each for each in found if (each.code, each.message) not in dismissed],
            "dismissed": [
                dismissed[key] for each in found if (key := (each.code, each.message)) in dismissed
            ],
            "not_tried": list(map(printable, not_tried)),
            "added": printable(_addition(mended)),
        }
    )


def _shown_by_tests(review: Fairness) -> list[Concern]:
    """The concerns that hold for any prompt."""
    found = (*review.concerns, *review.dismissed)
    return [each for each in found if each.code in ("weak-tests", UNFINISHED_SUITE)]


def weaknesses(review: Fairness) -> list[Concern]:
    return [each for each in (*review.concerns, *review.dismissed) if each.code == "weak-tests"]


def dismiss(review: Fairness, codes: Sequence[str], reason: str) -> Fairness:
    chosen = [each for each in review.concerns if each.code in codes]
    gone = [Dismissal(code=each.code, message=each.message, reason=reason) for each in chosen]
    left = [each for each in review.concerns if each not in chosen]
    return review.model_copy(update={"concerns": left, "dismissed": [*review.dismissed, *gone]})


def _unstated(need: Need, trial: MutationResult | None) -> Concern:
    what, change = ("name", "Renaming") if need.code == "unstated-name" else ("text", "Rewording")
    evidence = (
        f"{change} it in the reference makes {trial.failing} fail."
        if trial
        else "The hidden tests hold it too; no test was run to confirm this."
    )
    message = f"Neither the prompt nor the base gives the {what} `{need.value}` ({need.place}). {evidence}"
    return Concern(code=need.code, message=message)


def _addition(needs: Sequence[Need]) -> str:
    hints = "\n".join(f"- {hint}" for hint in dict.fromkeys(need.hint for need in needs))
    return f"The tests for this change expect:\n\n{hints}" if needs else ""
