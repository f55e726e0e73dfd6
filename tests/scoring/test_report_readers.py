from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.scoring.readers import read_report
from runner.scoring.report import MAX_REPORT_BYTES

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

names = st.sampled_from(
    ["a", "a #2", "a > a", "x # SKIP", "b {", "é [1] 'q' \"r\" <&>", "back\\slash", "ok 1"]
)
outcomes = st.sampled_from(["passed", "failed", "skipped", "todo"])
trees = st.recursive(
    st.tuples(names, outcomes, st.just([])),
    lambda children: st.tuples(names, outcomes, st.lists(children, min_size=1, max_size=3)),
    max_leaves=6,
)
suites = st.lists(trees, min_size=1, max_size=4)


def read(text):
    return read_report(text.encode())


def tap(tests, plan_first, indent=""):
    lines = []
    for number, (name, outcome, children) in enumerate(tests, 1):
        if children:
            lines += [f"{indent}# Subtest", *tap(children, plan_first, indent + "    ")]
        status = "not ok" if outcome == "failed" else "ok"
        directive = {"skipped": " # SKIP why", "todo": " # TODO"}.get(outcome, "")
        escaped = name.replace("\\", "\\\\").replace("#", "\\#")
        lines.append(f"{indent}{status} {number} - {escaped}{directive}")
    plan = f"{indent}1..{len(tests)}"
    return [plan, *lines] if plan_first else [*lines, plan]


def flat(tests):
    for name, outcome, children in tests:
        yield from flat(children)
        yield name, outcome


def junit(tests):
    inner = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>", "todo": '<skipped type="xfail"/>'}
    cases = "".join(
        f'<testcase classname="c" name={quoteattr(n)}>{inner[o]}</testcase>' for n, o in flat(tests)
    )
    return f'<?xml version="1.0"?><testsuites><testsuite>{cases}</testsuite></testsuites>'


def renderings(tests):
    return [junit(tests), *("\n".join(tap(tests, first)) + "\n" for first in (True, False))]


@seeded
@given(suites)
def test_every_test_gets_its_own_id_and_only_a_real_pass_is_a_pass(tests):
    written = [outcome for _, outcome in flat(tests)]
    for text in renderings(tests):
        report = read(text)
        assert report.problem is None
        for wrote, found in zip(written, report.outcomes.values(), strict=True):
            assert found != "passed" or wrote == "passed"
            assert found == "passed" or set(written) != {"passed"}


@seeded
@given(suites, st.data())
def test_a_report_cut_short_passes_nothing_that_the_whole_did_not(tests, data):
    for text in renderings(tests):
        whole = read(text).outcomes
        cut = read(text[: data.draw(st.integers(0, len(text.rstrip()) - 1))])
        assert cut.problem
        assert whole and not cut.outcomes


fragments = st.sampled_from(
    [
        *[b"ok", b"not ok 1 - a", b"1..1", b"1..0", b"\n", b"    ", b"  ---", b"  ...", b" {", b"}", b"# x"],
        *[b"TAP version 13\n", b"<testsuite>", b"</testsuite>", b"<testcase/>", b"<error/>", b"<skipped/>"],
        *[
            b"<?xml version='1.0' encoding='nope'?>",
            b"\xff\xfe",
            b"\xff",
            b"\0",
            b"&#0;",
            b"&x;",
            b"9" * 5000,
        ],
    ]
)


@settings(seeded, max_examples=300)
@given(st.lists(fragments | st.binary(max_size=4), max_size=25).map(b"".join))
def test_any_bytes_give_outcomes_or_a_problem_and_never_both(data):
    report = read_report(data)
    assert bool(report.outcomes) != bool(report.problem)


def test_nested_tap_ids_name_their_parents_and_drop_timings():
    report = read(
        "TAP version 14\n# Subtest: file.js\n    ok 1 - same\n    not ok 2 - same\n      ---\n      diff: |\n"
        "        ok 3 - quoted\n      ...\n    1..2\nok 1 - file.js # time=12.5ms\n"
        "ok 2 - buffered # time=1ms {\n    ok 1 - issue \\#7\n    1..1\n}\n1..2\n"
    )
    assert report.outcomes == {
        "file.js > same": "passed",
        "file.js > same #2": "failed",
        "file.js": "failed",
        "buffered > issue #7": "passed",
        "buffered": "passed",
    }


def test_tape_groups_by_comment_but_a_diagnostic_elsewhere_changes_no_id():
    tape = read("TAP version 13\n# parse\nok 1 equal\n# print\nok 2 equal\nok 3 equal\n\n1..3\n# tests 3\n")
    assert list(tape.outcomes) == ["parse > equal", "print > equal", "print > equal #2"]
    plain = read("TAP version 14\nnot ok 1 - a\n# Traceback\nok 2 - b\n1..2\n")
    assert list(plain.outcomes) == ["a", "b"]


def test_a_printed_pass_never_overrides_a_failure():
    assert read("ok 1 - a\nnot ok 1 - a\n1..1\n").outcomes == {}
    assert read("ok 1 - a\n1..1\nnot ok 1 - a\n1..1\n").outcomes == {}
    nested = read("    ok 1 - a\n    not ok 1 - a\n    1..1\nok 1 - file\n1..1\n")
    assert set(nested.outcomes.values()) == {"failed"}


def test_a_junit_test_with_a_failed_subtest_entry_is_failed():
    report = read('<testsuite><testcase name="a"/><testcase name="a"><failure/></testcase></testsuite>')
    assert report.outcomes["::a"] == "failed"


def test_a_crashed_run_keeps_what_it_said_apart_from_the_outcomes():
    report = read("ok 1 - a\nTypeError: boom\n")
    assert (report.outcomes, report.partial) == ({}, {"a": "passed"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reports_are_read_with_a_mark_crlf_or_terminal_colours(encoding):
    assert read_report("1..1\r\nok 1 - é\r\n".encode(encoding)).outcomes == {"é": "passed"}
    xml = (
        '<testsuite><testcase classname="c" name="é"><failure>&#x1B;[31m\x1b</failure></testcase></testsuite>'
    )
    assert read_report(xml.encode(encoding)).outcomes == {"c::é": "failed"}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (" \n", "empty"),
        ("hello\n", "neither"),
        ("1..0\n", "no test"),
        ("1..1\nok 1\n    Bail out! disk\n", "bailed"),
        ("    " * 64 + "ok 1\n", "nested"),
        ("<testsuite>" * 65, "nested"),
        ("<?xml version='1.0'?><html/>", "not JUnit"),
        ("<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite/>", "entities"),
        ('<testsuite failures="1"><testcase name="a"/></testsuite>', "totals"),
    ],
)
def test_an_unusable_report_says_why(text, problem):
    assert problem in read(text).problem


def test_a_report_over_the_size_limit_is_unusable():
    assert "limit" in read_report(b"1..1\nok 1\n".ljust(MAX_REPORT_BYTES + 1)).problem


def test_nodes_expected_failure_has_not_passed():
    lines = ["ok 1 - gap # EXPECTED FAILURE known", r"ok 2 - named \# EXPECTED FAILURE", "1..2", ""]
    assert list(read_report("\n".join(lines).encode()).outcomes.values()) == ["skipped", "passed"]
