"""Shows how a rerun compares with its source."""

from runner.checks.rerun import Rerun
from runner.cli.views.output import print_result
from runner.formats.text import counted

_SHOWN = 10


def show_rerun(found: Rerun) -> None:
    print_result()
    if found.same_patch is not None:
        _verdict(found.same_patch, "The patch is the same.", "The patch differs from the stored one.")
    if found.same_gates is not None:
        _verdict(found.same_gates, "The gates are the same.", "The gates differ:")
    for each in found.differences:
        others = ", with other failures" if each.stored == each.now else ""
        print_result(f"  {each.gate} was {each.stored}, and is now {each.now}{others}.", "red")
        for test in each.tests[:_SHOWN]:
            print_result(f"    {test}")
    if first := found.first_difference:
        print_result(f"The requests first differ at exchange {first.exchange:,}: {first.what}.", "yellow")
        if first.recorded is not None:
            print_result(f"  recorded: {first.recorded}")
            print_result(f"  now:      {first.now}")
    elif found.same_patch is not None:
        print_result(f"The requests are the same in substance, over {counted(found.exchanges, 'exchange')}.")
    for note in (*found.notes, *([f"The rerun {found.stop}"] if found.stop else [])):
        print_result(note, "yellow")
    print_result(f"Rerun of {found.source.run_id}: {found.new_run}")


def _verdict(same: bool, if_same: str, if_not: str) -> None:
    print_result(if_same if same else if_not, "green" if same else "red")
