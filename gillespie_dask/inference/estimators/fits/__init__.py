"""A fit as a job, whose rows are chains and whose stages are ensembles of filters."""
