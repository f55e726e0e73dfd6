"""Finds the names that the fix brings, the hidden tests use and the base lacks."""

import posixpath
import re
from functools import partial
from typing import NamedTuple

from runner.ecosystems.syntax import Definition
from runner.ecosystems.tokens import Token
from runner.fairness.changes import FileChange, TaskCode
from runner.fairness.needs import Need, Variant, marked
from runner.git.plumbing import Changes

_MAX_SIGNATURE = 300
_DOCSTRING = re.compile(r"""\s*r?("{3}|'{3})(.*?)\1""", re.DOTALL)


_Use = tuple[FileChange, Token]


class _Request(NamedTuple):
    """Where the fix brings a name, and how a prompt would ask for it."""

    place: str
    hint: str
    summary: str = ""


def needed_names(code: TaskCode) -> list[Need]:
    in_tests = {token.text for file in code.tests for token in file.added if token.kind == "name"}
    uses, modules = _new_names(code), _new_modules(code)
    names = [name for name in {**uses, **modules} if len(name) > 1 and not name[0].isdigit()]
    given = code.in_base({_whole(name): name for name in names})
    needs = []
    for name in names:
        places, is_module, is_called = uses.get(name, []), name in modules, name in in_tests
        if not is_module and _is_positional(code, name, places):
            continue
        defined = next(filter(None, (_definition(*use) for use in places)), None)
        raised = next(filter(None, (_raising(*use) for use in places)), None) if is_called else None
        if not (defined or raised) and any(token.is_built_in for _, token in places):
            continue
        # A word that the base uses elsewhere does not give a new module or function, nor which error to raise.
        is_own = is_module or raised or (is_called and _is_own(code, name, places))
        if _whole(name) in given and not is_own:
            continue
        if is_module and not defined:
            request = _Request(modules[name], f"a new module at `{modules[name]}`")
        else:
            file, token = places[0]
            request = (
                defined or raised or _Request(_place(file, token), f"the name `{name}`, in `{file.path}`")
            )
        needs.append(
            Need(
                code="unstated-name",
                value=name,
                place=request.place,
                hint=request.hint,
                summary=request.summary,
                use=_first_use(code, name),
                is_free_choice=is_module or (is_called and bool(defined or raised)),
                stated_in=partial(_stated, name),
                variant=partial(_renamed, code, name),
            )
        )
    return needs


def _first_use(code: TaskCode, name: str) -> tuple[FileChange, int] | None:
    found = ((file, token) for file in code.tests for token in file.added if name in token.text)
    uses = (
        use for use in found if re.search(_whole(name), use[1].text) and not use[0].new.is_in_import(use[1])
    )
    return next(((file, token.start) for file, token in uses), None)


def _new_names(code: TaskCode) -> dict[str, list[_Use]]:
    """Where the fix uses each name that the tests mention and the fixed files did not have."""
    known = {name for file in code.sources for name in file.old.words}
    uses: dict[str, list[_Use]] = {}
    for file in code.sources:
        for token in file.added:
            if token.kind == "name" and token.text in code.test_words and token.text not in known:
                uses.setdefault(token.text, []).append((file, token))
    return uses


def _whole(name: str) -> str:
    return rf"(?<!\w){re.escape(name)}(?!\w)"


def _stated(name: str, prompt: str) -> bool:
    """`--dry-run` states `dry_run`."""
    return bool(
        re.search(rf"(?<![A-Za-z0-9_]){re.escape(name).replace('_', '[_-]')}(?![A-Za-z0-9_])", prompt)
    )


def _new_modules(code: TaskCode) -> dict[str, str]:
    """The path of each new source file, by the part of it that is new and that a test imports."""
    imports = " ".join(
        token.text for file in code.tests for token in file.added if file.new.is_in_import(token)
    )
    found: dict[str, str] = {}
    for file in code.sources:
        if file.path in code.base.paths:
            continue
        parts = posixpath.splitext(file.path)[0].split("/")
        for depth, part in enumerate(parts, 1):
            start = "/".join(parts[:depth])
            if not any(path.startswith((f"{start}/", f"{start}.")) for path in code.base.paths):
                if re.search(_whole(part), imports):
                    found.setdefault(part, file.path)
                break
    return found


def _is_own(code: TaskCode, name: str, uses: list[_Use]) -> bool:
    """Whether the fix defines it outside every class, or adds it as a parameter that the tests pass by name."""
    for file, token in uses:
        if _function_taking(file, token):
            was_passed = any(name in each.old.names_used_as("keyword") for each in code.tests)
            return _is_passed(code, name) and not was_passed
        definition = file.new.defined_by(token)
        if definition and not definition.owner and len(_named_around(file, token)) == 1:
            return not any(name in each.old.words for each in code.tests)
    return False


