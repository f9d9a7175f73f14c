"""Binomial steps against dust2, pomp and pypomp."""
