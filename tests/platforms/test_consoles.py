"""Commands and files where the locale's encoding is not UTF-8."""

import os
import subprocess
import sys

import pytest

MODEL = "species: {A: 5}\nparameters: {β: 1}\nreactions: {zerfall_ü: A -> 0 @ β * A}\n"
RUN = "run model.yaml store --t-end 1 --replicates 2 --engine numpy --workers 1"


@pytest.fixture
def command(tmp_path):
    """Runs the program with pipes in a Windows code page, and with no default encoding allowed."""
    (tmp_path / "model.yaml").write_text(MODEL, encoding="utf-8")
    strict = "import warnings; warnings.filterwarnings('error', '', EncodingWarning, 'gillespie')"
    program = f"{strict}; from gillespie_dask.cli.main import main; main()"

    def run(line):
        return subprocess.run(
            [sys.executable, "-X", "warn_default_encoding", "-c", program, *line.split()],
            cwd=tmp_path,
            env=os.environ | {"PYTHONIOENCODING": "cp1252"},
            capture_output=True,
            encoding="utf-8",
        )

    return run


def test_redirected_output_is_utf_8(command):
    checked = command("check model.yaml")
    assert checked.returncode == 0, checked.stderr
    assert "β" in checked.stdout
    assert "zerfall_ü" in checked.stdout


def test_a_redirected_error_keeps_the_name(command):
    assert "γ" in command(f"{RUN} --sweep γ=1,2").stderr


def test_a_store_is_written_and_summarised(command):
    assert command(f"{RUN} --sweep β=1,2").returncode == 0
    assert "β" in command("summary store").stdout
