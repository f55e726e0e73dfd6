"""Has a model restate a prompt as a bug report. It is sent the prompt alone, never the fix or the tests."""

from runner.formats.loading import printable
from runner.formats.model import ModelOptions, ModelPin
from runner.gateway import complete
from runner.providers.pinning import pin_model

_INSTRUCTIONS = (
    "The user's message describes a change to a program, written by someone who had already made it. Restate it "
    "as the bug report or feature request that a user might have filed beforehand. Say what happens now and what "
    "should happen. Keep every public name, message and example exactly. Leave out the cause, the code of the "
    "fix and the names of internals. Invent nothing. Answer with the report alone: a title line, then the text."
)


async def rewritten(prompt: str, options: ModelOptions) -> tuple[str, ModelPin]:
    pin = await pin_model(options)
    text = await complete(pin, [("system", _INSTRUCTIONS), ("user", prompt)])
    return printable(text.replace("\0", "")), pin
