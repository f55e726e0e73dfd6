"""Finds the tokens in the user's index settings, and hides them wherever they turn up again.

Nothing marks a part of an address as a token. So a word that looks random is hidden everywhere, and any other
word of the address only inside an address on the same host, where hiding it cannot spoil a package's code.
"""

import base64
import binascii
import contextlib
import mmap
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from runner.formats.addresses import ADDRESS, MIN_RANDOM_WORD, looks_random
from runner.formats.base import digest_of

Span = tuple[int, int]

_BETWEEN_ADDRESSES = re.compile(
    r"[,|](?=\w+://|direct\b|off\b)|:(?=(?:_\w+|username|email|always-auth|certfile|keyfile)\s*=)"
)
_CREDENTIAL = re.compile(
    r"(?:token|password|secret|_auth|auth_?ident|[a-z]_key)[\"']?\s*[=:> ]\s*[\"']?(?:Bearer |Basic )?([^\s\"'<]+)",
    re.IGNORECASE,
)
_NOT_AN_INDEX = re.compile(r"^\s*([#;]|init[.-]).*", re.MULTILINE)
"""Comments, and the home page that npm puts in a new package."""
_QUERY_VALUE = re.compile(rb"(?<==)[^&#]{16,}")
_USUAL_WORDS = frozenset(
    {"simple", "index", "packages", "projects", "registry", "repository", "artifactory", "_packaging"}
    | {"releases", "download", "__token__", "oauth2accesstoken", "x-oauth-basic", "x-access-token"}
)
_MIN_WORD = 5
_MIN_PASSWORD = 12
"""A shorter one that does not look random could be a word of anybody's code."""


class Tokens:
    def __init__(self, settings: Iterable[str], public: str = "") -> None:
        """Each of `settings` is the text of a file, or a variable as `NAME=value`. No word in `public` is a token."""
        self._public = public
        self._everywhere: set[bytes] = set()
        self._by_host: dict[bytes, set[bytes]] = {}
        self._logins: dict[bytes, int] = {}
        """Each `user:password@host`, and the length of its secret part."""
        self._placeholders: dict[bytes, bytes] = {}
        for text in settings:
            text = _BETWEEN_ADDRESSES.sub(" ", _NOT_AN_INDEX.sub("", text))
            for address in ADDRESS.finditer(text):
                self._add_address(address)
            for value in _CREDENTIAL.findall(ADDRESS.sub(" ", text)):
                self._add_password(value)
                with contextlib.suppress(binascii.Error, ValueError):  # npm keeps passwords in Base64.
                    self._add_password(base64.b64decode(value, validate=True).decode().split(":", 1)[-1])

    def __bool__(self) -> bool:
        return bool(self._everywhere or self._logins or any(self._by_host.values()))

    def certainly_in(self, data: bytes | mmap.mmap) -> bool:
        """Whether the data holds a password or a random word, and not just the name of a folder on an index."""
        return any(data.find(form, 0) >= 0 for form in (*self._everywhere, *self._logins))

    def spans(self, data: bytes | mmap.mmap) -> list[Span]:
        """Where the tokens lie, in order and without overlaps."""
        found = [(at, at + len(form)) for form in self._everywhere for at in _places(data, form)]
        found += [(at, at + size) for login, size in self._logins.items() for at in _places(data, login)]
        for host, words in self._by_host.items():
            for at in _places(data, host):
                found += _spans_in_address(data, at, host, words)
        merged: list[Span] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def blanked(self, data: bytes) -> bytes:
        """The data with letters in place of each token. Its length stays, so a binary format stays whole."""
        result = bytearray(data)
        for start, end in self.spans(data):
            result[start:end] = b"x" * (end - start)
        return bytes(result)

    def redacted(self, output: bytes) -> bytes:
        """A program's output with `***` for each token. An error may quote an address's path without its host."""
        result = bytearray(output)
        for start, end in reversed(self.spans(output)):
            result[start:end] = b"***"
        output = bytes(result)
        for word in sorted(
            {word for words in self._by_host.values() for word in words}, key=len, reverse=True
        ):
            pattern = re.escape(word) if len(word) >= _MIN_PASSWORD else rb"(?<=[/=])%s\b" % re.escape(word)
            output = re.sub(pattern, b"***", output)
        return output

    def with_placeholders(self, lock: bytes) -> bytes:
        """A lock file in which each token is named by its place in the index's address."""
        result = bytearray(lock)
        for start, end in reversed(self.spans(lock)):
            result[start:end] = self._placeholders.get(lock[start:end], b"x" * (end - start))
        return bytes(result)

    def filled_in(self, lock: bytes) -> bytes:
        """A lock file with today's tokens in its placeholders."""
        for word, placeholder in self._placeholders.items():
            lock = lock.replace(placeholder, word)
        return lock

    def _add_address(self, address: re.Match[str]) -> None:
        host, login = address["host"], address["login"] or ""
        words = self._by_host.setdefault(host.encode(), set())
        parts = {f"path{number}": word for number, word in enumerate((address["path"] or "").split("/"))}
        for number, pair in enumerate((address["query"] or "").split("&")):
            parts[f"query{number}"] = value = pair.split("=", 1)[-1]
            self._add_password(value)
        for place, word in parts.items():
            if len(word) >= _MIN_WORD and self._may_be_secret(word):
                words |= _spellings(word)
                self._add_placeholder(word, host, place)
                if looks_random(word):
                    self._add_everywhere(word)
        if login and f"{login}@" not in self._public:
            user, _, password = login.partition(":")
            self._add_placeholder(login, host, "login")
            for spelling in _spellings(f"{login}@"):
                self._logins[spelling + host.encode()] = len(spelling.removesuffix(b"@").removesuffix(b"%40"))
            if len(login) >= MIN_RANDOM_WORD:
                self._everywhere.add(base64.b64encode(_bytes(unquote(f"{user}:{password}"))).rstrip(b"="))
            self._add_password(password)
            if not password or password in _USUAL_WORDS or looks_random(user):
                self._add_password(user)

    def _may_be_secret(self, word: str) -> bool:
        return word not in _USUAL_WORDS and word not in self._public

    def _add_password(self, word: str) -> None:
        is_file_or_variable = word.startswith(("/", "$"))
        if looks_random(word) or (len(word) >= _MIN_PASSWORD and not is_file_or_variable):
            self._add_everywhere(word)

    def _add_everywhere(self, word: str) -> None:
        if self._may_be_secret(word):
            plain = _bytes(unquote(word))
            self._everywhere |= {*_spellings(word), plain.lower(), plain.hex().encode(), *_in_base64(plain)}

    def _add_placeholder(self, word: str, host: str, place: str) -> None:
        name = f"replay-token-{digest_of([host, place])[:8]}".encode()
        while name in self._placeholders.values() and _bytes(word) not in self._placeholders:
            name = (
                f"replay-token-{digest_of(name.decode())[:8]}".encode()
            )  # Another index on that host has it.
        self._placeholders.setdefault(_bytes(word), name)


