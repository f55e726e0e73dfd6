"""The runner's own small agent, which needs no install and no tool calls."""

import json
from importlib import resources
from typing import Annotated

from pydantic import Field

from runner.agents.base import Agent, AgentContext, Invocation
from runner.formats.base import Positive, Record

_PROGRAM = ".replay/baseline.py"


class Options(Record):
    rounds: Annotated[Positive, Field(le=100)] = 4
    """How many answers it asks for at most."""


class Baseline(Agent):
    options = Options
    takes_args = False

    def invocation(self, context: AgentContext) -> Invocation:
        model = context.model
        assert model is not None
        settings = {
            "rounds": Options.model_validate(context.options).rounds,
            "context_length": model.context_length,
            "token_limit_key": model.chat_token_limit,
            "test_command": context.test_command,
            "allowed": list(context.allowed_paths),
        }
        source = (resources.files(__package__) / "baseline_program.py").read_text(encoding="utf-8")
        return Invocation(
            [str(context.python), "-I", "-S", str(context.home / _PROGRAM), json.dumps(settings)],
            home_files={_PROGRAM: source},
        )
