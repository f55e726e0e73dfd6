"""What a claim of conformance is about. A recorded claim is stale once any of it differs."""

import importlib.metadata

from agent_hooks.ctk import load_vectors

from runner.formats.base import digest_of
from runner.formats.lenient import Json
from runner.gateway.interceptors.host import declaration


def claim_subject() -> Json:
    return {
        "kit_version": importlib.metadata.version("agent-hooks-sdk"),
        "vectors_digest": digest_of(load_vectors()),
        "declaration": declaration(),
    }
