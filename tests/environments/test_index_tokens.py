"""A made-up token of a loopback index reaches no environment, task or message."""

import base64
import gzip
import io
import json
import os
import zipfile
from urllib.parse import quote

import pytest

from runner.environments.scrub import scrub_folder
from runner.environments.store import MANIFEST, digest_of_files, find_environment
from runner.environments.tokens import Tokens
from runner.formats.addresses import token_in_command
from runner.formats.loading import dump_json
from support.cli import replay
from support.harness import TINY_BASE, TINY_CHANGE
from support.indexes import TOKEN, files_with
from support.needs import need
from support.tasks import frozen, history, refusal

ADDRESSES = {
    "user": "https://{}@pkg.example/simple/",
    "user beside a fixed password": "https://{}:x-oauth-basic@pkg.example/simple/",
    "password": "https://ada:{}@pkg.example:8443/simple/",
    "path": "https://pkg.example/{}/team/simple/",
    "query": "https://pkg.example/simple/?team=tea&auth={}",
}


@pytest.mark.parametrize("secret", [TOKEN, "opensesame", "let-me-in-please", "p%40ss%2Fw0rd%2B9Zq"])
@pytest.mark.parametrize("place", ADDRESSES)
def test_a_token_is_hidden_wherever_it_stands_and_however_the_address_is_spelled(place, secret):
    address = ADDRESSES[place].format(secret)
    tokens = Tokens([f"GOPROXY={address},direct"])
    for written in (address, quote(address, safe=""), json.dumps(address).replace("/", r"\/")):
        data = f"before {written} after".encode()
        for result in (tokens.blanked(data), tokens.redacted(data), tokens.with_placeholders(data)):
            assert secret.encode() not in result and quote(secret, safe="").encode() not in result
            assert result.startswith(b"before ") and result.endswith(b" after") and b"pkg.example" in result
        assert len(tokens.blanked(data)) == len(data)


@pytest.mark.parametrize(
    "settings",
    [
        f"//pkg.example/:_authToken={TOKEN}",
        f"//pkg.example/:_auth={base64.b64encode(f'ada:{TOKEN}'.encode()).decode()}",
        f"machine pkg.example login ada password {TOKEN}",
        f'[registries.tea]\ntoken = "Bearer {TOKEN}"',
        f'npmAuthToken: "{TOKEN}"',
        f"UV_INDEX_TEA_PASSWORD={TOKEN}",
        f"PIP_INDEX_URL=https://pkg.example/{TOKEN}/simple",
    ],
)
def test_a_random_token_is_hidden_alone_and_in_base64(settings):
    tokens = Tokens([settings])
    assert tokens.redacted(f"got {TOKEN}.".encode()) == b"got ***."
    for user in ("a", "ab", "abc"):
        header = base64.b64encode(f"{user}:{TOKEN}".encode())
        assert len(tokens.redacted(header)) < 14


def test_the_plain_words_of_an_address_stay_in_code_and_go_from_an_error():
    tokens = Tokens(
        [
            "registry=https://admin:admin@pkg.example/artifactory/acme-data-platform/simple\n; https://x.example/guide"
        ]
    )
    code = b"import admin; require('acme-data-platform/simple') // https://x.example/guide/acme-data-platform"
    assert tokens.blanked(code) == code
    assert (
        tokens.redacted(b"url: /artifactory/acme-data-platform/simple/a") == b"url: /artifactory/***/simple/a"
    )
    assert not Tokens(["PIP_INDEX_URL=https://pkg.example/simple", "PIP_CLIENT_KEY=/etc/keys/client.pem"])


def test_a_token_that_the_index_adds_to_a_download_is_hidden_too():
    tokens = Tokens([f"registry=https://pkg.example/\n//pkg.example/:_authToken={TOKEN}"])
    assert b"7Hq" not in tokens.blanked(b'"https://pkg.example/a.tgz?v=1&signature=7Hq2kP0xV9mB4nT6zC"')


def test_a_lock_file_gets_the_token_of_the_day():
    old, new = (Tokens([f"registry=https://pkg.example/{word}/npm/"]) for word in (TOKEN, "N3wT0k3nAb9"))
    stored = old.with_placeholders(f"tarball: https://pkg.example/{TOKEN}/files/a.tgz".encode())
    assert new.filled_in(stored) == b"tarball: https://pkg.example/N3wT0k3nAb9/files/a.tgz"


