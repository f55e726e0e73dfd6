import os

import pytest

from runner.errors import BadInput
from runner.git.history import open_history
from support.repos import Repo


def test_another_users_repository_is_read_only_once_git_trusts_it(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "their repo")
    commit = repo.commit({"src/a.txt": "a"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings := tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    if os.getuid() == 0:
        os.chown(repo.path, 54321, 54321)
    else:
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(BadInput, match=r"safe\.directory '.*their repo'"), open_history(repo.path / "src"):
        pass
    settings.write_text(f"[safe]\ndirectory = {repo.path}\n")
    with open_history(repo.path) as history:
        assert history.commit("HEAD").id == commit
