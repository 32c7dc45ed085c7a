"""Stage 4: run folders."""
