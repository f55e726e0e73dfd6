"""Finds web addresses in text, and tells whether a part of one looks like a token."""

import re

ADDRESS = re.compile(
    r"//(?:(?P<login>[^/:\s]*:(?!\d+/)\S*|[^/\s]*)@)?(?P<host>[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?"
    r"(?P<path>/[^\s?#\"'<>]*)?(?:\?(?P<query>[^\s#\"'<>]*))?"
)
MIN_RANDOM_WORD = 8


def token_in_command(command: str) -> bool:
    """Whether a command spells out a web address with a password, or an index's address with a random word."""
    for address in ADDRESS.finditer(command):
        before = command[: address.start()]
        if "$" in address[0] or not before.endswith(("http:", "https:")):
            continue
        names_an_index = re.search(
            r"(index|registry|proxy|links|\s-[if])[\w-]*[ =]+[\"']?[\w+]+:$", before, re.I
        )
        words = re.split(r"[/&=]", f"{address['path']}/{address['query']}")
        login = address["login"] or ""
        if ":" in login or looks_random(login) or (names_an_index and any(map(looks_random, words))):
            return True
    return False


def looks_random(word: str) -> bool:
    """Whether a word is unlike a name: it changes often between digits and cases, or runs long with no break."""
    parts = re.findall(r"[A-Za-z\d]+", word)
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", word)
    changes_often = len(runs) - len(parts) >= 3 and sum(map(len, runs)) < 3.5 * len(runs)
    return len(word) >= MIN_RANDOM_WORD and (changes_often or any(len(part) >= 20 for part in parts))
