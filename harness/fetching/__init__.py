"""Bringing the published models and AMI sets into the cache."""
