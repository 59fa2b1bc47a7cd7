"""Gives the tests a cache of their own, and connections to private daemons."""

import os

import pytest

import ophost
from support import MODEL_OPS, OPS, Gate


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test may find a daemon or a cache that belongs to whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPHOST_CACHE", os.fspath(tmp_path_factory.mktemp("cache")))
        patch.delenv("OPHOST_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="session")
def daemon(_own_environment):
    with ophost.connect(plugins=[OPS, MODEL_OPS]) as owner:
        yield owner.address


@pytest.fixture
def host(daemon):
    """A new connection, and so new workers, on a daemon that has built the test ops."""
    with ophost.connect(daemon) as connection:
        yield connection


@pytest.fixture(params=["called", "submitted"])
def call(request):
    """call(op, ...) gives the op's result, by each of the two ways."""
    if request.param == "called":
        return lambda op, *inputs, **keywords: op(*inputs, **keywords)
    return lambda op, *inputs, **keywords: op.submit(*inputs, **keywords).result()


@pytest.fixture
def gate(host):
    return Gate(host)
