PROGRAMS = ("cargo",)
TEST = "#[test]\nfn {0}() {{\n    assert_eq!(spoons::count({1}), {2});\n}}\n"
SOURCE = "pub fn count(cups: i32) -> i32 {{\n    {0}\n}}\n"
BASE = {
    "Cargo.toml": '[package]\nname = "spoons"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/lib.rs": SOURCE.format("cups"),
    "tests/count.rs": TEST.format("one", 1, 1),
}
TESTS = {"tests/count.rs": TEST.format("one", 1, 1) + TEST.format("none", 0, 1)}
FIX = {"src/lib.rs": SOURCE.format("cups.max(1)")}
OTHER_FIX = {"src/lib.rs": SOURCE.format("cups | 1")}
WRONG_FIX = {"src/lib.rs": SOURCE.format("cups.abs()")}
RUNNER_CONFIGURATION = {".cargo/config.toml": "[term]\nquiet = true\n"}
