"""Stage 3: spread silences over worker processes, on either clock."""
