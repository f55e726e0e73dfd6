"""The set-up command of a Python project, and how to mend it when it fails or its tests do."""

import datetime
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from runner.ecosystems.base import Failure, Setup
from runner.ecosystems.project import Project
from runner.ecosystems.python.extensions import (
    EDITABLE_SETUPTOOLS,
    build_requirements,
    declared_build_requirements,
    uses_setup_py,
)
from runner.ecosystems.python.interpreters import OWN_VERSION, is_oldest, released
from runner.ecosystems.python.missing import missing_packages
from runner.ecosystems.python.requirements import Needs, all_declared, name_of, project_name, sibling_projects

_BUILDING_SETUPTOOLS = "setuptools>=40.8"
"""The first with which uv can run a setup.py. An old interpreter brings an earlier one."""
_EARLIEST = {"setuptools": "2019-03-01", "wheel": "2019-03-01", "pytest": "2017-04-01", "py": "2017-04-01"}
"""The oldest dates at which these have what the runner needs of them."""
_LATER_DAYS = (365, 3 * 365)
_NEWER_SYNTAX = re.compile(
    r"SyntaxError: |No module named '(tomllib|zoneinfo|dataclasses|contextvars|graphlib)'|could not import 'tomllib'"
)
_OLD_PYTEST = re.compile(r"(no such option|unrecognized arguments): --continue-on-collection-errors")
_FAST_BUILD = 'CFLAGS="-O1 -g0"'


