"""Runs the other test_ray_* files where Ray can reach nothing but loopback.

$OPHOST_TEST_RAY_FLAGS has options for that run of pytest, such as "-k fork".
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# With process ids of their own too, nothing that the tests start can outlast them.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


@pytest.mark.timeout(900)
def test_the_bridge_in_a_network_namespace():
    command = [*UNSHARE, sys.executable, "-m", "pytest", "-p", "ray_support"]
    command += shlex.split(os.environ.get("OPHOST_TEST_RAY_FLAGS", ""))
    path = os.pathsep.join([os.fspath(HERE), *sys.path])
    environment = {**os.environ, "OPHOST_TEST_RAY": "1", "PYTHONPATH": path}
    subprocess.run([*command, *sorted(HERE.glob("test_ray_*.py"))], env=environment, check=True)
