"""Sets a contract's parameters on a request, each as that request's API spells it. Pure decisions."""

from collections.abc import Iterator

from runner.formats.lenient import Json, merged
from runner.formats.model import TOKEN_LIMITS, ModelPin
from runner.gateway.wires.base import Wire
from runner.gateway.wires.forms import KeyPath
from runner.providers import model_source

FEW_TOKENS = 16


def with_parameters(wire: Wire, body: Json, pin: ModelPin) -> Json:
    """The request with the contract's parameters over its own, and the model's defaults where it has none."""
    given: Json = {}
    for path, value in _leaves(pin.parameters):
        if spelled := wire.spell(path, body, pin):
            given = merged(given, _nested(spelled, value))
    return wire.with_parameters(body, given, pin)


def lost_parameters(wire: Wire, pin: ModelPin) -> list[str]:
    """The parameters that this format cannot carry."""
    return [".".join(path) for path, _ in _leaves(pin.parameters) if not wire.spell(path, {}, pin)]


def with_few_tokens(pin: ModelPin) -> ModelPin:
    """The model with a very low limit on its answers, and with no budget for thinking, which would clash with it."""
    parameters = {
        name: value
        for name, value in pin.parameters.items()
        if name not in TOKEN_LIMITS and name.partition(".")[0] != "thinking"
    }
    parameters[model_source(pin.provider).chat_token_limit] = FEW_TOKENS
    return pin.model_copy(update={"parameters": parameters})


def _leaves(parameters: Json) -> Iterator[tuple[KeyPath, object]]:
    """Each value with its keys, two levels deep. A dotted name stands for a key in a table."""
    for name, value in parameters.items():
        if isinstance(value, dict) and value and "." not in name:
            # With its `type` first, so that the rest of a table is merged into that.
            yield from (((name, key), value[key]) for key in sorted(value, key=lambda key: key != "type"))
        else:
            yield tuple(name.split(".")), value


def _nested(path: KeyPath, value: object) -> Json:
    return {path[0]: _nested(path[1:], value) if path[1:] else value}