def _is_passed(code: TaskCode, name: str) -> bool:
    """Whether the tests give an argument by this name."""
    return any(name in file.new.names_used_as("keyword") for file in code.tests)


def _is_positional(code: TaskCode, name: str, uses: list[_Use]) -> bool:
    """Whether it is a parameter that the tests never name in a call, nor as a key."""
    first = next((use for use in uses if _function_taking(*use)), None)
    if first is None or _is_passed(code, name):
        return False
    if any(name in each.new.names_used_as("key") for each in code.tests):
        return False
    file, token = first
    if file.new.is_used_as(token, "option"):
        return False
    return all(_function_taking(*use) or not _definition(*use) for use in uses)


def _definition(file: FileChange, token: Token) -> _Request | None:
    """How to ask for a name, if it is being defined here."""
    around, summary = _named_around(file, token), ""
    if function := _function_taking(file, token):
        asked, owner = f"a parameter `{token.text}`", function.name
    elif definition := file.new.defined_by(token):
        outer = (each.name for each in around if each is not definition)
        asked, owner = f"`{_signature(file, definition)}`", definition.owner or next(outer, "")
        summary = _summary(file, definition)
    elif file.new.is_used_as(token, "member") or _is_shared_variable(file, token):
        types = (each.name for each in around if each.kind != "function")
        asked, owner = f"`{token.text}`", next(types, around[-1].name if around else "")
    else:
        return None
    if owner:
        asked += f" of `{owner}`"
    return _Request(_place(file, token), f"{asked}, in `{file.path}`", summary)


def _summary(file: FileChange, definition: Definition) -> str:
    """The first sentence of a definition's docstring, or else of the comment above it."""
    version = file.new
    if docstring := _DOCSTRING.match(version.text, definition.header.stop):
        text = docstring[2]
    else:
        line = first = version.line_at(definition.span.start)
        while first and version.lines[first - 1].strip() and not version.tokens_on(first - 1):
            first -= 1
        text = "\n".join(each.strip().strip("/*#") for each in version.lines[first:line])
    sentence = re.split(r"(?<=\.)\s|\n\s*[\n@:]", text.strip())[0]
    sentence = " ".join(sentence.split()).removesuffix(".")
    return f"{sentence}." if 0 < len(sentence) <= _MAX_SIGNATURE and sentence[0] != "@" else ""


def _is_shared_variable(file: FileChange, token: Token) -> bool:
    """Whether a variable is set outside every function. One inside is not the tests' business."""
    if not file.new.is_used_as(token, "variable"):
        return False
    return all(each.kind != "function" for each in file.new.enclosing(token.start))


def _raising(file: FileChange, token: Token) -> _Request | None:
    """How to ask for a name, if it is the type of an error that is raised here."""
    if file.new.is_used_as(token, "raised") and token.text not in ("Error", "Exception"):
        return _Request(_place(file, token), f"an error of the type `{token.text}`")
    return None


def _function_taking(file: FileChange, token: Token) -> Definition | None:
    """The named function of which a token is a parameter, or an option that it takes from a parameter."""
    if not file.new.is_used_as(token, "parameter", "option"):
        return None
    return next((each for each in _named_around(file, token) if token.start in each.signature), None)


def _named_around(file: FileChange, token: Token) -> list[Definition]:
    return [each for each in file.new.enclosing(token.start) if each.name]


def _signature(file: FileChange, definition: Definition) -> str:
    """A definition's name and parameters on one line, without their comments."""
    text, end = "", definition.start
    for token in file.new.tokens_in(definition.signature):
        if token.start > end and not text.endswith("(") and token.text != ")":
            text += " "
        text, end = text + token.text, token.end
    if text.endswith(",)"):
        text = text.removesuffix(",)") + ")"
    return text if len(text) <= _MAX_SIGNATURE else definition.name


def _place(file: FileChange, token: Token) -> str:
    return f"{file.path}:{token.line + 1}"


def _renamed(code: TaskCode, name: str) -> Variant:
    word = re.compile(_whole(name))

    def rename(changes: Changes, files: list[FileChange]) -> Changes:
        renamed = dict(changes)
        for file in files:
            found = ((token.start, match) for token in file.added for match in word.finditer(token.text))
            renamed[file.path] = file.edited((at + m.start(), at + m.end(), marked(name)) for at, m in found)
        return renamed

    fix = rename(code.fix, code.sources)
    moved = {path if path in code.base.paths else word.sub(marked(name), path): fix[path] for path in fix}
    return Variant(moved, rename(code.hidden, code.tests))
