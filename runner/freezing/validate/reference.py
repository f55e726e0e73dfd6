"""Checks the commit's fix before it becomes the reference: how much of it is needed, and that the tests load it."""

from pathlib import Path

from anyio.to_thread import run_sync

from runner.ecosystems import modules_to_locate
from runner.errors import Refused
from runner.freezing.context import FreezeContext
from runner.freezing.validate.first_runs import FirstRuns
from runner.freezing.validate.suite import Suite
from runner.git.plumbing import Changes

_MAX_TRIED_SINGLY = 8


async def needed_part(context: FreezeContext, suite: Suite, fix: Changes, runs: FirstRuns) -> Changes:
    """The fix without its paths that are out of scope, if the tests pass as well without them."""
    outside = suite.rules.violations(fix)
    if not outside:
        return fix
    context.progress("Trying the fix without its out-of-scope paths")

    async def suffices(part: Changes) -> bool:
        missing = runs.after.passed - (await suite.run(part, suite.hidden)).passed
        # An unstable test must not make a protected path seem needed.
        return not missing or not missing & (await suite.run(fix, suite.hidden)).passed

    part = {path: blob for path, blob in fix.items() if path not in outside}
    if part and await suffices(part):
        return part
    part = {path: blob for path, blob in fix.items() if suite.rules.is_allowed(path)}
    if part != fix and not (part and await suffices(part)):
        names = ", ".join(sorted(fix.keys() - part.keys())[:5])
        raise Refused("fix-out-of-scope", f"The fix needs paths that --allow leaves out: {names}.")
    protected = [path for path in outside if path in part]
    if 1 < len(protected) <= _MAX_TRIED_SINGLY:
        for path in protected:
            less = {other: blob for other, blob in part.items() if other != path}
            if await suffices(less):
                part = less
    return part


async def prove_imports(suite: Suite, fix: Changes) -> None:
    """Refuse the commit unless each installed module that the fix touches is loaded from the tree.

    In any language a fail-to-pass test is proof of the same: only the tree differs between its runs.
    """
    workspace, present = suite.workspace, [path for path, blob in fix.items() if blob]
    for command, names in modules_to_locate(present, workspace.layout):
        await run_sync(workspace.renew, fix)
        await workspace.run(workspace.launch([*command, *names], 60), suite.logs / "imports")
        origins = dict(zip(names, (suite.logs / "imports.stdout").read_text().splitlines(), strict=False))
        for name in names:
            origin = origins.get(name, "nowhere")
            if not Path(origin).is_relative_to(workspace.tree.path):
                raise Refused(
                    "wrong-tree", f"The tests would import {name} from {origin}, not from the tree."
                )
