"""Node's test runners."""

from functools import partial

from runner.ecosystems.base import TestRunner
from runner.ecosystems.node import expected_failures, planted, watches
from runner.ecosystems.paths import is_named_test
from runner.ecosystems.planting import EQUALITY, REPORT, Planter


def _holds_tests(path: str, data: bytes) -> bool:
    """A name such as `a.test.js` says so. Among other files, helpers lie beside the tests."""
    if planted.is_script(path) and is_named_test(path):
        return True
    imported = any(planted.uses(module, path, data) for module in ("tape", "tap", "ava", "node:test"))
    return imported or planted.defines_tests(path, data)


def _is_named_in_id(path: str, test: str) -> bool:
    return test.startswith(f"{path}::")


_runner = partial(TestRunner, holds_tests=_holds_tests)
_planter = partial(Planter, hides_errors=True)


def _program(name: str) -> str:
    """A pattern for a program in a command, by its name or its file's."""
    return rf"(?<![\w=.-])(?<!reporter )(?<!-R )_?{name}(\.c?js|@[\w.]+)?(?![\w.=/-])"


NODE_TEST = _runner(
    name="node",
    shares_process=False,
    command=r"\b(node|tsx)\b.* --test(?!\S)",
    planter=_planter(can_host=partial(planted.uses, "node:test"), source=planted.for_node_test),
)
VITEST = _runner(
    name="vitest",
    checks_types=True,
    shares_process=False,
    command=_program("vitest"),
    planter=_planter(
        can_host=planted.defines_tests,
        source=partial(planted.for_imported, "vitest"),
        watches={EQUALITY: watches.watch_equality},
    ),
    rewrites=expected_failures.skip_in_jest_and_vitest,
    owns=_is_named_in_id,
)
JEST = _runner(
    name="jest",
    checks_types=True,
    shares_process=False,
    command=_program("jest"),
    planter=_planter(
        can_host=planted.defines_tests,
        source=planted.for_globals,
        watches={EQUALITY: watches.watch_equality, REPORT: watches.watch_report},
    ),
    rewrites=expected_failures.skip_in_jest_and_vitest,
    owns=_is_named_in_id,
    # Its other caches would change the order of the files, and the number of processes.
    transform_cache="jest*/jest-transform-cache-*",
)
MOCHA = _runner(
    name="mocha",
    command=_program("mocha"),
    planter=_planter(
        can_host=planted.defines_tests, source=planted.for_globals, watches={REPORT: watches.watch_report}
    ),
)
AVA = _runner(
    name="ava",
    shares_process=False,
    command=_program("ava"),
    planter=_planter(
        can_host=partial(planted.uses, "ava"), source=partial(planted.for_own_assertions, "ava")
    ),
    rewrites=expected_failures.skip_in_ava,
    # Given several files, it starts each title with the file's name.
    plain_id=lambda test: test.rpartition(" > ")[2].rpartition(" \u203a ")[2],
)
BUN_TEST = _runner(
    name="bun",
    command=r"\bbun\b(?! run)[^&|;]* test(?!\S)",
    planter=_planter(
        can_host=planted.defines_tests,
        source=partial(planted.for_imported, "bun:test"),
        watches={EQUALITY: watches.watch_equality},
    ),
    rewrites=expected_failures.skip_in_bun,
    argument=lambda path, paths: f"./{path}",  # Anything else is a filter.
)
TAPE = _runner(
    name="tape",
    command=_program("tape"),
    planter=_planter(
        can_host=partial(planted.uses, "tape"), source=partial(planted.for_own_assertions, "tape")
    ),
)
TAP = _runner(
    name="tap",
    shares_process=False,
    command=_program("tap"),
    planter=_planter(
        can_host=partial(planted.uses, "tap"), source=partial(planted.for_own_assertions, "tap")
    ),
)

RUNNERS = (NODE_TEST, VITEST, JEST, MOCHA, AVA, BUN_TEST, TAPE, TAP)
