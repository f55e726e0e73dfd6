"""Finds the words that the fix builds around a value, such as `f"{name}_backup"`, and the hidden tests spell out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from runner.fairness.changes import FileChange, TaskCode
from runner.fairness.literals import ESCAPE, PLACEHOLDER, TEST_PIECE, StringLiteral, Word, literals_of
from runner.fairness.needs import Need, Variant, marked

_JOINED = re.compile(rf"{ESCAPE}|(?P<joined>(?:{PLACEHOLDER}|\w)+)")
_LEAST_LETTERS = 3
"""Fewer, as in a plural or a unit, match by chance."""

_Places = list[tuple[FileChange, int]]


@dataclass(frozen=True)
class _Template:
    parts: tuple[str, ...]
    """What stands before, between and after the values."""

    @property
    def longest(self) -> str:
        return max(self.parts, key=lambda part: len(part.strip("_")))

    @property
    def pattern(self) -> str:
        """Matches the template itself, in any style of formatting, or its fixed part as a string."""
        whole = rf"(?:{PLACEHOLDER}|\{{[^{{}}\n]*\}})".join(self.parts)
        return rf"""(?<!\w){whole}(?!\w)|["'`]{self.longest}["'`]"""

    def makes(self, word: str) -> bool:
        return self.longest in word and fnmatchcase(word, "?*".join(self.parts))

    def is_shown_in(self, text: str) -> bool:
        return self.longest in text and any(map(self.makes, re.findall(r"\w+", text)))

    def is_stated_in(self, prompt: str) -> bool:
        """Whether a prompt gives an example of it, or its fixed part, as in "add the suffix backup"."""
        word = rf"(?<![^\W_]){self.longest.strip('_').replace('_', '.')}(?![^\W_])"
        return self.is_shown_in(prompt) or bool(re.search(word, prompt, re.IGNORECASE))

    def start_in(self, word: Word) -> int:
        """Where its longest part stands in a word that it makes."""
        find = word.text.rfind if self.longest == self.parts[-1] else word.text.find
        return word.start + find(self.longest)


def needed_templates(code: TaskCode) -> list[Need]:
    found: dict[_Template, list[tuple[StringLiteral, int]]] = {}
    for literal in (each for file in code.sources for each in literals_of(file, TEST_PIECE)):
        for template, start in _templates(literal):
            found.setdefault(template, []).append((literal, start))
    literals = (each for file in code.tests for each in literals_of(file, TEST_PIECE)) if found else ()
    words = [(literal.file, word) for literal in literals for word in literal.words]
    # An example gives the form only in the changed files. Elsewhere it may end in the same way by chance.
    nearby = "\n".join(file.old.text for file in (*code.sources, *code.tests))
    spelled = {
        template: places
        for template in found
        if (places := [(file, template.start_in(word)) for file, word in words if template.makes(word.text)])
        and not template.is_shown_in(nearby)
    }
    given = code.in_base({template.pattern: template.longest for template in spelled})
    return [
        Need(
            code="unstated-text",
            value=(wording := "...".join(template.parts)),
            place=found[template][0][0].place,
            hint=f"a text of the form `{wording}`",
            use=places[0],
            is_free_choice=False,
            stated_in=template.is_stated_in,
            variant=partial(
                _reworded, code, template.longest, [(each.file, at) for each, at in found[template]], places
            ),
        )
        for template, places in spelled.items()
        if template.pattern not in given
    ]


def _templates(literal: StringLiteral) -> Iterator[tuple[_Template, int]]:
    """The templates in a string, each with the start of its longest part."""
    for match in _JOINED.finditer(literal.file.new.text, literal.tokens[0].start, literal.tokens[-1].end):
        # Blanking the values keeps each part at its offset.
        text = re.sub(PLACEHOLDER, lambda gap: " " * len(gap[0]), match["joined"] or "")
        template = _Template(tuple(re.split(" +", text)))
        if template.parts[1:] and sum(map(str.isalpha, template.longest)) >= _LEAST_LETTERS:
            yield template, match.start() + text.index(template.longest)


def _reworded(code: TaskCode, part: str, in_fix: _Places, in_tests: _Places) -> Variant:
    fix, tests = (
        changes
        | {
            file.path: file.edited((at, at + len(part), marked(part)) for each, at in places if each is file)
            for file in {file for file, _ in places}
        }
        for changes, places in ((code.fix, in_fix), (code.hidden, in_tests))
    )
    return Variant(fix, tests)
