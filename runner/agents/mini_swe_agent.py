"""mini-swe-agent, over the Chat Completions API."""

from runner.agents.base import Agent, AgentContext, Invocation

_SETTINGS = """\
run:
  task: {task}
agent:
  cost_limit: 0
model:
  model_name: {model}
  cost_tracking: ignore_errors
  model_kwargs:
    api_base: {url}
    max_retries: 0
    timeout: {seconds}
"""


class MiniSweAgent(Agent):
    tools = ("mini",)
    opening_tokens = 1200

    def invocation(self, context: AgentContext) -> Invocation:
        model = context.model
        assert model is not None
        settings = _SETTINGS.format(
            task=_quoted(context.prompt),
            model=_quoted(f"openai/{model.name}"),
            url=_quoted(f"{model.url}/v1"),
            seconds=context.timeout_seconds,
        )
        flags = ["--yolo", "--exit-immediately", "-c", "mini.yaml", "-c", str(context.home / "replay.yaml")]
        return Invocation(
            [str(context.programs["mini"]), *flags],
            env={
                "OPENAI_API_KEY": model.token,
                "MSWEA_CONFIGURED": "1",
                "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1",
                # Otherwise LiteLLM downloads a price list as it is imported.
                "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            },
            home_files={"replay.yaml": settings},
        )


def _quoted(text: str) -> str:
    """A YAML string. Python's escapes are YAML's too; JSON's surrogate pairs are not."""
    return '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'
