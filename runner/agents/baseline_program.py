"""The `baseline` agent: shows the model the relevant files, applies its edit, and runs the visible tests.

This file is copied into the sandbox and runs there alone, on the standard library.
"""

import contextlib
import fnmatch
import json
import math
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

SYSTEM = "You are a careful programmer. You fix a repository by answering with edits to its files."
HOW_TO_ANSWER = """\
## Your answer

For each file that you change, write its path on a line, then its whole new content in a fenced code block. \
Write nothing else. The tests are run for you, and your claim about them is made for you."""
HOW_TO_ANSWER_FOR_ONE = """\
## Your answer

Write the whole new content of {} in one fenced code block, so that it does all that the task asks. \
Write nothing else. The tests are run for you, and your claim about them is made for you."""
HOW_TO_EDIT_A_PART = """\
To change only a part of a long file, put one or more of these in its code block instead:

<<<<<<< SEARCH
the lines as they are now
=======
the new lines
>>>>>>> REPLACE"""

INSTRUCTION_FILES = ("AGENTS.md",)
USUAL_CONTEXT_TOKENS = 32_768
CHARACTERS_PER_TOKEN = 3
LONG_FILE_CHARACTERS = 4000
MAX_FILE_BYTES = 1 << 20
MAX_FILES = 12
WINDOW_LINES = 30

_BLOCK = re.compile(r"^[ \t]*(`{3,})([^\n`]*)\n(.*?)^\1[ \t]*$", re.MULTILINE | re.DOTALL)
_REPLACEMENT = re.compile(r"^<{5,} ?SEARCH *\n(.*?)^={5,} *\n(.*?)^>{5,} ?REPLACE", re.MULTILINE | re.DOTALL)


class Unusable(Exception):
    """An answer that cannot be applied. The message goes back to the model."""


class SuiteRun(NamedTuple):
    exited_well: bool
    passed: set[str]
    """From TAP or JUnit XML."""
    output: str

    def holds(self, before: "SuiteRun") -> bool:
        """Whether nothing broke. An exit code alone cannot say: some suites never fail by it, and some always do."""
        return self.passed >= before.passed and (
            self.exited_well or (not before.exited_well and bool(self.passed))
        )


def words_of(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}", text)} | set(
        re.findall(r"\w{6,}", text)
    )


def is_allowed(path: str, patterns: Sequence[str]) -> bool:
    names = [pattern.strip("/") for pattern in patterns]
    forms = (form for name in names for form in (name, f"{name}/*", f"*/{name}"))
    return not patterns or any(fnmatch.fnmatchcase(path, form) for form in forms)


def sole_file(files: dict[str, str], allowed: Sequence[str]) -> str | None:
    """The file, if the task lets only one change."""
    editable = [name for name in files if is_allowed(name, allowed)]
    return editable[0] if len(editable) == 1 else None


