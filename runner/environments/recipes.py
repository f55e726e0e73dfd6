"""The files that decide what set-up installs, and the recipe by which commits share an environment."""

import hashlib
import posixpath
import re

from packaging.version import InvalidVersion, Version

from runner.ecosystems.project import Project, table
from runner.environments.build import Recipe
from runner.formats.base import digest_of
from runner.formats.task import EnvironmentSpec
from runner.git.plumbing import Changes

_DEPENDENCY_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|(package|package-lock|npm-shrinkwrap)\.json|yarn\.lock|\.npmrc"
    r"|Cargo\.(toml|lock)|go\.(mod|sum)|[^/]*(requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)"
    r"|[^/]*\.(whl|tgz|tar\.gz)|patches/[^/]*\.patch)$"
)
_IGNORED = re.compile(r"(^|/)(fixtures?|testdata|examples?|docs?|benchmarks?)/")
_ONLY_INSTALLS = re.compile(r"\s*((python3? -m )?pip3? install|npm (ci|i|install|pkg))\b[^`$]*")
_BUILD_TOOLS = ("setuptools", "setuptools_scm", "hatch", "flit", "pdm", "poetry", "maturin")
_NPM_KEYS = re.compile(r".*[dD]ependencies.*|overrides|workspaces|name")
_NPM_HOOKS = re.compile(r"(pre|post)?(install|prepare)|prepublish")
_FROM_TAGS = {
    r"setuptools[-_]scm|hatch[-_]vcs|flit[-_]scm|use_scm_version": "SETUPTOOLS_SCM_PRETEND_VERSION",
    r"""source\s*=\s*["']scm""": "PDM_BUILD_SCM_VERSION",
    r"poetry[-_]dynamic[-_]versioning": "POETRY_DYNAMIC_VERSIONING_BYPASS",
    r"uv[-_]dynamic[-_]versioning": "UV_DYNAMIC_VERSIONING_BYPASS",
    r"\bpbr\b": "PBR_VERSION",
}


def is_dependency_file(path: str) -> bool:
    return bool(_DEPENDENCY_FILE.search(path)) and not _IGNORED.search(path)


def recipe_of(spec: EnvironmentSpec, tree: Project, tree_id: str, subdir: str, overlay: Changes) -> Recipe:
    """`tree` is the base with the `overlay`."""
    given = {path: blob and _sha256(blob.data) for path, blob in overlay.items()}
    by_tree = digest_of([spec.digest, subdir, tree_id, given])
    if not all(map(_ONLY_INSTALLS.fullmatch, re.split(r"&&|\|\||[;|\n]", spec.setup.strip()))):
        return Recipe(by_tree, None, overlay)
    paths = {path for path in tree.paths if is_dependency_file(path)} | _named_files(tree, subdir, spec.setup)
    digests = {path: _install_digest(tree, path) for path in paths}
    # A build tool finds a src layout unasked, and the environment records where imports go.
    has_src = any(path.startswith(posixpath.join(subdir, "src/")) for path in tree.paths)
    return Recipe(by_tree, digest_of([spec.digest, subdir, digests, has_src]), overlay)


def version_variables(project: Project, tag: str | None) -> dict[str, str]:
    """A one-commit repository has no tag, so build tools that take their version from one are told it."""
    text = "\n".join(map(project.text, ("pyproject.toml", "setup.py", "setup.cfg")))
    try:
        version = str(Version(re.sub(r"^\D*", "", tag or "")))
    except InvalidVersion:
        version = "0.1.dev0"
    return {name: version for pattern, name in _FROM_TAGS.items() if re.search(pattern, text)}


def _named_files(tree: Project, folder: str, text: str) -> set[str]:
    """The files that a command names, and those that they name in turn."""
    found: set[str] = set()
    pending = [(folder, text)]
    for folder, text in pending:
        for word in re.findall(r"[\w./-]+", text):
            path = posixpath.normpath(posixpath.join(folder, word))
            if path in tree.paths and path not in found:
                found.add(path)
                pending.append((posixpath.dirname(path), tree.text(path)))
    return found


def _install_digest(tree: Project, path: str) -> str:
    """A file without what installing ignores, such as a linter's settings."""
    name = posixpath.basename(path)
    if name == "pyproject.toml":
        data = tree.toml(path)
        tools = [table(data, "tool", tool) for tool in _BUILD_TOOLS]
        project = {
            k: v for k, v in table(data, "project").items() if k not in ("classifiers", "urls", "keywords")
        }
        return repr([project, data.get("build-system"), data.get("dependency-groups"), tools])
    if name == "package.json":
        data = tree.json(path)
        hooks = {key: value for key, value in table(data, "scripts").items() if _NPM_HOOKS.fullmatch(key)}
        return repr([hooks, {key: value for key, value in data.items() if _NPM_KEYS.fullmatch(key)}])
    if name == "package-lock.json" and (packages := table(tree.json(path), "packages")):
        return repr({key: value for key, value in packages.items() if key})
    return _sha256(tree.read(path))


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
