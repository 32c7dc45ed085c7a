"""Stage 2: play one silence through a Pipecat pipeline and log what happens. Runs in worker processes."""
