"""Runs side by side: differences and their intervals, slices, trade-offs and limits."""
