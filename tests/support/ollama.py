"""A real Ollama on a loopback port of its own, serving SmolLM2-135M-Instruct."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

SMALL, ROOMY = "smollm2", "smollm2-roomy"
"""The same weights with the server's default context of 4,096 tokens, and with 8,192."""

# Ollama offers tools only to a model whose template uses them.
_TEMPLATE = """{{- if .Tools }}<|im_start|>system
Tools: {{ .Tools }}<|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}
{{- range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


@dataclass(frozen=True)
class Ollama:
    url: str
    models_dir: Path


@contextlib.contextmanager
def real_ollama(program, weights, folder):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{listener.getsockname()[1]}"
    env = {
        "HOME": str(folder),
        "PATH": os.defpath,
        "OLLAMA_HOST": host,
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_CONTEXT_LENGTH": "4096",
        "OLLAMA_NO_CLOUD": "1",
        # On a CPU it more than doubles the time of a long prompt.
        "OLLAMA_FLASH_ATTENTION": "0",
    }
    with (folder / "ollama.log").open("wb") as log:
        server = subprocess.Popen([program, "serve"], env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        _wait_for(server, f"http://{host}", folder / "ollama.log")
        # With more than one thread it spins whenever another process holds a core.
        limits = "PARAMETER num_predict 8\nPARAMETER num_thread 1\n"
        for name, modelfile in (
            (SMALL, f'FROM {weights}\nTEMPLATE """{_TEMPLATE}"""\n{limits}'),
            (ROOMY, f"FROM {SMALL}\nPARAMETER num_ctx 8192\n"),
        ):
            (folder / "Modelfile").write_text(modelfile)
            subprocess.run([program, "create", name], cwd=folder, env=env, check=True, capture_output=True)
        yield Ollama(f"http://{host}", folder / "models")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _wait_for(server, url, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            httpx.get(f"{url}/api/version", trust_env=False)
            return
        time.sleep(0.1)
    raise AssertionError(f"Ollama did not start:\n{log.read_text()}")
