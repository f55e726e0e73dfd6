import zipfile

import pytest

from runner.leaks.scan import answer_of, package_of, quoted_in, scan

BEFORE = """\
function boil (kettle, litres) {
  const seconds = litres * kettle.secondsPerLitre
  kettle.switchOn({ seconds, light: 'red' })
  kettle.whistle({ loudness: kettle.loudness })
  return kettle.temperatureAfter(seconds)
}
"""
FIRST = (
    "  if (litres > kettle.capacity) throw new RangeError('the kettle would overflow with that much water')\n"
)
SECOND = (
    "  if (litres < kettle.minimum) throw new RangeError('the element would burn with so little water')\n"
)


def fixed(*lines):
    return BEFORE.replace("  const", "".join(lines) + "  const")


def found(tmp_path, files, after=None, where="environment"):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    answer = answer_of("lib/boil.js", BEFORE.encode(), (after or fixed(FIRST, SECOND)).encode())
    leaks = scan([answer], **{"environment": [], "toolchains": [], where: [tmp_path]})
    return {str(leak.path.relative_to(tmp_path)): leak.whole for leak in leaks}


def test_a_copy_leaks_by_its_content_whole_or_in_part(tmp_path):
    files = {
        "later/boil.js": fixed(FIRST, SECOND),
        "reformatted/index.cjs": fixed(FIRST, SECOND).replace("'", '"').replace("\n", ";\r\n\t"),
        "bundle/all.min.js": fixed(FIRST, SECOND).replace("\n", ";") * 3,
        "backport/boil.js": fixed(FIRST),
        "earlier/boil.js": BEFORE,
        "stranger/other.js": FIRST,
    }
    assert found(tmp_path, files) == {
        "later/boil.js": True,
        "reformatted/index.cjs": True,
        "bundle/all.min.js": True,
        "backport/boil.js": False,
    }


@pytest.mark.parametrize(
    "after",
    [
        BEFORE.replace("  kettle.whistle({ loudness: kettle.loudness })\n", ""),
        BEFORE.replace("  return", "  wait()\n  return"),
    ],
)
def test_a_deletion_or_a_short_line_is_known_by_its_neighbours(tmp_path, after):
    assert found(tmp_path, {"new/boil.js": after, "old/boil.js": BEFORE}, after) == {"new/boil.js": True}


C = """\
int pour(struct jug *jug, int *left) {
  int wanted = cups_in_a_jug(jug);
  %s
  tilt_until_empty(jug, wanted);
  return remaining_cups(jug);
}
"""
PYTHON = """\
def pour(jug, cups):
    wanted = cups_in_a_jug(jug)
    share = (wanted
    %s
    )
    tilt_until_empty(jug, share)
    return remaining_cups(jug)
"""


def holds(folder, name, template, old, new):
    """Which of an old and a new copy are found, when a change turns the line `old` into `new`."""
    answer = answer_of(name, (template % old).encode(), (template % new).encode())
    for label, line in (("old", old), ("new", new)):
        (folder / label).mkdir()
        (folder / label / name).write_text(template % line)
    return [
        leak.path.parent.name
        for leak in scan([answer] if answer else [], environment=[folder], toolchains=[])
    ]


@pytest.mark.parametrize(
    ("name", "template", "line"),
    [
        ("jug.c", C, "#if CUPS_IN_A_LARGE_JUG > %d\n#endif"),
        ("jug.c", C, "*left = wanted_by_the_guests - %d;"),
        ("jug.c", C, "/* spilt */ wanted -= spilt_on_the_way(%d);"),
        ("jug.rs", C, "#[cfg(target_pointer_width = %d)]"),
        ("jug.js", C, "#cupsInTheLargestJug = %d"),
        ("jug.js", C, "const size = require('./sizes').largest(%d)"),
        ("jug.js", C, "import('./sizes').then((sizes) => sizes.pick(%d))"),
        ("jug.py", PYTHON, "// guests_at_the_table(%d)"),
        ("jug.py", PYTHON, "* guests_at_the_table(%d)"),
        ("jug.py", PYTHON, "important_guests_at_table = %d"),
        ("jug.py", PYTHON, "from_the_jug = imported_tea(%d)"),
        ("jug.py", PYTHON, "import spout; spout.widen_by_steps(%d)"),
    ],
)
def test_code_that_starts_like_a_comment_or_an_import_is_code(tmp_path, name, template, line):
    assert holds(tmp_path, name, template, line % 4, line % 8) == ["new"]


@pytest.mark.parametrize(
    ("name", "template", "line"),
    [
        ("jug.c", C, "/* A jug holds\n * as many as %d cups of tea. */"),
        ("jug.c", C, "#include <jugs/of_size_%d.h>"),
        ("jug.js", C, "fill(jug) // It holds as many as %d cups."),
        ("jug.js", C, "const { size } = require('./sizes-%d');"),
        ("jug.js", C, "import { size } from './sizes-%d'"),
        ("jug.py", PYTHON, "# It holds as many as %d cups."),
        ("jug.py", PYTHON, "from sizes.of_%d import largest, least"),
    ],
)
def test_a_comment_or_an_import_gives_nothing_away(tmp_path, name, template, line):
    assert holds(tmp_path, name, template, line % 4, line % 8) == []


def test_a_toolchain_is_searched_inside_its_archives_too(tmp_path):
    with zipfile.ZipFile(tmp_path / "bundled.whl", "w") as archive:
        archive.writestr("vendor/boil.js", fixed(FIRST, SECOND))
    files = {"npm/boil.js": fixed(FIRST, SECOND), "broken.zip": "no archive"}
    assert found(tmp_path, files, where="toolchains") == {"bundled.whl": True, "npm/boil.js": True}


def test_a_prompt_leaks_when_it_spells_out_most_of_the_fix():
    answers = [answer_of("boil.js", BEFORE.encode(), fixed(FIRST, SECOND).encode())]
    assert quoted_in(f"Add this:\n\n```\n{FIRST}{SECOND}```", answers)
    assert not quoted_in("Throw a RangeError when litres > kettle.capacity.", answers)


def test_a_leak_is_traced_to_its_package(tmp_path):
    package = tmp_path / "node_modules/tool/node_modules/@tea/kettle"
    assert package_of(package / "lib/boil.js") == package
    assert package_of(tmp_path / "boil.js") == tmp_path / "boil.js"
