"""Workers that share only a bucket with their coordinator. test_cluster.py runs this in a network namespace of its own.

Each worker has a further one, joined to a bridge, and sees an empty folder in place of the coordinator's.
"""

import shlex
import subprocess
import sys
from pathlib import Path

import servers
from buckets import KEYS
from harness import Firn
from test_cluster import running

BRIDGE = "10.9.0.1"
NO_NETWORKS = 77


def apart(number, folder, token):
    """The start of a command that runs there. It moves its cable's other end to this process's namespace."""
    script = f"""set -e
        keys=$(cat {shlex.quote(str(token))})
        mount -t tmpfs none {shlex.quote(str(folder))}
        mkdir -p {shlex.quote(str(token.parent))} && printf %s "$keys" > {shlex.quote(str(token))}
        ip link add name own type veth peer name cable{number} netns $PPID
        nsenter --net=/proc/$PPID/ns/net ip link set cable{number} master bridge0 up
        ip address add 10.9.0.{number}/24 dev own && ip link set own up && ip link set lo up
        exec "$@"
    """
    return ["unshare", "--net", "--mount", "sh", "-c", script, "sh"]


def check(firn, endpoint):
    firn.sql(f"""
        create external volume v storage_locations = ((name = 'main' storage_provider = 'S3COMPAT'
            storage_base_url = 's3compat://lake/' storage_endpoint = '{endpoint}' {KEYS}));
        create iceberg table t (id int, k int) external_volume = v base_location = 't';
        create iceberg table u (k int, total int) external_volume = v base_location = 'u';
        insert into t select seq8(), seq8() % 100 from table(generator(rowcount => 20000));
        insert into t select id + 20000, k from t; create table near as select 1 n""")
    with running(firn, "--cluster-threshold", "1", "--allow-location", endpoint, host=BRIDGE) as cluster:
        for number, name in enumerate("ab", 2):
            cluster.add(name, before=apart(number, firn.home.parent, cluster.token))
        assert "cannot reach" in cluster.away.error("select sum(n) from near")
        query = "select a.k, sum(b.id) from t a left join t b on a.id = b.id + 1 group by 1 order by 1"
        totals = cluster.here.rows(query)
        assert cluster.on_workers(query) == totals
        cluster.on_workers(f"insert into u {query}")
        assert cluster.here.rows("select * from u order by 1") == totals
        assert cluster.on_workers("delete from t where k in (select k from u where k < 50)") == [["20000"]]
        assert cluster.here.rows("select count(*), min(k) from t") == [["20000", "50"]]
        assert min(cluster.units().values()) > 0


def main(folder):
    network = f"""ip link set lo up && ip link add name bridge0 type bridge && ip link add name probe type veth &&
        ip address add {BRIDGE}/24 dev bridge0 && ip link set bridge0 up"""
    if subprocess.run(["sh", "-c", network], check=False).returncode:
        sys.exit(NO_NETWORKS)
    port = servers.free_port()
    # Every address of this namespace, which has no way out.
    with servers.serving([sys.executable, "-m", "moto.server", "-H", "0.0.0.0", "-p", str(port)], port):
        servers.s3_client(port).create_bucket(Bucket="lake")
        check(Firn(folder), f"http://{BRIDGE}:{port}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
