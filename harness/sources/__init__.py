"""Where silences and models come from: looking them up, fetching and importing."""
