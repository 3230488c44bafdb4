//! The results of SHOW that belong to no one kind of object.

use std::sync::LazyLock;

use firn_catalog::{Kind, ROOT};
use firn_functions::functions::Kind as FunctionKind;
use firn_syntax::{ObjectKind, Show};

use crate::objects::scope::{Found, Like};
use crate::state::bound::{Access, Privilege};
use crate::state::names::is_a;
use crate::state::outcome::Listing;
use crate::state::privileges::MONITOR_USAGE;
use crate::state::warehouse::Warehouse;
use crate::state::{Outcome, Session};

/// It opens no table, so that tools can list a large schema at once.
pub(super) fn objects(found: &[Found]) -> Outcome {
    Listing::of(found)
        .instant("created_on", |found| found.object.created_on)
        .text("name", |found| &found.object.name)
        .text("database_name", |found| &found.database)
        .text("schema_name", |found| &found.schema)
        .text("kind", |found| if is_a(ObjectKind::View, &found.object) { "VIEW" } else { "TABLE" })
        .text("comment", Found::comment)
        .text("owner", |found| &found.owner)
        .flag("is_dynamic", |found| is_a(ObjectKind::DynamicTable, &found.object))
        .fixed("is_hybrid", "N")
        .flag("is_iceberg", |found| is_a(ObjectKind::IcebergTable, &found.object))
        .finish()
}

/// Keeps what LIKE, STARTS WITH, LIMIT and FROM ask for.
pub(super) fn choose<T>(items: &mut Vec<T>, show: &Show, like: &Like, name_of: impl Fn(&T) -> &str) {
    items.retain(|item| {
        let name = name_of(item);
        let starts_well = show.starts_with.as_ref().is_none_or(|start| name.starts_with(start));
        like.matches(name) && starts_well && show.after.as_ref().is_none_or(|after| name > after.as_str())
    });
    items.truncate(show.limit.map_or(usize::MAX, |limit| limit as usize));
}

/// A row for each name of each built-in function.
pub(super) fn functions(show: &Show, like: &Like) -> Outcome {
    let mut all: Vec<_> =
        firn_query::functions().flat_map(|own| own.names.iter().map(move |name| (*name, own))).collect();
    all.sort_by_key(|(name, _)| *name);
    choose(&mut all, show, like, |(name, _)| name);
    Listing::of(&all)
        .instant("created_on", |_| None)
        .text("name", |(name, _)| name)
        .fixed("schema_name", "")
        .fixed("is_builtin", "Y")
        .flag("is_aggregate", |(_, own)| own.kind == FunctionKind::Aggregate)
        .fixed("is_ansi", "N")
        .count("min_num_arguments", |(_, own)| *own.signature.count.start() as u64)
        // Snowflake has -1 for any number.
        .integer("max_num_arguments", |(_, own)| i64::try_from(*own.signature.count.end()).unwrap_or(-1))
        .text("arguments", |(name, own)| format!("{name}({})", own.signature.text))
        .text("description", |(_, own)| LINK.replace_all(own.docs, "$1"))
        .fixed("catalog_name", "")
        .flag("is_table_function", |(_, own)| own.kind == FunctionKind::Table)
        .fixed("valid_for_clustering", None)
        .fixed("is_secure", "N")
        .fixed("is_external_function", "N")
        .fixed("language", "SQL")
        .fixed("is_memoizable", "N")
        .fixed("is_data_metric", "N")
        .finish()
}

pub(super) fn workers(session: &Session, is_wanted: impl Fn(&str) -> bool) -> Outcome {
    let nodes = |name: &str| {
        let found = session.catalog.find(ROOT, Kind::Warehouse, name).ok().flatten();
        found
            .and_then(|object| Warehouse::of(&object, session.account.machine).ok())
            .map_or(0, |own| own.nodes as usize)
    };
    let sees_all = session.may(&Access::account(Privilege::Global(MONITOR_USAGE))) == Ok(true);
    let is_seen = |name: &str| sees_all || matches!(session.find(ROOT, Kind::Warehouse, name), Ok(Some(_)));
    let mut workers = session.account.workforce.get().map(|all| all.workers(&nodes)).unwrap_or_default();
    workers.retain(|worker| is_wanted(&worker.name) && is_seen(&worker.warehouse));
    Listing::of(&workers)
        .text("name", |worker| &worker.name)
        .text("warehouse", |worker| &worker.warehouse)
        .text("state", |worker| worker.state)
        .count("threads", |worker| worker.threads as u64)
        .count("units_done", |worker| worker.units_done)
        .finish()
}

/// A link to a page of the manual, which an installed binary lacks.
static LINK: LazyLock<regex::Regex> =
    LazyLock::new(|| regex::Regex::new(r"\[([^\]]+)\]\([\w-]+\.md[^)]*\)").expect("a valid pattern"));
