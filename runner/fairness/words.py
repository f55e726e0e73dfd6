"""The words by which a prompt, a test's title and a name in code are compared."""

import re

EMPTY_WORDS = frozenset(
    """a an the and or but of to in on at by for from with as is are was be it its this that some more also not no
    fix fixes fixed fixing bug bugs bugfix hotfix issue issues problem problems feat feature add adds added update
    updates updated change changes changed improve improves improved improvement improvements support handle
    handling minor small various misc stuff things thing test tests testing wip chore refactor cleanup code case
    cases edge review comments feedback address addresses close closes resolve resolves see make work works
    correct correctly properly better merge pull request branch pr now
    should when then if does do""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[^\W\d_][^\W\dA-Z_]*\d*|\d+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")
_STEM_LETTERS = 6


def words_of(text: str) -> list[str]:
    """The words of prose or of code, in small letters. `maxAge` and `max_age` both give `max` and `age`."""
    return [word.lower() for word in _WORD.findall(text)]


def stems(text: str) -> set[str]:
    """The telling words of a text, each cut so that `parse`, `parses` and `parsing` are equal."""
    telling = (word for word in words_of(text) if len(word) > 1 and word not in EMPTY_WORDS)
    return {_ENDING.sub("", word)[:_STEM_LETTERS] for word in telling}
