"""A patch may give a private helper the name that a hidden test's helper has."""

import pytest

from runner.ecosystems import without_clashes
from runner.ecosystems.project import Project
from support.needs import need
from support.tasks import frozen, judged


def renamed(base, patch, tests):
    def project(files):
        return Project(files, lambda path: files[path].encode())

    contents = without_clashes(project(base), project(base | patch | tests), list(patch))
    return {path: data.decode() for path, data in contents.items()}


GO_CODE = """package jar

type pair# struct{ limit int }

const (
	limit# = 3
	unshared = 4
)

var (
	slices# = map[int]int{limit#: 1}
)

func (j *Jar) full#() bool { return j.full#() && pair#{limit: limit#}.limit > 0 }
"""
GO_TEST = """package jar

import "slices"

type pair int

var other, limit = 1, 2

func (j Jar) full() {}

func (l Lid) unshared() {}
"""


def test_in_go_only_the_patchs_own_uses_of_a_shared_name_change():
    found = renamed({}, {"jar/jar.go": GO_CODE.replace("#", "")}, {"jar/jar_test.go": GO_TEST})
    assert found == {"jar/jar.go": GO_CODE.replace("#", "OfPatch")}


@pytest.mark.parametrize(
    ("base", "tests"),
    [
        ({"jar.go": "package jar\nfunc lid() {}\n"}, {"a_test.go": "package jar\nfunc lid() {}\n"}),
        ({}, {"a_test.go": "package jar_test\nfunc lid() {}\n"}),
        ({}, {"other/a_test.go": "package jar\nfunc lid() {}\n"}),
    ],
)
def test_in_go_a_name_stays_that_the_base_had_or_that_another_package_has(base, tests):
    assert not renamed(base, {"jar.go": "package jar\n\nfunc lid() {}\n"}, tests)


RUST = """use std::collections::{HashMap@, HashSet};

fn half#(n: u8) -> u8 { n.half() + other::half(n) + self::half#(n) }
fn spare#() -> HashMap#<u8, u8> { assert!(half#(2) > 0); HashMap#::new() }
fn shadowed() {}
pub fn offered() {}

impl Jar {
    fn len#(&self) -> usize { self.items.len() + self.len#() + Self::len#(self) }
}

#[cfg(test)]
use std::collections::HashMap;
#[cfg(test)]
fn half(n: u8) -> u8 { half(n) }
#[cfg(test)]
fn offered() {}
#[cfg(test)]
impl Jar { fn len(&self) {} }
#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_tools::*;
    fn shadowed() { spare() }
}
"""


def test_in_rust_only_the_codes_own_uses_of_a_shared_name_change():
    code = RUST.replace("#[", "%[")
    plain, wanted = (
        code.replace("#", "").replace("@", ""),
        code.replace("@", " as HashMap#").replace("#", "_of_patch"),
    )
    found = renamed({"src/test_tools.rs": "pub fn spare() {}"}, {"src/lib.rs": plain.replace("%", "#")}, {})
    assert found == {"src/lib.rs": wanted.replace("%", "#")}


@pytest.mark.slow
def test_a_rust_patch_keeps_its_helper_and_the_hidden_tests_keep_theirs(tmp_path):
    need("cargo")
    code = "pub fn lids(jars: u8) -> u8 {\n    %s\n}\n"
    tests = "#[cfg(test)]\nfn spare() -> u8 {\n    1\n}\n#[test]\nfn one_more() {\n    assert_eq!(lids(2), 2 + spare());\n}\n"  # noqa: E501
    base = {"Cargo.toml": '[package]\nname = "jars"\nversion = "1.0.0"\n', "src/lib.rs": code % "jars"}
    task = frozen(tmp_path, base, {"src/lib.rs": code % "jars + 1" + tests}, review=False)
    patched = code % "jars + spare()" + "fn spare() -> u8 {\n    %s\n}\n"
    assert judged(task, {"src/lib.rs": patched % "1"}).outcome == "accepted"
    assert judged(task, {"src/lib.rs": patched % "0"}).outcome == "rejected"
    reason = judged(task, {"src/lib.rs": patched % "one"}).gates["hidden"].reason
    assert "cannot find value `one` in this scope at src/lib.rs:" in reason
