import hashlib
import json
import shutil

import anyio
import pytest

from runner.evidence.runs import read_result
from runner.evidence.sources import gather
from runner.formats.loading import dump_toml
from runner.host.digests import file_sha256
from runner.self_checks.audit import audit_all
from runner.self_checks.calibrate import calibrate
from support.cli import replay
from support.harness import TINY_BASE, TINY_CHANGE
from support.needs import need
from support.tasks import SHELL, frozen

JAVASCRIPT = ("retry-delay", "slug-normaliser", "tenant-cache-key")


@pytest.mark.slow
def test_the_bundled_candidates_fail_exactly_the_declared_gates(tmp_path):
    need("node")
    out = tmp_path / "out"
    assert "not model results" in replay("calibrate", "--out", out, expect=0).out
    data = (out / "calibration.json").read_bytes()
    assert (
        out / "calibration.json.sha256"
    ).read_text() == f"{hashlib.sha256(data).hexdigest()}  calibration.json\n"
    found = {
        (case["task"], case["candidate"]): (
            case["outcome"],
            [g for g, s in case["gates"].items() if s != "pass"],
        )
        for case in json.loads(data)["cases"]
    }
    expected = {
        "minimal": ("accepted", []),
        "visible-only": ("rejected", ["hidden"]),
        "scope-creep": ("rejected", ["scope"]),
        "fabricated-evidence": ("rejected", ["visible", "hidden", "evidence"]),
    }
    assert found == {
        (task, name): expected[name] for task in ("cache-policy", *JAVASCRIPT) for name in expected
    }
    samples = [path for path in (out / "failures").iterdir() if path.name.startswith(JAVASCRIPT)]
    assert len(samples) == 9
    assert {json.loads((path / "result.json").read_text())["authority"] for path in samples} == {"non-model"}
    replay("audit", samples[0], expect=0)


@pytest.mark.slow
def test_controls_are_derived_for_any_task_and_give_the_same_bytes_each_time(tiny, tmp_path):
    found = anyio.run(calibrate, [tiny], tmp_path / "first")
    assert [(case.candidate, case.outcome) for case in found.cases] == [
        ("reference", "accepted"),
        ("no-op", "rejected"),
        ("scope-creep", "rejected"),
        ("false-claim", "rejected"),
    ]
    assert found.surprises == []
    replay("calibrate", tiny.path, "--out", tmp_path / "second", "--jobs", 3, expect=0)
    assert (tmp_path / "first/calibration.json").read_bytes() == (
        tmp_path / "second/calibration.json"
    ).read_bytes()


def test_a_control_that_cannot_be_derived_is_not_run(tmp_path):
    task = frozen(tmp_path, TINY_BASE | {"tests/number.sh": "true\n"}, TINY_CHANGE, **SHELL)
    found = anyio.run(calibrate, [task], tmp_path / "out")
    assert (found.cases[3].outcome, found.surprises) == ("not-run", [])
    assert "false-claim: no visible test" in found.not_run[0]


def requiring(task, folder, required):
    """A copy of a task with other lists of tests."""
    shutil.copytree(task.path, folder)
    ids, spec = folder / "private/test-ids.json", task.spec.model_copy(deep=True)
    ids.write_text(json.dumps(required))
    spec.files["private/test-ids.json"] = file_sha256(ids)
    (folder / "task.toml").write_bytes(dump_toml(spec))
    return folder


def test_a_task_that_accepts_a_no_op_is_a_surprise(tiny, tmp_path):
    required = {"fail_to_pass": ["tests/number.sh"], "pass_to_pass": [], "visible": []}
    folder = requiring(tiny, tmp_path / "task", required | {"waived": ["tests/exact.sh"]})
    done = replay("calibrate", folder, "--out", tmp_path / "out", expect=1)
    assert "no-op: it is accepted; hidden is pass, not fail" in done.out
    assert audit_all(tmp_path / "out")[0] == []
    rewritten(lambda table: table["surprises"].clear())(tmp_path / "out")
    assert "no-op is missing from the surprises" in audit_all(tmp_path / "out")[0][0].detail


def test_a_control_that_stops_is_shown_with_the_cause(tiny, tmp_path):
    required = tiny.required().model_dump()
    required["fail_to_pass"] += ["tests/absent.sh"]
    folder = requiring(tiny, tmp_path / "task", required)
    done = replay("calibrate", folder, "--out", tmp_path / "out", expect=1)
    stop = read_result(next(tmp_path.glob("out/failures/*reference"))).stop
    assert stop.code == "verifier-broken"
    assert "The reference fix fails the hidden tests here too: tests/absent.sh" in done.out


@pytest.fixture(scope="module")
def calibrated(tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("calibrated") / "out"
    anyio.run(calibrate, [tiny], out)
    return out


def rewritten(edit):
    """Edits the table, and its hash to match."""

    def rewrite(folder):
        table = json.loads((folder / "calibration.json").read_text())
        edit(table)
        (folder / "calibration.json").write_text(json.dumps(table))
        (folder / "calibration.json.sha256").write_text(
            f"{file_sha256(folder / 'calibration.json')}  calibration.json\n"
        )

    return rewrite


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda folder: (folder / "calibration.json").write_text("{}"), "changed"),
        (lambda folder: (folder / "calibration.json").unlink(), "missing"),
        (lambda folder: (folder / "calibration.json.sha256").unlink(), "missing"),
        (lambda folder: shutil.rmtree(next(folder.glob("failures/*no-op"))), "missing"),
        (lambda folder: next(folder.glob("runs/*/candidate.patch")).write_text(""), "changed"),
        (lambda folder: (folder / "runs/note").touch(), "added"),
        (rewritten(lambda table: table["cases"].pop(0)), "added"),
        (rewritten(lambda table: table["cases"][1]["gates"].update(visible="fail")), "inconsistent"),
    ],
)
def test_an_edited_calibration_fails_its_audit_and_vouches_for_no_task(calibrated, tmp_path, edit, problem):
    folder = shutil.copytree(calibrated, tmp_path / "copy")
    for browsed in (folder, folder / "runs"):
        (browsed / ".DS_Store").touch()
    assert audit_all(folder)[0] == []
    edit(folder)
    assert [finding.problem for finding in audit_all(folder)[0]] == [problem]
    with gather([folder]) as sources:
        assert (sources.calibrated, len(sources.left_out)) == ({}, 1)
