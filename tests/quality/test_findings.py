"""Which findings are new, and how they are read."""

import pytest

from runner.quality.check_table import CHECKS, read_any
from runner.quality.findings import SourceFinding, new_findings, read_diff


def found(text, path="a.py", message="bad", kind="K1"):
    """One finding for each line that says `bad`."""
    lines = text.split("\n")
    return [
        SourceFinding(path, number, kind, message).with_source(lines)
        for number, line in enumerate(lines, 1)
        if "bad" in line
    ]


def test_a_finding_that_moved_within_its_file_or_to_another_is_old():
    before = found("one\nbad(1)\ntwo")
    assert not new_findings(before, found("zero\n\n\none\n    bad(1)"))
    assert not new_findings(before, found("bad(1)", path="b.py"))


def test_of_two_equal_findings_the_one_on_the_new_line_is_blamed():
    new = new_findings(found("one\nbad(1)\ntwo"), found("zero\nbad(1)\none\nbad(1)\ntwo"))
    assert [each.line for each in new] == [2]


def test_a_finding_stays_old_when_its_line_is_edited_or_its_numbers_change():
    before = found("total = bad(price, count)", message="too long (91 > 88)")
    assert not new_findings(before, found("total = bad(price, count + 1)", message="too long (95 > 88)"))


def test_mending_one_finding_does_not_pay_for_another():
    before = found("total = bad(price, count)")
    assert new_findings(before, found("if bad: return"))
    assert new_findings(
        found("import bad1", message="`x` unused"), found("import bad2", message="`y` unused")
    )
    assert new_findings(before, found("total = bad(price, count)", kind="K2"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("src/a.py:3:1: X101 No prints", ("src/a.py", 3, "X101")),
        ("src/a.py:3:    # TODO later on", ("src/a.py", 3, "TODO later on")),
        ("src/a.ts(7,2): error TS2322: Wrong type", ("src/a.ts", 7, "TS2322")),
        ("src/a.py: lacks a licence", ("src/a.py", 0, "lacks a licence")),
        ("src/a.py", ("src/a.py", 0, "")),
        ("vet: ./a.go:4:2: undefined: cups", ("./a.go", 4, "cups")),
        ("a.go:4:2: fmt.Printf format %d has arg x", ("a.go", 4, "format has arg")),
    ],
)
def test_the_usual_forms_of_a_finding_are_read(line, expected):
    assert [each[:3] for each in read_any(f"now checking...\n{line}\n")] == [expected]


def test_pyrights_rule_is_read_from_the_end_of_a_long_message():
    output = (
        "  /t/a.py:1:5 - error: Expected expression\n  /t/a.py:2:5 - error: Wrong\n"
        "  \xa0\xa0Not an int (reportAssignmentType)\n  /t/a.py:3:1 - warning: Odd (reportOdd)\n"
    )
    kinds = [each.kind for each in CHECKS["pyright"].read(output)]
    assert kinds == ["Expected expression", "reportAssignmentType"]


def test_a_formatters_changes_are_read_line_by_line():
    diff = "diff --git a b.py a b.py\n@@ -2,2 +2 @@ def f\n-x\n-@@ -9 +9 @@\n+y\n@@ -0,0 +1 @@\n+z\n"
    assert [each[:2] for each in read_diff(diff)] == [("a b.py", 2), ("a b.py", 3), ("a b.py", 1)]
