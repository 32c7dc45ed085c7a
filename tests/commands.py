"""Runs `replay` as a user would, and reads what it left."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

from harness.cli.main import main


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def runs(self):
        assert self.code == 0, self.err
        return json.loads(self.out)["runs"]


def run_command(capsys, *arguments):
    code = main([str(argument) for argument in arguments])
    return Finished(code, *capsys.readouterr())


def silence_rows(folder):
    with (Path(folder) / "silences.csv").open(newline="") as file:
        return list(csv.DictReader(file))
