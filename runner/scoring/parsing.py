"""A file that a patch changes must still parse or compile, though no test may load it.

The task's own tools decide where it has them, since another parser may be behind the language. They are also asked of
the base's and the reference fix's version of the file: what fails there as well is not the patch's doing.
"""

import dataclasses
import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import is_compiled, parse_source
from runner.ecosystems.evident_errors import evident_error
from runner.ecosystems.parsers import BROKEN, DOUBTFUL, compile_command, parse_command
from runner.ecosystems.paths import TEST_DATA_FOLDERS, is_in_side_folder, lies_in
from runner.ecosystems.project import folders_above
from runner.formats.task import Tests
from runner.git.plumbing import LINK, Changes
from runner.host.output import log_end
from runner.scoring import data_syntax
from runner.scoring.build_errors import compiler_errors
from runner.workspaces.bases import Base, project_of
from runner.workspaces.workspace import Workspace

_SECONDS_FOR_A_FILE = 60
_MAX_MESSAGE = 300
_SAMPLE_FOLDERS = TEST_DATA_FOLDERS | {"__fixtures__", "__testfixtures__", "test-data", "test_data", "golden"}
_PLACEHOLDER = re.compile(rb"(?<!\$)\{\{[-\s]*[\w.$]|\{%|<%")
_MAY_BE_TEMPLATE = re.compile(r"(?i)templates?/|\{\{|\.ya?ml$")


@dataclass(frozen=True)
class SyntaxCheck:
    workspace: Workspace
    tests: Tests
    reference: Changes
    logs: Path

    async def broken_files(self, patch: Changes) -> dict[str, str]:
        """The parser's or compiler's message for each file that a patch has broken."""
        files = await run_sync(_files_to_check, patch, self.workspace.config.base)
        return await self._unparsable(files) or await self._uncompilable(files, patch)

    async def _unparsable(self, files: dict[str, bytes]) -> dict[str, str]:
        errors = zip(files, await self._errors(list(files.items()), "syntax"), strict=True)
        broken = {path: message for path, message in errors if message}
        base = self.workspace.config.base
        controls = [
            (path, blob.data)
            for path in broken
            for blob in (base.read(path), self.reference.get(path))
            if blob
        ]
        for (path, _), message in zip(controls, await self._errors(controls, "syntax-witness"), strict=True):
            if message:
                broken.pop(path, None)
        return broken

    async def _errors(self, files: Sequence[tuple[str, bytes]], log: str) -> list[str | None]:
        """What is wrong with each content, if anything. The tree is the base's, so no code of the patch can run."""
        commands = [parse_command(path, data, self.workspace.layout) for path, data in files]
        if any(commands):
            script = await run_sync(self._prepare, files, commands)
            launch = self.workspace.launch(["/bin/sh", str(script)], _SECONDS_FOR_A_FILE * len(files))
            await self.workspace.run(launch, self.logs / log)
        return await run_sync(
            lambda: [self._error(n, *file, bool(commands[n])) for n, file in enumerate(files)]
        )

    def _prepare(self, files: Sequence[tuple[str, bytes]], commands: Sequence[str | None]) -> Path:
        """A script that parses a copy of each file, and leaves the status and the output beside that copy."""
        self.workspace.renew()
        scratch = self.workspace.scratch
        functions = {
            command: f"parse{number}" for number, command in enumerate(dict.fromkeys(commands)) if command
        }
        lines = [f"cd {shlex.quote(str(self.workspace.tree.path))} || exit"]
        lines += [f"{name}() {{\n{command}\n}}" for command, name in functions.items()]
        for number, ((path, data), command) in enumerate(zip(files, commands, strict=True)):
            if command:
                copy = scratch / f"parse-{number}" / posixpath.basename(path)
                copy.parent.mkdir()
                copy.write_bytes(data)
                call, stem = shlex.join([functions[command], str(copy), path]), shlex.quote(str(copy.parent))
                lines.append(f"{call} >{stem}.said 2>&1; echo $? >{stem}.status; cat {stem}.said")
        (script := scratch / "parse.sh").write_text("\n".join(lines), errors="surrogateescape")
        return script

    def _error(self, number: int, path: str, data: bytes, was_asked: bool) -> str | None:
        if path.endswith(data_syntax.SUFFIXES):
            return data_syntax.data_error(path, data)
        status = self.workspace.read_scratch(f"parse-{number}.status", 8) if was_asked else None
        if status == b"0\n":
            return None
        if status not in (b"%d\n" % BROKEN, b"%d\n" % DOUBTFUL):
            before = self.workspace.config.base.read(path)
            return evident_error(path, data, before.data if before else b"")
        if status == b"%d\n" % DOUBTFUL:
            source = parse_source(path, data)
            if not (source and source.error_line()):
                return None
        said = (self.workspace.read_scratch(f"parse-{number}.said", 4096) or b"").decode(errors="replace")
        said = said.replace(f"{self.workspace.scratch}/parse-{number}/", "").strip()
        return said.partition("\n")[0][:_MAX_MESSAGE] or "The parser refuses it."

    async def _uncompilable(self, files: dict[str, bytes], patch: Changes) -> dict[str, str]:
        for command, path in (await run_sync(self._compile_commands, files, patch)).items():
            if await self._compiles(command, patch, "compile"):
                continue
            errors = compiler_errors(log_end(self.logs / "compile"))
            compiled_before = errors and await self._compiles(command, {}, "compile-base")
            if compiled_before and await self._compiles(command, self.reference, "compile-witness"):
                return {path: errors}
        return {}

    def _compile_commands(self, files: dict[str, bytes], patch: Changes) -> dict[str, str]:
        """Each command, with one of the files that call for it."""
        if not (sources := [path for path in files if is_compiled(path)]):
            return {}
        tree, layout = project_of(self.workspace.config.base, patch), self.workspace.layout
        commands = {compile_command(path, tree, layout, self.tests.command): path for path in sources}
        return {command: path for command, path in commands.items() if command}

    async def _compiles(self, command: str, changes: Changes, log: str) -> bool:
        await run_sync(self.workspace.renew, changes)
        script = f"cd {shlex.quote(str(self.workspace.tree.path))} && {command}"
        launch = self.workspace.launch(["/bin/sh", "-c", script], max(self.tests.timeout_seconds, 600))
        exited = await self.workspace.run(
            dataclasses.replace(launch, cwd=self.workspace.tree.path), self.logs / log
        )
        return not (exited.exit_code or exited.limit)


