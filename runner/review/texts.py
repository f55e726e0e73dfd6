"""Finds the wording that the fix brings, the hidden tests repeat and the base lacks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from runner.git.plumbing import Changes
from runner.review.changes import ChangedFile, TaskCode
from runner.review.needs import Need, Variant, marked
from runner.review.tokens import Token

_SENTENCE_WORDS = 3
_UNMISTAKABLE_WORDS = 4
"""A shorter phrase can stand in a prompt or in the base by chance."""
_MAX_HINT = 400
_NEARBY = 200

# Braces straight after a word, as in TeX, hold text and not a value.
_PLACEHOLDER = r"%(?:\(\w+\))?[-+#0-9.]*[a-zA-Z]|\$\{[^{}\n]*\}|(?<![a-z]{2})\{[^{}\n]*\}|\{\d*\}"
_ESCAPE = r"\\(?:[nrtsdwb](?![a-z]+[{ (\\])|x\w\w|u\w{4})"
_PIECE = re.compile(rf"""(?P<gap>{_PLACEHOLDER})|{_ESCAPE}|\b[rbfuRBFU]{{1,2}}["']|(?P<word>\w+)""")
_TEST_PIECE = re.compile(rf"""{_ESCAPE}|\b[rbfuRBFU]{{1,2}}["']|(?P<word>\w+)""")
_QUOTE = re.compile(r"""["`\u201c\u201d]|(?<!\w)['\u2018]|['\u2019](?!\w)""")
_ABOUT_WORDING = re.compile(
    r"message|\bsay|mention|\btext|wording|\breads?\b|error|exception|warn|raise|throw|print|output", re.I
)


@dataclass(frozen=True)
class _Word:
    text: str
    """Empty where a value is filled in."""
    start: int


@dataclass(frozen=True)
class _Literal:
    """A string, or several that are joined."""

    file: ChangedFile
    tokens: list[Token]
    words: list[_Word]


@dataclass(frozen=True)
class _Phrase:
    """Words that a literal of the fix shares with the tests."""

    words: list[_Word]
    in_tests: list[tuple[ChangedFile, list[_Word]]]

    @property
    def pattern(self) -> str:
        return _pattern(self.words)


def needed_texts(code: TaskCode) -> list[Need]:
    index: dict[str, list[tuple[_Literal, int]]] = {}
    for literal in (each for file in code.tests for each in _literals(file, _TEST_PIECE)):
        for position, word in enumerate(literal.words):
            index.setdefault(word.text, []).append((literal, position))
    shared = [
        (each, list(_phrases(each, index))) for file in code.sources for each in _literals(file, _PIECE)
    ]
    asked = [_context(literal, phrase) for literal, phrases in shared for phrase in phrases]
    given = code.in_base({_pattern(words): max((word.text for word in words), key=len) for words in asked})
    old_tests = "\n".join(file.old for file in code.tests)
    groups: dict[str, list[tuple[_Literal, list[_Phrase]]]] = {}
    for literal, phrases in shared:
        new = [
            phrase
            for phrase in phrases
            if _pattern(_context(literal, phrase)) not in given and not re.search(phrase.pattern, old_tests)
        ]
        if new:
            groups.setdefault(_wording(literal, phrases), []).append((literal, new))
    needs = []
    for wording, group in groups.items():
        literal, phrases = group[0]
        sentence = _is_sentence(literal)
        needs.append(
            Need(
                code="unstated-text",
                value=wording,
                place=f"{literal.file.path}:{literal.tokens[0].line + 1}",
                hint=f"{'a message with ' * sentence}the text `{wording}`",
                plain=sentence and any(len(phrase.words) >= _SENTENCE_WORDS for phrase in phrases),
                stated_in=partial(_stated, phrases, sentence),
                variant=partial(_reworded, code, group),
            )
        )
    return needs


