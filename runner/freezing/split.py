"""Which of a commit's paths are tests, and what its task protects."""

import os
import shlex
from collections.abc import Sequence

from runner.ecosystems import ECOSYSTEMS
from runner.ecosystems.patterns import PROTECTED_PATTERNS, TEST_PATTERNS
from runner.errors import Refused
from runner.formats.task import Scope
from runner.freezing.options import Commands, FreezeOptions
from runner.scoring.scope import compile_patterns
from runner.workspaces.bases import Base


def split_paths(paths: Sequence[str], options: FreezeOptions) -> tuple[list[str], list[str]]:
    """The tests and the fix. A commit that lacks either is refused."""
    is_test = compile_patterns(_test_patterns(options)).match_file
    tests, fix = [path for path in paths if is_test(path)], [path for path in paths if not is_test(path)]
    if not tests or not fix:
        code, kind = ("no-fix", "only test files") if tests else ("no-tests", "no test file")
        raise Refused(code, f"The commit changes {kind}. --test-path says which files are tests.")
    return tests, fix


def default_scope(options: FreezeOptions, commands: Commands, base: Base) -> Scope:
    """The task's scope. It protects each script or build file that the test command runs."""
    patterns = _test_patterns(options)
    is_test = compile_patterns(patterns).match_file
    lexer = shlex.shlex(commands.test, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(lexer)
    paths = (os.path.normpath(os.path.join(commands.subdir, word)) for word in words)
    scripts = [f"/{path}" for path in paths if base.read(path) and not (is_test(path) or _is_compiled(path))]
    built_by = [name for word in words for each in ECOSYSTEMS for name in each.build_files.get(word, ())]
    protect = dict.fromkeys([*PROTECTED_PATTERNS, *scripts, *built_by, *options.protect])
    return Scope(allow=list(options.allow), protect=list(protect), tests=patterns)


def _test_patterns(options: FreezeOptions) -> list[str]:
    rooted = [f"/{options.folder}{each}" for each in TEST_PATTERNS if options.folder and each.startswith("/")]
    added = [pattern for each in ECOSYSTEMS for pattern in each.test_patterns]
    return [*TEST_PATTERNS, *added, *rooted, *options.test_paths]


def _is_compiled(path: str) -> bool:
    return any(each.compiled and path.endswith(each.suffixes) for each in ECOSYSTEMS)
