"""Files as people save them."""

import codecs
import contextlib
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.attempt.locking import read_contract
from runner.errors import BadInput
from runner.formats import loading
from runner.formats.contract import Contract
from runner.formats.profile import Profile
from runner.git.patch_forms import normalised_forms
from runner.git.patches import PatchError
from runner.git.plumbing import FILE, Blob
from runner.sandbox.backends import seatbelt_lint
from support import harness
from support.cli import replay
from support.repos import Repo

SAVINGS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}
TOML_SAVINGS = SAVINGS | {"trailing spaces": lambda text: text.replace("\n", " \t\n").encode()}
FILES = {"src/café.txt": "un\ndeux\n", "dos.txt": "one\r\ntwo\r\n"}
EDITED = {"src/café.txt": "un\ntrès  \n", "src/new file.txt": "new\n"}


@pytest.fixture(scope="module")
def task(tmp_path_factory, shared_home):
    return harness.tiny_task(tmp_path_factory.mktemp("saved"), FILES)


def applied(task, tmp_path, patch):
    return task.base().patcher(tmp_path / "git").apply_given(patch, task.base(), 1 << 20)


def blobs(files):
    return {path: Blob(FILE, text.encode()) for path, text in files.items()}


def made_by(maker, tmp_path, edited):
    repo = Repo(tmp_path / "work")
    repo.commit(FILES)
    Repo(tmp_path / "original").write(FILES)
    repo.commit(edited)
    if maker[0] == "git":
        return repo.git(*maker[1:])
    return subprocess.run(
        [*maker, "-x", ".git", "original", "work"], cwd=tmp_path, capture_output=True
    ).stdout


@pytest.mark.parametrize("saving", TOML_SAVINGS)
def test_a_contract_keeps_its_digest_however_it_is_saved(tmp_path, tiny, saving):
    contract = harness.lock(tiny, command="echo 'é 日本'\necho two")
    (tmp_path / "c.toml").write_bytes(TOML_SAVINGS[saving](loading.dump_toml(contract).decode()))
    assert read_contract(tmp_path / "c.toml").digest == contract.digest


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_prompt_reads_the_same_however_it_is_saved(tmp_path, saving):
    (tmp_path / "prompt").write_bytes(SAVINGS[saving]("Réparez\n\n  ça\n"))
    assert loading.read_text(tmp_path / "prompt").strip() == "Réparez\n\n  ça"


def test_a_tilde_and_spaces_work_in_paths(tmp_path, tiny):
    env = {"HOME": str(tmp_path), "REPLAY_HOME": "~/my hôme"}
    replay(
        "lock", tiny.path, "--agent", "reference", "--out", "~/my files/a contract.toml", env=env, expect=0
    )
    replay("run", "~/my files/a contract.toml", "--out", "~/my files/rün", env=env, expect=0)
    assert (tmp_path / "my files/rün/result.json").exists() and (tmp_path / "my hôme/cache").is_dir()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('name = "é"'.encode("cp1252"), "not UTF-8 .line 1.; it may be Windows-1252"),
        ('name = "a"'.encode("utf-16-le"), "UTF-16 with no mark"),
        (b'name = "a"\nrole = ', "not valid TOML.*(line 2|end of document)"),
        (b"[budgets]\ntimout_seconds = 1", "`budgets.timout_seconds` .the nearest is `timeout_seconds`"),
        (b"[tools.git]\nsha265 = 1", "`tools.git.sha265` .the nearest is `sha256`"),
        ("name = \u201ca\u201d".encode(), "line 1.*LEFT DOUBLE QUOTATION MARK"),
        ("name =\u00a01".encode(), "NO-BREAK SPACE"),
        (b"format = 2", "format 2; this release reads format 1"),
        (b"a = " + b"[" * 100_000, "nested more than 64"),
        (b"a" + b".a" * 400_000 + b" = 1", "nested more than 64"),
        (b"#" * (1 << 21), "larger than the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, data, message):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(BadInput, match=message):
        loading.load_toml(Contract, tmp_path / "file")


@pytest.mark.parametrize(
    "maker",
    [
        ["git", "diff", "HEAD~"],
        ["git", "diff", "--no-prefix", "HEAD~"],
        ["git", "-c", "core.quotePath=false", "diff", "HEAD~"],
        ["git", "format-patch", "--stdout", "HEAD~"],
        ["diff", "-ruN"],
    ],
    ids=" ".join,
)
def test_patches_from_each_tool_give_the_same_changes(tmp_path, task, maker):
    edited = EDITED | {"dos.txt": "one\r\nthree\r\n"}
    assert applied(task, tmp_path, made_by(maker, tmp_path, edited)) == blobs(edited)


@pytest.mark.parametrize(
    "old", ["notes/readme.txt", "notes/readme.txt.orig", "./notes/readme.txt", "/tmp/copy.txt"]
)
def test_a_plain_diff_of_one_file_works(tmp_path, task, old):
    patch = (
        f"--- {old}\t2020-01-01\n+++ notes/readme.txt\t2020-01-02\n@@ -1 +1 @@\n-A tiny project.\n+Small.\n"
    )
    assert applied(task, tmp_path, patch.encode()) == blobs({"notes/readme.txt": "Small.\n"})


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_patch_gives_the_same_changes_however_it_is_saved(tmp_path, task, saving):
    patch = made_by(["git", "diff", "HEAD~"], tmp_path, EDITED).decode()
    assert applied(task, tmp_path, SAVINGS[saving](patch)) == blobs(EDITED)


def test_a_patch_to_a_crlf_file_survives_an_editor_that_evens_out_line_ends(tmp_path, task):
    edited = {"dos.txt": "one\r\nthree\r\n"}
    patch = (
        made_by(["git", "diff", "HEAD~"], tmp_path, edited).replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    )
    assert applied(task, tmp_path, patch) == blobs(edited)


def test_a_patch_applies_with_no_fuzz(tmp_path, task):
    patch = made_by(["git", "diff", "HEAD~"], tmp_path, EDITED).replace(b" un\n", b" one\n")
    with pytest.raises(PatchError, match="does not apply"):
        applied(task, tmp_path, patch)


def soup(*words):
    return st.lists(st.sampled_from(words) | st.text(max_size=3), max_size=30).map("".join)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    soup("name", "role", "read", "format", " = ", '"', "[", "]", "{", "}", ".", ",", "\n", "1", "{system}")
)
def test_any_text_is_a_profile_or_bad_input(text):
    with contextlib.suppress(BadInput):
        profile = loading.validate(Profile, loading.parse_toml(loading.decode(text.encode(), "f"), "f"), "f")
        assert profile.role


@settings(max_examples=300)
@given(
    soup(
        "--- ",
        "+++ ",
        "@@ -1 +1 @@",
        "diff --git ",
        "a/",
        "b/",
        "/dev/null",
        "\n",
        "\r\n",
        "\t",
        '"',
        "\ufeff",
    )
)
def test_any_text_has_a_reading_as_a_patch(text):
    assert all(
        patch.endswith(b"\n") and strip >= 0 for patch, strip in normalised_forms(text.encode(), {"a"})
    )


@settings(max_examples=300)
@given(
    soup(
        "(",
        ")",
        " ",
        '"',
        "allow ",
        "file-read* ",
        "network-outbound ",
        "subpath ",
        "param ",
        "remote ",
        "require-all ",
    )
)
def test_the_lint_refuses_any_text_that_lacks_the_opening(text):
    assert seatbelt_lint.lint("(a)(b)(c)(d)" + text, {})
