"""The commands that make contracts."""

from typing import Annotated

from runner.agents import AGENTS
from runner.attempt.commands import lock
from runner.cli.flags import Choices
from runner.cli.options import Json, TaskArgument, option
from runner.cli.views.tasks import show_contract
from runner.formats.contract import LockOptions
from runner.formats.loading import user_path
from runner.providers import PROVIDERS


async def lock_command(
    task: TaskArgument,
    out: Annotated[str, option("CONTRACT", "The new file to write.")],
    options: Annotated[LockOptions, Choices(agent=AGENTS, provider=PROVIDERS)],
    as_json: Json = False,
) -> None:
    path = user_path(out)
    show_contract(await lock(task, options, path), path, as_json)
