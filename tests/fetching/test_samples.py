from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenarios.ami.excerpts import Excerpt, download_bytes, merge
from scenarios.ami.samples import AMI160, AmiSet, doubt_about_ami160, parse_ami_set
from scenarios.errors import ScenarioError
from scenarios.manifest import parse_manifest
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


@pytest.fixture(scope="module")
def manifest(real_data):
    return parse_manifest(real_data / "ami/ami_test.csv")


def test_the_published_manifest_gives_the_published_sample(manifest):
    assert doubt_about_ami160(manifest) is None
    sample = AMI160.choose(manifest)
    gaps = Counter(bisect_right((0.5, 1.5), pause.gap_s) for pause in sample[80:])
    assert [gaps[length] for length in range(3)] == [38, 37, 5]
    spans = merge(map(Excerpt.around, sample))
    # A range for each stretch of audio, and one for each recording's header.
    assert len(spans) + len({span.excerpts[0].recording for span in spans}) == 205
    assert round(download_bytes(map(Excerpt.around, sample)) / 1e6) == 63


@pytest.mark.parametrize(
    "change",
    [
        lambda row: replace(row, t=row.t + 0.5 * row.is_turn_end),
        lambda row: replace(row, gap_s=row.gap_s and row.gap_s + 0.01),
        lambda row: replace(row, b_onset_s=0.1),
        lambda row: replace(row, audio=Path("EN2002a.Headset-0.wav")),
    ],
    ids=["turn ends moved", "pauses lengthened", "replies moved", "other headsets"],
)
def test_a_manifest_with_the_right_counts_and_other_silences_is_not_the_published_one(manifest, change):
    assert "not the published sample" in doubt_about_ami160([change(row) for row in manifest])


def test_order_and_counts_matter_and_so_does_one_row_but_only_of_the_sample(manifest):
    assert "not the published sample" in doubt_about_ami160(manifest[::-1])
    assert "511 and 4,303" in doubt_about_ami160(manifest[1:])
    sample = AMI160.choose(manifest)
    outside = next(row for row in manifest if row not in sample)

    def moving(moved):
        return doubt_about_ami160([replace(row, t=row.t + 1) if row is moved else row for row in manifest])

    assert moving(outside) is None
    assert moving(sample[0]).startswith("1 of ami160's silences")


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
