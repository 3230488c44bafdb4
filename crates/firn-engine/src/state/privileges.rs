//! The privileges that each kind of object has. Those about features that firn lacks can be granted, and allow nothing.

use std::sync::LazyLock;

use firn_catalog::{Definition, Object, Storage};
use firn_syntax::{ABSENT_CLASSES, ObjectKind};

use super::names::storage;

pub(crate) const OWNERSHIP: &str = "OWNERSHIP";
pub(crate) const APPLY_POLICY: &str = "APPLY STORAGE LIFECYCLE POLICY";
pub(crate) const APPLY_TAG: &str = "APPLY TAG";
pub(crate) const EXECUTE_TASK: &str = "EXECUTE TASK";
pub(crate) const EXECUTE_MANAGED_TASK: &str = "EXECUTE MANAGED TASK";
pub(crate) const EXECUTE_ALERT: &str = "EXECUTE ALERT";
pub(crate) const EXECUTE_MANAGED_ALERT: &str = "EXECUTE MANAGED ALERT";
/// On the database SNOWFLAKE, which is no object here. It is kept as a privilege on the account.
pub(crate) const IMPORTED_PRIVILEGES: &str = "IMPORTED PRIVILEGES";
pub(crate) const MANAGE_GRANTS: &str = "MANAGE GRANTS";
pub(crate) const MANAGE_WAREHOUSES: &str = "MANAGE WAREHOUSES";
pub(crate) const MONITOR_EXECUTION: &str = "MONITOR EXECUTION";
pub(crate) const MONITOR_USAGE: &str = "MONITOR USAGE";
pub(crate) const ACCOUNT: &str = "ACCOUNT";

#[rustfmt::skip]
const OF_ACCOUNT: &[&str] = &[
    "CREATE DATABASE", "CREATE EXTERNAL VOLUME", "CREATE INTEGRATION", "CREATE ROLE", "CREATE USER", "CREATE WAREHOUSE",
    APPLY_TAG, EXECUTE_TASK, EXECUTE_MANAGED_TASK, MANAGE_GRANTS, MANAGE_WAREHOUSES, MONITOR_EXECUTION, MONITOR_USAGE,
    EXECUTE_ALERT, EXECUTE_MANAGED_ALERT, APPLY_POLICY,
    // The rest allow nothing.
    "APPLY AGGREGATION POLICY", "APPLY AUTHENTICATION POLICY", "APPLY MASKING POLICY", "APPLY PACKAGES POLICY",
    "APPLY PASSWORD POLICY", "APPLY PROJECTION POLICY", "APPLY ROW ACCESS POLICY", "APPLY SESSION POLICY",
    "ATTACH POLICY", "AUDIT", "BIND SERVICE ENDPOINT", "CREATE ACCOUNT", "CREATE APPLICATION",
    "CREATE APPLICATION PACKAGE", "CREATE COMPUTE POOL", "CREATE DATA EXCHANGE LISTING", "CREATE FAILOVER GROUP",
    "CREATE LISTING", "CREATE NETWORK POLICY", "CREATE REPLICATION GROUP", "CREATE SHARE",
    "EXECUTE DATA METRIC FUNCTION", "IMPORT SHARE", "MANAGE ACCOUNT SUPPORT CASES",
    "MODIFY LOG LEVEL", "MODIFY SESSION LOG LEVEL", "MODIFY SESSION TRACE LEVEL", "MODIFY TRACE LEVEL", "MONITOR",
    "MONITOR SECURITY", "OVERRIDE SHARE RESTRICTIONS", "READ SESSION", "RESOLVE ALL",
];

static OF_SCHEMA: LazyLock<Vec<String>> = LazyLock::new(|| {
    #[rustfmt::skip]
    let held = [
        "TABLE", "ICEBERG TABLE", "EXTERNAL TABLE", "TEMPORARY TABLE", "VIEW", "STAGE", "FILE FORMAT", "SEQUENCE",
        "FUNCTION", "PROCEDURE", "STREAM", "TASK", "PIPE", "TAG", "DYNAMIC TABLE", "MATERIALIZED VIEW", "EVENT TABLE", "ALERT",
        "STORAGE LIFECYCLE POLICY",
    ];
    let plain = ["USAGE", "MODIFY", "MONITOR", "ADD SEARCH OPTIMIZATION", "APPLYBUDGET"].map(String::from);
    plain.into_iter().chain(held.iter().chain(ABSENT_CLASSES).map(|class| format!("CREATE {class}"))).collect()
});

