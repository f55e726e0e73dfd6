"""Which of a contract's files are instruction files, skills and MCP servers."""

import pytest

from runner.formats.contract import PlacedFile
from runner.gateway.placed_items import placed_items

SKILL = "---\nname: 'tidy-up'\ndescription: >\n  Tidies a drawer\n---\nTidies a drawer\n<!-- x -->\nFold `socks`.\n"


def items(texts):
    return placed_items({place: PlacedFile(text=text) for place, text in texts.items()})


@pytest.mark.parametrize("text", [SKILL, "\ufeff" + SKILL.replace("\n", "\r\n")])
def test_a_skill_is_one_item_with_its_other_files_and_is_known_by_its_body(text):
    (skill,) = items({"a/skills/tidy/SKILL.md": text, "a/skills/tidy/notes.md": "More."})
    assert (skill.use.title, skill.description, skill.lines) == (
        "skill tidy-up",
        " Tidies a drawer ",
        [" Fold socks "],
    )


def test_servers_are_read_from_each_agents_settings_unless_they_are_turned_off():
    found = items(
        {
            ".mcp.json": '{"mcpServers": {"a": {"command": "a"}, "off": {"command": "b", "disabled": true}}}',
            "opencode.jsonc": '{ // ours\n "mcp": {"b": {"url": "http://docs.invalid/*", /* far */ },}}',
            "~/.codex/config.toml": "[mcp_servers.c]\ncommand = 'c'\n[mcp_servers.a]\ncommand = 'a'\n",
            ".qwen/settings.json": '{"mcp": {"allowed": ["a"]}}',
            "broken.toml": "[",
            "EMPTY.md": "\n",
        }
    )
    assert [each.tool_prefix for each in found] == [" mcp a ", " b ", " mcp c "]
    assert found[1].settings == {"url": "http://docs.invalid/*"}
