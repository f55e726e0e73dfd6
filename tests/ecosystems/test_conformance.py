"""What every ecosystem must do. Each has a small project in `samples/`, named after it."""

import importlib
import pkgutil
import shutil

import anyio
import pytest

from ecosystems import samples
from runner.ecosystems import ECOSYSTEMS, TEST_RUNNERS, ecosystem_of
from runner.ecosystems.detection import choose_detector, is_dependency_file, read_command
from runner.ecosystems.project import Project
from runner.environments.store import find_environment
from runner.host.folders import cache_dir
from runner.tasks.environment import ensure_environment
from support import harness
from support.needs import need
from support.tasks import history, judged

DETECTED = {each.name: each for each in ECOSYSTEMS if each.detector}


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in DETECTED]
)
def sample(request):
    module = importlib.import_module(f"{samples.__name__}.{request.param}")
    module.ecosystem = DETECTED[request.param]
    return module


@pytest.fixture(scope="module")
def task(sample, tmp_path_factory):
    for program in sample.PROGRAMS:
        need(program)
    folder = tmp_path_factory.mktemp("sample")
    return harness.freeze(history(folder, sample.BASE, sample.FIX | sample.TESTS), folder / "task", repeat=1)


def test_every_ecosystem_that_detects_projects_has_a_sample():
    assert DETECTED.keys() == {each.name for each in pkgutil.iter_modules(samples.__path__)}


def test_no_suffix_belongs_to_two_ecosystems():
    suffixes = [suffix for each in ECOSYSTEMS for suffix in each.all_suffixes]
    assert len(suffixes) == len(set(suffixes))


def test_it_claims_its_own_project_and_not_an_empty_one(sample):
    project = Project(set(sample.BASE), lambda path: sample.BASE[path].encode())
    assert choose_detector(project, list(sample.TESTS), list(sample.FIX)) is sample.ecosystem.detector
    assert {ecosystem_of(path) for path in sample.FIX} == {sample.ecosystem}
    assert is_dependency_file(sample.ecosystem.detector.markers[0])
    assert sample.ecosystem.detector.detect(Project(set(), lambda path: b"")) is None


@pytest.mark.slow
def test_it_freezes_with_no_option_and_plants_a_failing_test(task):
    required = task.required()
    assert (len(required.fail_to_pass), len(required.pass_to_pass), len(required.visible)) == (1, 1, 1)
    assert task.spec.tests.planted in TEST_RUNNERS
    assert read_command(task.spec.tests.command).runner == task.spec.tests.planted


@pytest.mark.slow
def test_the_tests_run_the_patched_tree(sample, task):
    assert judged(task, sample.OTHER_FIX).outcome == "accepted"
    wrong = judged(task, sample.WRONG_FIX)
    assert (wrong.outcome, wrong.gates["hidden"].failing) == ("rejected", task.required().fail_to_pass)


@pytest.mark.slow
def test_a_patch_cannot_change_how_the_tests_run(sample, task):
    result = judged(task, sample.FIX | sample.RUNNER_CONFIGURATION)
    assert result.gates["scope"].failing == list(sample.RUNNER_CONFIGURATION)


@pytest.mark.slow
def test_running_the_tests_leaves_nothing_in_the_patch(task):
    command = task.spec.tests.command.replace("{report}", '"$TMPDIR/report.xml"')
    result = harness.attempt(task, command).result
    assert (result.agent.exit_code, result.patch.paths) == (0, [])


@pytest.mark.slow
def test_a_lost_environment_is_built_again_with_the_same_versions(sample, task):
    before = find_environment(task.spec.environment)
    assert before.folder.is_relative_to(cache_dir())
    shutil.rmtree(before.folder, ignore_errors=True)
    assert anyio.run(ensure_environment, task).manifest.spec == task.spec.environment
    assert judged(task, sample.FIX).outcome == "accepted"
