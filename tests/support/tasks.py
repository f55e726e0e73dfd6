"""Histories and packages for the tests of freezing and scoring."""

import zipfile

import pytest

from runner.errors import Refused
from support import harness
from support.repos import Repo

SHELL = {"setup": "", "test": "sh run.sh", "repeat": 1}
"""The options for a history that starts from `harness.TINY_BASE`."""
COMMANDS = ("--setup", "", "--test", "sh run.sh", "--repeat", 1)


def history(folder, base, change, message="Fix it"):
    repo = Repo(folder / "repo")
    repo.commit(base)
    repo.commit(change, message)
    return repo


def frozen(folder, base, change, **options):
    return harness.freeze(history(folder, base, change), folder / "task", **{"repeat": 1, **options})


def refusal(repo, out, **options):
    with pytest.raises(Refused) as raised:
        harness.freeze(repo, out, **options)
    assert not list(out.parent.glob(f"*{out.name}*"))
    return raised.value


def source_of(task, revision):
    """The task's source repository, which lies beside it, with a revision checked out."""
    repo = Repo.__new__(Repo)
    repo.path = task.path.parent / "repo"
    repo.git("checkout", "-qf", "--detach", revision)
    repo.git("clean", "-qfdx")
    return repo


def patch_of(task, edit):
    repo = source_of(task, task.spec.source.base_commit)
    edit(repo) if callable(edit) else repo.write(edit)
    repo.git("add", "-A", "-f")
    return repo.git("diff", "--cached", "--binary")


def judged(task, edit, claim=None):
    """The result of scoring an edit: a function of the repository, or files by path."""
    return harness.score(task, patch_of(task, edit), claim).result


def write_wheel(folder, name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]))


def write_index(folder, releases):
    """A package index of `(name, version, day of upload, requirements)`. Each module has its `VERSION`."""
    for name, version, day, requires in releases:
        write_wheel(folder, name, version, {f"{name}.py": f"VERSION = {version!r}\n"}, requires)
        page, file = folder / "simple" / name / "index.html", f"{name}-{version}-py3-none-any.whl"
        page.parent.mkdir(parents=True, exist_ok=True)
        with page.open("a") as links:
            links.write(f'<a href="../../{file}" data-upload-time="{day}T12:00:00Z">{file}</a>\n')
    return (folder / "simple").as_uri()
