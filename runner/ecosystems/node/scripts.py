"""Reads a package's scripts for the runs of a test runner.

`npm test` may lint first and audit afterwards, so only its builds, its database steps and its test runner are kept.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner.ecosystems.database_steps import prepares_database
from runner.ecosystems.project import Project, table

RUNNER_NAMES = ("vitest", "jest", "mocha", "tap", "tape", "ava")
_QUOTED = r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\""""
_SUBSTITUTION = rf"""\$\((?:[^()'"\\]|{_QUOTED})*\)|`[^`]*`"""
_WORD = re.compile(rf"""&&|\|\||[;|]|(?:{_SUBSTITUTION}|[^\s;|&'"\\]|{_QUOTED}|&(?!&))+""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_WRAPPERS = ("nyc", "c8", "npx", "cross-env", "env", "istanbul", "node", "pnpm", "yarn", "bun", "bunx")
_FIND_ALL_TESTS = ("jest", "vitest")
_NARROWS = re.compile(r"(?!-|run$)|-[ct]\b|--(config|dir|root|project|selectProjects|test)")
_BORP_FILES = "$(find . -name node_modules -prune -o -name '*.test.*js' -print | sort)"
"""borp, which is fastify's, hands these to Node's own runner."""
_SCRIPT_RUNNERS = ("node", "tsx", "ts-node", "uvu")
BUILDERS = ("tsc", "tsup", "tshy", "rollup", "babel", "esbuild", "unbuild")
# Options that choose a reporter, stop early, watch or measure coverage: True where a value follows.
_DROPPED: dict[str, bool] = {
    **dict.fromkeys(
        ("-R", "--reporter", "--reporters", "-O", "--reporter-option", "--reporter-options"), True
    ),
    **dict.fromkeys(("--test-reporter", "--test-reporter-destination", "--outputFile"), True),
    **dict.fromkeys(("--coverage-report", "--lines", "--branches", "--functions", "--statements"), True),
    **dict.fromkeys(("-b", "--bail", "--watch", "--watchAll", "--coverage", "--cov", "--100"), False),
    **dict.fromkeys(("--check-coverage", "--experimental-test-coverage", "--exit", "--ci", "--"), False),
    **dict.fromkeys(("--parallel", "--fail-fast", "--tap"), False),
}

Command = list[str]
"""Words as the script spells them, quotes and globs included."""


class NodeTests(NamedTuple):
    """How a package runs its tests."""

    builds: list[Command]
    variables: Command
    runner: str
    arguments: Command
    source: str
    """Where that was found."""


def script_runs(project: Project) -> list[NodeTests]:
    """Each run of a test runner in the project's test script."""
    runs = []
    for name in ("test", "test:unit", "unit", "tests-only", "test-only"):
        builds: list[Command] = []
        for command in _commands(scripts_of(project), name, set()):
            if invoked := _invocation(command):
                variables = [word for word in command if _ASSIGNMENT.match(word)]
                runs.append(
                    NodeTests(list(builds), variables, *invoked, f"the `{name}` script in package.json")
                )
            elif (command[0] in BUILDERS and "--noEmit" not in command) or prepares_database(
                " ".join(command)
            ):
                builds.append(command)
        if runs:
            break
    return runs


def main_run(runs: Sequence[NodeTests]) -> NodeTests:
    """The run that a task takes: the first, unless that names some files and a later one of its runner takes all."""
    alike = (run for run in runs if run.runner == runs[0].runner and run.runner in _FIND_ALL_TESTS)
    return next((run for run in alike if not any(map(_NARROWS.match, run.arguments))), runs[0])


def plain_test_script(project: Project) -> str:
    """The steps of a `test` script that run a file with Node itself, and so use no runner."""
    commands = _commands(scripts_of(project), "test", set())
    return " && ".join(" ".join(words) for words in commands if words[0] in _SCRIPT_RUNNERS)


def scripts_of(project: Project) -> dict[str, str]:
    scripts = table(project.json("package.json"), "scripts")
    return {name: text for name, text in scripts.items() if isinstance(text, str)}


def _commands(scripts: dict[str, str], name: str, seen: set[str]) -> Iterator[Command]:
    """The simple commands that a script runs, through the scripts that it calls."""
    if name in seen or name not in scripts or len(seen) > 100 or re.search(r"lint|\btype|check", name):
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
        if word in ("npm", "yarn", "pnpm") or words[index : index + 2] == ["bun", "run"]:
            return [name for name in rest[:1] if name in scripts]
        if word in ("run-s", "run-p", "npm-run-all"):
            return [name for other in rest for name in scripts if name == other or _starred(other, name)]
    return []


def _starred(pattern: str, name: str) -> bool:
    return pattern.endswith("*") and name.startswith(pattern.rstrip("*"))


def _invocation(command: Command) -> tuple[str, Command] | None:
    words = [word for word in command if not _ASSIGNMENT.match(word)]
    names = [re.sub(r"^_|\.js$", "", word.rpartition("/")[2]) for word in words]
    if not names or names[0] not in (*RUNNER_NAMES, *_WRAPPERS, "tsx", "borp"):
        return None
    for index, name in enumerate(names):
        rest = words[index + 1 :]
        if name in RUNNER_NAMES:
            flags = [word for word in words[:index] if word.startswith("--experimental")]
            return name, flags + _kept(rest)
        if name == "borp":
            return "node --test", [*(word for word in rest if word == "--expose-gc"), _BORP_FILES]
        if name == "bun" and "test" in rest and "run" not in rest:
            return "bun test", _kept(rest[rest.index("test") + 1 :])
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
