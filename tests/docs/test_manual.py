"""The manual's code runs, and its links lead to files. `make docs` checks their anchors too.

GILLESPIE_DASK_MANUAL may name a checkout of an earlier release, whose manual is then run instead.
A block after `<!-- run with draws=100 -->` gets that number in place of its own, to be quick.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

ROOT = Path(os.environ.get("GILLESPIE_DASK_MANUAL", Path(__file__).parents[2]))
GENERATED = ROOT / "docs/reference/api"  # test_docstrings.py runs the examples of these pages
WRITTEN = [page for page in ROOT.glob("docs/**/*.md") if page.parent != GENERATED]
PAGES = [ROOT / "README.md", *sorted(WRITTEN)]
BLOCK = re.compile(r"(?:<!-- (not run|run with [^>]*) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for mark, language, code in BLOCK.findall(text):
        if mark == "not run":
            continue
        for option, number in re.findall(r"(\w+)=(\d+)", mark):
            code, found = re.subn(rf"(\b{option}=|--{option} )[\d_]+", rf"\g<1>{number}", code)
            assert found, option
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "yaml" and (name := re.match(r"# (\S+\.yaml)\n", code)):
            Path(name[1]).write_text(code, encoding="utf-8")
            gd.load(name[1])
        elif language == "sh":
            for line in re.findall(r"^gillespie-dask (.*)", code.replace("\\\n", ""), re.MULTILINE):
                words = shlex.split(line, comments=True)
                result = CliRunner().invoke(main, words, catch_exceptions=False)
                assert result.exit_code == 0, (line, result.output)
