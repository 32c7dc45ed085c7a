"""Stage 5: pure functions from events to outcomes to figures."""
