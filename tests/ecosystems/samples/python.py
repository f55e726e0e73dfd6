PROGRAMS = ()
TEST = "from spoons import count\n\n\ndef test_{0}():\n    assert count({1}) == {2}\n"
BASE = {
    "pyproject.toml": '[project]\nname = "spoons"\nversion = "1"\n',
    "src/spoons/__init__.py": "def count(cups):\n    return cups\n",
    "tests/test_one.py": TEST.format("one", 1, 1),
}
TESTS = {"tests/test_none.py": TEST.format("none", 0, 1)}
FIX = {"src/spoons/__init__.py": "def count(cups):\n    return max(cups, 1)\n"}
OTHER_FIX = {"src/spoons/__init__.py": "def count(cups):\n    return cups or 1\n"}
WRONG_FIX = {"src/spoons/__init__.py": "def count(cups):\n    return abs(cups)\n"}
RUNNER_CONFIGURATION = {"conftest.py": "collect_ignore = []\n"}
