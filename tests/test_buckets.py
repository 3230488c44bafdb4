"""Stages and tables in buckets: on moto's S3, through a proxy that can break requests, and on Azurite."""

import gzip
import io
import itertools
import os
import random
import re
import stat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from buckets import KEYS
from harness import finish
from servers import KEY_ID, SECRET


def ids(firn):
    return [row[0] for row in firn.rows("select id from t order by id")]


def padded_lines(count):
    """Rows of about 1 KB that do not compress, each with a line break in quotes."""
    noise = random.Random(1)
    return "".join(f'{number},"{noise.randbytes(500).hex()}\n"\n' for number in range(count))


IN_VOLUME = "create iceberg table t (id int) external_volume = v base_location = 't';"
QUOTED = "file_format = (field_optionally_enclosed_by = '\"')"


def test_a_stage_lists_loads_once_and_purges(firn, bucket):
    bucket.put("in/a b/50%+é#.csv", "1\n")
    bucket.put("in/b.csv.gz", gzip.compress(b"2\n"))
    bucket.put("in/folder/", "")
    bucket.put("inner.csv", "9\n")
    assert [row["name"] for row in firn.sql("list @s")] == [
        f"{bucket.url}/in/{n}" for n in ("a b/50%+é#.csv", "b.csv.gz")
    ]
    assert firn.rows("select metadata$filename from @s/b") == [("in/b.csv.gz",)]
    firn.sql("create table t (id int); copy into t from @s")
    firn.sql(f"copy into t from '{bucket.url}/in/' {bucket.access}")
    assert ids(firn) == [1, 2]
    bucket.put("in/b.csv.gz", gzip.compress(b"3\n"))
    firn.sql("copy into t from @s purge = true")
    assert (ids(firn), bucket.listing("in/b")) == ([1, 2, 3], [])
    firn.sql("remove @s/a")
    assert bucket.listing() == ["in/folder/", "inner.csv"]


def test_a_listing_of_several_pages(firn, bucket):
    for number in range(1005):
        bucket.put(f"in/{number:04}.csv", f"{number}\n")
    firn.sql("create table t (id int); copy into t from @s pattern = '.*[05][.]csv'")
    assert ids(firn) == list(range(0, 1005, 5))


def test_a_big_file_is_read_in_ranges_and_written_in_parts(firn, bucket):
    bucket.put("in/big.csv", padded_lines(40_000))
    faults = itertools.cycle(["cut", None, None, "drop", None, "busy", None])
    bucket.proxy.fault = lambda request: next(faults) if "big" in request.path or "partN" in request.path else None
    firn.sql(f"{IN_VOLUME.replace('id int', 'id int, pad text')} copy into t from @s {QUOTED}")
    assert any("partNumber=2" in request.path for request in bucket.proxy.requests)
    bucket.proxy.fault = lambda _: None
    assert bucket.outside_ids(firn) == list(range(40_000))
    assert firn.rows("select min(length(pad)), max(length(pad)) from t") == [(1001, 1001)]


def test_a_file_that_is_replaced_during_a_load_is_not_loaded(firn, bucket):
    bucket.put("in/a.csv", "1\n")
    bucket.proxy.fault = lambda request: bucket.put("in/a.csv", "2\n") if request.path.endswith("a.csv") else None
    assert "changed while it was being read" in firn.error("create table t (id int); copy into t from @s")
    firn.sql("copy into t from @s")
    assert ids(firn) == [2]


def test_parquet_and_unloading(firn, bucket):
    pq.write_table(pa.table({"id": range(300_000)}), content := io.BytesIO(), row_group_size=50_000, compression="none")
    bucket.put("in/a.parquet", content.getvalue())
    firn.command("load", f"{bucket.url}/in/*.parquet", "t", "--endpoint", bucket.endpoint)
    firn.sql(f"copy into '{bucket.url}/out/' {bucket.access} from t partition by (id % 2)::text max_file_size = 99000")
    assert {key.split("/")[1] for key in bucket.listing("out/")} == {"0", "1"}
    firn.sql(f"copy into t from '{bucket.url}/out/' {bucket.access}")
    assert firn.rows("select count(*), count(distinct id), sum(id) from t") == [(600_000, 300_000, 299_999 * 300_000)]


def test_a_table_in_a_bucket_through_checkpoints_to_its_drop(firn, bucket):
    inserts = "".join(f"insert into t values ({number});" for number in range(23))
    firn.sql(f"{IN_VOLUME} {inserts} delete from t where id = 3")
    assert bucket.outside_ids(firn) == ids(firn) == [number for number in range(23) if number != 3]
    assert "in use by table FIRN.PUBLIC.T" in firn.error("drop external volume v")
    firn.sql("drop table t; drop external volume v")
    assert bucket.listing() == []


