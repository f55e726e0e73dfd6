"""What an ecosystem can tell of the part that each file plays in a project."""

from collections.abc import Iterable, Sequence

from runner.ecosystems.project import Project


class Roles:
    """The defaults can tell nothing. Paths are relative to the project's folder.

    Some questions are asked of every file in a repository. A language first looks for a word that the answer
    needs, so that most files are never parsed.
    """

    def imports(self, path: str, project: Project) -> Iterable[str]:
        """The project's files that loading this one of its source files loads."""
        return ()

    def defines_tests(self, path: str, text: str) -> bool:
        """Whether a file that is named like a test defines any."""
        return True

    def is_test_module(self, path: str, text: str) -> bool:
        """Whether a source file is plainly one of tests, whatever it is called."""
        return False

    def changed_tests(self, old: bytes, new: bytes) -> set[str] | None:
        """The names of the tests in a test file's `old` version that its `new` one changes or removes.

        None if any other old test might behave otherwise too.
        """
        return None

    def written_tests(self, old: bytes, new: bytes) -> set[str] | None:
        """The names of the tests that a test file's `new` version adds, changes or removes.

        None if it changes what other tests use.
        """
        return None

    def has_only_types(self, path: str) -> bool:
        """Whether a source file is for the type checker alone, and never runs."""
        return False

    def hooks_into_runner(self, path: str, text: str) -> bool:
        """Whether a source file talks to a test runner."""
        return False

    def entry_points(self, project: Project) -> Iterable[str]:
        """The files that the project's manifest offers to its users."""
        return ()

    def is_packaged(self, path: str, project: Project) -> bool:
        """Whether a file is installed along with the project's code, by where it lies."""
        return False

    def runner_settings(self, project: Project) -> Iterable[str]:
        """The files that do nothing but configure a test runner."""
        return ()

    def loaded_by_runner(self, project: Project, words: Sequence[str]) -> Iterable[str]:
        """The files that the runner loads because its settings, or these words of its command, name them."""
        return ()

    def stand_ins(self, path: str) -> Iterable[str]:
        """The paths at which a new file would be loaded in place of this one, or before it."""
        return ()

    def scripts_called(self, project: Project, words: Sequence[str]) -> str:
        """The text of the manifest's scripts that a command calls."""
        return ""
