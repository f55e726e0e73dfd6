"""One confined command, with no task around it."""

from functools import partial

import anyio

from runner.host.programs import base_python
from runner.sandbox.backend import Launch
from runner.sandbox.backends import native_backend
from runner.sandbox.grants import LaunchPaths, shipped_profile
from runner.sandbox.process import run_confined
from runner.tools.programs import interpreter


def python_launch(folder, code, *arguments, role="verify", timeout_seconds=60, paths=None, **options):
    """Python in `folder/work`, which is all that it can write."""
    work = folder / "work"
    work.mkdir(exist_ok=True)
    paths = {"tools": interpreter().roots} | (paths or {})
    return Launch(
        argv=[str(base_python()), "-I", "-S", "-c", code, *map(str, arguments)],
        profile=shipped_profile(role),
        paths=LaunchPaths(work, work, **paths),
        cwd=work,
        env={"PATH": "/usr/bin:/bin", "TMPDIR": str(work)},
        timeout_seconds=timeout_seconds,
        **options,
    )


def run_python(folder, code, *arguments, backend=None, **options):
    """The `Exit`. What was printed is in `folder/out` and `folder/err`."""
    launch = python_launch(folder, code, *arguments, **options)
    return anyio.run(
        partial(run_confined, launch, folder / "out", folder / "err", backend=backend or native_backend())
    )
