import contextlib
import importlib.util

import pytest
import servers
from buckets import KEYS, Bucket
from harness import Firn
from servers import KEY_ID, SECRET

# Those need version 4 of the connector, and so have an environment of their own.
collect_ignore = [] if importlib.util.find_spec("dlt") else ["tools"]


@pytest.fixture(scope="session", autouse=True)
def working_folder(tmp_path_factory):
    """ClickHouse reads only what lies below its working folder, so the tests run from where their tables are."""
    with contextlib.chdir(tmp_path_factory.getbasetemp()):
        yield


@pytest.fixture
def firn(tmp_path):
    return Firn(tmp_path)


@pytest.fixture(scope="module")
def store_port():
    with servers.moto() as port:
        yield port


@pytest.fixture
def bucket(firn, store_port):
    """With a stage `s` over `in/`, and a volume `v` over `lake/`."""
    bucket = Bucket(store_port)
    firn.environment = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
    firn.sql(f"""create stage s url = '{bucket.url}/in/' {bucket.access};
        create external volume v storage_locations = ((name = 'main' storage_provider = 'S3COMPAT'
            storage_base_url = 's3compat://{bucket.name}/lake/' storage_endpoint = '{bucket.endpoint}' {KEYS}))""")
    yield bucket
    bucket.proxy.shutdown()
    bucket.proxy.server_close()
