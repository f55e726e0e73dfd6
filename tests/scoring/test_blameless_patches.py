"""A right patch is not blamed for moving a file or for mending a known failure, and a wrong one gains nothing so."""

import pytest

from runner.scoring.build_errors import compiler_errors
from support.needs import need
from support.tasks import frozen, judged

pytestmark = pytest.mark.slow

TESTS = """import doctest, importlib, pathlib, unittest
from shop import till

class Shop(unittest.TestCase):
    @unittest.expectedFailure
    def test_refund(self):
        assert till.total(-1) == 0

    def test_free(self):
        assert till.total(0) == 0

def load_tests(loader, tests, pattern):
    for path in sorted(pathlib.Path("shop").rglob("[a-z]*.py")):
        name = ".".join(path.with_suffix("").parts)
        setattr(Shop, "test_loads_" + path.stem, lambda self, name=name: importlib.import_module(name))
    return loader.loadTestsFromTestCase(Shop)
"""
ROUNDING = "import math\n\ndef up(price):\n    return math.ceil(price)\n"
TILL = "from shop.rounding import up\n\ndef total(price):\n    return up(price)%s\n"
CASH = "def pay():\n    return 'cash'\n"
BASE = {
    "shop/__init__.py": "",
    "shop/till.py": TILL % "",
    "shop/rounding.py": ROUNDING,
    "shop/ways/__init__.py": "from shop.ways import card, cash\n",
    "shop/ways/card.py": "def pay():\n    return 'card'\n",
    "shop/ways/cash.py": CASH,
    "test_shop.py": TESTS,
}
FIX = {"shop/till.py": TILL % " * 2"}
DOUBLE = "    def test_double(self):\n        assert till.total(2) == 4\n\n    def test_free"
FOLDED = "def total(price):\n    return -(-price // 1) * %s\n"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    change = FIX | {"test_shop.py": TESTS.replace("    def test_free", DOUBLE)}
    folder = tmp_path_factory.mktemp("blameless")
    return frozen(folder, BASE, change, setup="", test="python -m unittest test_shop", review=False)


def edit(files):
    def apply(repo):
        repo.write({path: text for path, text in files.items() if text is not None})
        for path in (path for path, text in files.items() if text is None):
            (repo.path / path).unlink()

    return apply


@pytest.mark.parametrize(
    ("files", "failing"),
    [
        pytest.param({"shop/rounding.py": None, "shop/till.py": FOLDED % 2}, [], id="folded"),
        pytest.param(
            {"shop/rounding.py": None, "shop/till.py": FOLDED % 3}, ["test_double"], id="folded-wrong"
        ),
        pytest.param(
            FIX
            | {"shop/ways/cash.py": None, "shop/ways/coins.py": CASH}
            | {"shop/ways/__init__.py": "from shop.ways import card, coins\n"},
            [],
            id="renamed",
        ),
        pytest.param(
            FIX | {"shop/ways/cash.py": None, "shop/ways/__init__.py": "from shop.ways import card\n"},
            ["test_loads_cash"],
            id="feature-removed",
        ),
        pytest.param(
            FIX | {"shop/ways/cash.py": None, "attic/cash.py": CASH, "shop/ways/__init__.py": ""},
            ["test_loads_cash"],
            id="moved-out-of-reach",
        ),
        pytest.param({"shop/till.py": TILL % " * 2 if price > 0 else 0"}, [], id="known-failure-mended"),
        pytest.param({"shop/till.py": TILL % " if price > 0 else 0"}, ["test_double"], id="only-that-mended"),
    ],
)
def test_only_what_a_patch_really_breaks_is_held_against_it(task, files, failing):
    result = judged(task, edit(files))
    assert result.outcome == ("rejected" if failing else "accepted")
    assert [test.partition("::")[2] for test in result.gates["hidden"].failing] == failing


def test_the_tests_inside_a_rust_file_follow_it_when_it_moves(tmp_path):
    need("cargo")
    module = "pub fn cents() -> u8 {\n    %s\n}\n\npub fn unit() -> char {\n    '%s'\n}\n"
    old = "#[test]\nfn dollars() {\n    assert_eq!(unit(), '$');\n}\n"
    new = "#[test]\nfn hundred() {\n    assert_eq!(cents(), 100);\n}\n"
    base = {"Cargo.toml": '[package]\nname = "till"\nversion = "1.0.0"\n', "src/lib.rs": "pub mod coins;\n"}
    base["src/coins.rs"] = module % (10, "$") + old
    task = frozen(tmp_path, base, {"src/coins.rs": module % (100, "$") + old + new}, review=False)

    def moved(unit):
        files = {"src/coins.rs": None, "src/money.rs": module % (100, unit) + old.replace("$", unit)}
        return judged(
            task, edit(files | {"src/lib.rs": "mod money;\npub mod coins {\n    pub use money::*;\n}\n"})
        )

    assert [moved(unit).outcome for unit in "$E"] == ["accepted", "rejected"]


@pytest.mark.parametrize(
    ("output", "quoted"),
    [
        (
            "# jar\n./jar.go:3:6: lid redeclared in this block\nFAIL\n",
            "./jar.go:3:6: lid redeclared in this block",
        ),
        (
            '{"ImportPath":"jar","Action":"build-output","Output":"a.go:1:2: no \\"x\\"\\n"}\n',
            'a.go:1:2: no "x"',
        ),
        ("jar.c:4:1: warning: odd\njar.c:5:1: error: expected ';'\n", "jar.c:5:1: error: expected ';'"),
        ("src/a.ts(1,7): error TS2322: Wrong type.\n", "src/a.ts(1,7): error TS2322: Wrong type."),
        ("error: test failed, to rerun pass `--lib`\n", ""),
    ],
)
def test_a_compilers_errors_are_found_in_what_the_tests_printed(output, quoted):
    assert compiler_errors(output) == quoted
