"""From distances and targets to weights, estimates, and how far to trust them."""
