"""The `replay` command."""

import importlib
import pkgutil

from runner.cli import commands
from runner.cli.frame import build_app


def main() -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    build_app()(prog_name="replay")