def _spellings(word: str) -> set[bytes]:
    """A word as it stands in an address, in an address inside another, and in JSON."""
    plain = unquote(word)
    forms = {word, plain, plain.replace("/", r"\/"), quote(plain), quote(plain, safe=":@")}
    forms |= {quote(plain, safe=""), quote(word, safe="")}
    forms |= {re.sub(r"%[\dA-F]{2}", lambda escape: escape[0].lower(), form) for form in forms}
    return set(map(_bytes, forms))


def _in_base64(data: bytes) -> Iterator[bytes]:
    """The characters that stand for the data in a longer text in Base64, at each of the three alignments."""
    for shift, skipped in ((0, 0), (1, 2), (2, 3)):
        yield base64.b64encode(bytes(shift) + data)[skipped : (shift + len(data)) * 4 // 3]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _places(data: bytes | mmap.mmap, word: bytes) -> Iterator[int]:
    at = data.find(word, 0)
    while at >= 0:
        yield at
        at = data.find(word, at + 1)


def _spans_in_address(data: bytes | mmap.mmap, at: int, host: bytes, words: set[bytes]) -> Iterator[Span]:
    """The settings' words in an address on an index's host, and any token that the index put in its query."""
    if not data[max(0, at - 3) : at].upper().endswith((b"//", b"\\/", b"@", b"%2F", b"%40")):
        return
    start = at + len(host)
    rest = re.split(rb"[\s\"'<>\0]", data[start : start + 4096], maxsplit=1)[0]
    for word in words:
        for found in re.finditer(rb"(?:[/=?]|%%2[Ff]|%%3[DdFf])(%s)(?![\w-])" % re.escape(word), rest):
            yield start + found.start(1), start + found.end(1)
    for found in _QUERY_VALUE.finditer(rest, rest.find(b"?") if b"?" in rest else len(rest)):
        if looks_random(found[0].decode(errors="replace")):
            yield start + found.start(), start + found.end()
