"""Any agent that a shell command can start."""

from runner.agents.base import Agent, AgentContext, Invocation


class Command(Agent):
    model_use = "optional"

    def invocation(self, context: AgentContext) -> Invocation:
        assert context.command is not None
        return Invocation(["/bin/sh", "-c", context.command])
