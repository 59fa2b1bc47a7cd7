"""The examples on the page about PyTorch and TensorFlow, run as one program."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_examples_run():
    """In a process of their own, since an operator lasts as long as that."""
    page = (ROOT / "docs" / "frameworks.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    program = "\n".join([*examples, "print(host.closed)"])
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE)
    assert (done.returncode, done.stdout) == (0, b"True\n")
