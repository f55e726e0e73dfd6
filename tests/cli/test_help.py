import re

from runner.cli.main import COMMANDS
from support.cli import replay


def test_help_lists_each_command_once_under_its_job_and_starts_with_a_newcomers():
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", replay("--help", expect=0).out, re.MULTILINE)
    jobs = {job: re.findall(r"^  (\w+)", rows, re.MULTILINE) for job, rows in sections if job != "Options"}
    assert sorted(name for names in jobs.values() for name in names) == sorted(COMMANDS)
    (first, names), *others = jobs.items()
    assert first == "Start here" and {"doctor", "report"} <= set(names) and len(names) <= 6
    assert len(others) >= 3
