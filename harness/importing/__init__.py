"""`replay import`: from recordings and labels to a manifest."""
