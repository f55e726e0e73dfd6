"""What every command shares: registration, recovery after a crash, signals, and errors as exit codes.

Command modules import the library inside their functions, so that `--help` loads none of it.
"""

import functools
import os
import signal
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from runner.errors import BadInput, Refused, Stop, sole_cause

if TYPE_CHECKING:
    import anyio

T = TypeVar("T")
Command = Callable[..., int | None]

OK, FAULT, BAD_INPUT, STOPPED, INTERRUPTED = 0, 1, 2, 3, 130

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
"""Every command has the parameter `as_json: Json = False`."""

_ORDER = (
    *("smoke", "doctor", "freeze", "mine", "show", "prepare", "calibrate", "lock", "check", "run", "score"),
    *("audit", "matrix", "sweep", "serve", "submit", "status", "logs", "cancel", "report", "review", "pack"),
    *("import", "export"),
)
_commands: dict[str, Command] = {}


def command(name: str) -> Callable[[Command], Command]:
    """Register a command. It returns its exit code, or None for 0."""

    def register(function: Command) -> Command:
        _commands[name] = function
        return function

    return register


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Replay tasks from Git history against a sandboxed coding agent, and seal the verdict.",
        epilog="Exit codes: 0 done or accepted, 1 rejected or a fault found, 2 bad input, 3 stopped, 130 interrupted.",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_options)
    for name in sorted(_commands, key=(*_ORDER, *_commands).index):
        app.command(name)(_guarded(_commands[name]))
    return app


def run_async(work: Callable[["anyio.Event"], Awaitable[T]]) -> T:
    """Run `work`, setting its event on SIGINT, SIGTERM or SIGHUP, so that it can end in good order."""
    import anyio

    async def supervised() -> T:
        interrupt = anyio.Event()

        async def listen(signals: Any) -> None:
            async for _ in signals:
                interrupt.set()

        # Under nohup a hang-up is ignored, and must stay so.
        hang_up = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hang_up) as signals:
            async with anyio.create_task_group() as group:
                group.start_soon(listen, signals)
                outcome = await work(interrupt)
                group.cancel_scope.cancel()
        return outcome

    return anyio.run(supervised)


def run_cancellable(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work`, cancelling it on a signal. The command then exits as interrupted."""
    from runner.host.waiting import unless_interrupted

    for outcome in run_async(functools.partial(unless_interrupted, work)):
        return outcome
    raise KeyboardInterrupt


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"replay-runner {version('replay-runner')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _guarded(function: Command) -> Command:
    @functools.wraps(function)
    def guarded(**arguments: Any) -> None:
        try:
            _recover()
            code = function(**arguments) or OK
        except BaseException as raised:
            code = _report(sole_cause(raised), arguments.get("as_json", False))
        raise typer.Exit(code)

    return guarded


def _recover() -> None:
    from runner.host.folders import state_dir

    if os.listdir(state_dir("active")):
        from runner.cli.views.output import print_progress
        from runner.evidence.runs import recover_runs

        for folder in recover_runs():
            print_progress(f"Sealed an abandoned run: {folder}", "yellow")


def _report(error: BaseException, as_json: bool) -> int:
    from runner.cli.views.output import print_json, print_progress
    from runner.host.files import is_disk_full

    if isinstance(error, KeyboardInterrupt):
        status, code, message = INTERRUPTED, "interrupted", "interrupted"
    elif isinstance(error, BadInput):
        status, code, message = (
            BAD_INPUT,
            error.code if isinstance(error, Refused) else "bad-input",
            f"error: {error}",
        )
    elif isinstance(error, Stop):
        status, code, message = STOPPED, error.code, f"stopped ({error.code}): {error}"
    elif is_disk_full(error):
        status, code, message = STOPPED, "disk-full", f"stopped (disk-full): {error}. Free some space."
    elif isinstance(error, OSError) and error.filename:
        status, code, message = BAD_INPUT, "bad-input", f"error: {error.filename}: {error.strerror}."
    else:
        raise error
    print_progress(message, "red")
    if as_json:
        print_json({"error": {"code": code, "message": message.removeprefix("error: ")}})
    return status
