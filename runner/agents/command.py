"""Any agent that a shell command can start."""

from typing import Final

from runner.agents.base import Briefing, Invocation


class Command:
    tools: Final = ()
    model_use: Final = "optional"

    def invocation(self, briefing: Briefing) -> Invocation:
        assert briefing.command is not None
        return Invocation(["/bin/sh", "-c", briefing.command])
