"""`replay fetch`."""

from typing import Annotated

from harness.cli.flags import FLATTENED
from harness.fetching.options import FetchOptions


def fetch(*, options: Annotated[FetchOptions, FLATTENED] = FetchOptions()) -> None:
    """Download the published models and AMI silences, and make them the defaults.

    Only what is missing or damaged is fetched. REPLAY_CACHE moves the cache; HF_ENDPOINT and
    REPLAY_AMI_MIRROR move the two hosts.
    """
    from analyzers.files import cache_dir
    from analyzers.published import is_unpinned
    from harness.cli import output
    from harness.fetching.fetch import run_fetch, what_runs

    for path in run_fetch(options):
        print(path)
    if is_unpinned():
        output.say("warning: these are not the pinned files, so tables say `published (unpinned)`")
    output.say(f"Licences and credit are in {cache_dir() / 'CREDITS.md'}")
    output.say(f"Done. With no flags, {what_runs()}.")
