"""Languages whose files the runner knows, but whose commands the user must give."""

from runner.ecosystems.base import Ecosystem


class Undetected(Ecosystem):
    def __init__(self, *suffixes: str, **facts: object) -> None:
        """`facts` are attributes of `Ecosystem`."""
        vars(self).update(facts, suffixes=suffixes)


_MAKE = {"make": ("GNUmakefile", "Makefile", "makefile"), "cmake": ("CMakeLists.txt",)}

UNDETECTED = (
    Undetected(
        ".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", compiled=True, build_files=_MAKE, libraries=("include",)
    ),
    Undetected(".java", compiled=True, build_files={"mvn": ("pom.xml", ".mvn/")}),
    *(Undetected(suffix, compiled=True, libraries=()) for suffix in (".kt", ".swift", ".zig")),
    *map(Undetected, (".rb", ".pm", ".php", ".lua")),
)
