"""The tutorial, followed as written on fewer calls."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.cli.test_docs import ROOT, nodes

CALLS = 5


def test_the_tutorials_commands_run_from_calls_to_a_passed_gate(tmp_path):
    site = tmp_path / "site"
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(site)]),
        # The wheel goes into a folder of the test's own, and nothing is downloaded.
        "PIP_TARGET": str(site),
        "PIP_NO_DEPS": "1",
        "PIP_NO_INDEX": "1",
    }
    shell = {"shell": True, "cwd": tmp_path, "env": environment, "text": True}
    shell |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def run(line):
        done = subprocess.run(line, **shell)
        assert done.returncode == 0, f"{line}\n{done.stdout}"
        return done.stdout

    def open_and_close(line):
        with subprocess.Popen(f"exec {line} --no-open", **shell) as review:
            opened = any("http://127.0.0.1:" in said for said in review.stdout)
            review.send_signal(signal.SIGTERM)
        assert opened

    printed = ""
    for block in nodes(ROOT / "docs/tutorial.md", "fence"):
        if named := re.match(r"# (\S+\.(?:py|toml))\n", block.content):
            (tmp_path / named[1]).write_text(block.content)
        elif block.info == "python":
            (tmp_path / "snippet.py").write_text(block.content)
            run("python snippet.py")
        elif block.info == "sh":
            for line in block.content.splitlines():
                if "make_calls.py" in line:
                    run(f"{line.replace('docs/', f'{ROOT}/docs/')} {CALLS}")
                elif line.startswith("replay review"):
                    open_and_close(line)
                elif "--upgrade" not in line:
                    printed = run(line)

    assert (tmp_path / "report.html").stat().st_size > 1e6
    assert re.search(r"\b0 of \d+ silences ended differently|No silence ended differently", printed), printed
