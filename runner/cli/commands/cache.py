"""The command that shows and cleans the cache."""

from typing import Annotated

from anyio.to_thread import run_sync
from rich.filesize import decimal

from runner.cli.frame import OK
from runner.cli.options import Json, flag, option
from runner.cli.views.output import print_json, print_result, print_table
from runner.errors import BadInput
from runner.host.cache import LIMIT_VARIABLE, parse_size, tend_cache


async def cache_command(
    clean: Annotated[bool, flag("Remove the bases and trees that no command is using.")] = False,
    keep: Annotated[str | None, option("SIZE", "Clean, but keep this much of the most lately used.")] = None,
    everything: Annotated[
        bool,
        flag(
            "Clean, and remove environments, runtimes and downloads too. `prepare` fetches them again.",
            "--all",
        ),
    ] = False,
    as_json: Json = False,
) -> int:
    if keep is not None and everything:
        raise BadInput("--all keeps nothing, so it cannot go with --keep.")
    limit = 0 if clean or everything else None
    if keep is not None:
        limit = parse_size(keep, "--keep")
    found = await run_sync(lambda: tend_cache(limit, downloaded=everything))
    if as_json:
        print_json(found)
        return OK
    print_result(found.folder)
    print_table(
        ("part", "size", "holds"), [(each.name, decimal(each.bytes), each.holds) for each in found.parts]
    )
    used = sum(each.bytes for each in found.parts if each.limited)
    print_result(
        f"Bases and trees take {decimal(used)} of {decimal(found.limit_bytes)}. {LIMIT_VARIABLE} sets that."
    )
    if limit is not None:
        print_result(f"Freed {decimal(found.freed_bytes)}. What other commands are using was kept.")
    return OK
