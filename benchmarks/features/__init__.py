"""The cost of each feature of the manual, beside that of the work which it needs."""
