"""Set-up and test commands for a Node project.

`npm test` may lint first and audit afterwards, so only its build steps and its test runner are kept.
"""

import re
import shlex
from collections.abc import Iterator

from runner.ecosystems.base import Detected, Setup
from runner.ecosystems.node.runners import NODE_TEST
from runner.ecosystems.project import Project, table

_RUNNERS = ("vitest", "jest", "mocha", "tap", "tape", "ava")
_WORD = re.compile(r"""&&|\|\||[;|]|(?:[^\s;|&'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*"|&(?!&))+""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_WRAPPERS = ("nyc", "c8", "npx", "cross-env", "env", "istanbul", "node", "pnpm", "yarn")
_BUILDERS = ("tsc", "tsup", "tshy", "rollup", "babel", "esbuild", "unbuild")
_SOURCE = re.compile(r"\.[cm]?[jt]sx?$")
_TEST_FILE = re.compile(r"(^|/)(tests?|specs?|__tests__)(/|\.)|[._-](test|spec)\.")
_RUNNER_SETTINGS = re.compile(r"(\.mocharc|\.taprc|\.babelrc|(jest|vitest|vite|babel)\.config)[^/]*")
_TOOLS = re.compile(
    r".*(eslint|prettier|commitlint|size-limit|semantic-release|playwright|puppeteer|template-oss).*|karma.*|"
    r"(neo|semi|ts-)?standard|standard-version|xo|husky|lint-staged|pre-commit|@fastify/pre-commit|tsd|tstyche|"
    r"typedoc.*|jsdoc.*|coveralls|codecov|np|release-it|@biomejs/.*|@changesets/.*|@arethetypeswrong/.*"
)
_FROM_GIT = re.compile(r"git[+:@]|github:|gitlab:|bitbucket:|https?:|[\w.-]+/[\w.-]+(#|$)")
# Options that choose a reporter, stop early, watch or measure coverage: True where a value follows.
_DROPPED: dict[str, bool] = {
    **dict.fromkeys(
        ("-R", "--reporter", "--reporters", "-O", "--reporter-option", "--reporter-options"), True
    ),
    **dict.fromkeys(("--test-reporter", "--test-reporter-destination", "--outputFile"), True),
    **dict.fromkeys(("--coverage-report", "--lines", "--branches", "--functions", "--statements"), True),
    **dict.fromkeys(("-b", "--bail", "--watch", "--watchAll", "--coverage", "--cov", "--100"), False),
    **dict.fromkeys(("--check-coverage", "--experimental-test-coverage", "--exit", "--ci", "--"), False),
}

Command = list[str]
"""Words as the script spells them, quotes and globs included."""


def detect_node(project: Project) -> Detected | None:
    manifest = project.json("package.json")
    scripts = {name: text for name, text in table(manifest, "scripts").items() if isinstance(text, str)}
    versions = {**table(manifest, "dependencies"), **table(manifest, "devDependencies")}
    tests = [path for path in sorted(project.paths) if _SOURCE.search(path) and _TEST_FILE.search(path)]
    settings = [path for path in project.paths if _RUNNER_SETTINGS.fullmatch(path)]
    sources = "\n".join(project.text(path) for path in [*tests[:2000], *settings])
    found = _from_scripts(scripts) or _from_dependencies(versions, tests, sources)
    if found is None:
        return None
    builds, variables, runner, arguments, source = found
    major = re.search(r"\d+", str(versions.get(runner, "")))
    command = [*variables, *_reporting(runner, arguments, int(major[0]) if major else 999)]
    test = " && ".join([*(f"{_local(build)} >&2" for build in builds), " ".join(command)])
    unused = _unused_tools(table(manifest, "devDependencies"), f"{sources}\n{test}")
    hooks = [f"scripts.{name}" for name in scripts if _is_for_developers(name, scripts[name])]
    extra = ["jest-junit@16"] if runner == "jest" and "jest-junit" not in versions else []
    planted = NODE_TEST.name if runner == "node --test" else runner
    if not extra and set(versions) <= set(unused) and not manifest.get("workspaces"):
        return Detected(runner, Setup(""), test, frozenset({"node"}), planted, (source,))
    setup = _install([*hooks, *(f"devDependencies[{name}]" for name in unused)], extra)
    fallback = f"{setup} --legacy-peer-deps --ignore-scripts"
    both = Setup(setup, fallback=Setup(fallback))
    return Detected(runner, both, test, frozenset({"node", "npm"}), planted, (source,))


_Found = tuple[list[Command], Command, str, Command, str]
"""Build steps, variable assignments, the runner, its arguments, and where they were found."""


def _from_scripts(scripts: dict[str, str]) -> _Found | None:
    for name in ("test", "test:unit", "unit", "tests-only", "test-only"):
        builds: list[Command] = []
        for command in _commands(scripts, name, set()):
            if invoked := _invocation(command):
                variables = [word for word in command if _ASSIGNMENT.match(word)]
                return builds, variables, *invoked, f"the `{name}` script in package.json"
            if command[0] in _BUILDERS and "--noEmit" not in command:
                builds.append(command)
    return None


def _from_dependencies(versions: dict[str, object], tests: list[str], sources: str) -> _Found | None:
    if runner := next((name for name in _RUNNERS if name in versions), None):
        folders = sorted({path.rpartition("/")[0] for path in tests if "fixture" not in path})
        globs = [shlex.quote(f"{folder}/*.js") if folder else "test.js" for folder in folders]
        return [], [], runner, globs if runner == "tape" else [], "the dependencies in package.json"
    if re.search(r"""["']node:test["']""", sources):
        return [], [], "node --test", [], "the tests' imports"
    return None


def _commands(scripts: dict[str, str], name: str, seen: set[str]) -> Iterator[Command]:
    """The simple commands that a script runs, through the scripts that it calls."""
    if name in seen or name not in scripts or len(seen) > 100:
        return
    seen.add(name)
    yield from _commands(scripts, f"pre{name}", seen)
    command: Command = []
    for word in [*_WORD.findall(scripts[name]), ";"]:
        if word not in ("&&", "||", ";", "|"):
            command.append(word)
        elif command:
            called = _called_scripts(command, scripts)
            yield from (inner for other in called for inner in _commands(scripts, other, seen))
            if not called:
                yield command
            command = []


def _called_scripts(command: Command, scripts: dict[str, str]) -> list[str]:
    words = [word.strip("'\"") for word in command]
    for index, word in enumerate(words):
        rest = [
            other for other in words[index + 1 :] if other not in ("run", "run-script") and other[:1] != "-"
        ]
        if word in ("npm", "yarn", "pnpm"):
            return [name for name in rest[:1] if name in scripts]
        if word in ("run-s", "run-p", "npm-run-all"):
            return [name for other in rest for name in scripts if name == other or _starred(other, name)]
    return []


def _starred(pattern: str, name: str) -> bool:
    return pattern.endswith("*") and name.startswith(pattern.rstrip("*"))


def _invocation(command: Command) -> tuple[str, Command] | None:
    words = [word for word in command if not _ASSIGNMENT.match(word)]
    names = [re.sub(r"^_|\.js$", "", word.rpartition("/")[2]) for word in words]
    if not names or names[0] not in (*_RUNNERS, *_WRAPPERS, "tsx", "borp"):
        return None
    for index, name in enumerate(names):
        rest = words[index + 1 :]
        if name in _RUNNERS:
            flags = [word for word in words[:index] if word.startswith("--experimental")]
            return name, flags + _kept(rest)
        if name in ("node", "tsx") and "--test" in rest:
            loader = ["--import", "tsx"] if name == "tsx" else []
            return "node --test", loader + _kept([word for word in rest if word != "--test"])
    return None


def _kept(arguments: Command) -> Command:
    kept: Command = []
    words = iter(arguments)
    for word in words:
        name, equals, _ = word.partition("=")
        if name not in _DROPPED:
            kept.append(word)
        elif _DROPPED[name] and not equals:
            next(words, None)
    return kept


def _reporting(runner: str, arguments: Command, major: int) -> Command:
    """The runner's command, made to run every test once and to write a report."""
    if runner == "node --test":
        return [runner, "--test-reporter=tap", "--test-reporter-destination={report}", *arguments]
    flags = [word for word in arguments if word.startswith("--experimental")]
    arguments = [word for word in arguments if word not in flags]
    program = [*(["node", *flags] if flags else []), f"node_modules/.bin/{runner}"]
    if runner == "vitest":
        rest = arguments[1:] if arguments[:1] in (["run"], ["watch"]) else arguments
        return [*program, "run", *rest, "--coverage.enabled=false --reporter=junit --outputFile={report}"]
    if runner == "jest":
        names = "JEST_JUNIT_CLASSNAME={filepath} JEST_JUNIT_TITLE='{classname} {title}'"
        options = "--ci --bail=0 --coverage=false --reporters=default --reporters=jest-junit"
        return ["JEST_JUNIT_OUTPUT_FILE={report}", names, *program, *arguments, options]
    if runner == "mocha":
        options = " ".join(["--exit"] * (major >= 4) + ["--no-bail"] * (major >= 6))
        return [*program, *arguments, *options.split(), "--reporter xunit --reporter-options output={report}"]
    if runner == "tap":
        coverage = "--disable-coverage --allow-empty-coverage" if major >= 18 else "--no-coverage"
        return [*program, "--reporter=tap", coverage, *arguments]
    return [*program, *(["--tap"] if runner == "ava" else []), *arguments]


def _local(command: Command) -> str:
    return " ".join([f"node_modules/.bin/{command[0]}", *command[1:]])


def _unused_tools(development: dict[str, object], mentions: str) -> list[str]:
    """Linters, release tools and Git dependencies that no test names."""
    return [
        name
        for name, version in sorted(development.items())
        if (_TOOLS.fullmatch(name) or _FROM_GIT.match(str(version)))
        and name not in _RUNNERS
        and not re.search(rf"""(["'`]|\.bin/|-r |--require ){re.escape(name)}(["'`/ ]|$)""", mentions)
    ]


def _is_for_developers(name: str, script: str) -> bool:
    """An install hook that builds a release or sets up Git hooks. Tests must not run on a build of the base."""
    return name in ("prepare", "prepublish", "preinstall") or (name == "postinstall" and "husky" in script)


def _install(dropped: list[str], extra: list[str]) -> str:
    install = shlex.join(["npm", "install", "--no-audit", "--no-fund", *(["-D", *extra] if extra else [])])
    return f"{shlex.join(['npm', 'pkg', 'delete', *dropped])} && {install}" if dropped else install
