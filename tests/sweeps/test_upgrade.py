"""A sweep that an earlier protocol judged goes on under this one."""

import shutil
import tomllib
from pathlib import Path

import pytest

import runner
from runner.evidence.runs import read_result
from runner.formats.base import PROTOCOL
from support.sweeps import command, write_toml

STORED = Path(__file__).parents[1] / "data/format-1/comparison"


@pytest.mark.slow
def test_stored_patches_are_judged_again_so_that_a_new_agent_is_ranked_with_them(tmp_path, fresh_home):
    folder = shutil.copytree(STORED, tmp_path / "comparison")
    places = (folder / "plan.toml", folder / "templates", folder / "sweep")
    assert runner.sweep(*places, dispatch=True).state == "done"
    assert runner.sweep(*places).outdated == 2 and not (folder / "sweep/rejudged").exists()

    plan = tomllib.loads(places[0].read_text())
    write_toml(places[0], plan | {"agents": [*plan["agents"], {"id": "new", "template": "new"}]})
    write_toml(folder / "templates/new.toml", command())
    summary = runner.sweep(*places, dispatch=True, extend=True)
    assert (summary.accepted, summary.rejected) == (2, 1)

    report = runner.report(folder)
    assert [{row.agent: (row.accepted, row.judged) for row in group.agents} for group in report.groups] == [
        {"baseline-scripted-latest": (1, 1)},
        {"new": (1, 1), "idle": (0, 1)},
    ]
    assert runner.audit(folder) == [] and runner.sweep(*places).outdated == 0
    for stored in STORED.glob("sweep/runs/*"):
        old, copy = read_result(stored), read_result(folder / f"sweep/rejudged/{PROTOCOL}" / stored.name)
        assert read_result(folder / "sweep/runs" / stored.name) == old
        assert (copy.protocol, copy.run_id, copy.usage) == (PROTOCOL, old.run_id, old.usage)
