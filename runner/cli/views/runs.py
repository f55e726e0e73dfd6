"""Shows what happened in a run, or what is happening."""

import textwrap
from pathlib import Path

from runner.cli.views.activity import activity_words, usage_words
from runner.cli.views.attempts import show_result
from runner.cli.views.output import plain, print_result, print_table, status
from runner.formats.text import counted, one_line
from runner.reports.inspecting import LiveRun, RunAccount, SealedRun

_SHOWN_FILES = 20


def show_run(run: SealedRun, folder: Path) -> None:
    show_result(run, folder, {(each.suite, each.test): each.message for each in run.failing_tests})
    if used := usage_words(run.usage):
        print_result(f"Used: {', '.join(used)}")
    if run.test_output:
        _section("The end of the tests' output", run.test_output)
    _show_account(run)
    if run.outcome == "rejected":
        print_result()
        print_result(f"To look inside: replay shell {folder} --hidden-tests", "dim")


def show_live_run(run: LiveRun, folder: Path) -> None:
    who = run.agent + (f" on {run.model}" if run.model else "")
    print_result(plain("running", "bold") + plain(f"  {run.task}, {who}", "not bold"))
    print_result(activity_words(run.activity))
    for gate, verdict in run.activity.gates.items():
        print_result(plain(f"{gate:<10} ") + status(verdict))
    print_result(f"Run folder: {folder}")
    _show_account(run)


def _show_account(account: RunAccount) -> None:
    if files := account.changed_files:
        added, removed = sum(each.added for each in files), sum(each.removed for each in files)
        print_result()
        print_result(f"Patch: {counted(len(files), 'file')}, +{added:,} -{removed:,}", "bold")
        print_table(None, [(f"    {one_line(each.path)}", each.summary) for each in files[:_SHOWN_FILES]])
        if files[_SHOWN_FILES:]:
            print_result(f"    and {len(files) - _SHOWN_FILES:,} more", "dim")
    if account.last_words:
        _section("The agent's last words", account.last_words)


def _section(title: str, text: str) -> None:
    print_result()
    print_result(f"{title}:", "bold")
    print_result(textwrap.indent(text, "    "))
