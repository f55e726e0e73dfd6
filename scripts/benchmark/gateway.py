"""What the gateway adds to a request's first byte, and whether it holds a stream back."""

import statistics
import time
from pathlib import Path

import httpx
from benchmark.timing import Figures

from support.gateway import gateway_to
from support.scripted_model import ScriptedModel, say
from support.scripted_wires import RESPONSES

KILOBYTES = (20, 200)
"""About an opening request, and a long conversation."""


def first_byte(folder: Path, kilobytes: int) -> Figures:
    def milliseconds(client: httpx.Client, body: object) -> float:
        started = time.perf_counter()
        with client.stream("POST", RESPONSES, json=body) as response:
            pieces = response.raise_for_status().iter_raw()
            next(pieces)
            elapsed = time.perf_counter() - started
            list(pieces)
        return 1000 * elapsed

    with (
        ScriptedModel() as model,
        gateway_to(model, folder, {"max_requests": 1000}) as session,
        httpx.Client(base_url=model.url, trust_env=False) as direct,
    ):
        body = session.body(RESPONSES, "Some text." * 100 * kilobytes)
        pairs = [(milliseconds(direct, body), milliseconds(session.client, body)) for _ in range(300)]
        # The server sends one event and then waits, so a gateway that buffers would deliver nothing.
        model.script = [say(fault="stall")]
        with session.client.stream("POST", RESPONSES, json=body, timeout=10) as response:
            streams = bool(next(response.iter_raw())) and not model.release.is_set()
            model.release.set()
    added = statistics.median(b - a for a, b in pairs)
    return {"kilobytes": kilobytes, "added_ms": round(added, 2), "streams": streams}
