"""How much disk a plan needs, roughly."""

import shutil
from pathlib import Path

from runner.formats import task as names
from runner.formats.base import Record
from runner.formats.sweep import CheckedPlan
from runner.host.cache import cache_limit
from runner.host.folders import cache_dir
from runner.sweeps.plans import model_url

_TREE_PER_ARCHIVE = 2
"""An unpacked tree has partly filled blocks, and a Git folder."""
_RUN_BYTES = 200_000
_RECORDING_BYTES = 2_000_000


class DiskNeed(Record):
    cache_bytes: int
    """For bases and trees, including those that the cache has already."""
    cache_fits: bool
    """If not, trees are evicted and filled again, which costs time."""
    cache_free_bytes: int
    runs_bytes: int
    runs_free_bytes: int


def disk_need(plan: CheckedPlan, out: Path, jobs: int) -> DiskNeed:
    archives = [Path(task.path, names.BASE) for task in plan.tasks]
    sizes = [_TREE_PER_ARCHIVE * path.stat().st_size for path in archives if path.is_file()]
    # A task has its base, and two trees for each of its attempts that run at once.
    at_once = min(jobs, len(plan.agents) * plan.attempts)
    wanted, in_use = sum(sizes) * (1 + 2 * at_once), 3 * jobs * max(sizes, default=0)
    runs_bytes = plan.planned * _RUN_BYTES
    runs_bytes += sum(plan.planned_for(a) * _RECORDING_BYTES for a in plan.agents if model_url(a.options))
    return DiskNeed(
        cache_bytes=min(wanted, max(cache_limit(), in_use)),
        cache_fits=wanted <= cache_limit(),
        cache_free_bytes=shutil.disk_usage(cache_dir()).free,
        runs_bytes=runs_bytes,
        runs_free_bytes=shutil.disk_usage(next(path for path in (out, *out.parents) if path.exists())).free,
    )
