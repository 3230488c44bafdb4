//! What Snowflake or Databricks has and firn does not, as the phrases by which each is recognised and refused.
//! A phrase comes before any shorter one that it starts with.

/// Kinds of object, after CREATE, ALTER, DROP or DESCRIBE.
#[rustfmt::skip]
pub(super) const OBJECTS: &[&str] = &[
    "ACCOUNT", "API INTEGRATION", "EXTERNAL FUNCTION", "HYBRID TABLE", "INDEX", "MASKING POLICY", "NETWORK POLICY",
    "NETWORK RULE", "RECURSIVE VIEW", "RESOURCE MONITOR", "RESULT", "ROW ACCESS POLICY", "SECRET",
    "SECURITY INTEGRATION", "SHARE",
];

/// After SHOW.
#[rustfmt::skip]
pub(super) const LISTINGS: &[&str] = &[
    "IMPORTED KEYS", "LOCKS", "MASKING POLICIES", "PRIMARY KEYS",
    "ROW ACCESS POLICIES", "SHARES", "TRANSACTIONS", "UNIQUE KEYS",
];

/// Among the options of an object.
#[rustfmt::skip]
pub(super) const OBJECT_CLAUSES: &[&str] = &[
    "AGGREGATION POLICY", "CLUSTER BY", "PARTITION BY", "PARTITIONED BY", "ROW ACCESS POLICY", "TBLPROPERTIES",
    "IMMUTABLE WHERE", "BACKFILL FROM", "REQUIRE USER", "USING DELTA", "WITH AGGREGATION POLICY", "WITH CONTACT", "WITH ROW ACCESS POLICY",
];

/// After a column's type.
#[rustfmt::skip]
pub(super) const COLUMN_CLAUSES: &[&str] = &[
    "CHECK", "MASKING POLICY", "PROJECTION POLICY", "WITH MASKING POLICY", "WITH PROJECTION POLICY",
];

/// After the name in ALTER.
#[rustfmt::skip]
pub(super) const ALTERATIONS: &[&str] = &[
    "ADD CHECK (", "ADD CONSTRAINT", "ADD FILES (", "ADD PARTITION (", "ADD STORAGE_LOCATION", "CONVERT TO MANAGED",
    "REMOVE", "ADD FOREIGN KEY", "ADD PRIMARY KEY", "ADD ROW ACCESS POLICY", "ADD SEARCH OPTIMIZATION",
    "ADD UNIQUE", "ALTER CONSTRAINT", "DISABLE", "DROP CONSTRAINT", "DROP PARTITION", "DROP FOREIGN KEY", "DROP PRIMARY KEY",
    "DROP UNIQUE", "ENABLE", "RENAME CONSTRAINT", "RESUME RECLUSTER", "SET MASKING POLICY",
    "SUSPEND RECLUSTER",
];

/// After the column's name in ALTER COLUMN.
#[rustfmt::skip]
pub(super) const COLUMN_ALTERATIONS: &[&str] = &[
    "SET MASKING POLICY", "UNSET MASKING POLICY",
];

#[rustfmt::skip]
pub(super) const TYPES: &[&str] = &[
    "DECFLOAT", "FILE", "GEOGRAPHY", "GEOMETRY", "INTERVAL", "MAP", "UUID", "VECTOR",
];