/// All but OWNERSHIP. `class` is [`ACCOUNT`], or as [`class_of`] or ON FUTURE gives it.
pub(crate) fn of_class(class: &str) -> Vec<&'static str> {
    let listed: &[&str] = match class {
        ACCOUNT => OF_ACCOUNT,
        "SCHEMA" => return OF_SCHEMA.iter().map(String::as_str).collect(),
        "DATABASE" => {
            &["USAGE", "MODIFY", "MONITOR", "CREATE SCHEMA", "CREATE DATABASE ROLE", "APPLYBUDGET", "REFERENCE_USAGE"]
        }
        "TABLE" | "ICEBERG TABLE" | "VIEW" | "HYBRID TABLE" | "EVENT TABLE" => {
            &["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "EVOLVE SCHEMA", "REFERENCES", "APPLYBUDGET"]
        }
        "EXTERNAL TABLE" | "MATERIALIZED VIEW" | "SEMANTIC VIEW" => &["SELECT", "REFERENCES"],
        "DYNAMIC TABLE" => &["SELECT", "MONITOR", "OPERATE"],
        "STREAM" => &["SELECT"],
        "STAGE" => &["USAGE", "READ", "WRITE"],
        "TASK" | "PIPE" | "ALERT" => &["MONITOR", "OPERATE", "APPLYBUDGET"],
        "TAG" => &["APPLY", "READ"],
        "WAREHOUSE" => &["USAGE", "MODIFY", "MONITOR", "OPERATE", "APPLYBUDGET"],
        "USER" => &["MONITOR", "MODIFY PROGRAMMATIC AUTHENTICATION METHODS"],
        "INTEGRATION" => &["USAGE", "USE_ANY_ROLE"],
        "RESOURCE MONITOR" => &["MODIFY", "MONITOR"],
        "ROLE" | "DATABASE ROLE" => &[],
        "FILE FORMAT" | "SEQUENCE" | "FUNCTION" | "PROCEDURE" | "EXTERNAL VOLUME" => &["USAGE"],
        policy if policy.ends_with("POLICY") => &["APPLY"],
        _ => &["USAGE", "READ", "WRITE", "MONITOR", "OPERATE"],
    };
    listed.to_vec()
}

/// The narrowest kind that an object is of, by which ON ALL and ON FUTURE choose it.
pub(crate) fn class_of(object: &Object) -> ObjectKind {
    match &object.definition {
        Definition::Table { dynamic: Some(own), .. } if own.is_view => ObjectKind::MaterializedView,
        Definition::Table { dynamic: Some(_), .. } => ObjectKind::DynamicTable,
        Definition::Table { takes_events: true, .. } => ObjectKind::EventTable,
        Definition::Table { .. } => match storage(object) {
            Storage::View(_) => ObjectKind::View,
            Storage::External(_) => ObjectKind::ExternalTable,
            Storage::Home { is_iceberg: false } | Storage::Located { .. } => ObjectKind::Table,
            Storage::Home { .. } | Storage::Volume { .. } | Storage::Foreign(_) => ObjectKind::IcebergTable,
        },
        Definition::Database => ObjectKind::Database,
        Definition::Schema { .. } => ObjectKind::Schema,
        Definition::Stage { .. } => ObjectKind::Stage,
        Definition::StorageIntegration { .. }
        | Definition::CatalogIntegration { .. }
        | Definition::NotificationIntegration { .. } => ObjectKind::Integration,
        Definition::Alert(_) => ObjectKind::Alert,
        Definition::Volume { .. } => ObjectKind::ExternalVolume,
        Definition::FileFormat { .. } => ObjectKind::FileFormat,
        Definition::Sequence { .. } => ObjectKind::Sequence,
        Definition::Warehouse { .. } => ObjectKind::Warehouse,
        Definition::Monitor { .. } => ObjectKind::ResourceMonitor,
        Definition::User { .. } => ObjectKind::User,
        Definition::Procedure { .. } => ObjectKind::Procedure,
        Definition::Function { .. } => ObjectKind::Function,
        Definition::Task(_) => ObjectKind::Task,
        Definition::Pipe(_) => ObjectKind::Pipe,
        Definition::Stream(_) => ObjectKind::Stream,
        Definition::LifecyclePolicy(_) => ObjectKind::LifecyclePolicy,
        Definition::Role => ObjectKind::Role,
        Definition::DatabaseRole => ObjectKind::DatabaseRole,
        Definition::Tag { .. } => ObjectKind::Tag,
    }
}
