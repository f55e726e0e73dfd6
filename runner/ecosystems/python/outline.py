"""What a Python file imports and whether it defines tests, from its syntax tree."""

import re
from typing import NamedTuple

from runner.ecosystems.python.grammar import GRAMMAR
from runner.ecosystems.syntax import Import, remembered

_TEST_CLASS = re.compile(r"Test[A-Z]\w*|\w+\((\w+\.)*\w*TestCase\)")


class PythonOutline(NamedTuple):
    imports: tuple[Import, ...] = ()
    has_test_function: bool = False
    """Whether the name of a function or a method starts with `test`."""
    has_top_level_test: bool = False
    """Whether a function or a class at the top level is one that pytest or unittest would collect."""
    has_class_named_test: bool = False
    top_level_functions: tuple[str, ...] = ()

    def imports_at_top(self, *packages: str) -> bool:
        return any(each.is_top_level and each.module.partition(".")[0] in packages for each in self.imports)


@remembered
def outline_of(path: str, text: str) -> PythonOutline:
    """A file's outline, which is empty if it is past the parser's limits."""
    if (source := GRAMMAR.parse(text)) is None:
        return PythonOutline()
    definitions = source.definitions()
    functions = [each for each in definitions if each.kind == "function"]
    top_functions = [each.name for each in functions if each.is_top_level]
    top_classes = [each for each in definitions if each.kind == "type" and each.is_top_level]
    headings = (source.code[each.signature.start : each.signature.stop] for each in top_classes)
    return PythonOutline(
        imports=tuple(source.imports()),
        has_test_function=any(each.name.startswith("test") for each in functions),
        has_top_level_test=any(name.startswith("test_") for name in top_functions)
        or any(_TEST_CLASS.fullmatch("".join(heading.split())) for heading in headings),
        has_class_named_test=any("Test" in each.name for each in top_classes),
        top_level_functions=tuple(top_functions),
    )
