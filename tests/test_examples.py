"""Each script in examples/, as it is."""

import shutil
from decimal import Decimal
from pathlib import Path

import servers
from harness import finish

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def last_rows(firn, name):
    shutil.copytree(EXAMPLES / "data", firn.inbox / "data")
    run = finish(firn.spawn("sql", "--format", "json", "-f", EXAMPLES / f"{name}.sql"))
    assert run.status == 0, run.errors
    return [tuple(row.values()) for row in run.results[-1]]


def test_ferries(firn):
    assert sorted(route[:2] for route in last_rows(firn, "ferries")) == [
        ("Inner Isles", 3),
        ("Long Firth", 2),
        ("North Sound", 3),
    ]


def test_passengers(firn):
    with servers.moto() as port:
        client = servers.s3_client(port)
        client.create_bucket(Bucket="your-bucket")
        client.upload_file(EXAMPLES / "data/manifests/crossing-114.csv", "your-bucket", "manifests/114.csv")
        firn.environment = {
            "AWS_ACCESS_KEY_ID": servers.KEY_ID,
            "AWS_SECRET_ACCESS_KEY": servers.SECRET,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        }
        assert last_rows(firn, "passengers") == [(1, 2, 2, 225), (2, 1, 0, 48), (3, 2, 2, Decimal("36.75"))]


def test_regions(firn):
    assert last_rows(firn, "regions") == [("north", Decimal("85.6")), ("south", Decimal("85.5")), ("west", 68)]
    assert "lower-case letters" in firn.error("call load_region('../x')")


def test_orders(firn):
    amounts = [
        ("Bergen", "compass", "19.9"),
        ("Bergen", "lantern", "34"),
        ("Bergen", "rope", "25.8"),
        ("Bodø", "rope", "64.5"),
    ]
    assert last_rows(firn, "orders") == [(town, name, Decimal(amount)) for town, name, amount in amounts]
    assert firn.rows("select count(*) from new_orders") == [(0,)]


def test_offload(firn):
    assert last_rows(firn, "offload") == [(3100, 1900)]


def test_addresses(firn):
    assert [(id, town, start, end) for id, _, town, start, end in last_rows(firn, "addresses")] == [
        (1, "Bergen", "2026-03-01 09:00:00", "2026-03-02 08:00:00"),
        (1, "Stavanger", "2026-03-02 08:00:00", "2026-03-02 16:45:00"),
        (1, "Tromsø", "2026-03-02 16:45:00", None),
        (2, "Bodø", "2026-03-01 09:05:00", None),
        (3, "Molde", "2026-03-01 11:30:00", "2026-03-02 10:00:00"),
    ]
    assert firn.rows("select * from towns order by id") == [(1, "Tromsø"), (2, "Bodø")]
