"""TypeScript's compiler, as the judge of tests that check types."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from runner.ecosystems.base import TypeChecker
from runner.ecosystems.project import Project, folders_above

_SOURCE = re.compile(r"(?<!\.d)\.([cm]?ts|tsx)$")
_SETTINGS = re.compile(r"tsconfig([.-]\w*(test|spec|type)[\w.-]*)?\.json")
_ERROR = re.compile(r"(?m)^(\S.*?)\(\d+,\d+\): error (TS\d+: .*)")


def _command(project: Project, paths: Iterable[str]) -> str:
    """The command that checks each file with the nearest settings above it, preferring those named for tests."""
    found = (path for path in sorted(project.paths) if _SETTINGS.fullmatch(posixpath.basename(path)))
    by_folder = {posixpath.dirname(path): path for path in sorted(found, key=len)}
    nearest = {next(filter(None, map(by_folder.get, folders_above(path))), "") for path in paths}
    return "; ".join(
        f"tsc --project {shlex.quote(f'./{path}')} --noEmit --pretty false" for path in sorted(nearest - {""})
    )


TSC = TypeChecker(
    takes=lambda path: bool(_SOURCE.search(path)),
    command=_command,
    errors=_ERROR.findall,
    planted="\n;(true).{name};\n",
    settings=("tsconfig*.json",),
)
