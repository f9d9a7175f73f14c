import pytest

import gillespie_dask as gd


@pytest.fixture
def load_text(tmp_path):
    """Load a model from its text, through a file with the given extension."""

    def load(text, extension=".xml", **options):
        path = tmp_path / f"model{extension}"
        path.write_bytes(text.encode())
        return gd.load(path, **options)

    return load
