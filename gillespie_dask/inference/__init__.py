"""Data, the likelihood of data under a model, and the estimators that use a likelihood."""