@dataclass(frozen=True)
class Install:
    """Every choice that makes one set-up command."""

    project: Project
    needs: Needs
    versions: tuple[str, ...]
    """The interpreter, and then those left to try."""
    as_of: str
    mode: Literal["editable", "copy", "none"]
    """How the project itself is installed."""
    locked: bool
    later: Mapping[str, str] = field(default_factory=dict)
    """The packages that have a later date than `as_of`."""
    wheels_only: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    unpinned: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    ignore_config: bool = False
    tried: frozenset[str] = frozenset()

    def setup(self) -> Setup:
        return _Mendable(self._command(), (f"python@{self.versions[0]}",), self.as_of, install=self)

    def _command(self) -> str:
        needs, project = self.needs, self.project
        wanted = sorted({*needs.requirements, *self.added})
        siblings = sibling_projects(project, [*needs.runtime, *wanted])
        words = [word for path in dict.fromkeys(needs.files) for word in ("-r", path)]
        words += [*wanted, *(word for folder in siblings for word in ("-e", f"./{folder}"))]
        extras, tools = sorted(set(needs.extras)), build_requirements(project)
        own = f".[{','.join(extras)}]" if extras else "."
        steps = [
            f'''printf '%s\\n' {shlex.join(names)} > "$TMPDIR/{kind}"'''
            for kind, names in self._lists.items()
        ]
        if self.mode == "none":
            steps.append(self._uv(*sorted(set(filter(name_of, needs.runtime)) - set(wanted)), *words))
        elif uses_setup_py(project) and (tools or "" < self.as_of < EDITABLE_SETUPTOOLS):
            # The build tools stay in the environment, so that a patch can be compiled with no network.
            # Such a setup.py may import any of the project's requirements, even to say what they are.
            first = (
                [*tools, *filter(name_of, needs.runtime), *self.added]
                if tools
                else declared_build_requirements(project)
            )
            steps.append(self._uv(_BUILDING_SETUPTOOLS if tools else "setuptools", "wheel", *first))
            manifest = "pyproject.toml" if "project" in project.toml("pyproject.toml") else "setup.py"
            # uv learns the name in a setup.py only by running it.
            name = manifest != "setup.py" and project_name(project)
            words = [*(f"--extra={each}" for each in extras), *words]
            isolation = f"--no-build-isolation-package={name}" if name else "--no-build-isolation"
            reading = [isolation, "-r", manifest] if tools else ["-r", manifest]
            steps.append(self._uv(*reading, *words))
            editable = "-e " if self.mode == "editable" else ""
            steps.append(
                f"{_FAST_BUILD} python -m pip install -q --no-deps --no-index --no-build-isolation {editable}."
            )
        elif self.mode == "editable" and not tools:
            steps.append(self._uv("-e", own, *words))
        else:
            steps.append(self._uv(own, *tools, *words))
        if is_oldest(self.versions[0]):
            steps.append('{ python -m compileall -qq "$VIRTUAL_ENV/lib" || true; }')
        return " && ".join(steps)

    @property
    def _lists(self) -> dict[str, tuple[str, ...]]:
        """The packages that uv takes only from a file, by its option."""
        return {
            kind: names
            for kind, names in (("excludes", self.excluded), ("overrides", self.unpinned))
            if names
        }

    def _uv(self, *words: str) -> str:
        later = {name: day for name, day in (_EARLIEST | dict(self.later)).items() if "" < self.as_of < day}
        options = [f"--exclude-newer-package={name}={day}" for name, day in later.items()]
        options += [f"--only-binary={name}" for name in self.wheels_only]
        if self.ignore_config:
            options.append("--no-config")
        files = ' -c "$REPLAY_LOCKED"' if self.locked else ""
        files += "".join(f' --{kind} "$TMPDIR/{kind}"' for kind in self._lists)
        return shlex.join(["uv", "pip", "install", *words, *options]) + files

    def after_setup_failed(self, output: str) -> "Install | None":
        output = re.sub(r"(?m)^\s*warning: .*\n", "", output)
        text, own = " ".join(output.split()), project_name(self.project)
        # An index that gives no dates offers nothing as of any date.
        if re.search(r"satisfying the requirement is v\S+\. Consider", text) and self.as_of:
            return replace(self, as_of="")
        if "Required uv version" in text and not self.ignore_config:
            return replace(self, ignore_config=True)
        if (
            re.search(r"does not satisfy Python|requires Python|requires a different Python", text)
            and self.versions[1:]
        ):
            return self.with_next_version()
        for name in filter(
            None, map(name_of, re.findall(r"`([\w.-]+)` was filtered by `exclude-newer", text))
        ):
            if (later := self._with_later(name)) and name != own:
                return later
        unbuilt = re.findall(r"Failed to (?:download and )?build `([\w.-]+)(==| @ (?!file:))", text)
        unbuilt += re.findall(r"Failed to download `([\w.-]+)( @ )", text)
        for name, how in ((name_of(name) or name, how) for name, how in unbuilt):
            if how == "==" and name not in self.wheels_only:
                return replace(self, wheels_only=(*self.wheels_only, name))
        absent = re.findall(r"Because ([\w.-]+) was not found|there are no versions of ([\w.-]+) ", text)
        lost = [
            *(name for name, _ in unbuilt),
            *map("".join, absent),
            *(n for n in self.wheels_only if n in text.lower()),
        ]
        if self.locked and lost:
            return replace(self, locked=False)
        if later := self._with_later_wheels(text):
            return later
        if names := [name for name in map(name_of, lost) if name and name not in (*self.excluded, own)]:
            return replace(self, excluded=(*self.excluded, names[0]))
        if missing := self._with_missing_modules(output):
            return missing
        if "editable" in text and "Failed to build" in text and self.mode == "editable":
            return replace(self, mode="copy")
        is_isolated = not (uses_setup_py(self.project) or build_requirements(self.project))
        failed = map(name_of, re.findall(r"Failed to build `([\w.-]+) @ file:", text))
        if is_isolated and self.mode != "none" and own and own in failed:
            # Many applications were never meant to be built. Their requirements are not at fault, and all stay.
            return replace(self, mode="none")
        return self._simpler()

    def after_tests_failed(self, failure: Failure) -> "Install | None":
        if _OLD_PYTEST.search(failure.output) and "pytest" not in self.unpinned:
            return replace(self, unpinned=(*self.unpinned, "pytest", "py"), locked=False)
        if missing := self._with_missing_modules(failure.output):
            return missing
        if _NEWER_SYNTAX.search(failure.output) and failure.severe and "version" not in self.tried:
            return self.with_next_version()
        plugin = re.search(
            r"fixture '\w+' not found|unrecognized arguments|Unknown config option", failure.output
        )
        if (failure.severe or plugin) and "everything" not in self.tried:
            present = set(map(name_of, (*self.needs.requirements, *self.needs.runtime, *self.added)))
            if more := [line for line in all_declared(self.project) if name_of(line) not in present]:
                return replace(self, added=(*self.added, *more), tried=self.tried | {"everything"})
        if failure.severe and "version" not in self.tried and not build_requirements(self.project):
            return self._with_version_of_the_time()
        return None

    def _with_version_of_the_time(self) -> "Install | None":
        """Another interpreter, for a failure that asks for no newer one: a commit's authors had none of the future."""
        day = self.project.date or "9999"
        others = sorted(self.versions[1:], key=lambda each: released(_minor(each)).isoformat() > day)
        return replace(self, versions=(self.versions[0], *others)).with_next_version()

    def with_next_version(self) -> "Install | None":
        if not self.versions[1:]:
            return None
        # An interpreter that is newer than the commit needs packages that know of it.
        first = released(_minor(self.versions[1])) + datetime.timedelta(days=30)
        as_of = self.as_of and max(self.as_of, first.isoformat())
        return replace(self, versions=self.versions[1:], as_of=as_of, tried=self.tried | {"version"})

    def _with_later(self, name: str) -> "Install | None":
        """Give one package a later date: by a year, by three, and then none."""
        start = datetime.date.fromisoformat(self.as_of)
        days = [*((start + datetime.timedelta(days=each)).isoformat() for each in _LATER_DAYS), "false"]
        day = next((each for each in days if each > (_EARLIEST | dict(self.later)).get(name, "")), None)
        return replace(self, later={**self.later, name: day}) if day else None

    def _with_later_wheels(self, text: str) -> "Install | None":
        """Look up to three years on for a package that has no wheel, as many had none for Apple silicon at first."""
        found = re.search(r"([\w.-]+)([=<>!~]\S*)? ha(?:s|ve) no usable wheels", text)
        name = name_of(found[1]) if found else None
        if not (found and name and self.as_of and name in self.wheels_only):
            return None
        later = self._with_later(name)
        if later is None or later.later[name] == "false":
            return None
        is_pinned = f"{found[1]}==" in found[0] and name not in self.unpinned
        return replace(later, unpinned=(*self.unpinned, name)) if is_pinned else later

    def _with_missing_modules(self, output: str) -> "Install | None":
        unwanted = (*self.excluded, project_name(self.project))
        found = missing_packages(self.project, output)
        new = [line for line in found if line not in self.added and name_of(line) not in unwanted]
        return replace(self, added=(*self.added, *new)) if new else None

    def _simpler(self) -> "Install | None":
        """This install with one demand given up, for a failure that has no plain cause."""
        bare = Needs(
            runtime=self.needs.runtime,
            requirements=[each for each in self.needs.requirements if name_of(each) == "pytest"],
        )
        names = tuple(filter(None, map(name_of, self.added)))
        steps: dict[str, Install | None] = {
            "added": replace(self, added=names),
            "lock": replace(self, locked=False),
            "needs": replace(self, needs=bare, added=()),
            "project": replace(self, mode="none"),
            "version": self._with_version_of_the_time(),
            "date": replace(
                self, as_of="", versions=(OWN_VERSION,) if OWN_VERSION in self.versions else self.versions
            ),
        }
        for name, step in steps.items():
            if name not in self.tried and step and step != self:
                return replace(step, tried=step.tried | {name})
        return None


def _minor(version: str) -> int:
    return int(version.split(".")[1])


@dataclass(frozen=True, kw_only=True)
class _Mendable(Setup):
    install: Install

    def after_failure(self, failure: Failure) -> Setup | None:
        if failure.stage == "runtime":
            other = self.install.with_next_version()
        elif failure.stage == "setup":
            other = self.install.after_setup_failed(failure.output)
        else:
            other = self.install.after_tests_failed(failure)
        return other.setup() if other else None

    def with_build_tools(self) -> Setup | None:
        install, project = self.install, self.install.project
        keeps_them = build_requirements(project) or (
            uses_setup_py(project) and "" < self.as_of < EDITABLE_SETUPTOOLS
        )
        if install.mode != "editable" or keeps_them:
            return None
        tools = declared_build_requirements(project) or ["setuptools"]
        # Back ends ask for these only when they make an editable install.
        extra = "wheel" if "setuptools" in map(name_of, tools) else "editables"
        return replace(install, added=(*install.added, *tools, extra)).setup()
