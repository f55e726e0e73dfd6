"""The time and size of a report over 1,000 runs, and the memory that one over 5,000 takes.

One real run of the bundled task is copied and resealed as tasks of 4 agents with 5 attempts each. Each copy has a
60-line patch and a 20-step trajectory of its own, so that the page cannot store them once.
"""

import hashlib
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmark.timing import REPLAY, call, timed
from playwright.sync_api import sync_playwright

from runner.evidence.runs import CONTRACT, PATCH, RESULT, outcome_of, read_result
from runner.evidence.seal import seal
from runner.formats.contract import Contract
from runner.formats.loading import dump_json, dump_toml, load_toml
from runner.formats.result import Gate

RUNS = 1000
MANY_RUNS = 5000
# A process starts with its parent's peak, so a small one stands between.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))"""


def measure(folder: Path) -> dict[str, float]:
    """`folder` is scratch space. The browser's figures are absent without Chromium and Playwright."""
    seed, page = folder / "report-seed", folder / "report.html"
    call(REPLAY, "smoke", "--out", seed)
    for number in range(RUNS):
        _copy(seed, folder / "report-runs" / f"{number:04}", number)
    seconds = timed(lambda: call(REPLAY, "report", folder / "report-runs", "--html", page))
    figures = {"report_seconds": seconds, "report_megabytes": page.stat().st_size / 1e6, **_browse(page)}
    for number in range(RUNS, MANY_RUNS):
        _copy(seed, folder / "report-runs" / f"{number:04}", number)
    command = [sys.executable, "-S", "-c", _PEAK, REPLAY, "report", folder / "report-runs", "--html", page]
    return figures | {"report_5000_runs_peak_megabytes": int(subprocess.check_output(command)) / 1e6}


def _copy(seed: Path, out: Path, number: int) -> None:
    shutil.copytree(seed, out)
    result, contract = read_result(seed), load_toml(Contract, seed / CONTRACT)
    result.run_id, result.attempt, task = f"copy-{number}", number % 5 + 1, f"task-{number // 20:02}"
    result.agent.label = contract.agent.label = f"agent-{number // 5 % 4}"
    for record in (result.task, contract.task):
        record.name, record.digest = task, hashlib.sha256(task.encode()).hexdigest()
    if number % 3 == 0:
        result.gates["hidden"] = Gate(status="fail", reason="A copy that fails.", failing=["tests::copy"])
    result.contract_digest, result.outcome = contract.digest, outcome_of(result)
    lines = [f"line {line} of run {number}, as long as a usual line of code\n" for line in range(60)]
    step = {"source": "agent", "message": lines[0], "observation": {"results": [{"content": "".join(lines)}]}}
    (out / PATCH).write_text("diff --git a/f b/f\n@@ -0,0 +1,60 @@\n+" + "+".join(lines))
    (out / "trajectory.json").write_bytes(dump_json({"steps": [step] * 20}))
    (out / RESULT).write_bytes(dump_json(result))
    (out / CONTRACT).write_bytes(dump_toml(contract))
    seal(out)


def _browse(file: Path) -> dict[str, float]:
    if not (chromium := shutil.which("chromium")):
        return {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        started = time.perf_counter()
        page.goto(file.as_uri())
        loaded = time.perf_counter()
        page.locator("button.mark").first.click()
        page.locator(".diff").wait_for()
        return {
            "report_load_seconds": loaded - started,
            "report_open_run_seconds": time.perf_counter() - loaded,
        }
