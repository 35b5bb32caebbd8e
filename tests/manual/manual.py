"""The manual's pages and the command's help, as text to take examples from."""

import re
from pathlib import Path

import typer

from monitor.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = {
    str(page.relative_to(ROOT)): page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}


def _commands(command, words=()):
    if not hasattr(command, "commands"):
        return {words: command}
    return {
        k: v for name, each in command.commands.items() for k, v in _commands(each, (*words, name)).items()
    }


COMMANDS = _commands(typer.main.get_command(app))


def blocks(page, *languages):
    return re.findall(rf"(?ms)^ *```(?:{'|'.join(languages)})\n(.*?)^ *```", page.read_text("utf-8"))


def example_in_help(name):
    return re.search(r"sysevent-monitor .*", COMMANDS[name].help.partition("Example")[2])[0]
