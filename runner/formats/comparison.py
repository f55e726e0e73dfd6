"""The folder that `compare` writes.

tasks/              what `mine` wrote
templates/ID.toml   one for each agent
plan.toml
compare.json        `Written`
sweep/
report.html
"""

from pydantic import Field

from runner.formats.base import Stored

TASKS = "tasks"
TEMPLATES = "templates"
PLAN = "plan.toml"
WRITTEN = "compare.json"
SWEEP = "sweep"
REPORT = "report.html"


class Written(Stored):
    """What `compare` has put in the plan and the templates, so that it can leave the user's edits alone."""

    repository: str
    wanted_tasks: int | None = None
    tasks: list[str] = Field(default_factory=list)
    """Relative to the plan. One that the plan lacks was taken out by the user."""
    agents: dict[str, str] = Field(default_factory=dict)
    """By id, the digest of the options that the command gave."""
