import hashlib
import json
import shutil

import anyio
import pytest

from runner.attempt.locking import context_warning
from runner.errors import BadInput, Stop
from runner.formats.model import ModelOptions
from runner.providers.pinning import check_model, model_notes, pin_model, recheck_model
from support.scripted_model import ScriptedModel


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "models"))
    with ScriptedModel(models_dir=tmp_path / "models") as model:
        yield model


def pinned(server, **options):
    return anyio.run(pin_model, ModelOptions(**{"model": server.name, "model_url": server.url, **options}))


def stop_of(check, pin):
    with pytest.raises(Stop) as caught:
        anyio.run(check, pin)
    return caught.value


def test_a_pin_holds_the_version_the_digest_the_context_and_every_file(model):
    pin = pinned(model)
    assert (pin.server_version, pin.digest, pin.context_length) == ("0.24.0", model.digest, 131072)
    files = (model.manifest, model.blob)
    assert set(pin.files.values()) == {hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert anyio.run(check_model, pin) == pin
    assert model_notes(pin) == []
    assert model.inferences == []


def test_the_files_are_found_where_a_tag_links_to_a_list_of_manifests(model, tmp_path):
    folder, child = tmp_path / "models", model.digest
    model.manifest.rename(folder / f"blobs/sha256-{child}")
    listing = {"manifests": [{"digest": f"sha256:{digest}"} for digest in (child, "0" * 64)]}
    (folder / "blobs/list").write_text(json.dumps(listing))
    (tag := folder / "manifests-v2/example.test/library/scripted/latest").parent.mkdir(parents=True)
    tag.symlink_to(folder / "blobs/list")
    pin = pinned(model)
    model.blob.write_bytes(b"other weights")
    assert model.blob.name in stop_of(check_model, pin).message


def test_a_pin_holds_the_modelfiles_sampling_or_else_ollamas_usual(model):
    model.answers = {"/api/show": (200, {"parameters": 'stop      "x"\ntemperature    0.6'})}
    assert pinned(model).default_parameters == {"temperature": 0.6, "top_p": 0.9}


def test_every_mismatch_is_reported_with_expected_beside_found(model):
    pin = pinned(model)
    model.version, model.digest, model.context_length = "0.25.0", "f" * 64, 4096
    stop = stop_of(check_model, pin)
    assert stop.code == "model-identity-mismatch"
    assert "is 0.25.0, the contract pins 0.24.0" in stop.message
    assert f"is {'f' * 64}, the contract pins {pin.digest}" in stop.message
    assert "is 4096, the contract pins 131072" in stop.message


def test_an_edited_or_missing_blob_is_found_though_the_listed_digest_is_unchanged(model):
    pin = pinned(model)
    model.blob.write_bytes(b"scripted weightz")
    assert f"{model.blob.name} is {hashlib.sha256(b'scripted weightz').hexdigest()}" in str(
        stop_of(check_model, pin)
    )
    with pytest.raises(BadInput, match="Pull or create the model again"):
        pinned(model)
    model.blob.unlink()
    assert f"{model.blob.name} is missing" in stop_of(check_model, pin).message


def test_the_same_files_in_another_machines_folder_match(model, tmp_path, monkeypatch):
    pin = pinned(model)
    shutil.move(tmp_path / "models", tmp_path / "moved")
    assert stop_of(check_model, pin).code == "model-identity-mismatch"
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "moved"))
    assert anyio.run(check_model, pin).models_dir == str(tmp_path / "moved")


def test_a_model_replaced_during_the_run_is_found_afterwards(model):
    pin = pinned(model)
    anyio.run(recheck_model, pin)
    model.digest = "f" * 64
    assert stop_of(recheck_model, pin).message.startswith(
        "After the agent ran, the digest of scripted:latest is ff"
    )


def test_a_missing_model_or_server_is_unavailable_and_nothing_is_pulled(model):
    pin = pinned(model)
    model.name = "other:latest"
    stop = stop_of(check_model, pin)
    assert (stop.code, "ollama pull scripted:latest" in stop.fix) == ("model-unavailable", True)
    assert {request.path for request in model.requests} <= set(model.routes)
    model.hang_up = True
    assert stop_of(check_model, pin).code == "model-unavailable"


def test_a_server_with_only_a_version_and_tags_is_pinned_with_notes_on_what_is_not():
    with ScriptedModel(routes=("/api/version", "/api/tags")) as model:
        pin = pinned(model)
        assert anyio.run(check_model, pin) == pin
    files, context = model_notes(pin)
    assert "only its listed digest is pinned" in files
    assert "context length" in context


@pytest.mark.parametrize("spelling", ["{}/", "{}/v1", " {}/v1/ "])
def test_a_url_and_a_name_are_taken_as_people_give_them(model, spelling):
    for url in (model.url, model.url.removeprefix("http://")):
        pin = pinned(model, model="scripted", model_url=spelling.format(url))
        assert (pin.url, pin.digest, len(pin.files)) == (model.url, model.digest, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "scriptd"}, "The nearest that it has: scripted:latest"),
        ({"model": " "}, "not a model's name"),
        ({"model_url": "ftp://example.test"}, "not a model server's URL"),
        ({"model_url": "http://example.test:port"}, "not a model server's URL"),
        ({"model_url": "https://me:secret-word@example.test"}, "no user, password or query"),
        ({"api_key_env": "sk-secret-word"}, "not a key"),
        ({"provider": "hosted", "model_url": None}, "needs --model-url"),
        ({"context_length": 8192}, "OLLAMA_CONTEXT_LENGTH=8192"),
        ({"models_dir": "no-such-folder"}, "holds no readable manifest"),
        ({"parameters": {"model": "larger"}}, "not a model parameter"),
        ({"parameters": {"num_ctx": 8192}}, "the server's setting"),
        ({"parameters": {"stop": [None]}}, "holds null"),
        ({"parameters": {"temperature": float("nan")}}, "finite"),
    ],
)
def test_bad_options_get_a_clear_error_that_quotes_no_secret(model, options, message):
    with pytest.raises(BadInput, match=message) as caught:
        pinned(model, **options)
    assert "secret-word" not in str(caught.value)


def test_a_hosted_model_is_pinned_by_name_alone_and_needs_its_key_only_to_run(model, monkeypatch):
    monkeypatch.delenv("PROVIDER_KEY", raising=False)
    pin = pinned(model, api_key_env="PROVIDER_KEY")
    assert (pin.provider, pin.digest) == ("hosted", None)
    assert "weights are not pinned" in model_notes(pin)[0]
    assert "$PROVIDER_KEY, which is not set" in stop_of(check_model, pin).message
    monkeypatch.setenv("PROVIDER_KEY", "secret-word\nmore")
    assert "secret-word" not in str(stop_of(check_model, pin))
    monkeypatch.setenv("PROVIDER_KEY", "secret-word\n")
    assert anyio.run(check_model, pin) == pin
    assert model.requests == []


def test_the_context_warning_depends_on_the_agent(model):
    model.context_length = 4096
    pin = pinned(model)
    assert "context-too-small" in context_warning(pin, "codex")
    assert "soon overflow" in context_warning(pin, "mini-swe-agent")
    assert context_warning(pin.model_copy(update={"context_length": 8192}), "mini-swe-agent") is None
    assert context_warning(pin.model_copy(update={"context_length": 32768}), "codex") is None