def _files_to_check(patch: Changes, base: Base) -> dict[str, bytes]:
    """The changed files, and the new ones that are part of the product. Samples and templates need not parse."""
    files = {path: blob.data for path, blob in patch.items() if blob and blob.mode != LINK}
    return {
        path: data
        for path, data in files.items()
        if not lies_in(path, _SAMPLE_FOLDERS)
        and not _gains_placeholders(path, data, base)
        and (base.read(path) or _joins_the_product(path, files, base))
    }


def _gains_placeholders(path: str, data: bytes, base: Base) -> bool:
    """Whether a file is a template to which the patch has added something that is filled in later."""
    if not _MAY_BE_TEMPLATE.search(path):
        return False
    old = base.read(path)
    return any(
        map(_PLACEHOLDER.search, set(data.splitlines()).difference(old.data.splitlines() if old else ()))
    )


def _joins_the_product(path: str, files: dict[str, bytes], base: Base) -> bool:
    """Whether a new file is named by a changed one, or lies among others of its kind. A scratch file does neither."""
    if is_in_side_folder(path):
        return False
    stem, suffix = posixpath.splitext(path)
    name = posixpath.basename(re.sub(r"/(__init__|index|mod)$", "", stem))
    mention = re.compile(rb"\b%s\b" % re.escape(name.encode(errors="surrogateescape")))
    if any(
        other in base and other.endswith(suffix or other) and mention.search(files[other]) for other in files
    ):
        return True
    home = next((folder for folder in folders_above(path) if folder in base), None)
    return bool(home and suffix) and any(other.endswith(suffix) for other in base.files(f"{home}/"))
