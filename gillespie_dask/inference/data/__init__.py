"""Reads data, and says what each of its values covers.

`reading/` turns a file into a `Sheet` of cells, and `read_data` turns that into the `Series` that a
filter takes. An *element* is one observation, or one entry of an array such as `cases[child]`.
"""
