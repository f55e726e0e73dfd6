"""The diagnostic log. It goes to the standard logger `runner`, at the level DEBUG, and is silent by default."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence

import structlog

_logger = logging.getLogger("runner")
_MAX_WORD = 300

log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    _logger,
    processors=[structlog.stdlib.filter_by_level, structlog.processors.KeyValueRenderer(key_order=["event"])],
    wrapper_class=structlog.stdlib.BoundLogger,
    context_class=dict,
    cache_logger_on_first_use=True,
)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s pid=%(process)d %(message)s"))
    _logger.addHandler(handler)
    _logger.setLevel(logging.DEBUG)


def is_logging() -> bool:
    return _logger.isEnabledFor(logging.DEBUG)


def cache_hit(cache: str, key: object, found: bool) -> bool:
    """Whether a cache had an entry, as the caller says. The look-up is logged."""
    log.debug("cache-hit" if found else "cache-miss", cache=cache, key=str(key))
    return found


@contextlib.contextmanager
def logged_command(argv: Sequence[object], **details: object) -> Iterator[dict[str, object]]:
    """Log a command's start and end. What the block adds to the dictionary is logged with the end.

    Variables and input are never logged, since they may hold a key.
    """
    words, started = [str(word)[:_MAX_WORD] for word in argv], time.monotonic()
    log.debug("command-started", argv=words, **details)
    try:
        yield details
    finally:
        log.debug("command-ended", program=words[0], seconds=round(time.monotonic() - started, 3), **details)
