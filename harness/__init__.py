"""How it is measured: replay, store, score and show."""
