"""An expected failure has not passed, and a task that was frozen as if it had still accepts a right patch."""

import re

import pytest

from runner.scoring import tap
from support.needs import need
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


@pytest.mark.slow
def test_a_rust_test_that_only_the_patch_marks_should_panic_has_not_passed(tmp_path):
    need("cargo")

    def library(body, mark=""):
        case = "($name:ident, $check:expr) => { #[test] fn $name() { $check; } };"
        gap = f"(zero, $check:expr) => {{ #[test] {mark} fn zero() {{ $check; }} }};"
        refusal = "(refuses $name:ident, $check:expr) => { #[test] #[should_panic] fn $name() { $check; } };"
        macro = f"#[macro_export]\nmacro_rules! case {{ {gap} {refusal} {case} }}\n"
        return {"src/lib.rs": f"pub fn sacks(n: i32) -> i32 {{ assert!(n >= 0); {body} }}\n{macro}"}

    tests = "use mill::*;\ncase!(one, assert_eq!(sacks(1), 1));\ncase!(refuses less, sacks(-1));\n"
    base = {
        "Cargo.toml": '[package]\nname = "mill"\nversion = "1.0.0"\nedition = "2021"\n',
        "tests/a.rs": tests,
    }
    change = {"tests/a.rs": f"{tests}case!(zero, assert_eq!(sacks(0), 1));\n"}
    task = frozen(tmp_path, base | library("n"), change | library("n.max(1)"))
    assert judged(task, library("1.max(n)")).outcome == "accepted"
    hidden = judged(task, library("n", "#[should_panic]")).gates["hidden"]
    assert (hidden.status, hidden.failing) == ("fail", ["a tests/a.rs::zero"])
