"""A host for timing first calls."""

import contextlib
import os
import tempfile
from unittest import mock

import numpy as np

import ophost


@contextlib.contextmanager
def cold_host(settings):
    """On a daemon that is up, with a cache that is empty."""
    with tempfile.TemporaryDirectory(dir=settings.folder) as folder:
        os.mkdir(empty := os.path.join(folder, "no_plugins"))
        with mock.patch.dict(os.environ, OPHOST_CACHE=os.path.join(folder, "cache")):
            host = ophost.connect(plugins=empty)
        with host:
            host.ops.softmax(np.zeros(1, "float32"))
            yield host
