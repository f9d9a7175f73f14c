"""A fit as a job, whose rows are chains and whose stages are jobs of its likelihood."""
