"""The workflows. Each returns labelled NumPy data computed in float64."""
