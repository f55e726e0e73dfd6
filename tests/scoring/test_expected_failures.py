"""An expected failure has not passed, and a task that was frozen as if it had still accepts a right patch."""

import re

from runner.scoring import tap
from support.tasks import SHELL, frozen, judged

RUN = """for word in $(cat tests/words); do
  if grep -qx "$word" gaps; then echo "ok - $word # EXPECTED FAILURE"
  elif grep -qx "$word" known; then echo "ok - $word"
  else echo "not ok - $word"; fi
done
echo "1..$(wc -w < tests/words)"
"""


def test_a_stored_task_does_not_require_what_the_reference_expects_to_fail_too(tmp_path, monkeypatch):
    base = {"run.sh": RUN, "tests/words": "rye spelt\n", "known": "rye\n", "gaps": "spelt\n"}
    change = {"tests/words": "rye spelt oats\n", "known": "rye\noats\n"}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(tap, "EXPECTED_FAILURE", re.compile("never"))
        task = frozen(tmp_path, base, change, **SHELL)
    assert "spelt # EXPECTED FAILURE" in task.required().pass_to_pass
    assert judged(task, {"known": "oats\nrye\n"}).outcome == "accepted"
    assert judged(task, {"gaps": "spelt\noats\n"}).gates["hidden"].failing == ["oats"]
