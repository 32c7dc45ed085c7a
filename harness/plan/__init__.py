"""Turn what the user asked for into checked configurations, before any audio plays."""