def test_names_links_and_archives_are_scrubbed_and_nothing_outside_is_touched(tmp_path):
    folder, outside = tmp_path / "environment", tmp_path / "outside"
    (package := folder / f"host+{TOKEN}+a").mkdir(parents=True)
    outside.write_text(TOKEN)
    (package / "run").write_bytes(bytes(2 << 20) + TOKEN.encode())
    (package / "run").chmod(0o555)
    os.utime(package / "run", (5, 5))
    (folder / "a").symlink_to(package.name)
    (folder / "away").symlink_to(outside)
    (folder / "shared").hardlink_to(outside)
    (folder / "state.gz").write_bytes(gzip.compress(f"at {TOKEN}".encode()))
    for name, text in (("cache", TOKEN), ("wheel", "nothing")):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("origin", text * 9)
        (folder / name).write_bytes(buffer.getvalue())
    scrub_folder(folder, Tokens([f"registry=https://pkg.example/{TOKEN}/"]))
    assert files_with(TOKEN, folder) == [] and outside.read_text() == TOKEN
    status = (folder / "a/run").stat()
    assert (status.st_mode & 0o777, status.st_mtime, status.st_size) == (0o555, 5, (2 << 20) + len(TOKEN))
    assert gzip.decompress((folder / "state.gz").read_bytes()).startswith(b"at xxx")
    assert (folder / "wheel").exists() and not (folder / "cache").exists()


@pytest.mark.parametrize(
    ("command", "holds"),
    [
        ("pip install -i https://ada:pw@pkg.example/simple a", True),
        (f"npm ci --registry=https://pkg.example/{TOKEN}/", True),
        ("pip install --index-url https://pkg.example/whl/cu118 a", False),
        ("pip install https://code.example/a/archive/9f8e7d6c5b4a3f2e.zip", False),
        (f"pip install git+https://{TOKEN}@code.example/a", True),
        ("pip install git+https://git@code.example/a", False),
        ("pip install git+ssh://git@code.example/a", False),
        ("pip install -i https://ada:$PIP_PASSWORD@pkg.example/simple a", False),
    ],
)
def test_a_token_in_a_typed_command_is_recognised(command, holds):
    assert token_in_command(command) == holds


@pytest.mark.slow
@pytest.mark.parametrize("place", ["path", "password"])
def test_what_npm_and_a_script_write_of_the_address_reaches_no_agent(
    tmp_path, private_index, monkeypatch, place
):
    need("npm")
    monkeypatch.setenv("npm_config_registry", f"{private_index.address(place)}/npm/")
    private_index.token_in_links = (
        place  # npm does not carry a login from the registry's address to a file's.
    )
    base = {
        "package.json": '{"dependencies": {"mug": "1.0.0"}}',
        "tests/mug.sh": "node -e 'require(\"mug\")'",
    }
    # The comment keeps the two cases from sharing an environment.
    setup = f'npm install --cache "$REPLAY_ENV_DIR/cache" && env > settings.txt # {place}'
    task = frozen(tmp_path, TINY_BASE | base, TINY_CHANGE, setup=setup, test="sh run.sh")
    assert "tests/mug.sh" in task.required().pass_to_pass
    environment = find_environment(task.spec.environment)
    assert "npm_config_registry" in (environment.generated / "settings.txt").read_text()
    assert files_with(TOKEN, environment.folder, task.path) == []


@pytest.mark.slow
def test_a_failed_set_up_quotes_no_token_and_a_typed_one_is_refused(tmp_path, private_index, monkeypatch):
    address = f"{private_index.address('path')}/simple"
    monkeypatch.setenv("PIP_INDEX_URL", address)
    repo = history(tmp_path, TINY_BASE, TINY_CHANGE)
    # The second line is cut in the middle of the token.
    setup = 'printf "%265s$PIP_INDEX_URL\\n" .; pip install absent'
    refused = refusal(repo, tmp_path / "task", setup=setup, test="sh run.sh")
    assert "/***/simple" in refused.message and TOKEN[:8] not in refused.message + refused.output
    typed = ("--setup", f"pip install -i {address} mug", "--out", tmp_path / "tasks", "--verbose")
    done = replay("mine", repo.path, *typed, expect=2)
    assert "PIP_INDEX_URL" in done.err and TOKEN not in done.out + done.err


@pytest.mark.slow
def test_an_environment_that_was_never_scrubbed_is_built_again(tmp_path, own_settings, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:9/{TOKEN}/simple")
    task = frozen(tmp_path, TINY_BASE, TINY_CHANGE, setup='echo "$PIP_INDEX_URL" > origin', test="sh run.sh")
    environment = find_environment(task.spec.environment)
    (environment.generated / "origin").write_text(os.environ["PIP_INDEX_URL"])
    environment.manifest.scrubbed = False
    environment.manifest.content = digest_of_files(environment, cached=False)
    (environment.folder / MANIFEST).write_bytes(dump_json(environment.manifest))
    assert "hold a token" in replay("smoke", task.path, "--json", expect=3).json["stop"]["message"]
    replay("prepare", task.path, "--out", tmp_path / "fixture", expect=0)
    assert files_with(TOKEN, environment.folder) == []
