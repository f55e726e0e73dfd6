"""Sets a contract's parameters on a request, each as that request's API spells it. Pure decisions."""

from collections.abc import Iterator

from runner.formats.lenient import Json, merged
from runner.formats.model import ModelPin
from runner.gateway.wires.base import Wire
from runner.gateway.wires.forms import KeyPath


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
