"""`ds.gillespie` for filters and fits: their summaries, bands, states and plots."""
