"""What a commit says of its behaviour outside its message: its changelog entry, and what it adds to the user docs."""

import difflib
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from runner.ecosystems.paths import is_test_path
from runner.fairness.words import stems
from runner.formats.loading import printable
from runner.formats.prompts import is_chore, without_credits
from runner.git.plumbing import LINK, Changes

_PROSE = r"\.(?:md|mdx|markdown|rst|txt|adoc|asciidoc|rdoc)"
_CHANGELOG = re.compile(
    rf"(?:^|/)(?:change_?log|changes|history|news|release[-_]?notes|releases|whats[-_]?new)(?:[\w.-]*{_PROSE})?$"
    r"|(?:^|/)(?:\.changesets?|\.changes|changelogs?(?:\.d)?|changes|news(?:fragments|\.d)?|release[-_]?notes|whatsnew)/"
    rf"(?!readme).*(?:{_PROSE}|\.(?:ya?ml|bugfix|feature|fix|added|changed|fixed|removal))$",
    re.IGNORECASE,
)
_USER_DOCS = re.compile(
    rf"(?:^|/)readme(?:{_PROSE})?$|(?:^|/)(?:docs?|documentation|manual|guides?|(?:web)?site)/.*{_PROSE}$",
    re.IGNORECASE,
)
_FOR_DEVELOPERS = re.compile(
    r"contribut|develop|internal|architect|design|\badrs?\b|\bplans?\b|authors|licen[sc]e|requirements"
    r"|[-_./](?:zh|ja|ko|ru|es|fr|de|pt)\b",
    re.IGNORECASE,
)
_BULLET = re.compile(r"\s?[-*+] ")
_UNDERLINE = re.compile(r"""([-=~^+*#"`])\1{2,}\s*""")
_MARKUP = re.compile(r"\[[^\]]+\]:\s|\.\. _|<!--|\[?!\[")
_MAX_FILE_BYTES = 1 << 20
_MAX_ENTRIES = 3
_MAX_CHARACTERS = 3000
_SAME = 0.95
"""A paragraph that is this much like an old one had a typo mended."""


class _Paragraph(NamedTuple):
    heading: str
    text: str


def described(message: str, changes: Changes, read_old: Callable[[str], bytes], tests: Changes) -> str:
    """The message, followed by the commit's changelog entries and by its new paragraphs of documentation."""
    entries: list[str] = []
    docs: list[_Paragraph] = []
    for path, blob in changes.items():
        if not blob or blob.mode == LINK or len(blob.data) > _MAX_FILE_BYTES or is_test_path(path):
            continue
        if _CHANGELOG.search(path):
            entries += [_entry(each.text) for each in _new_paragraphs(read_old(path), blob.data)]
        elif _USER_DOCS.search(path) and not _FOR_DEVELOPERS.search(path):
            docs += _new_paragraphs(read_old(path), blob.data)
    said = stems(message)
    entries = [each for each in dict.fromkeys(entries) if stems(each) - said and not is_chore(each)]
    if len(entries) > _MAX_ENTRIES:  # As in a release, where most are about other commits.
        entries = _likeliest(entries, said, _MAX_CHARACTERS)[:_MAX_ENTRIES]
    tested = stems(" ".join(blob.data.decode(errors="replace") for blob in tests.values() if blob))
    sections = [message]
    if entries := _fitting(entries, said | tested):
        sections += ["The changelog will say:", *entries]
    if kept := _fitting([each.text for each in docs], said | tested):
        sections.append("The documentation will say:")
        heading = ""
        for each in dict.fromkeys(docs):
            if each.text in kept:
                if each.heading != heading:
                    sections.append(f"### {each.heading}")
                heading = each.heading
                sections.append(each.text)
    return "\n\n".join(sections)


def _fitting(texts: list[str], topic: set[str]) -> list[str]:
    return texts if sum(map(len, texts)) <= _MAX_CHARACTERS else _likeliest(texts, topic, _MAX_CHARACTERS)


def _likeliest(texts: list[str], topic: set[str], room: int) -> list[str]:
    """The texts that share most words with a topic, best first, as far as they fit."""
    kept = []
    for text in sorted(texts, key=lambda text: -len(stems(text) & topic)):
        if stems(text) & topic and len(text) <= room:
            kept.append(text)
            room -= len(text)
    return kept


def _entry(text: str) -> str:
    return without_credits(textwrap.dedent(text)).strip()


def _new_paragraphs(old: bytes, new: bytes) -> list[_Paragraph]:
    """The paragraphs that are new or changed, and not merely moved or wrapped anew."""
    before, after = (
        {" ".join(each.text.split()): each for each in _paragraphs(data.decode("utf-8-sig", "replace"))}
        for data in (old, new)
    )
    gone = [text for text in before if text not in after][:100]
    return [
        each
        for text, each in after.items()
        if text not in before and not difflib.get_close_matches(text, gone, 1, _SAME)
    ]


def _paragraphs(document: str) -> Iterator[_Paragraph]:
    """Each paragraph, list item, table row and block of code, without front matter, headings and link targets."""
    document = printable(document.replace("\r\n", "\n").replace("\0", ""))
    document = re.sub(r"\A---\n.*?\n---\n", "", document, flags=re.DOTALL)
    heading, is_fenced = "", False
    lines: list[str] = []
    for line in [*document.split("\n"), ""]:
        is_fence = line.lstrip().startswith("```") and line.count("```") == 1
        if is_fenced or is_fence:
            is_fenced ^= is_fence
            lines.append(line)
            continue
        if _UNDERLINE.fullmatch(line):
            heading, lines = lines[-1].strip() if lines else heading, []
            continue
        is_item = _BULLET.match(line) or line.startswith("|") or (lines and _is_next_item(line, lines[0]))
        if lines and (is_item or not line.strip() or line.startswith("#")):
            yield _Paragraph(heading, "\n".join(lines))
            lines = []
        if re.match(r"#+ ", line):
            heading = line.lstrip("#").strip()
        elif line.strip() and not _MARKUP.match(line):
            lines.append(line.rstrip())


def _is_next_item(line: str, first: str) -> bool:
    """Whether a line starts an item of the same indented list."""
    marker = re.match(r"\s*[-*+] ", first)
    return bool(marker and line.startswith(marker[0]))
