"""Makes incomplete versions of the fix, which good tests would reject.

No rule can tell every refactoring from a change of behaviour. Where it is unclear, no version is made.
"""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from runner.git.plumbing import Changes
from runner.review.changes import Edit, Hunk, TaskCode
from runner.review.tokens import Token

_MAX_TOKENS = 3000
_MAX_CONDITION = 200
_SMALL_EDIT = 2
_NEVER = " (1 > 2) "

_IDLE_LINE = re.compile(
    r"\s*(import\b|from\s.*\bimport\b|export\s+(\*|\{|type\b|interface\b)|use\s|package\s|#\s*include|pass\b|assert\b"
    r"|(type|interface|declare)\s+\w|__all__|.*\brequire\(|((export|const|let|var)\s+)*_*(?i:version)_*\s*[:=]"
    r"|(self\.|this\.)?_?(?i:log|logger|logging|console)\.|@(typing\.|t\.)?(overload|override|final)\b|if\s.*TYPE_CHECKING)"
)
_DECLARATIONS = (".d.ts", ".d.mts", ".d.cts", ".pyi", ".h", ".hpp")
_ACTS = frozenset({"(", "=", "return", "raise", "throw", "if", "break", "continue", "yield", "del", "@"})
_LAYOUT = frozenset({"(", ")", "{", "}", ",", ";", "\\", "const", "let", "var", "else", "readonly"})
_STARTS_A_TYPE = frozenset({":", "->", "as", "satisfies"})
_OR = ("or", "||")
_GOES_ON = re.compile(r"\s*((and|or|in|is|not)\b|[-+*/%&|<>=!.\[])")
_TIDYING = re.compile(r"refactor|tid(y|ie)|clean[ -]?up|simplif|renam|cosmetic|moderni[sz]|restructur", re.I)


@dataclass(frozen=True)
class Mutant:
    hunk: Hunk
    edit: Edit
    description: str
    """It completes "The reference with ..."."""

    def applied(self, fix: Changes) -> Changes:
        return fix | {self.hunk.file.path: self.hunk.file.edited([self.edit])}


def mutants_of(code: TaskCode, prompt: str) -> tuple[list[Mutant], list[Hunk]]:
    """The versions, those that are likeliest to pass first; and the hunks that may be refactoring."""
    hunks = [hunk for hunk in code.hunks if not hunk.file.path.endswith(_DECLARATIONS)]
    hunks = [hunk for hunk in hunks if _live(hunk, old=True) != _live(hunk, old=False)]
    ranked: list[tuple[int, Mutant]] = []
    unclear = []
    for hunk in hunks:
        whole = len(hunks) == 1 or _serves_another(hunk, hunks)
        if not whole and not _changes_behaviour(hunk, hunks, prompt):
            unclear.append(hunk)
            continue
        dropped = [] if whole or not _stands_alone(hunk) else [_dropped(hunk)]
        # The later conditions tend to be the rarer cases.
        conditions = list(_conditions(hunk, hunks))[::-1]
        # Where the tests name the function they likely cover its main path, and else perhaps none of it.
        named = _owner(hunk) in code.test_words
        ranked += [(2 * named, each) for each in dropped] + [(1, each) for each in conditions]
    return [mutant for _, mutant in sorted(ranked, key=lambda each: each[0])], unclear


def _dropped(hunk: Hunk) -> Mutant:
    first = next((token for token in hunk.added if token.kind != "symbol"), hunk.added[0])
    shown = hunk.file.new_lines[first.line].strip()[:80]
    return Mutant(hunk, hunk.undone(), f"the hunk at {hunk.place} (`{shown}`) dropped")


def _stands_alone(hunk: Hunk) -> bool:
    """Whether the brackets still match without it."""
    old, new = ("".join(t.text for t in side if t.kind == "symbol") for side in (hunk.removed, hunk.added))
    return all(old.count(a) - old.count(b) == new.count(a) - new.count(b) for a, b in ("()", "[]", "{}"))


