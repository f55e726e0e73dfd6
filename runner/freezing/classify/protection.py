"""What a task protects, and how far a patch may follow the real commit into that."""

import os
import posixpath
import shlex
from collections.abc import Collection, Sequence

from runner.ecosystems import (
    build_files,
    ecosystem_of,
    is_compiled,
    loaded_by_runner,
    roles_of,
    scripts_called,
    type_checker_of,
)
from runner.ecosystems.imports import Imports
from runner.ecosystems.patterns import PROTECTED_PATTERNS, STOCK_PATTERNS
from runner.ecosystems.project import Project
from runner.formats.task import Scope, TaskSpec, Tests
from runner.formats.task_options import FreezeOptions
from runner.formats.text import fold
from runner.freezing.classify.source_or_test import top_folders
from runner.freezing.classify.split import Split
from runner.freezing.commands import Commands
from runner.git.plumbing import Changes
from runner.scoring.manifests import WHOLE_FILE, edit_between
from runner.scoring.scope import ScopeRules, compile_patterns, literal_pattern
from runner.workspaces.bases import Base
from runner.workspaces.edits import ignore_rules


def default_scope(
    options: FreezeOptions, commands: Commands, base: Base, split: Split, tree: Project
) -> Scope:
    """The scope that protects the scripts and build files of the test command, and all that its runner loads."""
    is_test, project = compile_patterns(split.patterns).match_file, tree.within(commands.subdir)
    words = _words(commands.test)
    called = [word for script in scripts_called(project, words) for word in _words(script)]
    paths = (os.path.normpath(os.path.join(commands.subdir, word)) for word in words)
    scripts = [f"/{path}" for path in paths if base.read(path) and not (is_test(path) or is_compiled(path))]
    protect = [*PROTECTED_PATTERNS, *scripts, *build_files(words)]
    named = loaded_by_runner(project, [*words, *called])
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
    # A stock pattern that stands twice tells scoring that the user closed those files on purpose.
    own = [each for each in dict.fromkeys(options.protect) if each in STOCK_PATTERNS or each not in protect]
    return Scope(
        allow=list(options.allow),
        protect=[*dict.fromkeys(protect), *own],
        tests=split.patterns,
    )


def type_settings(tests: Tests) -> list[str]:
    """What a task must protect for the sake of its type check."""
    checkers = filter(None, map(type_checker_of, tests.type_checked))
    return sorted({pattern for checker in checkers for pattern in checker.settings})


def chosen_patterns(task: TaskSpec) -> list[str]:
    """The patterns that a task protects besides the stock ones, which freezing it again would add by itself."""
    patterns = list(task.scope.protect)
    for stock in {*PROTECTED_PATTERNS, *build_files(_words(task.tests.command)), *type_settings(task.tests)}:
        if stock in patterns:
            patterns.remove(stock)
    return patterns


def allowed_edits(
    scope: Scope, base: Base, fix: Changes, commit: Changes, user_patterns: Sequence[str]
) -> dict[str, dict[str, str]]:
    """How the real commit edited each protected file, which a patch may then do too.

    A file that the user protects gets no such edit, unless the reference needs it.
    """
    by_user = compile_patterns(map(fold, user_patterns)).match_file
    edits = {}
    for path in sorted(filter(ScopeRules(scope, base).is_protected, commit)):
        edit = edit_between(path, base.read(path), commit[path])
        if path in fix:
            # No patch could match a needed file of code byte for byte, so that is open to any edit.
            if WHOLE_FILE not in edit:
                edits[path] = edit
        elif edit and not by_user(fold(path)):
            edits[path] = edit
    return edits


def exempt_paths(scope: Scope, base: Base, fix: Changes) -> list[str]:
    """The paths of the reference that are protected, or new and ignored by Git, and must be open all the same."""
    rules, ignored = ScopeRules(scope, base), ignore_rules(base)
    return sorted(path for path in fix if rules.is_protected(path) or (path not in base and ignored(path)))


def _with_their_own_imports(
    loaded: set[str], imports: Imports, tests: Collection[str], fix: Collection[str]
) -> set[str]:
    """The loaded files, with what they import for the runner's sake. The product stays open if they import it."""

    def hooks(path: str) -> bool:
        return roles_of(path).hooks_into_runner(path, imports.tree.text(path))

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
