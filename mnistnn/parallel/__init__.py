"""Using every core."""
