"""Methods scored on systems with known truth, the user's own beside ours."""
