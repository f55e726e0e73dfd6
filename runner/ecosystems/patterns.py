"""The test files and protected paths of every task, whatever its languages: a repository may mix several.

These lists never change, because a task's digest and its prompt depend on them. An ecosystem adds its own
in `test_patterns` and `build_files`.
"""

TEST_PATTERNS = (
    *("test/", "tests/", "__tests__/", "/testing/", "/spec/", "testdata/"),
    *("__snapshots__/", "tap-snapshots/"),
    *("test_*.py", "*_test.py", "tests.py", "conftest.py", "*_test.go", "*.test.*", "*.spec.*", "test.*js"),
    *("*_test.js", "*-test.js", "*_test.c", "*_test.cc", "test_*.c", "__mocks__/"),
)

PROTECTED_PATTERNS = (
    # Test configuration
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg"),
    *("pyproject.toml", "package.json", ".taprc", ".mocharc*", ".nycrc*", ".babelrc*", "babel.config.*"),
    *("jest.config.*", "vitest.config.*", "vitest.workspace.*", "vite.config.*"),
    # Start-up hooks, and compiled files that would be loaded in place of the source
    *("sitecustomize*", "usercustomize*", "*.pth", ".npmrc", "__pycache__/", "*.pyc"),
    # Package metadata and dependencies
    *("*.dist-info/", "*.egg-info/", "node_modules"),
    # CI
    *("/.github/", "/.circleci/", "/.ci/", "/.gitlab-ci.yml", "/.travis.yml"),
    *("/azure-pipelines.yml", "/Jenkinsfile"),
)
