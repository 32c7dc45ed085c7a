"""Play one silence through a Pipecat pipeline and log what happens. Runs in worker processes."""
