"""Pure functions from events to outcomes to figures."""
