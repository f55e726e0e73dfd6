"""A real daemon in the test's home."""

import contextlib
import subprocess

import httpx
import psutil

from runner.daemon.client import short_address, socket_path
from runner.formats.job import LIVE
from support.cli import REPLAY, wait_until


class Daemon:
    def __init__(self, log, *options):
        self.log, self.options = log, options

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        self.address = self._stack.enter_context(short_address(socket_path()))
        transport = httpx.HTTPTransport(uds=self.address, limits=httpx.Limits(max_keepalive_connections=0))
        self.http = self._stack.enter_context(
            httpx.Client(transport=transport, base_url="http://replay", timeout=120)
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._stack.close()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*REPLAY, "serve", *map(str, self.options)], stdout=log, stderr=log, start_new_session=True
            )
        wait_until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def submit(self, **fields):
        body = {name: value if isinstance(value, int) else str(value) for name, value in fields.items()}
        response = self.http.post("/v1/jobs", json=body)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def submit_plan(self, planned):
        return self.submit(plan=planned.plan, templates=planned.templates, out=planned.out)

    def job(self, number):
        return self.http.get(f"/v1/jobs/{number}").json()

    def ended(self, number):
        self.http.get(f"/v1/jobs/{number}/events?follow=true")
        job = self.job(number)
        assert job["state"] not in LIVE
        return job

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/v1/status").is_success
