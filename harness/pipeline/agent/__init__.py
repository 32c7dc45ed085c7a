"""A bot's whole pipeline: Pipecat's aggregators and speculation gate, between simulated services."""
