"""A history of any number of fixes, for tests of `compare`."""

from collections import Counter

from support import harness
from support.repos import Repo

FIX_ALL = "for f in *.txt; do echo good > $f; done"
_FILES = 20


def project_of(folder, fixes):
    repo = Repo(folder / "project")
    files = {name: text for name, text in harness.TINY_BASE.items() if name != "answer.txt"}
    files |= {
        "tests/number.sh": "true\n",
        "replay.toml": 'setup = ""\ntest = "sh run.sh"\nrepeat = 1\nreview = false\n',
    }
    repo.commit(files | {f"{number}.txt": "bad\n" for number in range(_FILES)})
    for number in range(fixes):
        add_fix(repo, number)
    return repo


def add_fix(repo, number):
    files = {f"{number}.txt": "good\n", f"tests/{number}.sh": f"grep -q good {number}.txt\n"}
    return repo.commit(files, f"Mend file {number}")


def runs_in(out):
    """How many runs each row has."""
    return Counter(run.name.split("--")[1] for run in out.glob("sweep/runs/[!.]*"))
