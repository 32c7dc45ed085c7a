"""How it is measured: replay, store, score and show. The Python API is `harness.api`."""
