"""Any agent that a shell command can start."""

from typing import Final

from runner.agents.base import AgentContext, Invocation


class Command:
    tools: Final = ()
    model_use: Final = "optional"

    def invocation(self, context: AgentContext) -> Invocation:
        assert context.command is not None
        return Invocation(["/bin/sh", "-c", context.command])
