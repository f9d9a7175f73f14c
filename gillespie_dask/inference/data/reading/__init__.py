"""From a file of data to a `Sheet` of labelled, dated cells. Only `data` loads without pandas."""
