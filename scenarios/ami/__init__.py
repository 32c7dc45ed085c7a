"""The AMI sets: which silences they hold, and their audio, without whole meetings."""
