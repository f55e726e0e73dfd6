"""Keeps the output of hidden tests, and the paths of the machine, out of what is shared."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from runner.evidence.sources import Sealed
from runner.formats.result import Gate, RunResult, StopRecord
from runner.host.folders import cache_dir, state_dir
from runner.scoring.gates import COMPILER_SAYS, NO_REPORT
from runner.tasks.folder import source_repository

_START = r"(?<![\w.~-])"
_END = r"(?![\w-])"
_SYSTEM = re.compile(r"/(usr|bin|sbin|lib\w*|etc|opt|tmp|var|private|System|Library)?(/(local|s?bin))*")
# These are told by their shape, since the run may come from another machine.
_FOLDERS = r"""(?:/(?:[^\s/'"`:;,()<>\[\]]| (?=\w)){1,100}){1,20}?"""
_CACHED = {
    r"/trees/[\w.]+-(?:candidate|verify|setup)-\d+(?:/private-\w+)?/tree": "<workspace>",
    r"/work/[0-9a-f]{8}": "<temporary>",
    r"/environments/[0-9a-f]{16}-[\w.-]+": "<environment>",
}
_SHAPES = [
    (re.compile(end), re.compile(f"{_START}{_FOLDERS}{end}{_END}"), name) for end, name in _CACHED.items()
]
_HOME = re.compile(rf"{_START}/(?:home|Users)/[\w.-]+(?=/)")


def shareable_stop(result: RunResult) -> StopRecord | None:
    """The run's stop, without the test output that `verifier-broken` quotes."""
    if result.stop is None or result.stop.code != "verifier-broken":
        return result.stop
    suite = "visible" if result.gates["visible"].status == "not-run" else "hidden"
    return result.stop.model_copy(update={"message": f"The reference fix fails the {suite} tests here too."})


def shareable_reason(hidden: Gate) -> str:
    """The gate's reason, without the parts that can quote the compiler or an unusable report."""
    start, no_report, _ = hidden.reason.partition(COMPILER_SAYS)[0].partition(NO_REPORT)
    return f"{start}{no_report}." if no_report else start


def shareable_command(command: str) -> str:
    """The command with only the last name of each path of this machine."""
    words = shlex.split(command)
    if not any(map(os.path.isabs, words)):
        return command
    return shlex.join(f".../{os.path.basename(word)}" if os.path.isabs(word) else word for word in words)


def hide_sandbox_paths(text: str) -> str:
    """The text with names for the sandbox's folders alone, since in a patch any other path is the project's."""
    for end, whole, name in _SHAPES:
        text = whole.sub(name, text) if end.search(text) else text
    return text


def path_hider(run: Sealed) -> Callable[[str], str]:
    """A function that puts a name, such as `<workspace>`, in place of each folder of the machine."""
    contract, task = run.contract, Path(run.contract.task.path)
    pins = filter(None, (contract.interpreter, contract.launcher, *contract.tools.values()))
    places: dict[Path | str | None, str] = {
        **{os.path.dirname(pin.path): "<programs>" for pin in pins},
        **{os.path.dirname(name): "<programs>" for name in contract.tools},
        os.path.dirname(os.path.dirname(contract.interpreter.path)): "<python>",
        contract.model.models_dir if contract.model else None: "<models>",
        os.path.expanduser("~"): "~",
        task.parent: "<tasks>",
        task: "<task>",
        source_repository(task): "<repository>",
        run.shown.parent: "<runs>",
        cache_dir(): "<cache>",
        state_dir(): "<state>",
    }
    known = {str(path): name for path, name in places.items() if path and not _SYSTEM.fullmatch(str(path))}
    longest_first = sorted(known, key=len, reverse=True)

    def hide(text: str) -> str:
        if "/" not in text:
            return text
        text = hide_sandbox_paths(text)
        for path in (path for path in longest_first if path in text):
            text = re.sub(_START + re.escape(path) + _END, known[path], text)
        return _HOME.sub("~", text)

    return hide
