"""The command reference in docs/, from the commands' own help. Run this file to rewrite it."""

from pathlib import Path

import click

from mnistnn.cli.group import COMMANDS, cli

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
MARK = "<!-- The rest of this page is written by `make reference`. -->\n"


def expected_page():
    top = click.Context(cli, info_name="mnistnn", terminal_width=100, **cli.context_settings)
    sections = []
    for name in COMMANDS:
        context = click.Context(cli.get_command(top, name), parent=top, info_name=name)
        sections.append(f"\n## {name}\n\n```\n{context.get_help()}\n```\n")
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(expected_page(), encoding="utf-8")