def test_a_second_query_of_an_unchanged_table_makes_two_metadata_requests(firn, bucket):
    inserts = "".join(f"insert into t values ({number}); insert into u values ({number});" for number in range(21))
    firn.sql(f"{IN_VOLUME} create iceberg table u (id int) external_volume = v base_location = 'u'; {inserts}")

    def metadata_requests(script):
        before = len(bucket.proxy.requests)
        assert firn.rows(script) == [(210,)]
        return sum("/data/" not in request.path for request in bucket.proxy.requests[before:])

    for query, tables in [("select sum(id) from t;", 1), ("select sum(t.id) from t join u using (id);", 2)]:
        assert 0 < metadata_requests(query * 2) - metadata_requests(query) <= 2 * tables


def test_rivals_load_a_table_in_a_bucket_once(firn, bucket):
    for number in range(6):
        bucket.put(f"in/{number}.csv", f"{number}\n")
    firn.sql(IN_VOLUME)
    runs = [finish(run) for run in [firn.start("copy into t from @s; insert into t values (9)") for _ in range(6)]]
    assert [(run.status, run.errors) for run in runs] == [(0, "")] * 6
    assert bucket.outside_ids(firn) == [*range(6), *[9] * 6]


@pytest.mark.parametrize("fault", ["busy", "drop", "lose", "cut"])
def test_any_one_request_may_break(firn, bucket, fault):
    firn.sql(IN_VOLUME)
    for step in itertools.count():
        bucket.put(f"in/{step}.csv", f"{step}\n")
        broken = len(bucket.proxy.requests) + step
        bucket.proxy.fault = lambda request, broken=broken: fault if request.number == broken else None
        run = firn.run("copy into t from @s purge = true")
        assert (run.status, run.errors) == (0, ""), bucket.proxy.requests[broken]
        if len(bucket.proxy.requests) <= broken:
            break
    bucket.proxy.fault = lambda _: None
    assert step > 10 and bucket.outside_ids(firn) == list(range(step + 1))


def test_an_insert_whose_commit_gets_no_reply_lands_once(firn, bucket):
    firn.sql(IN_VOLUME)
    bucket.proxy.fault = lambda request: "lose" if request.is_commit else None
    firn.sql("insert into t values (1)")
    assert bucket.outside_ids(firn) == [1]


def test_a_store_that_goes_down_at_the_commit_leaves_it_in_doubt(firn, bucket):
    bucket.put("in/a.csv", "1\n")
    firn.sql(IN_VOLUME)
    bucket.proxy.requests.clear()
    bucket.proxy.fault = lambda _: "lose" if any(request.is_commit for request in bucket.proxy.requests) else None
    assert "effect" in firn.error("copy into t from @s purge = true")
    bucket.proxy.fault = lambda _: None
    assert bucket.listing("in/") == ["in/a.csv"]
    firn.sql("copy into t from @s")
    assert bucket.outside_ids(firn) == [1]


def test_a_store_that_ignores_conditions_holds_no_table(firn, bucket):
    bucket.proxy.fault = lambda _: "unconditional"
    assert "conditional" in firn.error(IN_VOLUME)
    assert firn.sql("show tables") == []


def test_failures_name_their_cause_and_no_secret(firn, bucket):
    firn.sql("create table t (id int)")
    with servers.moto(INITIAL_NO_AUTH_ACTION_COUNT="0") as strict_port:
        for bucket_url, endpoint, cause in [
            ("s3://absent", bucket.endpoint, "the bucket does not exist"),
            (bucket.url, f"127.0.0.1:{strict_port}", "the credentials are wrong"),
            (bucket.url, f"127.0.0.1:{servers.free_port()}", "cannot be reached"),
        ]:
            for files in ("", "files = ('a.csv')"):
                error = firn.error(f"copy into t from '{bucket_url}/' endpoint = '{endpoint}' {KEYS} {files}")
                assert cause in error and SECRET not in error


