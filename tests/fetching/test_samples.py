from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenarios.ami.samples import AMI160, AmiSet, how_ami160_differs, parse_ami_set
from scenarios.errors import ScenarioError
from scenarios.silence import Silence


def rows(ends=511, pauses=4304):
    """The labels alternate. `t` is a row's position among those of its label."""
    both = [("complete", i) for i in range(ends)] + [("incomplete", i) for i in range(pauses)]
    both.sort(key=lambda row: row[1])
    return [Silence(f"{label}{i}", Path("a.wav"), i, label, gap_s=0.3) for label, i in both]


def test_ami160_takes_the_published_positions_with_turn_ends_first():
    sample = AMI160.choose(rows())
    assert [silence.is_turn_end for silence in sample] == [True] * 80 + [False] * 80
    ends, pauses = [s.t for s in sample[:80]], [s.t for s in sample[80:]]
    assert (ends[:5], sum(ends)) == ([283, 100, 37, 46, 401], 19_830)
    assert (pauses[:5], sum(pauses)) == ([3442, 3472, 1789, 3735, 214], 172_435)


def test_only_the_published_counts_pass_for_the_published_sample():
    sampled = [silence.id for silence in AMI160.choose(rows())[80:]]
    gaps = dict(zip(sampled, [0.499] * 38 + [0.5] * 37 + [1.5] * 5, strict=True))
    manifest = [replace(row, gap_s=gaps.get(row.id, 0.3)) for row in rows()]
    assert how_ami160_differs(manifest) is None
    assert "not 38/37/5" in how_ami160_differs(manifest[::-1])
    assert "510/4304" in how_ami160_differs(manifest[1:])


@given(st.integers(1, 50), st.integers(0, 2**32 - 1))
def test_a_sample_has_its_size_is_balanced_while_it_can_be_and_lies_within_larger_ones(size, seed):
    sample = AmiSet("test", size, seed).choose(rows(10, 40))
    assert len(set(sample)) == size
    assert sum(silence.is_turn_end for silence in sample) == min(10, size - size // 2)
    assert set(sample) <= set(AmiSet("test", min(50, size + 7), seed).choose(rows(10, 40)))


def test_another_seed_gives_another_sample():
    assert set(parse_ami_set("ami400:7").choose(rows())) != set(parse_ami_set("ami400").choose(rows()))


@pytest.mark.parametrize(
    ("written", "name"),
    [("AMI160", "ami160"), ("ami160:0", "ami160"), ("ami400:70", "ami400:70"), ("ami-dev", "ami-dev"),
     ("ami-test400", "ami400"), ("ami-dev40:1", "ami-dev40:1")],
)  # fmt: skip
def test_a_set_has_one_name(written, name):
    assert parse_ami_set(written).name == name


@pytest.mark.parametrize("name", ["ami", "ami160.csv", "ami-train", "ami:3"])
def test_other_names_are_not_ami_sets(name):
    assert parse_ami_set(name) is None


@pytest.mark.parametrize("name", ["ami0", "ami10:4294967296", "ami4816"])
def test_a_sample_that_cannot_be_drawn_is_refused(name):
    with pytest.raises(ScenarioError):
        parse_ami_set(name).choose(rows())
