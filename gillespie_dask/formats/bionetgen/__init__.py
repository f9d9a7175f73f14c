"""BioNetGen's generated networks, the `.net` files."""