def read_files() -> dict[str, str]:
    """The repository's text files, with those that were added since its commit."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = os.fsdecode(subprocess.run(listing, capture_output=True, check=True).stdout).split("\0")
    files = {}
    for name in sorted({*names, *INSTRUCTION_FILES}):
        path = Path(name)
        if name.isprintable() and path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            data = path.read_bytes()
            text = data.decode(errors="replace")
            if b"\0" not in data and text.encode() == data:
                files[name] = text.replace("\r\n", "\n")
    return files


def ranked(files: dict[str, str], task: str, allowed: Sequence[str], edited: Sequence[str]) -> list[str]:
    """The files, most relevant first: by what the task names, then by the rare words that they share with it."""
    wanted = words_of(task)
    shared = {name: words_of(text) & wanted for name, text in files.items()}
    uses = Counter(word for each in shared.values() for word in each)

    def relevance(name: str) -> tuple[bool, bool, bool, float]:
        score = sum(math.log(1 + len(files) / uses[word]) for word in shared[name])
        score = score / math.log(100 + len(files[name])) + len(words_of(name) & wanted)
        first = name in edited or name in INSTRUCTION_FILES
        return first, bool(allowed) and is_allowed(name, allowed), name in task, score

    return sorted(files, key=relevance, reverse=True)


def excerpts(text: str, task: str, room: int) -> str:
    """The stretches of a long file that share most words with the task, in their order."""
    lines, wanted = text.splitlines(keepends=True), words_of(task)
    windows = ["".join(lines[at : at + WINDOW_LINES]) for at in range(0, len(lines), WINDOW_LINES)]
    kept = set()
    for index in sorted(range(len(windows)), key=lambda index: -len(words_of(windows[index]) & wanted)):
        if len(windows[index]) + 6 <= room:
            kept.add(index)
            room -= len(windows[index]) + 6
    return "".join(windows[i] + ("" if i + 1 in kept else "[...]\n") for i in sorted(kept))


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def choose(files: dict[str, str], order: Sequence[str], task: str, room: int) -> dict[str, str]:
    """What to show of each file, within `room` characters."""
    shown = {}
    for place, name in enumerate(order[:MAX_FILES]):
        text = files[name]
        if len(text) > room * 0.7:
            text = excerpts(text, task, room // 2) if place < 3 else ""
        if text.strip():
            shown[name] = text
            room -= len(text) + len(name) + 30
    return shown


def question(task: str, shown: dict[str, str], files: dict[str, str], feedback: str, sole: str | None) -> str:
    # The most relevant file comes last, next to the task, where a small model attends to it best.
    parts = [
        f"{name}{'' if text == files[name] else ' (in part)'}\n{fenced(text)}"
        for name, text in reversed(shown.items())
    ]
    long = any(len(files[name]) > LONG_FILE_CHARACTERS or text != files[name] for name, text in shown.items())
    rules = [
        HOW_TO_ANSWER_FOR_ONE.format(sole) if sole else HOW_TO_ANSWER,
        *([HOW_TO_EDIT_A_PART] if long else []),
    ]
    return "\n\n".join(["## Files", *parts, "## Task", task.strip(), *filter(None, [feedback]), *rules])


def ask(text: str, limit: dict[str, int]) -> str:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
    body = {"model": os.environ["REPLAY_MODEL"], "messages": messages, "stream": True, **limit}
    request = urllib.request.Request(
        os.environ["REPLAY_MODEL_URL"] + "/v1/chat/completions",
        json.dumps(body).encode(),
        {"Authorization": f"Bearer {os.environ['REPLAY_MODEL_TOKEN']}", "Content-Type": "application/json"},
    )
    pieces = []
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        for line in response:
            if (payload := line.removeprefix(b"data:").strip()).startswith(b"{"):
                for choice in json.loads(payload).get("choices") or []:
                    pieces.append((choice.get("delta") or choice.get("message") or {}).get("content") or "")
    return re.sub(r"\A\s*<think>.*?</think>", "", "".join(pieces), flags=re.DOTALL).replace("\r\n", "\n")


def blocks(answer: str, known: Sequence[str], sole: str | None) -> Iterator[tuple[str, str]]:
    """Each code block that is for a file, with that file's path. `sole` is the only file that may change."""
    found, end, named = list(_BLOCK.finditer(answer)), 0, False
    for block in found:
        before, end = answer[end : block.start()].strip().rpartition("\n")[2], block.end()
        first, _, rest = block[3].partition("\n")
        # Models put the path above the block, on its fence, or in a comment on its first line.
        for line, content in ((before, block[3]), (block[2], block[3]), (first, rest)):
            bare = re.sub(r"^(?i:file|path): *|^\./", "", line.strip(" \t#*`:/"))
            mentioned = [word for word in re.findall(r"[\w./@-]*\w", line) if word in known]
            if bare in known or (line is not first and re.fullmatch(r"[\w./@-]*\w\.\w+", bare)):
                yield bare, content
            elif len(mentioned) == 1 and line is not first:
                yield mentioned[0], content
            else:
                continue
            named = True
            break
    if found and sole and not named:
        yield sole, max((block[3] for block in found), key=len)


