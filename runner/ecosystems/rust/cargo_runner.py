"""`cargo test`, with both its streams in one. A test's id is `target::module::name`."""

import dataclasses
import re
from collections.abc import Container

from runner.ecosystems.base import Results, TestRunner
from runner.ecosystems.planting import Planter
from runner.ecosystems.project import Project
from runner.ecosystems.rust.outline import outline_of
from runner.formats.task import TestOutcome

_OUTCOMES: dict[str, TestOutcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
# Cargo's newer layout keeps a test program in `build/PACKAGE/HASH/out`.
_TARGET = re.compile(r"\s+Running (?:unittests ?)?(?:(\S+\.rs) )?\(?.*/(?:deps|out)/([\w-]+)-[0-9a-f]{16}\)?")
_START = re.compile(r"running (\d+) tests?")
_TEST = re.compile(r"test (\S+)(?: - should panic)? \.\.\. (?:(ok|FAILED|ignored)\b)?.*")
_DOCTEST = re.compile(r"test .*\(line \d+\).*")
_END = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed;.*")
_DOCTEST_RESULT = re.compile(r"(?m)^test (.+?) ?\(line (\d+)\)[\w -]* \.\.\. (ok|FAILED|ignored)\b")
_UNBUILT = re.compile(r"(?m)^error: (?:could not compile|failed to run custom build command for) `([\w-]+)")
_MAY_HOLD_TESTS = re.compile(rb"#\[[\s\w:]*test")
_SHOULD_PANIC = re.compile(r"(?m)^\s*#\[should_panic.*\s*(?:#\[.*\s*)*(?:pub |async )*fn (\w+)")
_WHOLE_TARGET = "(target)"


def read_output(text: str) -> Results:
    """Doctests are left out: their names hold line numbers, which every patch moves."""
    rows: list[tuple[str, TestOutcome]] = []
    target, broke_off = "", False
    running: dict[str, TestOutcome] | None = None
    listing, last = False, ""
    should_panic = set()
    for line in [*text.replace("\r", "").split("\n"), "running 0 tests"]:
        heading, start = _TARGET.fullmatch(line), _START.fullmatch(line)
        if running is not None and (heading or start) and listing:  # The program died before its summary.
            running[_WHOLE_TARGET] = "failed"
            rows += [(f"{target}::{name}", fate) for name, fate in running.items()]
            running, broke_off = None, True
        if running is None:
            target = " ".join(filter(None, (heading[2], heading[1]))) if heading else target
            running, listing, last = {} if start else None, True, ""
        elif end := _END.fullmatch(line):
            passed = list(running.values()).count("passed")
            # More passes than the summary counts were printed by something else.
            fates = running if passed <= int(end[1]) else dict.fromkeys(running, _OUTCOMES["FAILED"])
            rows += [(f"{target}::{name}", fate) for name, fate in fates.items()]
            running = None
        elif line in ("failures:", "successes:"):  # What the tests printed follows.
            listing = False
        elif listing and (test := _TEST.fullmatch(line)) and not _DOCTEST.fullmatch(line):
            running[test[1]], last = _OUTCOMES.get(test[2], "failed"), "" if test[2] else test[1]
            if line.startswith(f"test {test[1]} - should panic"):
                should_panic.add(f"{target}::{test[1]}")
        elif listing and last and line in _OUTCOMES:  # What a child process printed came between.
            running[last], last = _OUTCOMES[line], ""
    return Results(rows, broke_off, should_panic)


def read_with_doctests(text: str) -> Results:
    """The results of several calls of Cargo. A doctest's id leaves out its line, and namesakes are in their order."""
    rows, broke_off, _ = read_output(text)
    _, *parts = re.split(r"(?m)^ +Doc-tests (\S+)$", text.replace("\r", ""))
    for crate, section in zip(parts[::2], parts[1::2], strict=True):
        found = sorted(_DOCTEST_RESULT.findall(section), key=lambda each: (each[0], int(each[1])))
        rows += [(f"{crate} doctests::{name.removesuffix(' -')}", _OUTCOMES[fate]) for name, _, fate in found]
        if "running 0 tests" in section:
            rows.append((f"{crate} doctests::{_WHOLE_TARGET}", "skipped"))
    unbuilt = dict.fromkeys(_UNBUILT.findall(text))
    rows += [(f"{crate}::(build)", "failed") for crate in unbuilt]
    return Results(rows, broke_off or bool(unbuilt))


def _marked_should_panic(tree: Project) -> set[str]:
    return {
        name for path in tree.paths if path.endswith(".rs") for name in _SHOULD_PANIC.findall(tree.text(path))
    }


def _messages(text: str) -> dict[str, str]:
    _, *parts = re.split(r"(?m)^---- (\S+) stdout ----$", text)
    return {
        name: said.partition("\nfailures:\n")[0].strip()
        for name, said in zip(parts[::2], parts[1::2], strict=True)
    }


def _planted(path: str, data: bytes) -> str:
    """At the end of the file, they use whichever macros of these names its own tests do."""
    claims = (
        'assert_eq!("{left}", "{right}")',
        'assert!("{left}" == "{right}")',
        'assert_ne!("{left}", "{left}")',
    )
    return "".join(f"\n#[test]\nfn {{name}}_{n}() {{{{ {claim}; }}}}\n" for n, claim in enumerate(claims, 1))


def _holds_tests(path: str, data: bytes) -> bool:
    if not (path.endswith(".rs") and _MAY_HOLD_TESTS.search(data)):
        return False
    return outline_of(path, data.decode(errors="replace")).has_test


def _target(path: str, paths: Container[str]) -> str:
    """The option, less its dashes, that runs a file's tests. `tests` runs all."""
    found = re.fullmatch(r"tests/([\w-]+)(\.rs|/.*)", path)
    if found and (found[2] == ".rs" or f"tests/{found[1]}/main.rs" in paths):
        return f"test={found[1]}"
    only_library = "src/lib.rs" in paths and "src/main.rs" not in paths and not path.startswith("src/bin/")
    return "lib" if path.startswith("src/") and only_library else "tests"


CARGO_TEST = TestRunner(
    name="cargo",
    command=r"\bcargo( \+\S+)? (test|t)\b",
    planter=Planter(can_host=_holds_tests, source=_planted, count=3),
    read=read_output,
    messages=_messages,
    declared_to_fail=_marked_should_panic,
    holds_tests=_holds_tests,
    argument=_target,
    compiles_together=True,
)
CARGO_WITH_DOCTESTS = dataclasses.replace(CARGO_TEST, name="cargo-with-doctests", read=read_with_doctests)
"""For the suite that `suites.py` makes. No typed command is taken for it, since `CARGO_TEST` comes first."""
