"""What is replayed: manifests, audio windows and the bundled set."""
