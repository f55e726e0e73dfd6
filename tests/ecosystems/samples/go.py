PROGRAMS = ("go",)
TEST = """package spoons

import "testing"

func Test{0}(t *testing.T) {{
	if Count({1}) != {2} {{
		t.Error("wrong")
	}}
}}
"""
SOURCE = "package spoons\n\nfunc Count(cups int) int {{\n\t{0}\n}}\n"
BASE = {
    "go.mod": "module example.test/spoons\n\ngo 1.18\n",
    "count.go": SOURCE.format("return cups"),
    "one_test.go": TEST.format("One", 1, 1),
}
TESTS = {"none_test.go": TEST.format("None", 0, 1)}
FIX = {"count.go": SOURCE.format("if cups < 1 {\n\t\treturn 1\n\t}\n\treturn cups")}
OTHER_FIX = {"count.go": SOURCE.format("return cups | 1")}
WRONG_FIX = {"count.go": SOURCE.format("return cups * cups")}
RUNNER_CONFIGURATION = {"go.work": "go 1.18\n\nuse .\n"}
