"""The manual's links lead somewhere, its commands are ones that `replay` takes, and its figures are true."""

import json
import re
import runpy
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


def test_the_page_of_flags_is_what_the_commands_generate():
    generator = runpy.run_path(str(ROOT / "docs/reference/flags.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["flags_page"]()


def test_the_newcomers_path_is_short():
    pages = [ROOT / "README.md", ROOT / "docs/tutorial.md", ROOT / "docs/concepts.md"]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) < 3000


def committed(name):
    runs = json.loads((ROOT / f"results/reference/real/{name}.json").read_text())["runs"]
    return {run["name"]: run for run in runs}


def test_the_readmes_figures_are_those_of_the_committed_runs():
    interviews, calls, cost = map(committed, ("interviews", "calls", "cost"))
    rows = {
        "Pauses taken for a turn end": lambda name: f"{interviews[name]['split_rate']:.0%}",
        "Pauses talked over": lambda name: f"{interviews[name]['talk_over_rate']:.0%}",
        "Pauses that called the LLM": lambda name: f"{interviews[name]['generation_rate']:.0%}",
        "Median wait for the reply": lambda name: f"{interviews[name]['response_s']['p50']:.2f} s",
        "Mean wait for the reply": lambda name: f"{interviews[name]['response_s']['mean']:.2f} s",
    }
    (table,) = nodes(ROOT / "README.md", "table")
    heading, *body = (
        [cell.children[0].content.strip("`") for cell in row.children]
        for row in table.walk()
        if row.type == "tr"
    )
    assert body == [[label, *map(figure, heading[1:])] for label, figure in rows.items()]

    text = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    ours, stock = "far15+far15_gen30", "stock"
    assert {run["settings"]["stt_latency"] for run in (*interviews.values(), *calls.values())} == {0.3}
    assert (
        "{} turn ends and {} pauses".format(*map(interviews[ours].get, ("n_complete", "n_incomplete")))
        in text
    )
    assert f"{calls[ours]['split_rate']:.0%} of pauses, and stock {calls[stock]['split_rate']:.0%}" in text
    assert f"{cost[ours]['detector_share'] / cost[stock]['detector_share']:.2f} of stock's CPU" in text
