"""Parsing a project's Python files."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

from runner.ecosystems.python.syntax import parsed


def test_files_parse_in_several_threads_at_once():
    source = b"def f(a):\n    return [g(b) for b in a if b]\n" * 300

    def parse_at(depth):
        return parse_at(depth - 1) if depth else parsed(source)

    def let_others_run(phase, details):  # As a finalizer can, while a tree is half built.
        time.sleep(0.0001)

    gc.callbacks.append(let_others_run)
    try:
        with ThreadPoolExecutor(4) as pool:
            modules = list(pool.map(parse_at, range(8)))
    finally:
        gc.callbacks.remove(let_others_run)
    assert [len(module.body) for module in modules] == [300] * 8
