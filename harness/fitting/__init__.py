"""From scores to a rule: the searches, held-out checks and the rule file."""
