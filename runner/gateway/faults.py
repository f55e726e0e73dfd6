"""Whose fault a failed request is."""

import re
from typing import Literal

import anyio

from runner.errors import Stop
from runner.formats.lenient import string
from runner.formats.model import Budgets, ModelPin
from runner.gateway.context import was_too_long
from runner.gateway.records import ExchangeLog
from runner.gateway.upstream import Exchange, Upstream
from runner.providers import model_source

Fault = Literal["key", "credit", "provider", "request"]
"""`provider` may pass with time. `request` may be the agent's own, which a control request then shows."""

_KEY_CODES = {"authentication_error", "invalid_api_key", "unauthenticated"}
_CREDIT_CODES = {
    "billing_error",
    "billing_hard_limit_reached",
    "enforced_spend_limit_reached",
    "insufficient_quota",
}
# Anthropic gives these no code. They are matched at the start, since a provider may quote the request later.
_CREDIT_MESSAGE = re.compile(r"Your credit balance is too low|You have reached your specified .{0,20}limits")
_REQUEST_CODE = re.compile(r"invalid_\w+|\w+_policy\w*|badrequest\w*|content_filter|request_too_large")
_CONTROL_TRIES = 3


def fault_of(failed: Exchange) -> Fault:
    codes, status = failed.error_codes, failed.status
    if failed.accepted:  # An error inside an answer may give its own status as its code.
        status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), status)
    if status == 402 or codes & _CREDIT_CODES or _CREDIT_MESSAGE.match(string(failed.error.get("message"))):
        return "credit"
    if status == 401 or codes & _KEY_CODES:
        return "key"
    if was_too_long(failed):
        return "request"
    if status is None or status in (408, 409, 429) or status >= 500:
        return "provider"
    return "request" if status >= 300 or any(map(_REQUEST_CODE.fullmatch, codes)) else "provider"


class Judge:
    """Decides whether a failure that was not ridden out stops the run."""

    def __init__(self, pin: ModelPin, budgets: Budgets, upstream: Upstream, log: ExchangeLog) -> None:
        self._pin = pin
        self._upstream = upstream
        self._log = log
        self._control_seconds = min(pin.stall_seconds, max(10, min(120, budgets.timeout_seconds)))

    async def stop_for(self, failed: Exchange) -> Stop | None:
        fault, pin = fault_of(failed) if failed.failure else None, self._pin
        check = f"Check the server at {pin.url}"
        if fault == "key":
            message, fix = f"The model server refused the key: {failed.failure}.", "Set a valid key"
        elif fault == "credit":
            message, fix = f"The account has no credit or quota left: {failed.failure}.", "Add some"
        elif failed.status == 429:
            message = f"The model server limited the rate of requests: {failed.failure}."
            fix = "Wait or raise the limit"
        elif fault == "provider" and not model_source(pin.provider).blames_requests:
            message, fix = f"The provider failed a request: {failed.failure}.", check
        elif control := await self._control(failed):
            message = (
                f"A model request failed: {failed.failure or 'the server was silent when the agent ended'}. "
                f"So did the runner's control request: {control}."
            )
            fix = check
        else:
            return None
        return Stop("model-unavailable", message, f"{fix}, then run a new attempt.")

    async def _control(self, failed: Exchange) -> str | None:
        """How the control request failed, if it did. A passing fault in it must not excuse a bad request."""
        for tries in range(min(_CONTROL_TRIES, self._pin.retries + 1)):
            await anyio.sleep(tries)
            control = await self._upstream.control(failed.request, self._control_seconds)
            self._log.control(control.request.wire.path, control.failure)
            if control.failure is None or fault_of(control) != "provider":
                break
        return control.failure
