"""Model weights and weighted estimates."""
