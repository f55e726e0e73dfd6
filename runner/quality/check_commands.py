"""The commands that a project states: in its scripts, tox, nox, its Makefile and its CI."""

import re
import shlex
from collections.abc import Collection, Iterator

from runner.ecosystems.project import Project, dig, parse_ini, strings, table

_CI = re.compile(r"\.github/workflows/[^/]+\.ya?ml|\.(gitlab-ci|travis)\.yml|\.circleci/config\.yml")
_SCRIPT = re.compile(r"(scripts|ci|\.ci|bin)/(lint|check|format|typecheck)[\w-]*(\.sh)?|[Jj]ustfile")
_TASK_RUNNERS = (("pdm", "scripts"), ("poe", "tasks"), ("taskipy", "tasks"), ("hatch", "envs"))
_WORD = re.compile(r"""&&|\|\||[;|]|(?:[^\s;|&'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*"|&(?!&))+""")
_LAUNCHER = re.compile(
    r"^(?:[-@] ?|[\w,!{}-]+: |\w+=\S* |(?:uv|poetry|pdm|pipenv|hatch|rye) run (?:--(?:group|extra|with) \S+ |-\S+ )*"
    r"|(?:npx|uvx|bunx|pnpm exec|pnpm|yarn|cross-env) (?:-\S+ )*|\S*(?i:python)\S* -I?m |\$\{\w+\}|\S*bin/)+"
)
_MODE_OPTIONS = re.compile(
    r"--(check|diff|write|apply\S*|(unsafe-)?fix\S*|unsafe|show-(fixes|source)|exit-\S+|list-different|cache"
    r"|count|statistics|quiet|verbose|color|pretty|install-types|non-interactive|force-exclude|allow-dirty"
    r"|staged|changed|outputjson)(=.*)?|-[lqvw]|true|false"
)
_OUTPUT_OPTIONS = (
    "--format",
    "--output-format",
    "--message-format",
    "--reporter",
    "--output-file",
    "-f",
    "-o",
)
"""Like `_MODE_OPTIONS` they say what a tool does with its findings, but a value follows."""


def stated_commands(project: Project) -> list[str]:
    """Each simple command, without what merely launches it. Its words are quoted as the project has them."""
    commands = []
    for text in _scripts(project):
        text = re.sub(r"\{(?:posargs|args):?([^{}]*)\}", r"\1", text.replace("\\\n", " "))
        for line in strings(re.sub(r"\{tox_?(?:inidir|root)\}", ".", text)):
            words = ["\n" if word in ("&&", "||", ";", "|") else word for word in _WORD.findall(line)]
            commands += [_LAUNCHER.sub("", each.strip()) for each in " ".join(words).split("\n")]
    return commands


def arguments_of(commands: list[str], start: str) -> list[str]:
    """The distinct arguments with which the commands that match `start` choose their files and rules."""
    found = (re.fullmatch(rf"{start}( .*)?", command) for command in commands)
    distinct: dict[str, str] = {}
    for arguments in (choosing(_WORD.findall(match[1] or "")) for match in found if match):
        # One run stands for those that differ only in a version, as mypy's for each Python do.
        distinct.setdefault(re.sub(r"\d+\.\d+", "", arguments), arguments)
    return list(distinct.values())


def choosing(words: list[str]) -> str:
    """The arguments less those that make a tool fix, report or exit in another way."""
    kept = []
    for before, word in zip(["", *words], words, strict=False):
        is_output = before in _OUTPUT_OPTIONS or word.partition("=")[0] in _OUTPUT_OPTIONS
        if re.match(r"\d?>", word):
            break
        if not (is_output or _MODE_OPTIONS.fullmatch(word)):
            kept.append(word)
    return " ".join(kept).removesuffix("--").strip()


def actions_used(project: Project) -> list[str]:
    """The GitHub actions of its workflows, without their versions."""
    return [name.partition("@")[0] for name in _in_ci(project, ("uses",))]


def _scripts(project: Project) -> Iterator[str]:
    yield from strings(list(table(project.json("package.json"), "scripts").values()))
    yield from _in_ci(project, ("run", "script", "command"))
    tool = table(project.toml("pyproject.toml"), "tool")
    for text in (project.text("tox.ini"), str(dig(tool, "tox", "legacy_tox_ini"))):
        yield from (section.get("commands", "") for section in parse_ini(text).values())
    for settings in (project.toml("tox.toml"), tool.get("tox")):
        for commands in _values(settings, ("commands",)):
            yield from (shlex.join(strings(words)) for words in _parts(commands) if isinstance(words, list))
    for call in re.findall(r"\.run\(([^()]*)\)", project.text("noxfile.py")):
        yield shlex.join(word for _, word in re.findall(r"""(?:^|,)\s*(["'])(.*?)\1""", call))
    for keys in _TASK_RUNNERS:
        found = table(tool, *keys)
        yield from _texts(list(_values(found, ("scripts",))) if keys[0] == "hatch" else found)
    yield from re.findall(r"(?m)^\t((?:.*\\\n)*.*)", project.text("Makefile"))
    yield from (project.text(path) for path in sorted(project.paths) if _SCRIPT.fullmatch(path))


def _in_ci(project: Project, keys: Collection[str]) -> Iterator[str]:
    for path in sorted(filter(_CI.fullmatch, project.paths)):
        yield from _texts(list(_values(project.yaml(path), keys)))


def _values(data: object, keys: Collection[str]) -> Iterator[object]:
    """What the tables at any depth hold under these keys."""
    for each in _parts(data):
        yield from (value for key, value in table(each).items() if key in keys)


def _texts(data: object) -> Iterator[str]:
    return (each for each in _parts(data) if isinstance(each, str))


def _parts(data: object) -> Iterator[object]:
    """A value and all that it holds, each once, since YAML's aliases can repeat a part without end."""
    pending, seen = [data], set()
    for each in pending:
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            pending += each if isinstance(each, list) else table(each).values()
