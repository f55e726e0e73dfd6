"""Has a model restate a prompt as a bug report. It is sent the prompt alone, never the fix or the tests."""

import json
import re

from runner.errors import Stop
from runner.formats.loading import printable
from runner.formats.model import ModelOptions, ModelPin
from runner.gateway.policy import admit
from runner.gateway.retrying import Retrier
from runner.gateway.upstream import Exchange, Upstream
from runner.gateway.wires.chat import CHAT
from runner.providers.access import api_key
from runner.providers.client import client_for
from runner.providers.pinning import pin_model

_INSTRUCTIONS = (
    "The user's message describes a change to a program, written by someone who had already made it. Restate it "
    "as the bug report or feature request that a user might have filed beforehand. Say what happens now and what "
    "should happen. Keep every public name, message and example exactly. Leave out the cause, the code of the "
    "fix and the names of internals. Invent nothing. Answer with the report alone: a title line, then the text."
)


async def rewritten(prompt: str, options: ModelOptions) -> tuple[str, ModelPin]:
    pin = await pin_model(options)
    messages = [{"role": "system", "content": _INSTRUCTIONS}, {"role": "user", "content": prompt}]
    request = admit(CHAT, json.dumps({"model": pin.name, "stream": True, "messages": messages}).encode(), pin)
    retrier = Retrier(pin)
    async with client_for(pin, pin.stall_seconds) as client:
        upstream = Upstream(client, pin, api_key(pin))
        for tries in range(1, pin.retries + 2):
            async for _ in upstream.forward(exchange := Exchange(request), {}):
                pass
            if tries > pin.retries or (wait := retrier.wait_after(exchange, tries)) is None:
                break
            await retrier.wait(exchange, wait)
    # Some servers leave a model's reasoning in its text.
    text = re.sub(r"\A\s*<think>.*?(</think>|\Z)", "", "".join(exchange.reply.text), flags=re.DOTALL).strip()
    if exchange.failure or not text:
        raise Stop(
            "model-unavailable",
            f"{pin.name} did not restate the prompt: {exchange.failure or 'its answer has no text'}.",
            "Try again, or name another model.",
        )
    return printable(text.replace("\0", "")), pin
