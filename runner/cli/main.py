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
    atexit.register(gc.freeze)  # Collecting garbage on the way out would only delay the exit.
    app()(prog_name="replay")
