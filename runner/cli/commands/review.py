from typing import Annotated

import typer

from runner.cli.frame import Json, command
from runner.errors import BadInput


@command("review")
def review(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A sealed run, or its archive.")],
    minutes: Annotated[float | None, typer.Option(metavar="N", help="The time that the review took.")] = None,
    failure_type: Annotated[
        str | None, typer.Option(metavar="WORD", help="What went wrong, such as incomplete or unfair-test.")
    ] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    reviewer: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    as_json: Json = False,
) -> None:
    """Record a review of a run, beside its sealed folder."""
    import datetime

    from runner.cli.views.output import print_json, print_result
    from runner.cli.views.reports import show_reviews
    from runner.evidence.archives import opened
    from runner.evidence.discovery import kind_of
    from runner.evidence.reviews import Review, add_review, reviews_path
    from runner.evidence.sources import read_audited
    from runner.formats.loading import printable, user_path, validate
    from runner.reports.saving import refuse_sealed

    texts = {
        "failure_type": "-".join((failure_type or "").lower().split()),
        "note": note,
        "reviewer": reviewer,
    }
    given = {name: printable(text) for name, text in texts.items() if text and text.strip()}
    if minutes is None and not given.keys() - {"reviewer"}:
        raise BadInput("Give at least one of --minutes, --failure-type and --note.")
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    record = validate(Review, {"at": now, "minutes": minutes, **given}, "The review")
    place = user_path(run)
    refuse_sealed(reviews_path(place))
    with opened(place) as folder:
        if kind_of(folder) != "run":
            raise BadInput(f"{place} is not a run.")
        result, _ = read_audited(folder)
    stored = add_review(place, result.run_id, record)
    if as_json:
        print_json(stored)
    else:
        show_reviews(stored.reviews)
        print_result(f"Kept in {reviews_path(place)}")
