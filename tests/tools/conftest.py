import os

import pytest
from serving import PASSWORD, Server

os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true"}


@pytest.fixture
def server(firn):
    with Server(firn) as server:
        yield server


@pytest.fixture
def login(server):
    """What a tool's users type."""
    place = {"host": "127.0.0.1", "port": server.port, "protocol": "http", "account": "any"}
    return place | {"user": "admin", "password": PASSWORD, "database": "firn", "schema": "public"}
