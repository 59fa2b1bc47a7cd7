"""The examples on each page, run in order as one program."""

import re
from pathlib import Path

import pytest

from kernel_support import run_file

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/writing-a-kernel.md", "docs/graphs.md"]
)
def test_the_examples_run(monkeypatch, tmp_path, page):
    monkeypatch.chdir(ROOT)
    examples = re.findall(r"^```python\n(.*?)^```", Path(page).read_text(), re.M | re.S)
    names = run_file(tmp_path / "page.py", "\n".join(examples))  # a kernel needs its source
    assert names["host"].closed
