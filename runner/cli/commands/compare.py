"""The command that goes from a repository to a decision."""

import contextlib
from typing import Annotated

import anyio

from runner.agents import AGENTS
from runner.cli.flags import Choices
from runner.cli.frame import FAULT, OK
from runner.cli.options import Json, Repository, option
from runner.cli.views.comparisons import TerminalCompare, show_compared
from runner.cli.views.sweeps import sweep_exit_code
from runner.comparison.command import compare
from runner.formats.loading import user_path
from runner.formats.sweep_options import CompareOptions
from runner.providers import PROVIDERS


def compare_command(
    repository: Repository,
    out: Annotated[str, option("DIR", "A new folder, or an earlier comparison to resume or add to.")],
    agent: Annotated[
        list[str] | None,
        option(
            "AGENT",
            f"NAME, NAME=MODEL or a template file; repeat it. The names: {', '.join(AGENTS)}. "
            "[default: those of the earlier comparison]",
        ),
    ] = None,
    *,
    options: Annotated[CompareOptions, Choices(provider=PROVIDERS)],
    as_json: Json = False,
) -> int:
    frontend = TerminalCompare(as_json)
    compared = anyio.run(compare, user_path(repository), agent or [], user_path(out), options, frontend)
    with contextlib.suppress(OSError):  # The terminal may have closed hours ago.
        show_compared(compared, as_json)
    if compared.summary is None:
        return OK
    return sweep_exit_code(compared.summary) or (
        FAULT if compared.report and compared.report.left_out else OK
    )