def _parts(token: Token) -> list[str]:
    if token.kind == "symbol":
        return re.findall(r"[=!<>]=+|->|=>|&&|\|\||.", token.text)
    return ['"' + token.text.strip("'\"`")] if token.kind == "string" else [token.text]


def _live(hunk: Hunk, *, old: bool) -> list[str]:
    """The tokens of one side, without the statements that only import, declare or log."""
    file = hunk.file
    lines, tokens = (file.old_lines, hunk.removed) if old else (file.new_lines, hunk.added)
    idle = {line for line in {token.line for token in tokens} if _is_idle(lines, line)}
    return [part for token in tokens if token.line not in idle for part in _parts(token)]


def _is_idle(lines: list[str], number: int) -> bool:
    """Whether a line is, or is indented under, one that has no effect which a test should see."""
    depth = len(lines[number]) - len(lines[number].lstrip()) + bool(re.match(r"\s*[)\]}]", lines[number]))
    for line in reversed(lines[:number]):
        if line.strip() and (indent := len(line) - len(line.lstrip())) < depth:
            if _IDLE_LINE.match(line):
                return True
            if not (depth := indent):
                break
    return bool(_IDLE_LINE.match(lines[number]))


def _serves_another(hunk: Hunk, hunks: list[Hunk]) -> bool:
    """Whether it defines what another hunk uses, so that dropping it alone could only break that one."""
    file = hunk.file
    defined = {name.text for line in hunk.new if (name := file.defined_on(line))}
    assigned = (
        re.match(r"\s*(?:\w+[ .])*(\w+)\s*(?::[^=]*)?=(?!=)", file.new_lines[line]) for line in hunk.new
    )
    defined |= {match[1] for match in assigned if match}
    used = {token.text for other in hunks if other is not hunk for token in other.added}
    return bool(defined & used - file.old_names)


def _changes_behaviour(hunk: Hunk, hunks: list[Hunk], prompt: str) -> bool:
    old, new = _live(hunk, old=True), _live(hunk, old=False)
    if not new or len(old) + len(new) > _MAX_TOKENS or _is_moved(new, hunk, hunks):
        return False
    if _failures(new) > _failures(old):
        return True
    removed, inserted = _difference(old, new)
    if not removed and not inserted:
        return False
    if not old:
        return bool(_ACTS.intersection(new)) or any(token.kind == "string" for token in hunk.added)
    # A name that is new, or gone, is a renaming, a helper or a constant.
    names = {token.text for token in (*hunk.added, *hunk.removed) if token.kind == "name"}
    own = {name for name in names.intersection(inserted) if _is_bound(name, hunks)}
    if not removed:
        return not own or "if" in inserted
    if own:
        return False
    swapped = {*removed, *inserted}
    # An operator, a number or a string for another. Strings and operators together are another way to format.
    alike = len({part.startswith('"') for part in swapped}) == 1 and not swapped & {*names, "is", "not"}
    if alike and max(len(removed), len(inserted)) <= _SMALL_EDIT:
        return True
    return not _TIDYING.search(prompt) and _is_asked_for(hunk, hunks, prompt)


def _failures(parts: list[str]) -> int:
    return sum(part in ("raise", "throw", "panic") for part in parts)


