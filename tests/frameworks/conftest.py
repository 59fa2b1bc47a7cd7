"""Gives the tests a cache of their own, and keeps them from any daemon of whoever runs them."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPHOST_CACHE", os.fspath(tmp_path_factory.mktemp("cache")))
        patch.delenv("OPHOST_ADDRESS", raising=False)
        yield
