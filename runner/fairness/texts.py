"""Finds the wording that the fix brings, the hidden tests repeat and the base lacks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from runner.fairness.changes import FileChange, TaskCode
from runner.fairness.literals import PIECE, TEST_PIECE, StringLiteral, Word, literals_of
from runner.fairness.needs import Need, Variant, marked
from runner.git.plumbing import Changes

_SENTENCE_WORDS = 3
_UNMISTAKABLE_WORDS = 4
"""A shorter phrase can stand in a prompt or in the base by chance."""
_MAX_HINT = 400
_NEARBY = 200

_QUOTE = re.compile(r"""["`\u201c\u201d]|(?<!\w)['\u2018]|['\u2019](?!\w)""")
_ABOUT_WORDING = re.compile(
    r"message|\bsay|mention|\btext|wording|\breads?\b|error|exception|warn|raise|throw|print|output", re.I
)


@dataclass(frozen=True)
class _Phrase:
    """Words that a literal of the fix shares with the tests."""

    words: list[Word]
    in_tests: list[tuple[FileChange, list[Word]]]

    @property
    def pattern(self) -> str:
        return _pattern(self.words)


def needed_texts(code: TaskCode) -> list[Need]:
    index: dict[str, list[tuple[StringLiteral, int]]] = {}
    for literal in (each for file in code.tests for each in literals_of(file, TEST_PIECE)):
        for position, word in enumerate(literal.words):
            index.setdefault(word.text, []).append((literal, position))
    shared = [
        (each, list(_phrases(each, index))) for file in code.sources for each in literals_of(file, PIECE)
    ]
    given = code.in_base(dict(_search(literal, phrase) for literal, phrases in shared for phrase in phrases))
    old_tests = "\n".join(file.old.text for file in code.tests)
    groups: dict[str, list[tuple[StringLiteral, list[_Phrase]]]] = {}
    for literal, phrases in shared:
        new = [
            phrase
            for phrase in phrases
            if _search(literal, phrase)[0] not in given and not re.search(phrase.pattern, old_tests)
        ]
        if new:
            groups.setdefault(_wording(literal, phrases), []).append((literal, new))
    needs = []
    for wording, group in groups.items():
        literal, phrases = group[0]
        sentence, (test_file, words) = _is_sentence(literal), phrases[0].in_tests[0]
        needs.append(
            Need(
                code="unstated-text",
                value=wording,
                place=literal.place,
                hint=f"a message with the text `{wording}`" if sentence else f"the text `{wording}`",
                use=(test_file, words[0].start),
                is_free_choice=sentence and any(len(phrase.words) >= _SENTENCE_WORDS for phrase in phrases),
                stated_in=partial(_stated, phrases, sentence),
                variant=partial(_reworded, code, group),
            )
        )
    return needs


def _phrases(literal: StringLiteral, index: dict[str, list[tuple[StringLiteral, int]]]) -> Iterator[_Phrase]:
    """The longest runs of shared words, from left to right, that are more than a chance word in common."""
    words, position = literal.words, 0
    while position < len(words):
        runs = []
        for other, at in index.get(words[position].text, ()):
            size = 0
            while (
                position + size < len(words)
                and at + size < len(other.words)
                and other.words[at + size].text == words[position + size].text
            ):
                size += 1
            bounded = all(
                not 0 <= i < len(words) or not words[i].text for i in (position - 1, position + size)
            )
            if size and (bounded or size == len(other.words) or size >= _SENTENCE_WORDS):
                runs.append((other.file, other.words[at : at + size]))
        longest = max((len(run) for _, run in runs), default=0)
        own = words[position : position + longest]
        if sum(character.isalpha() for word in own for character in word.text) >= 3:
            yield _Phrase(own, runs)
        position += longest or 1


def _search(literal: StringLiteral, phrase: _Phrase) -> tuple[str, str]:
    """The pattern by which the base gives a phrase, and a word that every match holds."""
    words = _context(literal, phrase)
    longest = max((word.text for word in words), key=len)
    return _pattern(words), longest


def _context(literal: StringLiteral, phrase: _Phrase) -> list[Word]:
    """What the base must hold to give a phrase: a short one together with the words around it."""
    words = literal.words
    start = words.index(phrase.words[0])
    end = start + len(phrase.words)
    while end - start < _UNMISTAKABLE_WORDS and start and words[start - 1].text:
        start -= 1
    while end - start < _UNMISTAKABLE_WORDS and end < len(words) and words[end].text:
        end += 1
    return words[start:end]


def _pattern(words: list[Word]) -> str:
    return r"(?<![A-Za-z0-9_])" + r"\W+".join(re.escape(word.text) for word in words) + r"(?![A-Za-z0-9_])"


def _is_sentence(literal: StringLiteral) -> bool:
    return len(re.findall(r"(?<!\S)[^\W\d_][^\W\dA-Z_]+[.,:;!?]?(?!\S)", literal.text)) >= 2


def _wording(literal: StringLiteral, phrases: list[_Phrase]) -> str:
    """The one phrase of a string that the tests look for, or else the whole string."""
    text, words = literal.text, phrases[0].words
    part = len(phrases) == 1 and len(words) < sum(bool(word.text) for word in literal.words)
    found = re.search(phrases[0].pattern, text) if part else None
    return " ".join((found[0] if found else text).split())[:_MAX_HINT]


def _stated(phrases: list[_Phrase], sentence: bool, prompt: str) -> bool:
    """Whether a prompt has every phrase. A few words of a sentence count only if quoted, or said to be output."""
    return all(
        any(
            not sentence or len(phrase.words) >= _UNMISTAKABLE_WORDS or _is_pointed_out(match)
            for match in re.finditer(phrase.pattern, prompt)
        )
        for phrase in phrases
    )


def _is_pointed_out(match: re.Match[str]) -> bool:
    before = match.string[max(0, match.start() - _NEARBY) : match.start()].rpartition("\n")[2]
    after = match.string[match.end() : match.end() + _NEARBY].partition("\n")[0]
    quoted = _QUOTE.search(before) and _QUOTE.search(after)
    return bool(quoted or not re.search(r"\w", before + after) or _ABOUT_WORDING.search(f"{before} {after}"))


def _reworded(code: TaskCode, group: list[tuple[StringLiteral, list[_Phrase]]]) -> Variant:
    def reword(changes: Changes, places: list[tuple[FileChange, list[Word]]]) -> Changes:
        edits: dict[FileChange, list[Word]] = {}
        for file, words in places:
            edits.setdefault(file, []).extend(word for word in words if not word.text.isdigit())
        return changes | {
            file.path: file.edited((w.start, w.start + len(w.text), marked(w.text)) for w in words)
            for file, words in edits.items()
        }

    phrases = [(literal.file, phrase) for literal, own in group for phrase in own]
    return Variant(
        reword(code.fix, [(file, phrase.words) for file, phrase in phrases]),
        reword(code.hidden, [place for _, phrase in phrases for place in phrase.in_tests]),
    )
