"""`replay profile`: what an analyzer costs, measured in real time in fresh processes."""
