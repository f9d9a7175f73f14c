"""Readers of model files, which give a `Model` and nothing else. `model/saving` writes them."""
