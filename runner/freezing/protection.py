"""What a task protects, and how far a patch may follow the real commit into that."""

import os
import posixpath
import shlex
from collections.abc import Collection, Sequence

from runner.ecosystems import ECOSYSTEMS, ecosystem_of
from runner.ecosystems.imports import Imports, roles_of
from runner.ecosystems.patterns import PROTECTED_PATTERNS
from runner.ecosystems.project import Project
from runner.formats.task import Scope
from runner.formats.task_options import FreezeOptions
from runner.formats.text import fold
from runner.freezing.misnamed import top_folders
from runner.freezing.options import Commands
from runner.freezing.split import Split
from runner.git.plumbing import Changes
from runner.scoring.manifests import WHOLE_FILE, edit_between
from runner.scoring.scope import ScopeRules, compile_patterns, literal_pattern
from runner.workspaces.bases import Base
from runner.workspaces.edits import ignore_rules


def default_scope(
    options: FreezeOptions, commands: Commands, base: Base, split: Split, tree: Project
) -> Scope:
    """It protects each script or build file that the test command runs, and all that the test runner loads."""
    is_test, project = compile_patterns(split.patterns).match_file, tree.within(commands.subdir)
    words = _words(commands.test)
    called = [word for each in ECOSYSTEMS for word in _words(each.roles.scripts_called(project, words))]
    paths = (os.path.normpath(os.path.join(commands.subdir, word)) for word in words)
    scripts = [f"/{path}" for path in paths if base.read(path) and not (is_test(path) or _is_compiled(path))]
    built_by = [name for word in words for each in ECOSYSTEMS for name in each.build_files.get(word, ())]
    protect = [*PROTECTED_PATTERNS, *scripts, *built_by]
    named = [path for each in ECOSYSTEMS for path in each.roles.loaded_by_runner(project, [*words, *called])]
    loaded = _with_their_own_imports(
        {posixpath.normpath(posixpath.join(commands.subdir, path)) for path in named},
        Imports(tree),
        set(filter(is_test, tree.paths)),
        list(filter(ecosystem_of, split.fix)),
    )
    # The prompt names what is protected, so a file that only the commit brings stays out.
    loaded = {path for path in loaded if path in base and not is_test(path)}
    loaded.update(
        [other for path in loaded for other in roles_of(path).stand_ins(path) if other not in tree.paths]
    )
    covered = compile_patterns(protect).match_file
    protect += sorted(literal_pattern(path) for path in loaded if not covered(path))
    return Scope(
        allow=list(options.allow),
        protect=list(dict.fromkeys([*protect, *options.protect])),
        tests=split.patterns,
    )


def make_exceptions(scope: Scope, base: Base, fix: Changes, commit: Changes, given: Sequence[str]) -> None:
    """Open to a patch what the reference `fix` needs, and the edits that the whole `commit` made to protected files.

    What the user `given` protects stays closed, unless the fix needs it.
    """
    rules, ignored = ScopeRules(scope, base), ignore_rules(base)
    is_given = compile_patterns(map(fold, given)).match_file
    for path in sorted(filter(rules.is_protected, commit)):
        edit = edit_between(path, base.read(path), commit[path])
        # No patch could match a needed file of code byte for byte, so that is open to any edit.
        if (WHOLE_FILE not in edit) if path in fix else (edit and not is_given(fold(path))):
            scope.edits[path] = edit
    scope.exempt = sorted(
        path for path in fix if rules.is_protected(path) or (path not in base and ignored(path))
    )


def _with_their_own_imports(
    loaded: set[str], imports: Imports, tests: Collection[str], fix: Collection[str]
) -> set[str]:
    """Add what these files import for the runner's sake. They may also import the product, which stays open."""

    def hooks(path: str) -> bool:
        return roles_of(path).hooks_into_runner(imports.tree.text(path))

    if not any(map(hooks, fix)):  # Otherwise the product itself is a tool for tests.
        loaded = imports.reached(loaded, lambda path: path in tests or hooks(path))
    if not (plugins := {path for path in loaded if path not in tests and imports.of(path)}):
        return loaded
    homes = top_folders(fix)
    used = imports.reached({*fix, *imports.entry_points(), *tests} - loaded, lambda path: path not in loaded)
    return loaded | imports.reached(
        plugins, lambda path: path not in used and not top_folders([path]) & homes
    )


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def _is_compiled(path: str) -> bool:
    return any(each.compiled and path.endswith(each.suffixes) for each in ECOSYSTEMS)
