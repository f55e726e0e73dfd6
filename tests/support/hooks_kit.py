"""The agent-hooks conformance kit's harness. The gateway and its host are real; the model and the agent are not."""

import ssl
import tempfile
from pathlib import Path

import anyio
import httpx
from agent_hooks import InterceptionEmitter
from agent_hooks.ctk import load_vectors, run_vector
from agent_hooks.ctk.harness import Capability, RunOutcome, RunRecord
from agent_hooks.declaration import HostRegistry

from runner.formats.lenient import parsed
from runner.formats.model import Budgets, ModelPin
from runner.gateway.interceptors import host
from runner.gateway.interceptors.claim import claim_subject
from support.gateway import serving
from support.scripted_model import ScriptedModel, say
from support.scripted_wires import CHAT


class GatewayHarness:
    name = "replay-runner"
    capabilities = frozenset(map(Capability, host.CAPABILITIES))

    def host_surface(self):
        return host.surface()

    def declaration(self):
        return host.declaration()

    def setup(
        self, scenario, interceptors, resolver, mode, composition, identity_provider, redact_for_approval=None
    ):
        assert resolver is None and not redact_for_approval, "the gateway has nobody to ask for an approval"
        bindings = [
            {"id": f"i{n}", "kind": "kit.given", "config": {"index": n}} for n in range(len(interceptors))
        ]
        document = host.declaration(bindings)
        document["configuration"] |= {
            "mode": mode.value,
            "composition": composition.to_wire(),
            "identity_provider": identity_provider,
        }
        registry = HostRegistry(host.surface()).kind(
            "kit.given", lambda config, _: interceptors[config["index"]]
        )
        self.setup_declared(scenario, document, registry)

    def setup_declared(self, scenario, document, registry):
        self.scenario, self.emitter = scenario, InterceptionEmitter.from_declaration_value(document, registry)

    async def run(self):
        assert not any(step.tool_calls for step in self.scenario.model_script)
        script = [say(step.content) for step in self.scenario.model_script]
        with ScriptedModel(script) as model, tempfile.TemporaryDirectory() as name:
            pin, folder = ModelPin(name=model.name, url=model.url), Path(name)
            session = host.Host(self.emitter, pin, folder, agent="kit", run_id="kit")

            async def agent(prompt):
                body = {"model": pin.name, "messages": [{"role": "user", "content": prompt}], "stream": True}
                async with (
                    serving(pin, Budgets(), folder, session) as (gateway, port),
                    httpx.AsyncClient(
                        trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                    ) as client,
                ):
                    key = {"authorization": f"Bearer {gateway.token}"}
                    await client.post(f"http://127.0.0.1:{port}{CHAT}", json=body, headers=key, timeout=600)

            await session.session(self.scenario.input["content"], agent)
            records = list(map(parsed, (folder / host.VERDICTS).read_text().splitlines()))
        return RunRecord(
            outcome=RunOutcome.BLOCKED if session.blocked else RunOutcome.COMPLETED,
            final_output=session.output,
            identities=[(each["input_identity"], each["enforced_identity"]) for each in records],
            records=records,
        )

    def teardown(self):
        self.scenario = self.emitter = None


def run_kit():
    """The claim: what was tested, and how each vector ended."""

    async def run_all():
        return [await run_vector(GatewayHarness(), vector) for vector in load_vectors()]

    vectors = [
        {
            "id": each.id,
            "status": each.status,
            "detail": "; ".join(filter(None, [each.detail, *each.failures])),
        }
        for each in anyio.run(run_all)
    ]
    return {"format": 1, **claim_subject(), "vectors": vectors}
