PROGRAMS = ("node", "npm")
TEST = """const count = require("../count.js");
require("node:test")("{0}", () => require("node:assert").equal(count({1}), {2}));
"""
BASE = {
    "package.json": '{"name": "spoons", "scripts": {"test": "node --test"}}\n',
    "count.js": "module.exports = (cups) => cups;\n",
    "test/one.test.js": TEST.format("one", 1, 1),
}
TESTS = {"test/none.test.js": TEST.format("none", 0, 1)}
FIX = {"count.js": "module.exports = (cups) => Math.max(cups, 1);\n"}
OTHER_FIX = {"count.js": "module.exports = (cups) => cups || 1;\n"}
WRONG_FIX = {"count.js": "module.exports = (cups) => Math.abs(cups);\n"}
RUNNER_CONFIGURATION = {".npmrc": "node-options=--no-warnings\n"}
