"""From the models' distances and targets to a forecast, and its test."""
