import difflib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.git.hunks import MiscountedHunk, recounted
from support.harness import score

HEAD = "--- a/answer.txt\n+++ b/answer.txt\n"
LINES = st.lists(
    st.sampled_from(["a\n", "b\n", "\n", " \n", "- \n", "-- x\n", "++ y\n", "@@ -1 +1 @@\n"]), max_size=14
)


def diff(old, new):
    return "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=1))


@given(LINES, LINES, st.sampled_from(["", "\n", "-- \n2.39.5\n\n", "That is all.\n"]))
def test_a_true_patch_is_left_as_it_is(old, new, ending):
    patch = (diff(old, new) * 2 + ending).encode()
    assert recounted(patch) == patch


@given(
    *[st.lists(st.sampled_from(["a\n", "b\n", "c\n"]), max_size=14)] * 2, st.integers(0, 3), st.integers(0, 3)
)
def test_counts_that_are_too_low_are_corrected(old, new, less_old, less_new):
    def lowered(patch, by_old, by_new):
        def header(found):
            counts = max(0, int(found[2] or 1) - by_old), max(0, int(found[4] or 1) - by_new)
            return f"@@ -{found[1]},{counts[0]} +{found[3]},{counts[1]} @@"

        return re.sub(r"@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@", header, patch).encode()

    patch = diff(old, new) * 2
    assert recounted(lowered(patch, less_old, less_new)) == lowered(patch, 0, 0)


@pytest.mark.parametrize(
    ("hunk", "message"),
    [
        ("@@ -1 +1,3 @@\n-41\n+42\n", r"line 3 \(@@ -1 \+1,3 @@\) has 1 old and 1 new lines"),
        ("@@ -1 +1 @@\n-41\n+42\nlost its space\n+43\n", "the change at line 7 is in no hunk"),
    ],
)
def test_a_hunk_whose_end_is_in_doubt_is_refused_by_its_line(hunk, message):
    with pytest.raises(MiscountedHunk, match=message):
        recounted((HEAD + hunk).encode())


def test_a_new_file_is_judged_whole_whatever_its_header_counts(tiny):
    new_file = "--- /dev/null\n+++ b/more.txt\n@@ -0,0 +1 @@\n+one\n+two\n"
    run = score(tiny, f"{new_file}{HEAD}@@ -1 +1,0 @@\n-41\n+42\n".encode())
    assert run.result.outcome == "accepted"
    assert "+one\n+two\n" in (run.path / "candidate.patch").read_text()
    refused = score(tiny, f"{HEAD}@@ -1,2 +1,2 @@\n-41\n+42\n".encode()).result
    assert "hunk at line 3" in refused.gates["apply"].reason
