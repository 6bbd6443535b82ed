"""From sources to runs."""
