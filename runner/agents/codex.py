"""OpenAI's Codex CLI, over the Responses API."""

from typing import Any

import tomli_w

from runner.agents.base import Agent, AgentContext, Invocation, ModelAccess

_FEATURES_OFF = (
    "apps",
    "daemon_auto_start",
    "goals",
    "hooks",
    "plugins",
    "shell_snapshot",
    "unbounded_connection_retries",
    "view_image",
)


class Codex(Agent):
    tools = ("codex",)
    opening_tokens = 5000

    def invocation(self, context: AgentContext) -> Invocation:
        assert context.model is not None
        flags = ["--json", "--strict-config", "--ephemeral"]
        # Its own sandbox cannot nest in ours: every tool call would fail, and it would still exit 0.
        flags += ["--sandbox", "danger-full-access"]
        return Invocation(
            [str(context.programs["codex"]), "exec", *flags, "-"],
            env={"CODEX_HOME": str(context.home / ".codex")},
            stdin=context.prompt.encode(),
            home_files={".codex/config.toml": tomli_w.dumps(_config(context.model, context.timeout_seconds))},
            preference_domain="com.openai.codex",
        )


def _config(model: ModelAccess, timeout_seconds: int) -> dict[str, Any]:
    off = {"enabled": False}
    return {
        "model": model.name,
        **({"model_context_window": model.context_length} if model.context_length else {}),
        # The built-in Ollama provider pulls models by itself; a custom one never does.
        "model_provider": "replay",
        "model_providers": {
            "replay": {
                "name": "replay",
                "base_url": f"{model.url}/v1",
                "env_key": "REPLAY_MODEL_TOKEN",
                "wire_api": "responses",
                "request_max_retries": 0,
                "stream_max_retries": 0,
                "stream_idle_timeout_ms": timeout_seconds * 1000,
            }
        },
        "approval_policy": "never",
        # A login shell reads /etc/profile, which replaces the PATH that leads to the task's environment.
        "allow_login_shell": False,
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        "agents": off,
        "analytics": off,
        "feedback": off,
        "skills": {"bundled": off},
        "features": dict.fromkeys(_FEATURES_OFF, False),
    }
