"""Spread silences over worker processes, on either clock."""
