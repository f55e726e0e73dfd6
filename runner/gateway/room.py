"""Whether an answer was cut because the settings left the model no room. Pure decisions."""

import re

from runner.errors import Stop
from runner.formats.model import TOKEN_LIMITS, ModelPin
from runner.gateway.context import estimated_output
from runner.gateway.exchange import Exchange
from runner.providers import model_source

ROOM_TO_THINK = 16_000
ROOM_TO_ANSWER = 2048
"""A model that is cut after this many tokens had room, and the cut is its own doing."""

_LEAST_SHARE = 8
"""The runner gives an agent's answers at least one part in so many of the context. A lower limit is the agent's."""


def answer_text(exchange: Exchange) -> str:
    """The text of an answer without its reasoning, which some servers leave there."""
    return re.sub(r"(?s)\A\s*<think>.*?(</think>|\Z)", "", exchange.reply.said.text).strip()


def said_nothing(exchange: Exchange) -> bool:
    return not (exchange.reply.said.calls or answer_text(exchange))


def lack_of_room(cut: Exchange, pin: ModelPin, longest_answer: int) -> Stop | None:
    """The stop for a cut answer; None if the model had room, or the agent or the contract chose to give it less.

    `longest_answer` is the most tokens that the server has allowed an answer of this run.
    """
    request, reply, context = cut.request, cut.reply, pin.context_length
    limit, thinking = request.wire.token_limit(request.body), said_nothing(cut)
    made = reply.counts.output or limit or estimated_output(reply)
    needed = ROOM_TO_THINK if thinking else ROOM_TO_ANSWER
    fix = model_source(pin.provider).context_fix(pin, needed)
    if limit and made >= 0.9 * limit:
        if pin.parameters.keys() & set(TOKEN_LIMITS):
            is_short = thinking
            cause, fix = (
                "the contract's limit",
                "Lock with a higher max_tokens, or with reasoning_effort=none.",
            )
        else:
            is_short = context is not None and limit >= context // _LEAST_SHARE
            cause = "the answer's share of the context"
    elif _filled_context(cut, context) or made < longest_answer:
        is_short = not any(turn.role == "assistant" for turn in request.wire.turns(request.body))
        cause = "the end of the context"
    else:
        is_short, needed = True, ROOM_TO_THINK
        cause, fix = "the server's own limit", f"Raise it, or lock with --parameter max_tokens={needed}."
    if not is_short or made >= needed:
        return None
    what = "was still thinking" if thinking else "had not finished its last answer"
    return Stop("answer-cut", f"{pin.name} {what} when it was cut at {cause}, after {made:,} tokens.", fix)


def _filled_context(cut: Exchange, context: int | None) -> bool:
    counts = cut.reply.counts
    used = (counts.input or 0) + (counts.output or 0)
    return cut.overflowed or (context is not None and used >= 0.95 * context)
