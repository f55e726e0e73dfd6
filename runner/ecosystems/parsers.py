"""The commands by which a task's own tools say whether a source file parses, or compiles."""

import posixpath
import re
import shlex
from pathlib import Path

from runner.ecosystems import ecosystem_of
from runner.ecosystems.base import Layout
from runner.ecosystems.paths import lies_in
from runner.ecosystems.project import Project, folders_above

BROKEN = 65
"""The exit status of a parser that refuses a file, and whose language is the project's."""
DOUBTFUL = 66
"""The exit status of a parser that refuses a file, and that may be older than the project's language."""

_INTERPRETER = re.compile(rb"#!\s*\S*/(?:env\s+(?:-S\s+)?)?(python|node|bash|sh|ruby|php)[\d.]*(?!\S)")
_LANGUAGES = {".pyi": "python", ".sh": "sh", ".bash": "bash"}
_PYTHON = """
import sys
try:
    compile(open(sys.argv[1], "rb").read(), sys.argv[2], "exec", dont_inherit=True)
except (SyntaxError, ValueError) as error:
    print(ascii("%s: %s" % (type(error).__name__, error))[1:-1])
    sys.exit({broken} if isinstance(error, IndentationError) else {status})
"""
_NODE = Path(__file__).with_name("node") / "parse.cjs"
# Only a nightly compiler offers to parse and do no more. The variable makes any compiler behave as one.
_RUSTC = (
    'RUSTC_BOOTSTRAP=1 rustc -Zunpretty=normal --error-format=short --crate-name a "$1" >/dev/null --edition'
)
# macOS has bash 3, which lacks syntax that a script's users may have.
_BASH = "bash -c '((BASH_VERSINFO > 3))' || return; bash -O extglob -n \"$1\""
_SYSTEMS = "aix|android|darwin|dragonfly|freebsd|illumos|linux|netbsd|openbsd|plan9|solaris|windows"


def parse_command(path: str, data: bytes, layout: Layout) -> str | None:
    """The body of a shell function that parses a file and runs none of it, or None if the task has no tool for that.

    The function is called at the top of the tree, with a copy of the file and its path. It returns 0, `BROKEN` or
    `DOUBTFUL`. Any other status says nothing.
    """
    language, programs = _language_of(path, data), layout.programs
    if language == "python":
        # A task in another language has only the runner's interpreter.
        status = BROKEN if layout.environment.manifest.spec.python else DOUBTFUL
        return f'python3 -ISW ignore -c {shlex.quote(_PYTHON.format(broken=BROKEN, status=status))} "$1" "$2"'
    if language == "node" and ("bun" in programs or "node" in programs):
        start = "bun --no-install" if "bun" in programs else "node --no-warnings --experimental-vm-modules"
        project = shlex.quote(str(layout.tree / layout.subdir))
        return f'REPLAY_PROJECT={project} {start} -e {shlex.quote(_NODE.read_text())} -- "$1" "$2"'
    if language == "go" and "go" in programs:
        return _refusing(f'{shlex.quote(str(programs["go"].with_name("gofmt")))} -l "$1" >/dev/null', 2)
    if language == "rust" and "rustc" in programs:
        return _refusing(f"{_RUSTC} 2021 || {_RUSTC} 2024 2>/dev/null || {_RUSTC} 2015 2>/dev/null", 1)
    if language in ("sh", "bash"):
        return _refusing(_BASH, 2)
    if language == "ruby" and "ruby" in programs:
        return _refusing('ruby -c "$1" >/dev/null', 1)
    if language == "php" and "php" in programs:
        return _refusing('php -l "$1"', 255)
    return None


def compile_command(path: str, tree: Project, layout: Layout, test_command: str) -> str | None:
    """A command, for the top of the tree, that compiles a file which the tests may not compile. Otherwise None."""
    if path.endswith(".go") and "go" in layout.programs:
        return _compile_go(path, tree, layout.subdir, test_command)
    if path.endswith(".rs") and "cargo" in layout.programs:
        return _compile_rust(path, tree, test_command)
    return None


def _language_of(path: str, data: bytes) -> str | None:
    if ecosystem := ecosystem_of(path):
        return ecosystem.name
    if data.startswith(b"#!"):
        return found[1].decode() if (found := _INTERPRETER.match(data)) else None
    return _LANGUAGES.get(posixpath.splitext(path)[1])


def _refusing(command: str, status: int) -> str:
    """A parser's command, given the status with which that parser refuses a file."""
    return f"{command} && return; [ $? = {status} ] && return {BROKEN}"


def _compile_go(path: str, tree: Project, subdir: str, test_command: str) -> str | None:
    constraint = re.search(r"(?m)^//go:build (.*)", tree.text(path).partition("\npackage ")[0])
    systems = re.findall(rf"_({_SYSTEMS})(?=[._])", posixpath.basename(path))
    if not (constraint or systems) and "./..." in test_command and _nearest(path, "go.mod", tree) == subdir:
        return None
    words = re.findall(r"(?<![\w!.])\w+\b(?!\.)", constraint[1]) if constraint else []
    systems += [word for word in words if re.fullmatch(_SYSTEMS, word)]
    tags = ",".join(word for word in words if word not in systems and word != "ignore")
    system = f"GOOS={systems[0]} " if systems else ""
    target = f"./{posixpath.basename(path)}" if "ignore" in words else "."
    folder = shlex.quote(f"./{posixpath.dirname(path)}")
    return f"cd {folder} && {system}go build -o /dev/null -tags={shlex.quote(tags)} {shlex.quote(target)}"


def _compile_rust(path: str, tree: Project, test_command: str) -> str | None:
    if (folder := _nearest(path, "Cargo.toml", tree)) is None:
        return None
    check = f"cd {shlex.quote(f'./{folder}')} && cargo check --offline"
    for name in ("examples", "benches"):
        if lies_in(path.removeprefix(folder), [name]):
            return f"{check} --{name}"
    package = tree.within(folder)
    if "--all-features" in test_command or not package.toml("Cargo.toml").get("features"):
        return None
    modules = "|".join(map(re.escape, path.removesuffix(".rs").split("/")))
    gated_module = re.compile(rf"feature\s*=[^;{{]*\bmod\s+({modules})\s*;")
    sources = (package.text(each) for each in package.paths if each.endswith(".rs"))
    is_gated = re.search(r"feature\s*=", tree.text(path)) or any(map(gated_module.search, sources))
    return f"{check} --all-features" if is_gated else None


def _nearest(path: str, manifest: str, tree: Project) -> str | None:
    """The closest folder above a file that has a manifest."""
    return next((each for each in folders_above(path) if posixpath.join(each, manifest) in tree.paths), None)