def test_secrets_are_in_no_output_and_no_file(firn, bucket):
    bucket.put("in/a.csv", "1\n")
    shown = firn.command(
        "sql",
        "-q",
        f"""{IN_VOLUME} copy into t from '{bucket.url}/in/' {bucket.access}; show stages; desc stage s; show tables;
        show external volumes; desc external volume v; select * from information_schema.load_history""",
    )
    mistakes = [f"{KEYS} oops", KEYS[:-2], KEYS.replace("aws_secret_key", "aws_secret"), KEYS.replace("'", "")]
    errors = [firn.error(f"create stage bad url = '{bucket.url}' {mistake}") for mistake in mistakes]
    assert "hush" not in "".join([shown, *errors]).lower()
    holders = [path for path in firn.home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert holders == []
    assert {stat.S_IMODE((firn.home / name).stat().st_mode) for name in ["catalog.sqlite", "secret.key"]} == {0o600}


def test_an_integration_lends_the_environments_keys_to_its_locations_only(firn, bucket):
    bucket.put("in/a.csv", "1\n")
    firn.environment["AWS_ENDPOINT_URL"] = bucket.endpoint
    firn.sql(f"""create storage integration i type = external_stage storage_provider = 'S3' enabled = true
        storage_allowed_locations = ('{bucket.url}/in/') storage_blocked_locations = ('{bucket.url}/in/private/')""")
    firn.sql(f"create table t (id int); copy into t from '{bucket.url}/in/a' storage_integration = i")
    assert ids(firn) == [1] and KEY_ID in bucket.proxy.requests[-1].headers["Authorization"]
    for path in ("inner/", "in/", "in/private/x/"):
        assert "not allowed" in firn.error(f"create stage x url = '{bucket.url}/{path}' storage_integration = i")
    firn.run(f"copy into t from '{bucket.url}/in/'")
    assert "Authorization" not in bucket.proxy.requests[-1].headers


def test_split_into_a_bucket_and_load_over_http(firn, bucket):
    firn.write("a.csv", "id\n" + "".join(f"{number}\n" for number in range(100)))
    firn.command("split", "a.csv", f"{bucket.url}/parts", "--parts", "2", "--endpoint", bucket.endpoint)
    signed = [
        bucket.client.generate_presigned_url("get_object", {"Bucket": bucket.name, "Key": key})
        for key in bucket.listing()
    ]
    assert "from 2 files" in firn.command("load", *signed, "t")
    assert "Skipped 2 files loaded before" in firn.command("load", *signed, "t")
    assert ids(firn) == list(range(100))


@pytest.mark.skipif(not os.environ.get("AZURITE"), reason="AZURITE does not name the program azurite-blob")
def test_azure(firn):
    with servers.azurite(os.environ["AZURITE"]) as port:
        account, sas = servers.AZURE_ACCOUNT, servers.azure_sas()
        assert servers.request(port, "PUT", f"/{account}/box?restype=container&{sas}")[0].status == 201
        url, endpoint = f"azure://{account}.blob.core.windows.net/box", f"http://127.0.0.1:{port}/{account}"
        access = f"endpoint = '{endpoint}' credentials = (azure_sas_token = '?{sas}')"
        firn.environment = {"AZURE_STORAGE_ACCOUNT_KEY": servers.AZURE_KEY, "AZURE_STORAGE_ENDPOINT": endpoint}
        firn.write("a.csv", padded_lines(20_000))
        firn.sql(f"""create stage s url = '{url}/in/' {access};
            create external volume v storage_locations = ((name = 'a' storage_base_url = '{url}/lake/'));
            create iceberg table t (id int, pad text) external_volume = v;
            create table here (id int, pad text); copy into here from @inbox {QUOTED}; copy into @s from here {QUOTED};
            copy into t from @s {QUOTED}; copy into t from @s {QUOTED};
            {"insert into t values (-1, '');" * 21}""")
        assert ids(firn) == [-1] * 21 + list(range(20_000))
        wrong = access.replace("sig=", "sig=AAAA")
        assert "credentials" in (error := firn.error(f"copy into t from '{url}/' {wrong}")) and "AAAA" not in error
        assert "the bucket does not exist" in firn.error(f"copy into t from '{url}es/' {access}")


def test_an_archive_in_a_bucket_has_its_storage_class_on_data_files_only(firn, bucket):
    bucket.put("in/a.csv", "ID\n1\n2\n")
    endpoint = ["--endpoint", bucket.endpoint]
    printed = firn.command(
        "archive", f"{bucket.url}/in/", f"{bucket.url}/cold", "--storage-class", "GLACIER", *endpoint
    )
    assert f"storage_base_url = '{bucket.url}/cold/'" in printed
    assert f"using delta location '{bucket.url}/cold';" in printed
    objects = bucket.client.list_objects_v2(Bucket=bucket.name, Prefix="cold/")["Contents"]
    classes = {(entry["Key"].startswith("cold/data/"), entry["StorageClass"]) for entry in objects}
    assert classes == {(True, "GLACIER"), (False, "STANDARD")}
    assert "Archived 0 rows" in firn.command("archive", f"{bucket.url}/in/", f"{bucket.url}/cold", *endpoint)
    assert "must be restored" in firn.refusal("archive", f"{bucket.url}/cold", "thawed", *endpoint)


def test_an_archives_statements_suit_its_place(firn, bucket):
    firn.write("a.csv", "ID\n1\n")

    def printed(url, *flags):
        return firn.command("archive", "a.csv", url, "--endpoint", bucket.endpoint, *flags)

    def names(text):
        return set(re.findall(r"(?:volume|table) if not exists (\S+)", text))

    old, new = (printed(f"s3compat://{bucket.name}/{year}/events") for year in (2023, 2024))
    assert len(names(old) | names(new)) == 6 and names(printed(f"s3compat://{bucket.name}/2023/events")) == names(old)
    assert f"'S3COMPAT' storage_base_url = 's3compat://{bucket.name}/2023/events/' credentials = (" in old
    assert f"storage_endpoint = '{bucket.endpoint}'" in old and SECRET not in old and "Restore" not in old
    frozen = printed(f"s3gov://{bucket.name}/frozen", "--storage-class", "DEEP_ARCHIVE")
    assert f"'S3GOV' storage_base_url = 's3gov://{bucket.name}/frozen/'" in frozen
    assert "No engine can read the data files while they are in DEEP_ARCHIVE" in frozen
