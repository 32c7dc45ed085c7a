"""What every layer uses: the record's types, outputs, progress and worker processes."""
