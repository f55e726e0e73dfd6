import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from runner.formats.text import one_line
from runner.reports.markdown import escape, render_markdown
from runner.reports.spreadsheet import defuse, render_csv
from support import harness
from support.cli import replay
from support.reports import copy_run, report_on

HOSTILE = "=1+1 | <img src=x> [a](b) **c** `d`\n# e [red]f[/red] \x1b]0;g\x07\x1b[2J \u202e @someone #12"
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(scope="module")
def runs(tiny, tmp_path_factory):
    folder, run = tmp_path_factory.mktemp("inert"), harness.attempt(tiny, harness.TINY_FIX).path
    copy_run(run, folder, HOSTILE, HOSTILE, "-", edit=lambda result, *_: result.reasons.append(HOSTILE))
    copy_run(run, folder, "plain", HOSTILE)
    copy_run(run, folder, HOSTILE, "t", "l", edit=lambda result, *_: setattr(result.stop, "code", HOSTILE))
    replay("review", min(folder.iterdir()), "--note", HOSTILE, "--failure-type", "=x<b>", expect=0)
    return folder


@given(st.text(st.sampled_from("\\`*_[]()<>|~&#!+-=.:/1 a;\n\t"), min_size=1).filter(str.strip))
@example("12. a")
def test_any_text_survives_markdown_as_that_text(text):
    text += "a"
    for template in ("- {}", "### {}", "| h |\n| - |\n| {} |"):
        tokens, plain = (PARSER.parse(template.format(each)) for each in (escape(text), "a"))
        assert [token.type for token in tokens] == [token.type for token in plain]
        (child,) = [token for token in tokens if token.type == "inline"][-1].children
        assert (child.type, child.content.replace("\u2060", "")) == ("text", one_line(text).strip())


def test_markdown_holds_no_markup_mention_or_link_from_a_run(runs):
    tokens = PARSER.parse(render_markdown(report_on(runs)))
    children = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in children} == {"text"}
    assert [token.type for token in tokens].count("html_block") == 1
    text = "".join(child.content for child in children)
    assert "<img src=x>" in text
    assert "@someone" not in text and "#12" not in text
    assert "://" not in PARSER.render(escape("https://host.invalid"))


@pytest.mark.parametrize(
    "cell", ["=A1", "+1", "-1", "@SUM(A1)", "  =A1", "\uff1dA1", "\t=A1", "\r=A1", "a;=A1"]
)
def test_no_csv_cell_starts_a_formula(cell):
    assert all(part.lstrip()[0] not in "=+-@\uff1d" for part in defuse(cell).split(";"))
    assert "A1" in defuse(cell) or cell[1:] == "1"


def test_csv_has_one_inert_row_for_each_run(runs):
    rows = list(csv.DictReader(io.StringIO(render_csv(report_on(runs)))))
    assert sorted(row["outcome"] for row in rows) == ["accepted", "rejected", "stopped"]
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=") or "\x1b" in cell]
    (reviewed,) = [row for row in rows if row["review_notes"]]
    assert reviewed["review_notes"] == reviewed["agent"] == f"'{one_line(HOSTILE)}"


def test_the_terminal_shows_escape_codes_and_markup_as_text(runs):
    for arguments in (("report", runs), ("show", min(runs.iterdir()))):
        shown = replay(*arguments, expect=0).out
        assert not set(shown) & {"\x1b", "\x07", "\u202e"}
        assert "[red]f[/red]" in shown and "\\x1b[2J" in shown
