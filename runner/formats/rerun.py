"""What a rerun says of its source."""

from runner.formats.base import Record, Sha256


class RerunSource(Record):
    """The run whose recording answered in the model's place."""

    run_id: str
    contract_digest: str
    manifest_sha256: Sha256


class Divergence(Record):
    """The first request that differs in substance from the recorded one."""

    exchange: int
    """Counted from 1."""
    what: str
    recorded: str | None = None
    now: str | None = None
    """Each is the text around the difference."""
