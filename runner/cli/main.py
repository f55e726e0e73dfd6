"""The `replay` command."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys

import typer

from runner.cli import commands
from runner.cli.frame import build_app


def app() -> typer.Typer:
    """Every module in `commands` registers its command when it is imported."""
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    return build_app()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Loading the libraries makes many objects and no garbage. Collecting less often starts a command sooner.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # Nor need they be collected on the way out.
    app()(prog_name="replay")
