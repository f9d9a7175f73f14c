"""Models as plain data. Nothing here simulates, and only `tables` and `saving` touch files."""
