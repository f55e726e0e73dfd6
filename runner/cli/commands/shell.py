"""The command that opens a shell in the sandbox."""

import io
import os
from typing import Annotated

from runner.cli.frame import FAULT
from runner.cli.keyboard import piped_input, raw_terminal, typed_input
from runner.cli.options import Json, MovedTask, SharedLoopback, argument, flag, option
from runner.cli.streams import unbuffered
from runner.cli.views.output import print_json, print_progress
from runner.results.shell import Shell, ShellOptions, open_shell
from runner.sandbox.process import Exit


async def shell_command(
    path: Annotated[str, argument("TASK|RUN", "A task, or a run, whose patch is then applied.")],
    command: Annotated[
        str | None, option("CMD", "Run this, and exit with its code.", "-c", "--command")
    ] = None,
    hidden_tests: Annotated[bool, flag("Add the hidden tests to the tree.", "--hidden-tests")] = False,
    reference: Annotated[bool, flag("Apply the reference fix, in place of a patch.", "--reference")] = False,
    task: MovedTask = None,
    trust_run: Annotated[
        bool, flag("Use the run's own profile, and the programs that it names by path.", "--trust-run")
    ] = False,
    accept_shared_loopback: SharedLoopback = False,
    as_json: Json = False,
) -> int:
    options = ShellOptions(task, reference, hidden_tests, trust_run, accept_shared_loopback)
    async with open_shell(path, options, print_progress) as shell:
        for note in shell.notes:
            print_progress(note, "yellow")
        if as_json:
            exited = await _captured(shell, command)
        elif os.isatty(0) and os.isatty(1):
            exited = await _at_terminal(shell, command)
        else:
            exited = await shell.run(command, piped_input(), unbuffered(1), unbuffered(2))
    if exited.limit:
        print_progress(f"The shell was ended at the limit {exited.limit}.", "yellow")
    code = FAULT if exited.limit or exited.exit_code is None else exited.exit_code
    return code if code >= 0 else 128 - code


async def _at_terminal(shell: Shell, command: str | None) -> Exit:
    if command is None:
        print_progress(f"This is {shell.contents}, in the agent's sandbox. Nothing that you change is kept.")
        print_progress('The prompt is in $REPLAY_PROMPT_FILE, and `eval "$REPLAY_TEST"` runs the tests.')
    with raw_terminal():
        return await shell.run(command, typed_input(), unbuffered(1), unbuffered(2), os.get_terminal_size(1))


async def _captured(shell: Shell, command: str | None) -> Exit:
    streams = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}
    exited = await shell.run(command, piped_input(), streams["stdout"], streams["stderr"])
    texts = {name: each.getvalue().decode(errors="backslashreplace") for name, each in streams.items()}
    print_json({"format": 1, "exit_code": exited.exit_code, "limit": exited.limit, **texts})
    return exited
