"""A real Dask scheduler and worker processes on loopback, with mutual TLS."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

import runner
from support.cli import wait_until
from support.needs import need

FIXER = "#!/bin/sh\necho 42 > answer.txt\n"


def install_fixer(folder, text=FIXER):
    """A tool for templates to pin. Returns a PATH that finds it."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    (folder / "bin/fixer").write_text(text)
    (folder / "bin/fixer").chmod(0o755)
    return f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"


def tls_variables(folder):
    """One self-signed certificate, which is also the authority, for every role."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=replay-test"
    subprocess.run(
        [need("openssl"), *request.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    prefix = "DASK_DISTRIBUTED__COMM__"
    variables = {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": str(certificate)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        variables |= {f"{prefix}TLS__{role}__KEY": str(key), f"{prefix}TLS__{role}__CERT": str(certificate)}
    return variables


class Cluster:
    def __init__(self, folder):
        self.folder, self.tls = folder, tls_variables(folder)
        self.workers = {}

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        file = self.folder / "scheduler.json"
        options = ("--port", "0", "--protocol", "tls", "--scheduler-file", file)
        self.scheduler = self._start("scheduler", "dask_scheduler", options, {})

        def address():
            with contextlib.suppress(OSError, ValueError):
                return json.loads(file.read_text())["address"]

        self.address = wait_until(address)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start_worker(self, name, port=0):
        """It has its own home, its own copy of the package, and its own copy of `fixer`."""
        place, source = self.folder / name, Path(runner.__file__).parent
        if not place.exists():
            for part in (source, source.parent / "profiles", source.parent / "fixtures"):
                shutil.copytree(part, place / "install" / part.name)
            install_fixer(place)
        variables = {
            "REPLAY_HOME": str(place / "home"),
            "PYTHONPATH": str(place / "install"),
            "PATH": f"{place / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }
        options = (self.address, "--no-nanny", "--nthreads", "1", "--worker-port", port, "--name", name)
        self.workers[name] = self._start(
            name, "dask_worker", (*options, "--local-directory", place), variables
        )
        wait_until(lambda: "Registered to" in self._log(name))

    def port(self, name):
        line = next(line for line in self._log(name).splitlines() if "Start worker at" in line)
        return int(line.rpartition(":")[2])

    def kill_worker(self, name):
        """Returns the processes that it had started."""
        family = psutil.Process(self.workers[name].pid).children(recursive=True)
        self.workers[name].kill()
        self.workers[name].wait()
        return family

    def agents_of(self, name):
        """The worker's `sleep` and `curl` processes."""
        found = []
        for each in psutil.Process(self.workers[name].pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [each] if each.name() in ("sleep", "curl") else []
        return found

    def _log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _start(self, name, module, options, variables):
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.{module}", *local, *map(str, options)],
                env=os.environ | self.tls | variables,
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process
