import pytest

from analyzers.published import CLIP_END
from tests.disk import no_file_over
from tests.fetching.release import publish


@pytest.mark.parametrize("wanted", [("--scenarios", "none", "--clip-end"), ("--scenarios", "ami-test")])
def test_a_full_cache_is_not_blamed_on_the_host_and_the_fetch_then_resumes(replay, hub, release, wanted):
    publish(hub, release | {CLIP_END: bytes(200_000)})
    with no_file_over(100_000):
        failed = replay("fetch", *wanted)
    assert failed.code == 2
    assert failed.err.splitlines()[-1].endswith("set REPLAY_CACHE to another folder")
    assert replay("fetch", *wanted).code == 0
