"""Makes incomplete versions of the fix, which good tests would reject.

No rule can tell every refactoring from a change of behaviour. Where it is unclear, no version is made.
"""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from runner.ecosystems.syntax import Usage
from runner.ecosystems.tokens import Token
from runner.fairness.changes import Edit, Hunk, TaskCode
from runner.fairness.words import stems
from runner.git.plumbing import Changes

_MAX_TOKENS = 3000
_SMALL_EDIT = 2
_NEVER = " (1 > 2) "

_DECLARATIONS = (".d.ts", ".d.mts", ".d.cts", ".pyi", ".h", ".hpp")
_ACTS = frozenset({"(", "=", "return", "raise", "throw", "if", "break", "continue", "yield", "del", "@"})
_LOGIC = frozenset({"and", "or", "&&", "||"})
_LAYOUT = frozenset({"(", ")", "{", "}", ",", ";", ":", "\\", "const", "let", "var", "else", "readonly"})
_BINDINGS: tuple[Usage, ...] = ("parameter", "option", "variable", "member", "bound")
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
    """The incomplete versions of a fix, the likeliest to pass first, and the hunks that may be refactoring."""
    hunks = live_hunks(code)
    ranked: list[tuple[int, Mutant]] = []
    unclear = []
    for hunk in hunks:
        whole = len(hunks) == 1 or serves_another(hunk, hunks)
        if not whole and not _changes_behaviour(hunk, hunks, prompt):
            unclear.append(hunk)
            continue
        dropped = [] if whole or not _stands_alone(hunk) else [_dropped(hunk)]
        # The later conditions tend to be the rarer cases.
        conditions = list(_conditions(hunk, hunks))[::-1]
        # Where the tests name the function they likely cover its main path, and else perhaps none of it.
        named = owner_of(hunk) in code.test_words
        ranked += [(2 if named else 0, each) for each in dropped] + [(1, each) for each in conditions]
    return [mutant for _, mutant in sorted(ranked, key=lambda each: each[0])], unclear


def live_hunks(code: TaskCode) -> list[Hunk]:
    """The hunks that change more than imports, types and logging."""
    hunks = [hunk for hunk in code.hunks if not hunk.file.path.endswith(_DECLARATIONS)]
    return [hunk for hunk in hunks if _live(hunk, old=True) != _live(hunk, old=False)]


def _dropped(hunk: Hunk) -> Mutant:
    first = next((token for token in hunk.added if token.kind != "symbol"), hunk.added[0])
    shown = hunk.file.new.lines[first.line].strip()[:80]
    return Mutant(hunk, hunk.undone(), f"the hunk at {hunk.place} (`{shown}`) dropped")


def _stands_alone(hunk: Hunk) -> bool:
    """Whether the brackets still match without it."""
    old, new = ("".join(t.text for t in side if t.kind == "symbol") for side in (hunk.removed, hunk.added))
    return all(old.count(a) - old.count(b) == new.count(a) - new.count(b) for a, b in ("()", "[]", "{}"))


def _comparable(token: Token) -> str:
    """A token's text, with one kind of quote for every string."""
    return '"' + token.text.strip("'\"`") if token.kind == "string" else token.text


def _live(hunk: Hunk, *, old: bool) -> list[str]:
    """The tokens of one side, without those that only import, give a type or log."""
    version, tokens = (hunk.file.old, hunk.removed) if old else (hunk.file.new, hunk.added)
    return [_comparable(token) for token in tokens if not version.is_inert(token)]


def serves_another(hunk: Hunk, hunks: list[Hunk]) -> bool:
    """Whether it defines what another hunk uses, so that dropping it alone could only break that one."""
    new = hunk.file.new
    defined = {
        token.text for token in hunk.added if new.defined_by(token) or new.is_used_as(token, *_BINDINGS)
    }
    used = {token.text for other in hunks if other is not hunk for token in other.added}
    return bool(defined & used - hunk.file.old.words)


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
        return bool((_ACTS | _LOGIC).intersection(new)) or any(token.kind == "string" for token in hunk.added)
    # A name that is new, or gone, is a renaming, a helper or a constant.
    names = {token.text for token in (*hunk.added, *hunk.removed) if token.kind == "name"}
    own = {name for name in names.intersection(inserted) if _is_bound(name, hunks)}
    if not removed and names.intersection(old).issuperset(inserted):  # As in `{ size }` and `{ size: size }`.
        return False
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
    """What was removed and what was inserted, apart from layout."""
    old, new = ([part for part in side if part not in _LAYOUT] for side in (old, new))
    removed, inserted = [], []
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            removed += old[a:b]
            inserted += new[c:d]
    return removed, inserted


def _is_bound(name: str, hunks: list[Hunk]) -> bool:
    """Whether the fix itself brings the name, as a variable, a parameter or a definition."""
    return any(
        hunk.file.new.defined_by(token) or hunk.file.new.is_used_as(token, *_BINDINGS)
        for hunk in hunks
        if name not in hunk.file.old.words
        for token in hunk.added
        if token.text == name
    )


def _is_moved(new: list[str], hunk: Hunk, hunks: list[Hunk]) -> bool:
    """Whether it adds nothing but what the fix removes elsewhere, or the same tokens in another order."""
    elsewhere = [_comparable(token) for other in hunks if other is not hunk for token in other.removed]
    return " ".join(new) in " ".join(elsewhere) or sorted(new) == sorted(_live(hunk, old=True))


def owner_of(hunk: Hunk) -> str:
    around = hunk.file.new.enclosing(hunk.added[0].start) if hunk.added else []
    return next((each.name for each in around if each.name), "")


def _is_asked_for(hunk: Hunk, hunks: list[Hunk], prompt: str) -> bool:
    """Whether the prompt uses a word of this function's name that no other changed function has."""
    others = {word for other in hunks if owner_of(other) != owner_of(hunk) for word in stems(owner_of(other))}
    alone = sum(owner_of(other) == owner_of(hunk) for other in hunks) == 1
    return alone and bool(stems(owner_of(hunk)) - others & stems(prompt))


def _conditions(hunk: Hunk, hunks: list[Hunk]) -> Iterator[Mutant]:
    """Each new condition made false, or each new alternative of it."""
    old, new = hunk.file.old, hunk.file.new
    removed_lines = [_terms(other.file.old.tokens_on(line)) for other in hunks for line in other.old]
    replaced = [
        _terms(old.tokens_in(each.span)) for each in old.conditions if _overlap(each.span, hunk.old_span)
    ]
    for span in (span for each in new.conditions for span in each.alternatives):
        if span.start not in hunk.new_span or span.stop > hunk.new_span.stop:
            continue
        tokens = new.tokens_in(span)
        if not tokens or new.is_inert(tokens[0]):
            continue
        terms = _terms(tokens)
        # Making an old condition false would only show whether the old behaviour is tested.
        is_old = any(terms <= line for line in removed_lines) or any(
            each and each <= terms for each in replaced
        )
        if is_old:
            continue
        shown = " ".join(new.text[span.start : span.stop].split())[:80]
        place = f"{hunk.file.path}:{tokens[0].line + 1}"
        yield Mutant(hunk, (span.start, span.stop, _NEVER), f"`{shown}` at {place} made false")


def _overlap(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


def _terms(tokens: list[Token]) -> set[str]:
    return {token.text for token in tokens if token.kind in ("name", "string", "number")}
