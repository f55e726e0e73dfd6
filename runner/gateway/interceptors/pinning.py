"""Loads each interceptor that `lock` is given, to see that it can be and to pin its settings."""

import importlib.util

from runner.errors import BadInput
from runner.formats.contract import InterceptorPin
from runner.formats.loading import validate
from runner.gateway.interceptors.process import InterceptorFailed, InterceptorProcess

INSTALL_HINT = "Install replay-runner with its extra `hooks`."


def has_sdk() -> bool:
    return importlib.util.find_spec("agent_hooks") is not None


async def with_settings(pin: InterceptorPin, hidden_variables: list[str]) -> InterceptorPin:
    if not has_sdk():
        raise BadInput(f"Interceptors need the agent-hooks SDK. {INSTALL_HINT}")
    process = InterceptorProcess(pin, None, hidden_variables)
    try:
        settings = await process.start()
    except InterceptorFailed as error:
        raise BadInput(
            f"The interceptor {pin} cannot be loaded: {str(error).rstrip('.')}. "
            "Only that one file is pinned, and it can import only what is installed beside replay."
        ) from None
    finally:
        await process.aclose()
    return validate(InterceptorPin, pin.model_dump() | settings, f"The interceptor {pin}")
