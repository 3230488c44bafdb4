import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS
from serving import Server, certify

MODELS = {
    "seed": "MODEL (name shop.seed, kind SEED (path '../orders.csv'), columns (id INT, day DATE));",
    "days": """MODEL (name shop.days, kind INCREMENTAL_BY_TIME_RANGE (time_column day), start '2024-01-01');
        SELECT id, day FROM shop.seed WHERE day BETWEEN @start_date AND @end_date""",
    "total": "MODEL (name shop.total, kind FULL, audits (not_null(columns := (n)))); SELECT count(*) AS n FROM shop.days",
}


@pytest.fixture
def server(firn, tmp_path, monkeypatch):
    """SQLMesh has no setting for plain HTTP."""
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    with Server(firn, *certify(tmp_path)) as server:
        yield server


def test_plan_and_apply(firn, login):
    connection = {"type": "snowflake", "concurrent_tasks": 1} | {
        name: login[name] for name in login.keys() - {"schema", "protocol"}
    }
    gateway = {"connection": connection, "state_connection": {"type": "duckdb", "database": "state.db"}}
    firn.write("config.yaml", json.dumps({"gateways": {"firn": gateway}, "model_defaults": {"dialect": "snowflake"}}))
    firn.write("orders.csv", "id,day\n1,2024-01-01\n2,2024-01-02\n")
    for name, text in MODELS.items():
        firn.write(f"models/{name}.sql", text)

    def plan(*environment):
        command = [Path(sys.executable).with_name("sqlmesh"), "plan", *environment, "--auto-apply", "--no-prompts"]
        done = subprocess.run(
            command, cwd=firn.inbox, capture_output=True, text=True, timeout=3 * PATIENCE_SECONDS, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr

    plan()
    assert firn.rows("select * from shop.total") == [(2,)]
    firn.write("models/total.sql", MODELS["total"].replace("count(*)", "sum(id)"))
    plan("dev")
    assert firn.rows("select * from shop.total union all select * from shop__dev.total order by 1") == [(2,), (3,)]