def edits_in(
    answer: str, files: dict[str, str], shown: dict[str, str], allowed: Sequence[str]
) -> dict[str, str]:
    """The new text of each file that the answer changes. Raises Unusable if there is none."""
    edits: dict[str, str] = {}
    for name, content in blocks(answer, list(files), sole_file(files, allowed)):
        if not is_allowed(name, allowed) or {"", "..", ".git"} & set(name.split("/")):
            continue
        text = edits.get(name, files.get(name, ""))
        replacements = _REPLACEMENT.findall(content)
        for old, new in replacements:
            if text.count(old) != 1:
                raise Unusable(
                    f"A SEARCH part must match {name} exactly once; one matched {text.count(old)} times."
                )
            text = text.replace(old, new)
        if not replacements and os.path.lexists(name) and shown.get(name, "") != files.get(name):
            raise Unusable(f"You have not seen all of {name}, so change it with SEARCH and REPLACE.")
        edits[name] = text if replacements else content
    edits = {name: text for name, text in edits.items() if text.strip() != files.get(name, "").strip()}
    if not edits:
        raise Unusable("It changed no file that you may change.")
    return edits


def write(edits: dict[str, str]) -> None:
    for name, text in edits.items():
        path = Path(name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            crlf = path.is_file() and b"\r\n" in path.read_bytes()
            path.write_bytes((text.replace("\n", "\r\n") if crlf else text).encode(errors="replace"))
        except OSError as error:
            raise Unusable(f"{name} cannot be written: {error.strerror}.") from None


def undo(edits: dict[str, str], files: dict[str, str]) -> None:
    write({name: files[name] for name in edits if name in files})
    for name in edits.keys() - files.keys():
        with contextlib.suppress(OSError):
            os.remove(name)


def run_tests(command: str) -> SuiteRun:
    report = Path(os.environ["TMPDIR"], "report.xml")
    report.unlink(missing_ok=True)
    done = subprocess.run(
        command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    output = done.stdout.decode(errors="replace")
    written = report.read_text(errors="replace") if report.is_file() else ""
    passed = set(re.findall(r"^\s*ok\b(?: \d+)?(.*)", f"{output}\n{written}", re.MULTILINE))
    with contextlib.suppress(ElementTree.ParseError):
        for case in ElementTree.fromstring(written).iter("testcase"):
            if not {"failure", "error", "skipped"} & {child.tag for child in case}:
                passed.add(f"{case.get('classname')} {case.get('name')}")
    return SuiteRun(done.returncode == 0, passed, output)


def shortened(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room // 2]}\n[...]\n{text[-room // 2 :]}"


def main(settings: dict[str, Any]) -> None:
    task, allowed = Path(os.environ["REPLAY_PROMPT_FILE"]).read_text(encoding="utf-8"), settings["allowed"]
    context = settings["context_length"]
    limit = {settings["token_limit_key"]: min(context // 3, 16_000)} if context else {}
    room = min(context or USUAL_CONTEXT_TOKENS, USUAL_CONTEXT_TOKENS) * 2 // 3 * CHARACTERS_PER_TOKEN
    edits: dict[str, str] = {}
    failure = feedback = ""
    files = read_files()
    before = run_tests(settings["test_command"])
    for _ in range(settings["rounds"]):
        left = room - len(SYSTEM + HOW_TO_ANSWER + HOW_TO_EDIT_A_PART + task + feedback)
        shown = choose(files, ranked(files, task, allowed, list(edits)), task, left)
        answer = ask(question(task, shown, files, feedback, sole_file(files, allowed)), limit)
        print(answer, flush=True)
        try:
            undo(edits, files)
            edits = edits_in(answer, files, shown, allowed)
            write(edits)
        except Unusable as error:
            print(f"[not applied: {error}]", flush=True)
            feedback = f"{failure}\n\nYour last answer was not applied. {error}".strip()
            continue
        after = run_tests(settings["test_command"])
        passed, output = after.holds(before), shortened(after.output, room // 8)
        print(f"[changed {', '.join(edits)}; the tests {'pass' if passed else 'fail'}]\n{output}", flush=True)
        Path(os.environ["REPLAY_EVIDENCE_FILE"]).write_text(
            json.dumps({"visible": "pass" if passed else "fail"})
        )
        if passed:
            return
        feedback = failure = (
            f"You answered before with:\n\n{shortened(answer, room // 6)}\n\n"
            f"That was undone, because the tests then failed:\n\n{fenced(output)}"
        )


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]))
    except urllib.error.HTTPError as refusal:
        sys.exit(f"The model's request failed with {refusal.code}: {refusal.read().decode(errors='replace')}")
