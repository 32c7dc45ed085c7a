"""The manual's links lead somewhere, and its commands are ones that `replay` takes."""

import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from harness.cli.main import build_app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def nodes(page, *kinds):
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [node for node in SyntaxTreeNode(tokens).walk() if node.type in kinds]


def anchors(page):
    """As GitHub makes them."""
    titles = (heading.children[0].content for heading in nodes(page, "heading"))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def commands(page):
    """Whole lines of code blocks, and inline code that shows a flag with its value."""
    for node in nodes(page, "fence", "code_inline"):
        if node.type == "code_inline" and not re.search(r" --[\w-]+ [^-]", node.content):
            continue
        for line in node.content.replace("\\\n", " ").splitlines():
            if found := re.search(r"(?:^|&& )(?:\S+/bin/)?replay( .*|$)", line):
                yield shlex.split(re.split(r" (?:>|\||&&) ", found[1])[0], comments=True)


@each_page
def test_every_link_and_anchor_resolves(page):
    broken = []
    for node in nodes(page, "link", "image"):
        link = urlsplit(node.attrs.get("href") or node.attrs["src"])
        target = page.parent / link.path if link.path else page
        if not link.scheme and not (
            target.exists() and (not link.fragment or link.fragment in anchors(target))
        ):
            broken.append(link.geturl())
    assert broken == []


def test_every_replay_command_parses():
    app = build_app()
    lines = [(page.name, arguments) for page in PAGES for arguments in commands(page)]
    assert len(lines) > 40
    for name, arguments in lines:
        print(name, arguments)  # shown if the next line raises
        app.parse_args(arguments, print_error=False, exit_on_error=False)
