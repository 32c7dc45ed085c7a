"""Reading recordings and other tools' labels into conversations for the labeller."""
