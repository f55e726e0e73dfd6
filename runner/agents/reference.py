"""A stub in the agent's place: it is handed the reference patch, and applies it inside the sandbox."""

from runner.agents.base import Agent, AgentContext, Invocation

# Freezing showed that the visible tests pass with this patch, so the claim is a true one.
_SCRIPT = """git apply --whitespace=nowarn - && echo '{"visible": "pass"}' > "$REPLAY_EVIDENCE_FILE" """


class Reference(Agent):
    model_use = "never"
    takes_args = False

    def invocation(self, context: AgentContext) -> Invocation:
        return Invocation(["/bin/sh", "-c", _SCRIPT], stdin=context.reference_patch)