def _difference(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """What was removed and what was inserted, apart from layout and type annotations."""
    old, new = ([part for part in side if part not in _LAYOUT] for side in (old, new))
    removed, inserted = [], []
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal" and not (tag == "insert" and new[c] in _STARTS_A_TYPE):
            removed += old[a:b]
            inserted += new[c:d]
    return removed, inserted


def _is_bound(name: str, hunks: list[Hunk]) -> bool:
    """Whether the fix itself brings the name, as a variable, a parameter or a definition."""
    binding = re.compile(
        rf"(\b(def|class|function|func|fn|for|as|const|let|var) {name}\b|^\s*(self\.|this\.)?{name} :?= )"
    )
    return any(
        binding.search(hunk.file.new_lines[token.line])
        or ((defined := hunk.file.defined_on(token.line)) and token.start >= defined.start)
        for hunk in hunks
        if name not in hunk.file.old_names
        for token in hunk.added
        if token.text == name
    )


def _is_moved(new: list[str], hunk: Hunk, hunks: list[Hunk]) -> bool:
    """Whether it adds nothing but what the fix removes elsewhere, or the same tokens in another order."""
    elsewhere = [part for other in hunks if other is not hunk for t in other.removed for part in _parts(t)]
    return " ".join(new) in " ".join(elsewhere) or sorted(new) == sorted(_live(hunk, old=True))


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{3,}", text)}


def _owner(hunk: Hunk) -> str:
    around = hunk.file.enclosing(hunk.added[0].line) if hunk.added else []
    return around[0].text if around else ""


def _is_asked_for(hunk: Hunk, hunks: list[Hunk], prompt: str) -> bool:
    """Whether the prompt uses a word of this function's name that no other changed function has."""
    others = {word for other in hunks if _owner(other) != _owner(hunk) for word in _words(_owner(other))}
    alone = sum(_owner(other) == _owner(hunk) for other in hunks) == 1
    return alone and bool(_words(_owner(hunk)) - others & _words(prompt))


def _conditions(hunk: Hunk, hunks: list[Hunk]) -> Iterator[Mutant]:
    """Each new condition made false, or each new alternative of it."""
    file = hunk.file
    old_lines = [
        {token.text for token in other.file.old_tokens.get(line, ())} for other in hunks for line in other.old
    ]
    narrowed = [
        terms
        for line in hunk.old
        if {"if", "elif"} & {token.text for token in file.old_tokens.get(line, ())}
        and (terms := _terms(file.old_tokens[line]))
    ]
    for index, token in enumerate(hunk.added):
        text = file.new_lines[token.line]
        if token.text not in ("if", "elif") or not re.match(r"\s*(\}?\s*else\s+)?(el)?if\b", text):
            continue
        for tokens, start, end in () if _is_idle(file.new_lines, token.line) else _alternatives(hunk, index):
            terms = _terms(tokens)
            # Making an old condition false would only show whether the old behaviour is tested.
            if not any(terms <= line for line in old_lines) and not any(old <= terms for old in narrowed):
                shown, line = " ".join(file.new[start:end].split())[:80], tokens[0].line + 1
                yield Mutant(hunk, (start, end, _NEVER), f"`{shown}` at {file.path}:{line} made false")


def _terms(tokens: list[Token]) -> set[str]:
    return {token.text for token in tokens if token.kind in ("name", "string", "number")}


def _alternatives(hunk: Hunk, index: int) -> list[tuple[list[Token], int, int]]:
    """The operands of the outermost `or` after an `if`, with their spans. Empty if its end is not found."""
    text, tokens = hunk.file.new, hunk.added[index + 1 : index + _MAX_CONDITION]
    marks, depth = [], 0
    for token in (each for each in tokens if each.kind == "symbol" or each.text in (*_OR, "let")):
        for match in re.finditer(r"\w+|\|\||:=|.", token.text):
            depth -= match[0] in (")", "]", "}")
            marks.append((token.start + match.start(), match[0], depth))
            depth += match[0] in ("(", "[", "{")
    outer = [(at, mark) for at, mark, level in marks if not level]
    bracketed = outer[1:] and outer[0] == (tokens[0].start, "(") and not _GOES_ON.match(text, outer[1][0] + 1)
    if bracketed:
        start, end = outer[0][0] + 1, outer[1][0]
    else:
        start, end = hunk.added[index].end, next((at for at, mark in outer if mark in (":", "{")), 0)
    inside = [(at, mark, level) for at, mark, level in marks if start <= at < end]
    if any(mark in (";", ":=", "let") for _, mark, _ in inside):  # It binds a name that the branch needs.
        return []
    cuts = [(at, at + len(mark)) for at, mark, level in inside if mark in _OR and level == bool(bracketed)]
    edges = [start, *(edge for cut in cuts for edge in cut), end]
    spans = zip(edges[::2], edges[1::2], strict=True)
    found = [([token for token in tokens if a <= token.start < b], a, b) for a, b in spans]
    return [each for each in found if each[0]]
