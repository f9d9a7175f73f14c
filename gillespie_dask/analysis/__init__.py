"""The `ds.gillespie` accessor: recorded names, summaries and plots."""
