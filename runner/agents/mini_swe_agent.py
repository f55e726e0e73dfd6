"""mini-swe-agent, over the Chat Completions API."""

import json
from typing import Final

from runner.agents.base import Briefing, Invocation


class MiniSweAgent:
    tools: Final = ("mini",)
    model_use: Final = "required"

    def invocation(self, briefing: Briefing) -> Invocation:
        model = briefing.model
        assert model is not None
        settings = {
            "run": {"task": briefing.prompt},
            "model": {"model_name": f"openai/{model.name}", "model_kwargs": {"api_base": f"{model.url}/v1"}},
        }
        return Invocation(
            [str(briefing.programs["mini"]), "-y", "--exit-immediately", "-c", "mini.yaml"],
            env={"OPENAI_API_KEY": model.token},
            home_files={"replay.yaml": json.dumps(settings)},
        )