def _literals(file: ChangedFile, pieces: re.Pattern[str]) -> Iterator[_Literal]:
    groups: list[list[Token]] = []
    for token in (each for each in file.added if each.kind == "string"):
        last = groups[-1][-1] if groups else None
        between = file.new[last.end : token.start] if last else ""
        filled = last and last.text.endswith("{") and token.text.startswith("}") and "\n" not in between
        if last and (filled or not between.strip(" \t\r\n+\\")):
            groups[-1].append(token)
        else:
            groups.append([token])
    for tokens in groups:
        found = pieces.finditer(file.new, tokens[0].start, tokens[-1].end)
        words = [_Word(match["word"] or "", match.start()) for match in found if match.lastgroup]
        yield _Literal(file, tokens, words)


def _phrases(literal: _Literal, index: dict[str, list[tuple[_Literal, int]]]) -> Iterator[_Phrase]:
    """The longest runs of shared words, from left to right, that are more than a chance word in common."""
    words, position = literal.words, 0
    while position < len(words):
        runs = []
        for other, at in index.get(words[position].text, ()):
            size = 1
            while (
                position + size < len(words)
                and at + size < len(other.words)
                and words[position + size].text == other.words[at + size].text
            ):
                size += 1
            bounded = all(
                not 0 <= i < len(words) or not words[i].text for i in (position - 1, position + size)
            )
            if bounded or size == len(other.words) or size >= _SENTENCE_WORDS:
                runs.append((other.file, other.words[at : at + size]))
        longest = max((len(run) for _, run in runs), default=0)
        own = words[position : position + longest]
        if sum(character.isalpha() for word in own for character in word.text) >= 3:
            yield _Phrase(own, runs)
        position += longest or 1


def _context(literal: _Literal, phrase: _Phrase) -> list[_Word]:
    """What the base must hold to give a phrase: a short one together with the words around it."""
    words = literal.words
    start = words.index(phrase.words[0])
    end = start + len(phrase.words)
    while end - start < _UNMISTAKABLE_WORDS and start and words[start - 1].text:
        start -= 1
    while end - start < _UNMISTAKABLE_WORDS and end < len(words) and words[end].text:
        end += 1
    return words[start:end]


def _pattern(words: list[_Word]) -> str:
    return r"(?<![A-Za-z0-9_])" + r"\W+".join(re.escape(word.text) for word in words) + r"(?![A-Za-z0-9_])"


def _text(literal: _Literal) -> str:
    """As a reader would see it: without its quotes, and with `...` where a value is filled in."""
    text = literal.file.new[literal.tokens[0].start : literal.tokens[-1].end]
    text = re.sub(r"""(?<=.)["'`](?: *\+ *|[ \t+\\]*\r?\n[\s+\\]*)[rbfuRBFU]{0,2}["'`]""", "", text)
    text = re.sub(
        r"""^[rbfuRBFU]{0,2}(?:"{3}|'{3}|["'`])(.*?)(?:"{3}|'{3}|["'`])$""", r"\1", text, flags=re.DOTALL
    )
    return re.sub(_PLACEHOLDER, "...", text)


def _is_sentence(literal: _Literal) -> bool:
    return len(re.findall(r"(?<!\S)[^\W\d_][^\W\dA-Z_]+[.,:;!?]?(?!\S)", _text(literal))) >= 2


def _wording(literal: _Literal, phrases: list[_Phrase]) -> str:
    """The one phrase that the tests look for in it, or else all of it."""
    text, words = _text(literal), phrases[0].words
    part = len(phrases) == 1 and len(words) < sum(bool(word.text) for word in literal.words)
    found = re.search(phrases[0].pattern, text) if part else None
    return " ".join((found[0] if found else text).split())[:_MAX_HINT]


def _stated(phrases: list[_Phrase], sentence: bool, prompt: str) -> bool:
    """A few words of a sentence are stated only where the prompt quotes them or speaks of what is printed."""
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


def _reworded(code: TaskCode, group: list[tuple[_Literal, list[_Phrase]]]) -> Variant:
    def reword(changes: Changes, places: list[tuple[ChangedFile, list[_Word]]]) -> Changes:
        edits: dict[ChangedFile, list[_Word]] = {}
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
