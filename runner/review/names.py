"""Finds the names that the fix brings, the hidden tests use and the base lacks."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial

from runner.git.plumbing import Changes
from runner.review.changes import ChangedFile, TaskCode
from runner.review.needs import Need, Variant, as_code, marked
from runner.review.tokens import Token

_MAX_SIGNATURE = 300


def needed_names(code: TaskCode) -> list[Need]:
    used = {token.text for file in code.tests for token in file.added if token.kind == "name"}
    known = {name for file in code.sources for name in file.old_names}
    uses: dict[str, list[tuple[ChangedFile, Token]]] = {}
    for file in code.sources:
        for token in file.added:
            if token.kind == "name" and token.text in code.test_words and token.text not in known:
                uses.setdefault(token.text, []).append((file, token))
    for name, use in _read_by_string(code, used - known - uses.keys()):
        uses.setdefault(name, []).append(use)
    modules = _new_modules(code)
    names = [name for name in {**uses, **modules} if len(name) > 1 and not name[0].isdigit()]
    searches = {
        name: as_code(name) if _is_member(code, name, uses.get(name, [])) else _whole(name) for name in names
    }
    given = code.in_base({pattern: name for name, pattern in searches.items()})
    needs = []
    for name in names:
        if name not in modules and _is_positional(code, name, uses[name]):
            continue
        defined = next(filter(None, (_definition(*use) for use in uses.get(name, ()))), None)
        raised = name in used and next(filter(None, (_raising(*use) for use in uses.get(name, ()))), None)
        if not (defined or raised) and any(token.built_in for _, token in uses.get(name, ())):
            continue
        if name in modules and not defined:
            place, hint = modules[name], f"a new module at `{modules[name]}`"
        else:
            file, token = uses[name][0]
            place, hint = (
                defined or raised or (f"{file.path}:{token.line + 1}", f"the name `{name}`, in `{file.path}`")
            )
        # A word that the base uses elsewhere does not give a new module or function, nor which error to raise.
        own = name in modules or raised or (name in used and _is_own(code, name, uses))
        if searches[name] in given and not own:
            continue
        needs.append(
            Need(
                code="unstated-name",
                value=name,
                place=place,
                hint=hint,
                plain=(bool(defined or raised) and name in used) or name in modules,
                stated_in=partial(_stated, name),
                variant=partial(_renamed, code, name),
            )
        )
    return needs


def _whole(name: str) -> str:
    return rf"(?<!\w){re.escape(name)}(?!\w)"


def _stated(name: str, prompt: str) -> bool:
    """`--dry-run` states `dry_run`."""
    return bool(
        re.search(rf"(?<![A-Za-z0-9_]){re.escape(name).replace('_', '[_-]')}(?![A-Za-z0-9_])", prompt)
    )


def _read_by_string(code: TaskCode, names: set[str]) -> Iterator[tuple[str, tuple[ChangedFile, Token]]]:
    """Options and attributes that are strings in the fix, as in `options.get("strict")`, and names in the tests."""
    quoted = {token.text[1:-1] for file in code.tests for token in file.added if token.kind == "string"}
    for file in code.sources:
        for token in file.added:
            name = token.text[1:-1]
            if token.kind != "string" or name not in names or name in quoted or name.startswith("__"):
                continue
            if _is_passed(code, name) or _is_accessed(code, name):
                yield name, (file, token)


def _is_accessed(code: TaskCode, name: str) -> bool:
    return any(
        token.text == name and file.new.endswith(".", 0, token.start)
        for file in code.tests
        for token in file.added
    )


def _is_member(code: TaskCode, name: str, uses: list[tuple[ChangedFile, Token]]) -> bool:
    """Whether it is a method, attribute or key that the fix makes and the tests read. Prose gives no such name."""
    made = (_definition(file, token) or file.new.startswith(":", token.end) for file, token in uses)
    return any(made) and _is_accessed(code, name)


def _new_modules(code: TaskCode) -> dict[str, str]:
    """The path of each new source file, by the part of it that is new and that a test imports."""
    lines = (file.new_lines[line] for file in code.tests for hunk in file.hunks for line in hunk.new)
    imports = "".join(line for line in lines if re.search(r"\b(import|from|require|use)\b", line))
    found: dict[str, str] = {}
    for file in code.sources:
        parts = posixpath.splitext(file.path)[0].split("/")
        for depth, part in enumerate(parts if file.path not in code.base.paths else (), 1):
            start = "/".join(parts[:depth])
            if not any(path.startswith((f"{start}/", f"{start}.")) for path in code.base.paths):
                if re.search(_whole(part), imports):
                    found.setdefault(part, file.path)
                break
    return found


def _is_own(code: TaskCode, name: str, uses: dict[str, list[tuple[ChangedFile, Token]]]) -> bool:
    """Whether the fix defines it outside every class, or adds it as a parameter that the tests pass by name."""
    for file, token in uses.get(name, ()):
        if _taker(file, token):
            return _is_passed(code, name) and not any(_by_name(name).search(each.old) for each in code.tests)
        if file.defined_on(token.line) == token and len(file.enclosing(token.line)) == 1:
            return not any(name in each.old_names for each in code.tests)
    return False


def _by_name(name: str) -> re.Pattern[str]:
    return re.compile(rf"[(,]\s*{re.escape(name)}\s*=(?![=>])")


def _is_passed(code: TaskCode, name: str) -> bool:
    return any(_by_name(name).search(file.new) for file in code.tests)


def _is_positional(code: TaskCode, name: str, uses: list[tuple[ChangedFile, Token]]) -> bool:
    """Whether it is a parameter that the tests never name in a call, nor as a key."""
    keyed = re.compile(rf"""[{{,]\s*["']{re.escape(name)}["']\s*:""")
    first = next(((file, token) for file, token in uses if _taker(file, token)), None)
    if first is None or _is_passed(code, name) or any(keyed.search(file.new) for file in code.tests):
        return False
    file, token = first
    inside = file.new[: token.start].rpartition("(")[2]
    return (
        inside.count("{") == inside.count("}")
        and len({use[1].line for use in uses if _definition(*use)}) == 1
    )


def _definition(file: ChangedFile, token: Token) -> tuple[str, str] | None:
    """Its place and how to ask for it, if the name is being defined here."""
    place, around = f"{file.path}:{token.line + 1}", file.enclosing(token.line)
    if taker := _taker(file, token):
        return place, f"a parameter `{token.text}` of `{taker.text}`, in `{file.path}`"
    if around and around[0] == token:
        owner = f" of `{around[1].text}`" if around[1:] else ""
        return place, f"`{_signature(file, token)}`{owner}, in `{file.path}`"
    before = file.new[file.new.rfind("\n", 0, token.start) + 1 : token.start]
    starts = re.fullmatch(r"\s*(self\.|this\.)|(\w+ )*|\s+", before)
    assigned = re.match(r"\s*(:[^=\n]+)?=(?!=)", file.new[token.end : token.end + _MAX_SIGNATURE])
    # A variable inside a function is not the tests' business.
    if starts and assigned and (before.endswith(".") or not around):
        owner = f" of `{around[-1].text}`" if around else ""
        return place, f"`{token.text}`{owner}, in `{file.path}`"
    return None


def _raising(file: ChangedFile, token: Token) -> tuple[str, str] | None:
    """Its place and how to ask for it, if it is the type of an error that is raised here."""
    before = file.new[file.new.rfind("\n", 0, token.start) + 1 : token.start]
    if re.search(r"\b(raise|throw new) $", before) and token.text not in ("Error", "Exception"):
        return f"{file.path}:{token.line + 1}", f"an error of the type `{token.text}`"
    return None


def _taker(file: ChangedFile, token: Token) -> Token | None:
    """The function in whose list of parameters a name stands."""
    owner = next((each for each in file.enclosing(token.line) if each != token), None)
    if owner and owner.end < token.start < owner.start + len(_signature(file, owner)):
        return owner if file.new[: token.start].rstrip()[-1] in "(,{" else None
    return None


def _signature(file: ChangedFile, name: Token) -> str:
    """The name and its parameters, with nothing of its body."""
    text = file.new[name.start : name.start + _MAX_SIGNATURE]
    if not re.match(r"\w+(<[^(\n]*>|\[[^(\n]*\])?(\s*=\s*(async\s*)?(function\s*)?)?\s*\(", text):
        return name.text
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if character == ")" and not depth:
            return text[: index + 1]
    return name.text


def _renamed(code: TaskCode, name: str) -> Variant:
    word = re.compile(_whole(name))

    def rename(changes: Changes, files: list[ChangedFile]) -> Changes:
        renamed = dict(changes)
        for file in files:
            found = ((token.start, match) for token in file.added for match in word.finditer(token.text))
            renamed[file.path] = file.edited((at + m.start(), at + m.end(), marked(name)) for at, m in found)
        return renamed

    fix = rename(code.fix, code.sources)
    moved = {path if path in code.base.paths else word.sub(marked(name), path): fix[path] for path in fix}
    return Variant(moved, rename(code.hidden, code.tests))
