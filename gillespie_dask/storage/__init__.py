"""The Zarr store: the only code that touches storage.

docs/reference/store-format.md has the format.
"""
