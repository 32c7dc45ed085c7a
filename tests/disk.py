"""A stand-in for a full disk."""

import resource
from contextlib import contextmanager


@contextmanager
def no_file_over(size):
    """Writes past `size` bytes of any file fail, in this process."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
