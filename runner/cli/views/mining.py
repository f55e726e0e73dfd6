"""Shows the progress and the result of `mine`."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from runner.cli.views.output import console, plain, print_json, print_progress, print_result, print_table
from runner.formats.mining import MINED, Mined, MinedCommit
from runner.freezing.mine import Observer

_UNTRIED = ("no-tests", "no-fix")
_MAX_UNTRIED_ROWS = 20


@contextlib.contextmanager
def mining_progress() -> Iterator[Observer]:
    errors = console(stderr=True)
    columns = ("Freezing", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        line = bar.add_task("", total=None)

        def observe(done: int, total: int, ended: MinedCommit | None) -> None:
            bar.update(line, completed=done, total=total)
            if ended:
                print_progress(
                    f"[{done}/{total}] {ended.commit[:8]} {ended.code or 'kept':<16} {ended.subject[:70]}"
                )

        yield observe


def show_mined(mined: Mined, folder: Path, as_json: bool) -> None:
    kept = sum(each.status == "kept" for each in mined.commits)
    reasons = Counter(each.code for each in mined.commits if each.code)
    if as_json:
        print_json(mined.model_dump(mode="json") | {"kept": kept, "refused": reasons.total()})
        return
    # Most of a long history changes no test, and would bury the rest.
    brief = sum(reasons[code] for code in _UNTRIED) > _MAX_UNTRIED_ROWS
    rows = [_row(each) for each in mined.commits if not (brief and each.code in _UNTRIED)]
    print_table(("commit", "subject", "result", "detail"), rows)
    print_result()
    counts = ", ".join(f"{count:,} {code}" for code, count in reasons.most_common())
    print_result(
        f"Kept {kept:,} of {len(mined.commits):,} commits." + (f" Refused: {counts}." if counts else ""),
        "bold",
    )
    print_result(f"Tasks, and each reason in full in {MINED}: {folder}")


def _row(mined: MinedCommit) -> tuple[object, ...]:
    head = (mined.commit[:8], mined.subject[:60])
    if mined.task:
        detail = f"{mined.fail_to_pass:,} fail-to-pass, {mined.pass_to_pass:,} pass-to-pass"
        return *head, plain("kept", "green"), detail
    return (
        *head,
        plain(mined.code, "yellow"),
        (mined.message or "").partition("\n")[0].partition(". ")[0].rstrip(".:"),
    )
