"""A mistake gets one line that says what to do."""

import pytest

from harness.base.extras import require
from harness.errors import BadInput


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("comprae results --by tag", "no command 'comprae'. Did you mean compare?"),
        ("xyzzy", "no command 'xyzzy'. See `replay --help`."),
        ("--analyzer far10 far15", "'far15' has no flag"),
        ("fit --max-splits 10%", "Did you mean --max-split? See `replay fit --help`."),
    ],
)
def test_a_mistyped_command_gets_one_useful_line(replay, line, advice):
    refused = replay(*line.split())
    assert (refused.code, refused.err.count("\n")) == (2, 1)
    assert advice in refused.err


def test_a_missing_extra_is_installed_by_its_packages_so_no_clone_is_needed():
    with pytest.raises(BadInput, match=r"\[synth\].* pip install .*'piper-tts>=[\d.]+'$") as refusal:
        require("not_installed", "synth")
    assert "pytest" not in str(refusal.value)
