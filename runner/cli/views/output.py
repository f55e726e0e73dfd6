"""Printing. Results go to stdout and progress to stderr, and text from outside always stays text."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runner.formats.loading import dump_json
from runner.formats.text import visible

STYLES = {
    **dict.fromkeys(("pass", "accepted", "ok"), "green"),
    **dict.fromkeys(("fail", "rejected"), "red"),
    **dict.fromkeys(("stopped", "inconclusive", "warn"), "yellow"),
    **dict.fromkeys(("not-run", "skip"), "dim"),
}


@functools.cache
def console(stderr: bool = False) -> Console:
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=160 if piped else None)


def plain(value: object, style: str = "") -> Text:
    """Text in which escape codes and markup do nothing."""
    return Text(visible(str(value)), style)


def status(word: str) -> Text:
    return plain(word, STYLES.get(word, ""))


def print_result(value: object = "", style: str = "") -> None:
    """A line of the result. It is never wrapped, so that a path can be copied."""
    console().print(value if isinstance(value, Text) else plain(value, style), soft_wrap=True)


def print_progress(value: object, style: str = "") -> None:
    """A line of progress, or an error. A closed terminal must not stop a run from being sealed."""
    with contextlib.suppress(OSError, SystemExit):
        console(stderr=True).print(value if isinstance(value, Text) else plain(value, style), soft_wrap=True)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(dump_json(value))
    sys.stdout.buffer.flush()


def print_table(headers: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        box=box.SIMPLE_HEAD if headers else None, show_header=bool(headers), pad_edge=False, show_edge=False
    )
    rows = list(rows)
    if not headers:
        headers = ["" for _ in max(rows, key=len, default=())]
    for header in headers:
        table.add_column(plain(header), overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    console().print(table)


@contextlib.contextmanager
def working() -> Iterator[Callable[[str], None]]:
    """Yields a function that says what is being done now: by a spinner on a terminal, else by a line."""
    if not console(stderr=True).is_terminal:
        yield print_progress
        return
    with console(stderr=True).status("") as spinner:
        yield lambda step: spinner.update(plain(step))
