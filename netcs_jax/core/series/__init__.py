"""Operations on single time series."""
