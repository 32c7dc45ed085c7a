"""Stage 6: figures for people to read."""
