"""The process of one interceptor. It reads the code and then contexts, and answers each with a line of JSON.

This file is started by its path, and imports nothing of the runner.
"""

import asyncio
import inspect
import json
import linecache
import os
import signal
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any


def load(file: str, name: str, code: str) -> tuple[Callable[[Any], Any], dict[str, Any]]:
    """The function that judges a context, and the interceptor's settings."""
    module = sys.modules["interceptor"] = types.ModuleType("interceptor")
    module.__file__ = file
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    exec(compile(code, file, "exec"), vars(module))
    found = getattr(module, name)
    found = found() if inspect.isclass(found) else found
    if not callable(intercept := getattr(found, "intercept", found)) or inspect.isclass(intercept):
        raise TypeError(f"{name} is not a function, and has no method `intercept`")
    settings = {key: getattr(found, key) for key in ("points", "timeout_seconds") if hasattr(found, key)}
    return intercept, settings


def plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


def main() -> None:
    requests, answers = open(os.dup(0), "rb"), open(os.dup(1), "w")  # noqa: SIM115 (They last as long as the process.)
    # The interceptor may print, or start a program that reads.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    loop, intercept = asyncio.new_event_loop(), None
    asyncio.set_event_loop(loop)
    for line in requests:
        request = json.loads(line)
        signal.alarm(request["give_up_seconds"])  # Ends a hung process whose runner has died.
        try:
            if intercept is None:
                intercept, value = load(**request["value"])
            else:
                value = intercept(request["value"])
                value = loop.run_until_complete(value) if inspect.isawaitable(value) else value
                value = value.to_wire() if hasattr(value, "to_wire") else value
        except Exception as error:
            traceback.print_exc()
            answer = json.dumps({"error": traceback.format_exception_only(error)[-1].strip()})
        else:
            try:
                answer = json.dumps({"value": value}, default=plain)
            except (TypeError, ValueError):
                answer = json.dumps({"value": None})
        signal.alarm(0)
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    main()
