"""The options of `report`."""

import math
import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, StrictBool, model_validator

from runner.formats.loading import user_path
from runner.formats.options import Day, Flag, Options, switch


def parse_rate(text: object) -> float:
    """A rate from 0 to 1, from a number or a percentage."""
    typed = str(text).strip()
    try:
        rate = float(typed.removesuffix("%")) / (100 if typed.endswith("%") else 1)
    except ValueError:
        rate = math.nan
    if not 0 <= rate <= 1:
        raise ValueError(f"must be a rate from 0 to 1, such as 0.8 or 80%, not {typed[:40]!r}")
    return rate


def _path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError(f"must be a path, not {value!r:.40}")
    return user_path(value)


Rate = Annotated[float, BeforeValidator(parse_rate)]
UserPath = Annotated[Path, BeforeValidator(_path)]


class ReportOptions(Options):
    html: Annotated[UserPath | None, Flag("FILE", "One page that works offline.")] = None
    markdown: Annotated[UserPath | None, Flag("FILE", "For a pull request.")] = None
    csv: Annotated[UserPath | None, Flag("FILE", "One row for each run.")] = None
    hidden_output: Annotated[StrictBool, switch("Put the output of hidden tests in the page.")] = False
    baseline: Annotated[
        UserPath | None, Flag("OLD", "An earlier sweep. Exit with 1 on a fall that the data supports.")
    ] = None
    min_rate: Annotated[Rate | None, Flag("R", "Exit with 1 if an agent is below it: 0.8 or 80%.")] = None
    split_date: Annotated[
        Day | None, Flag("DATE", "Also rank on the tasks before this day, and on those from it on.")
    ] = None

    @property
    def files(self) -> list[Path]:
        """The files to write."""
        return [path for path in (self.html, self.markdown, self.csv) if path]

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if self.hidden_output and not self.html:
            raise ValueError("--hidden-output belongs to --html; no other format holds any output")
        if len(set(self.files)) < len(self.files):
            raise ValueError("Give each format a file of its own")
        return self
