"""netCS of labelled fields."""
