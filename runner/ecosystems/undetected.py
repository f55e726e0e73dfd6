"""Languages whose files the runner knows, but whose commands the user must give."""

from runner.ecosystems.base import Ecosystem


class Undetected(Ecosystem):
    def __init__(self, *suffixes: str, **facts: object) -> None:
        """`facts` are attributes of `Ecosystem`."""
        vars(self).update(facts, suffixes=suffixes)


_MAKE = {"make": ("GNUmakefile", "Makefile", "makefile"), "cmake": ("CMakeLists.txt",)}
_GO = {"go": ("go.mod", "go.work")}
_CARGO = {"cargo": ("Cargo.toml", "build.rs", ".cargo/")}

UNDETECTED = (
    Undetected(
        ".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", compiled=True, build_files=_MAKE, libraries=("include",)
    ),
    Undetected(".go", compiled=True, build_files=_GO, dependency_files=(r"go\.(mod|sum)",)),
    Undetected(".rs", compiled=True, build_files=_CARGO, dependency_files=(r"Cargo\.(toml|lock)",)),
    Undetected(".java", compiled=True, build_files={"mvn": ("pom.xml", ".mvn/")}),
    *(Undetected(suffix, compiled=True, libraries=()) for suffix in (".kt", ".swift", ".zig")),
    *map(Undetected, (".rb", ".pm", ".php", ".lua")),
)
