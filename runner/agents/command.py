"""Any agent that a shell command can start."""

import re

from runner.agents.base import Agent, AgentContext, Invocation


class CommandAgent(Agent):
    model_use = "optional"

    def invocation(self, context: AgentContext) -> Invocation:
        assert context.command is not None
        if not context.args:
            return Invocation(["/bin/sh", "-c", context.command])
        places_them = re.search(r"\$\{?[@*1-9]", context.command)
        command = context.command if places_them else f'{context.command.rstrip()} "$@"'
        return Invocation(["/bin/sh", "-c", command, "sh", *context.args])
