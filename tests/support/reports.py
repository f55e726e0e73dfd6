"""Many runs for a report, without running each: resealed copies of a real run, with other facts."""

import hashlib
import itertools
import shutil

from runner.evidence.ledger import Ledger
from runner.evidence.runs import CONTRACT, PATCH, RESULT, is_ready_to_merge, outcome_of, read_result
from runner.evidence.seal import seal
from runner.evidence.sources import gather
from runner.formats.contract import Contract
from runner.formats.loading import dump_json, dump_toml, load_toml
from runner.formats.model import ModelPin
from runner.formats.result import Gate, StopRecord
from runner.formats.review import TaskSummary
from runner.reports.build import build_report
from runner.reports.page import page_parts

_numbers = itertools.count()


def task_digest(name):
    return hashlib.sha256(name.encode()).hexdigest()


def copy_run(run, folder, agent, task, fate="+", *, authority="non-model", attempt=1, edit=None):
    """`run` was accepted. A fate is + (accepted), - (hidden fails), e (an early stop) or l (a late one).

    `edit(result, contract, folder)` may change more before the copy is sealed.
    """
    result, contract = read_result(run), load_toml(Contract, run / CONTRACT)
    result.run_id = f"copy-{next(_numbers):05}"
    out = folder / result.run_id
    out.mkdir(parents=True)
    for name in (PATCH, "probes.json"):
        shutil.copyfile(run / name, out / name)
    result.authority, result.attempt = authority, attempt
    result.agent.label = contract.agent.label = agent
    for record in (result.task, contract.task):
        record.name, record.digest = task, task_digest(task)
    result.task.summary = TaskSummary(concerns=[])
    if authority != "non-model":
        contract.model, result.agent.model = ModelPin(name="m", url="http://model.invalid"), "m"
    if fate == "-":
        result.gates["hidden"] = Gate(status="fail", reason="1 did not pass.", failing=["tests/exact.sh"])
    elif fate != "+":
        stage, code = ("candidate", "model-unavailable") if fate == "l" else ("probes", "sandbox-unavailable")
        result.stop = StopRecord(
            stage=stage, code=code, message="It stopped.", fix="Mend it.", late=fate == "l"
        )
        result.gates = dict.fromkeys(result.gates, Gate())
    if edit:
        edit(result, contract, out)
    result.contract_digest, result.outcome = contract.digest, outcome_of(result)
    result.ready_to_merge = is_ready_to_merge(result)
    (out / RESULT).write_bytes(dump_json(result))
    (out / CONTRACT).write_bytes(dump_toml(contract))
    seal(out)
    return out


def copy_runs(run, folder, agent, fates, **options):
    """`fates` has a word for each task, and a fate for each attempt: "++- ---" is two tasks."""
    return [
        copy_run(run, folder, agent, f"task-{task}", fate, attempt=attempt, **options)
        for task, word in enumerate(fates.split())
        for attempt, fate in enumerate(word, 1)
    ]


def render_page(report, sources, **options):
    return "".join(page_parts(report, sources, **options))


def report_on(folder, calibrated=True, render=None):
    """The report, or what `render(report, sources)` makes of it, with every task taken as calibrated or not."""
    with gather([folder]) as sources:
        if calibrated:
            sources.calibrated |= {run.result.task.digest: True for run in sources.runs.values()}
        report = build_report(sources, Ledger(folder / "no-ledger"))
        return render(report, sources) if render else report
