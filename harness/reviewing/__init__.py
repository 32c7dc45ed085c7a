"""Correcting the labels of a manifest by ear."""
