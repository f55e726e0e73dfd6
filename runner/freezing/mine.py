"""Walks a history and freezes every commit that makes a valid task. It can be stopped and resumed."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from runner.ecosystems.detection import unknown_language
from runner.errors import BadInput, Refused, Stop, sole_cause
from runner.formats.loading import dump_json, load_json, printable
from runner.formats.mining import MINED, Mined, MinedCommit
from runner.formats.review import Fairness, is_unfair
from runner.formats.task_options import FreezeOptions, MineOptions
from runner.freezing.classify.split import refuse_by_names
from runner.freezing.context import Neighbours, Preset
from runner.freezing.freeze import freeze
from runner.freezing.mine_order import likeliest_first
from runner.freezing.refusals import MACHINE_FAULTS
from runner.freezing.twins import SAME_FIX, KeptFixes
from runner.git.history import History, Step, open_history
from runner.git.patches import PatchError
from runner.host.files import remove, require_new, try_lock, write_atomic
from runner.host.programs import default_jobs
from runner.host.waiting import in_thread
from runner.tasks.folder import read_task

_LOCK = ".mine.lock"
_SET_ASIDE = ".set-aside"
"""Holds the unfair tasks that gave way to better ones, so that a higher limit need not freeze them again."""
_LEAST_SPARE = 3


Observer = Callable[[int, int, MinedCommit | None, float | None], None]
"""Told how many commits are done, of how many that need a trial, the one that has just ended, and the seconds left."""


async def mine(
    repository: Path,
    out: Path,
    options: MineOptions,
    *,
    in_use: Collection[str] = (),
    spare: int | None = None,
    observer: Observer = lambda done, total, ended, seconds_left: None,
    on_step: Callable[[Step, str], None] = lambda commit, step: None,
) -> Mined:
    """The selected commits, newest first, as far as the walk went. `out` also remembers earlier walks.

    The tasks whose folders are named in `in_use` are passed over, and the limit does not count them.
    `spare` is the most unfair tasks for which a further one is frozen.
    """
    async with in_thread(open_history(repository)) as history:
        steps = await run_sync(
            select_commits, history, options, options.folder or history.folder_of(repository)
        )
        steps = [step for step in steps if _task_name(history.name, step) not in in_use]
        with _opened(out, history.name, options) as record:
            record.shallow = history.is_shallow
            fixes = await run_sync(KeptFixes, out)
            miner = _Miner(repository, out, options, record, history, fixes, observer, on_step)
            await miner.work_through(steps, in_use, spare)
    return record.model_copy(update={"commits": miner.reached})


def unused_commits(
    repository: Path, out: Path, options: MineOptions, in_use: Collection[str]
) -> tuple[list[Step], list[Step]]:
    """The commits that may yet give a task beside those in use, and those of them that are newer. None is frozen."""
    record = load_json(Mined, out / MINED) if (out / MINED).exists() else None
    refused = _standing_refusals(record) if record and record.options == options.digest else {}
    fixes, freezing = KeptFixes(out), options.to(FreezeOptions)
    with open_history(repository) as history:
        left = []
        for step in select_commits(history, options, options.folder or history.folder_of(repository)):
            name = _task_name(history.name, step)
            if name in in_use or step.id in refused or quick_refusal(step, freezing):
                continue
            if (out / name).exists() or not fixes.made_by(step, history):
                left.append(step)
        used = [each.commit for each in record.commits if each.task in in_use] if record else []
        older = history.ancestry(used)
    return left, [step for step in left if step.id not in older]


def select_commits(history: History, selection: MineOptions, folder: str) -> list[Step]:
    if selection.commits:
        commits = {commit.id: commit for commit in map(history.commit, selection.commits)}
        return [
            Step(c.id, len(c.parents), c.message.partition("\n")[0], int(c.date[:4]), ())
            for c in commits.values()
        ]
    revisions = selection.revisions or ["HEAD"]
    for revision in revisions:
        for end in filter(None, revision.removeprefix("^").split("..")):
            history.commit(end)
    steps = history.walk(revisions, folder)
    if steps and selection.test is None:
        paths = [path for path in history.listing(steps[0].id) if not folder or path.startswith(f"{folder}/")]
        if unknown := unknown_language(paths):
            raise BadInput(unknown)
    return steps


@contextlib.contextmanager
def _opened(out: Path, name: str, options: MineOptions) -> Iterator[Mined]:
    if not out.is_dir() or (not (out / MINED).exists() and set(os.listdir(out)) - {_LOCK}):
        require_new(out)
    out.mkdir(parents=True, exist_ok=True)
    if (lock := try_lock(out / _LOCK)) is None:
        raise BadInput(f"Another `replay mine` is writing to {out}.")
    try:
        digest = options.digest
        record = (
            load_json(Mined, out / MINED)
            if (out / MINED).exists()
            else Mined(repository=name, options=digest)
        )
        if record.repository != name:
            raise BadInput(f"{out} holds the tasks of {record.repository}. Name another folder for {name}.")
        if record.options != digest:
            record.options, record.commits = digest, [each for each in record.commits if each.task]
        write_atomic(out / MINED, dump_json(record))
        yield record
    finally:
        os.close(lock)


class _Miner:
    def __init__(
        self,
        repository: Path,
        out: Path,
        options: MineOptions,
        record: Mined,
        history: History,
        fixes: KeptFixes,
        observer: Observer,
        on_step: Callable[[Step, str], None],
    ) -> None:
        self.reached: list[MinedCommit] = []
        self._repository, self._history = repository, history
        self._out, self._record, self._fixes = out, record, fixes
        self._selection, self._options = options, options.to(FreezeOptions, jobs=1)
        self._observer, self._on_step = observer, on_step
        self._preset = Preset(neighbours=Neighbours())
        self._results: dict[str, MinedCommit] = {}
        self._doubtful: set[str] = set()
        """Commits whose tasks may give way. One that an earlier call kept never does: it may be in use."""
        self._claimed: set[str] = set()
        """The tasks of earlier calls that are in use, or that this walk has reached."""
        self._new: dict[str, Step] = {}
        """The commits that this call has set out to make a task of, in that order, by the task's name."""
        self._tried: list[MinedCommit] = []
        self._kept = self._running = self._done = self._total = self._limit = self._spare = 0
        self._jobs = options.jobs or default_jobs()
        self._ended, self._next_save = anyio.Event(), 0.0

    async def work_through(self, steps: list[Step], in_use: Collection[str], spare: int | None) -> None:
        earlier = {} if self._selection.retry else _standing_refusals(self._record)
        refused = await run_sync(
            lambda: {step.id: found for step in steps if (found := quick_refusal(step, self._options))}
        )
        self._claimed.update(in_use)
        self._total, self._limit = len(steps) - len(refused), self._selection.limit or len(steps)
        self._spare = spare or max(_LEAST_SPARE, self._limit // 4)
        frozen = {step.id for step in steps if step.id not in refused and self._folder(step).exists()}
        ordered = likeliest_first(steps, self._history, {*refused, *earlier}, frozen)
        self._observer(0, self._total, None, None)
        try:
            async with anyio.create_task_group() as group:
                for step in ordered:
                    # No trial starts that the limit might not need, so the same commits are kept every time.
                    while self._running and (self._running >= self._jobs or self._running >= self._wanted):
                        await self._ended.wait()
                    if self._wanted <= 0:
                        break
                    if step.id in refused:
                        self._results[step.id] = refused[step.id]
                    elif known := self._kept_already(step) or earlier.get(step.id) or self._known_copy(step):
                        self._add_result(known, fresh=False)
                    else:
                        self._running += 1
                        self._new[self._folder(step).name] = step
                        group.start_soon(self._try, step)
        except BaseExceptionGroup as errors:
            raise sole_cause(errors) from None
        finally:
            self._set_aside(steps)
            self.reached = [self._results[step.id] for step in steps if step.id in self._results]
            self._save()

    @property
    def _wanted(self) -> int:
        """How many more tasks are needed at the least."""
        return self._limit + min(len(self._doubtful), self._spare) - self._kept

    def _seconds_left(self) -> float | None:
        """An estimate from this call's trials, once one of them has given a task."""
        if not (kept := sum(each.status == "kept" for each in self._tried)):
            return None
        trials = min(self._wanted * len(self._tried) / kept, self._total - self._done)
        seconds = sum(each.seconds or 0 for each in self._tried) / len(self._tried)
        return seconds * max(1, trials / self._jobs) if trials > 0 else None

    def _set_aside(self, steps: list[Step]) -> None:
        """Take out the tasks past the limit: those with most concerns, and of those the oldest."""
        doubtful = [step for step in reversed(steps) if step.id in self._doubtful]
        doubtful.sort(key=lambda step: -len(self._results[step.id].concerns))
        for step in doubtful[: max(0, self._kept - self._limit)]:
            concerns, folder = self._results[step.id].concerns, self._folder(step)
            (self._out / _SET_ASIDE).mkdir(exist_ok=True)
            folder.rename(self._out / _SET_ASIDE / folder.name)
            message = f"It has {', '.join(concerns)}, and gave way to a better task."
            self._results[step.id] = _refused(step, "doubtful", message).model_copy(
                update={"concerns": concerns}
            )

    def _folder(self, step: Step) -> Path:
        return self._out / _task_name(self._record.repository, step)

    def _known_copy(self, step: Step) -> MinedCommit | None:
        """A refusal, if the commit's diff shows that a kept task has its fix."""
        original = self._fixes.made_by(step, self._history)
        return _same_fix(step, original) if original else None

    def _settle_copies(self, step: Step) -> MinedCommit | None:
        """A refusal, if this commit's task must give way to another of its fix. Those that give way to it are removed.

        A task of an earlier call stays, and of two new ones the first in the walk, whichever was frozen sooner.
        """
        name, order = self._folder(step).name, list(self._new)
        self._fixes.add(name)
        copies = self._fixes.copies_of(name)
        if name not in self._new:
            if original := next((each for each in copies if each in self._claimed), None):
                return _same_fix(step, original)
            self._claimed.add(name)
            return None
        for other in copies:
            if other not in self._new or order.index(other) < order.index(name):
                self._discard(name)
                return _same_fix(step, other)
        for other in copies:
            self._discard(other)
            self._results[self._new[other].id] = _same_fix(self._new[other], name)
            self._kept -= 1
        return None

    def _discard(self, name: str) -> None:
        self._fixes.forget(name)
        self._doubtful.discard(self._new[name].id)
        remove(self._out / name)

    def _kept_already(self, step: Step) -> MinedCommit | None:
        """The result for a commit whose task folder exists. The folder counts, whatever was recorded."""
        folder = self._folder(step)
        if not folder.exists():
            if not (aside := self._out / _SET_ASIDE / folder.name).exists():
                return None
            aside.rename(folder)
            self._new[folder.name] = step
        task = read_task(folder)
        if task.spec.source.commit != step.id:
            return _refused(step, "name-taken", f"{folder.name} is the task of another commit.")
        if copy := self._settle_copies(step):
            return copy
        required, review = task.required(), task.spec.review or Fairness()
        if folder.name in self._new and is_unfair(review.standing):
            self._doubtful.add(step.id)
        return MinedCommit(
            commit=step.id,
            subject=step.subject,
            status="kept",
            task=folder.name,
            fail_to_pass=len(required.fail_to_pass),
            pass_to_pass=len(required.pass_to_pass),
            concerns=review.standing,
            mended=bool(review.added),
            writer_failed=bool(review.writing and review.writing.failure),
        )

    async def _freeze(self, step: Step) -> None:
        progress = functools.partial(self._on_step, step)
        arguments = self._repository, step.id, self._folder(step), self._options, progress, self._preset
        try:
            await freeze(*arguments)
        except Refused as refusal:
            if refusal.code != "index-unreachable":
                raise
            progress("Trying again, since the package index did not answer")
            await freeze(*arguments)

    async def _try(self, step: Step) -> None:
        started = time.monotonic()
        try:
            await self._freeze(step)
            result = self._kept_already(step)
            assert result is not None
        except Refused as refusal:
            result = _refused(step, refusal.code, refusal.message)
        except PatchError as error:
            result = _refused(step, "unpatchable", str(error))
        except Stop as stop:
            if stop.code != "fixture-mismatch":
                raise  # Any other stop is the machine's, and would meet every commit.
            result = _refused(step, stop.code, stop.message)
        result.seconds = round(time.monotonic() - started, 1)
        self._running -= 1
        self._add_result(result, fresh=True)
        if time.monotonic() >= self._next_save:
            self._save()
        ended, self._ended = self._ended, anyio.Event()
        ended.set()

    def _add_result(self, result: MinedCommit, *, fresh: bool) -> None:
        self._results[result.commit] = result
        self._kept += result.status == "kept"
        self._done += 1
        if fresh:
            self._tried.append(result)
        self._observer(self._done, self._total, result if fresh else None, self._seconds_left())

    def _save(self) -> None:
        """The record grows with the history, so it is written the less often the longer that takes."""
        started = time.monotonic()
        commits = {each.commit: each for each in self._record.commits} | self._results
        self._record.commits = list(commits.values())
        write_atomic(self._out / MINED, dump_json(self._record))
        self._next_save = started + 100 * (time.monotonic() - started)


def _task_name(repository: str, step: Step) -> str:
    return f"{repository}-{step.id[:8]}"


def _standing_refusals(record: Mined) -> dict[str, MinedCommit]:
    """The recorded refusals that another try would meet again, by commit."""
    return {
        each.commit: each
        for each in record.commits
        if not (each.task or each.code == "doubtful" or each.code in MACHINE_FAULTS)
    }


def quick_refusal(step: Step, options: FreezeOptions) -> MinedCommit | None:
    """A refusal that the changed paths alone decide."""
    try:
        if step.changes:
            refuse_by_names(step.paths, options)
    except Refused as refusal:
        return _refused(step, refusal.code, refusal.message)
    return None


def _same_fix(step: Step, original: str) -> MinedCommit:
    return _refused(step, SAME_FIX, f"It has the same fix as the task {original}.")


def _refused(step: Step, code: str, message: str) -> MinedCommit:
    return MinedCommit(
        commit=step.id, subject=step.subject, status="refused", code=code, message=printable(message)
    )
