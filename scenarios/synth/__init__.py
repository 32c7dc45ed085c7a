"""The seeded generator of the synthetic scenario sets. Run it as `python -m scenarios.synth`."""
