"""Training heads on an encoder, and exporting a model as one graph."""
