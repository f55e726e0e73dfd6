"""The test files and protected paths that every new task starts with, in gitignore syntax.

They are those of all languages, since a repository may mix several. A stored task holds its own copy.
"""

from pathspec import GitIgnoreSpec

from runner.ecosystems import ECOSYSTEMS
from runner.ecosystems.base import Ecosystem
from runner.formats.text import fold

# `testing` and `spec` count only at the top, since packages ship folders of those names.
_TEST_FOLDERS = ("test/", "tests/", "/testing/", "/spec/", "testdata/", "__snapshots__/")
_CI_FILES = (
    "/.github/",
    "/.circleci/",
    "/.ci/",
    "/.gitlab-ci.yml",
    "/.travis.yml",
    "/azure-pipelines.yml",
    "/Jenkinsfile",
)

TEST_PATTERNS = (
    *_TEST_FOLDERS,
    "*.test.*",
    "*.spec.*",
    *(pattern for each in ECOSYSTEMS for pattern in each.patterns.tests),
)

PROTECTED_PATTERNS = (*(pattern for each in ECOSYSTEMS for pattern in each.patterns.protected), *_CI_FILES)
"""A prompt covers these in one sentence and lists only a task's others, so a change here changes old prompts."""


def _settings_patterns(ecosystem: Ecosystem) -> list[str]:
    """The names that a task may protect because a language's tools would read them."""
    build_files = [name for names in ecosystem.patterns.build_files.values() for name in names]
    type_settings = ecosystem.type_checker.settings if ecosystem.type_checker else ()
    return [*ecosystem.patterns.protected, *build_files, *type_settings]


STOCK_PATTERNS = frozenset(_CI_FILES).union(*map(_settings_patterns, ECOSYSTEMS))
"""Every pattern that a task may protect for the kind of name alone, and not for what one of its files does."""


def is_settings_of(ecosystem: Ecosystem, path: str) -> bool:
    """Whether a language's tools would read a file of this name, in any case."""
    patterns = map(fold, _settings_patterns(ecosystem))
    return GitIgnoreSpec.from_lines(patterns, backend="simple").match_file(fold(path))
