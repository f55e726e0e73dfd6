"""The options of the commands that run many attempts: `sweep`, `serve`, `submit` and `compare`."""

from typing import Annotated

from pydantic import Field, StrictBool

from runner.formats.base import Positive
from runner.formats.model import BasicBudgets, SharedModelOptions
from runner.formats.options import Flag, Options, SharedLoopback, switch
from runner.formats.plan import MAX_AGENTS, MAX_ATTEMPTS, MAX_TASKS
from runner.formats.prices import CostLimit
from runner.formats.task_options import CommitOptions, WalkOptions, WriterChoice

DEFAULT_TASKS = 10
TASKS_UNTIL_DECIDED = 50


class WorkerOptions(Options):
    per_server: Annotated[Positive, Flag("N", "Attempts at once on one model server.")] = 1
    """A server that queues requests would count one agent's wait against its time limit."""
    pause_after: Annotated[Positive, Flag("N", "Pause after this many stops in a row with one code.")] = 3


class PlanSizes(Options):
    max_agents: Annotated[Positive, Flag("N", "Refuse a plan with more agents.")] = MAX_AGENTS
    max_tasks: Annotated[Positive, Flag("N", "Refuse a plan with more tasks.")] = MAX_TASKS


class CapOptions(Options):
    max_cost: Annotated[
        CostLimit | None, Flag("D", "Pause the sweep once it has cost this many dollars.")
    ] = None


class PlanJobOptions(CapOptions):
    """What goes with a plan, whether it is run here or by the daemon."""

    extend: Annotated[StrictBool, switch("Let the sweep gain the plan's new agents, tasks and attempts.")] = (
        False
    )


class SweepOptions(PlanJobOptions, WorkerOptions, PlanSizes):
    dispatch: Annotated[StrictBool, switch("Run it. Without this, only preview.")] = False
    jobs: Annotated[Positive | None, Flag("N", "Attempts at once.", default="1, or each cluster worker")] = (
        None
    )
    scheduler: Annotated[str | None, Flag("ADDRESS", "Run on this Dask scheduler's workers.")] = None


class ServeOptions(WorkerOptions, PlanSizes):
    jobs: Annotated[Positive, Field(le=256), Flag("N", "Attempts at once.")] = 1
    templates: Annotated[str | None, Flag("DIR", "Approve these templates, and no others.")] = None


class SharedAgentOptions(SharedModelOptions, BasicBudgets):
    """What `compare` gives its agents: the model's options to those that are built in, and the rest to all."""

    accept_shared_loopback: SharedLoopback = False


class CompareOptions(CapOptions, SharedAgentOptions, WorkerOptions, WalkOptions, WriterChoice, CommitOptions):
    until_decided: Annotated[
        StrictBool, switch("Go on task by task until one agent is better, and mine as that needs.")
    ] = False
    tasks: Annotated[
        Positive | None,
        Flag(
            "N",
            "How many tasks.",
            default=f"{DEFAULT_TASKS}, or up to {TASKS_UNTIL_DECIDED} with --until-decided",
        ),
    ] = None
    attempts: Annotated[
        Annotated[Positive, Field(le=MAX_ATTEMPTS)] | None,
        Flag("N", "Of each agent at each task.", default="1"),
    ] = None
    dispatch: Annotated[StrictBool, switch("Run it. Without this, ask at a terminal.")] = False
    jobs: Annotated[Positive | None, Flag("N", "Commits, and then attempts, at once.")] = None
