"""Shows what `audit` found."""

from runner.checks.audit import Audit
from runner.checks.rescore import Rescore
from runner.cli.views.output import print_result, print_table

_SHOWN = 10


def show_audit(found: Audit, rescored: bool) -> None:
    for path in found.ignored[:_SHOWN]:
        print_result(f"Ignored, as a file manager's or an editor's: {path}", "yellow")
    if (more := len(found.ignored) - _SHOWN) > 0:
        print_result(f"And {more:,} more, which --json lists.", "yellow")
    if found.findings:
        print_table(
            ("problem", "file", ""), [(each.problem, each.path, each.detail) for each in found.findings]
        )
        if rescored:
            print_result("Nothing was rescored.", "yellow")
        return
    extent = f" of {found.runs:,} runs" if found.runs > 1 else ""
    print_result(f"Intact: every file{extent} matches its hash. {found.note}", "green")
    for each in found.rescores:
        _show(each)


def _show(rescore: Rescore) -> None:
    if rescore.agrees:
        print_result(f"Rescored {rescore.run_id}: the gates agree.", "green")
    for each in rescore.differences:
        same = ", with other failures" if each.stored == each.now else ""
        print_result(
            f"Rescored {rescore.run_id}: {each.gate} was {each.stored}, and is now {each.now}{same}.",
            "yellow" if rescore.rule_changed else "red",
        )
        for test in each.tests[:_SHOWN]:
            print_result(f"  {test}")
    if rescore.rule_changed:
        print_result("The protocols differ, so the verdicts are not comparable. Trust the new one.", "yellow")
    for note in (*rescore.notes, *([f"Rescoring {rescore.run_id} {rescore.stop}"] if rescore.stop else [])):
        print_result(note, "yellow")
    print_result(f"New run: {rescore.new_run}")
