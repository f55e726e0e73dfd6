"""The test files and protected paths that every new task starts with, in gitignore syntax.

They are those of all languages, since a repository may mix several. A stored task holds its own copy.
"""

from runner.ecosystems import ECOSYSTEMS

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

_BUILD_FILES = (name for each in ECOSYSTEMS for names in each.patterns.build_files.values() for name in names)
_TYPE_SETTINGS = (name for each in ECOSYSTEMS if each.type_checker for name in each.type_checker.settings)

STOCK_PATTERNS = frozenset([*PROTECTED_PATTERNS, *_BUILD_FILES, *_TYPE_SETTINGS])
"""Every pattern that a task may protect for the kind of name alone, and not for what one of its files does."""
