"""Where each run's work is done, and how it is kept."""
