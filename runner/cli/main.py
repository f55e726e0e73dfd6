"""The `replay` command. A command's module is imported only when that command is named, so `--help` is quick."""

import atexit
import gc
import pkgutil
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from runner.cli.streams import forgiving

GROUPS = {
    "Start here": {
        "compare": ("compare", "Choose between agents: mine a repository's tasks, run them, and decide."),
        "doctor": ("self_checks", "Check this machine, and say how to mend what is missing."),
        "smoke": ("attempts", "Take the reference fix through every stage, with no model."),
        "report": ("results", "Audit runs, and compare the agents that made them."),
        "show": ("results", "Describe a task, a contract, a run, a sweep or a comparison."),
        "shell": ("shell", "Open a shell in the sandbox of a task, or of a run with its patch."),
    },
    "Make tasks": {
        "mine": ("tasks", "Make a task from every commit that gives a valid one."),
        "freeze": ("tasks", "Make a task from one commit."),
        "edit": ("tasks", "Copy a task with another prompt or title, and review it again."),
        "prepare": ("tasks", "Write a task's fixture repository, building its environment if need be."),
        "calibrate": ("self_checks", "Check the scorer with patches whose verdicts are known."),
    },
    "Run agents": {
        "lock": ("attempts", "Pin a task, an agent, a model and the tools in a contract."),
        "check": ("attempts", "Run every stage before the agent, and spend nothing."),
        "run": ("attempts", "Run a contract's agent once, and seal the verdict."),
        "score": ("attempts", "Judge a patch by the five gates."),
        "sweep": ("sweeps", "Preview or run a plan: every agent on every task."),
    },
    "Queue work with the daemon": {
        "serve": ("sweeps", "Work through a durable queue, until SIGTERM."),
        "submit": ("jobs", "Queue a contract or a plan with the daemon."),
        "status": ("jobs", "Show the daemon's jobs, or one of them."),
        "logs": ("jobs", "Show the events of the daemon's jobs, or of one of them."),
        "cancel": ("jobs", "End a job. Its running attempts are sealed as interrupted."),
    },
    "Check and share results": {
        "audit": ("self_checks", "Find any file that was changed, removed or added since it was sealed."),
        "rerun": ("reruns", "Start a run's agent again on its recorded answers, and compare the patch."),
        "review": ("results", "Record a review of a run, beside its sealed folder."),
        "pack": (
            "results",
            "Make one archive of a task, a run or a sweep, which other commands take as it is.",
        ),
        "matrix": ("self_checks", "Try every sandbox profile against every probe, with no model."),
        "cache": ("cache", "Show what the cache holds, or clean it."),
    },
    "Exchange with SWE-bench": {
        "import": (
            "swebench",
            "Make validated tasks from SWE-bench instances, or scored runs from predictions.",
        ),
        "export": (
            "swebench",
            "Write tasks as SWE-bench instances, and runs as predictions and per-instance reports.",
        ),
    },
}
"""The commands by job, each with the module in `commands` that holds `NAME_command`, and its line of help."""
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}

Verbose = Annotated[
    bool, typer.Option("--verbose", help="Log each program started and each cache look-up on stderr.")
]


class _LazyGroup(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in COMMANDS:
            self.commands[name] = load_command(name)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in GROUPS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in commands.items()])


def load_command(name: str) -> Any:
    module, summary = COMMANDS[name]
    gc.disable()  # Importing makes many lasting objects and little garbage, so collecting would only cost time.
    try:
        function = pkgutil.resolve_name(f"runner.cli.commands.{module}:{name}_command")
    finally:
        gc.freeze()
        # With the default, collecting takes nearly half the time of parsing a large file.
        gc.set_threshold(20_000)
        gc.enable()
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name, help=summary)(pkgutil.resolve_name("runner.cli.frame:as_command")(function, Verbose))
    return typer.main.get_command(single)


def app() -> typer.Typer:
    top = typer.Typer(
        cls=_LazyGroup,
        help="Replay tasks from Git history against a sandboxed coding agent, and seal the verdict.",
        epilog="Exit codes: 0 done or accepted, 1 rejected or a fault found, 2 bad input, 3 stopped, 130 interrupted.",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    top.callback()(_options)
    for name, (_, summary) in COMMANDS.items():
        top.command(name, help=summary)(lambda: None)
    return top


def main() -> None:
    sys.stdout, sys.stderr = (forgiving(number) for number in (1, 2))
    atexit.register(gc.freeze)  # Collecting garbage on the way out would only delay the exit.
    app()(prog_name="replay")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"replay-runner {pkgutil.resolve_name('importlib.metadata:version')('replay-runner')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
    verbose: Verbose = False,
) -> None:
    pass
