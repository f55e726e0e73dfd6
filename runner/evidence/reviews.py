"""Reviews of a run. They are kept beside the sealed folder, which is never rewritten."""

from pathlib import Path

from pydantic import Field

from runner.errors import BadInput
from runner.formats.base import Record, Stored
from runner.formats.loading import dump_json, load_json
from runner.host.files import locked, write_atomic
from runner.host.folders import state_dir


class Review(Record):
    at: str
    reviewer: str | None = Field(default=None, max_length=200)
    minutes: float | None = Field(default=None, ge=0, le=100_000, allow_inf_nan=False)
    failure_type: str | None = Field(default=None, max_length=60)
    note: str | None = Field(default=None, max_length=10_000)


class Reviews(Stored):
    run_id: str
    reviews: list[Review]


def reviews_path(run: Path) -> Path:
    """Where the notes on a run are kept, given its folder or its archive."""
    return run.with_name(f"{run.name}.reviews.json")


def read_reviews(run: Path, run_id: str) -> list[Review]:
    path = reviews_path(run)
    if not path.is_file():
        return []
    stored = load_json(Reviews, path)
    if stored.run_id != run_id:
        raise BadInput(f"{path} reviews the run {stored.run_id}, not {run_id}. Move it away.")
    return stored.reviews


def add_review(run: Path, run_id: str, review: Review) -> Reviews:
    with locked(state_dir() / "reviews.lock"):
        stored = Reviews(run_id=run_id, reviews=[*read_reviews(run, run_id), review])
        write_atomic(reviews_path(run), dump_json(stored))
    return stored
