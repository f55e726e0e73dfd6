"""All that is particular to one language. Each is one module or folder, and one entry of `ECOSYSTEMS`."""

import posixpath

from runner.ecosystems.base import Ecosystem, InlineTests, TypeChecker
from runner.ecosystems.go import Go
from runner.ecosystems.node import Node
from runner.ecosystems.python import Python
from runner.ecosystems.rust import Rust
from runner.ecosystems.syntax import Source
from runner.ecosystems.undetected import UNDETECTED

ECOSYSTEMS: tuple[Ecosystem, ...] = (Python(), Node(), Go(), Rust(), *UNDETECTED)
TEST_RUNNERS = {runner.name: runner for each in ECOSYSTEMS for runner in each.test_runners}


def ecosystem_of(path: str) -> Ecosystem | None:
    """The one to which a source file belongs."""
    return next((each for each in ECOSYSTEMS if path.endswith(each.suffixes)), None)


def parse_source(path: str, data: bytes) -> Source | None:
    """The parsed file, or None if its language has no grammar or it is past the parser's limits."""
    ecosystem = ecosystem_of(path)
    grammar = ecosystem.grammars.get(posixpath.splitext(path)[1]) if ecosystem else None
    return grammar.parse(data) if grammar else None


def inline_tests_of(path: str) -> InlineTests | None:
    """How to tell the tests in a source file from its code, if its language allows both in one."""
    return ecosystem.inline_tests if (ecosystem := ecosystem_of(path)) else None


def type_checker_of(path: str) -> TypeChecker | None:
    checker = ecosystem.type_checker if (ecosystem := ecosystem_of(path)) else None
    return checker if checker and checker.takes(path) else None
