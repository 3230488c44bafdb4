//! GET_DDL: the statement that would make an object again.

use firn_catalog::{Definition, Kind, Object};
use firn_syntax::{Identity, ObjectName, quote_identifier, quote_text, without_secrets};
use firn_types::{Column, Error, Result, VariantStorage};

use super::{dynamic, sequence, table, view};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::privileges::class_of;

/// The arguments are a kind, a name, and perhaps whether to write the name in full.
pub(crate) fn of(run: &Execution, arguments: &[String]) -> Result<String> {
    let kind = match arguments[0].to_uppercase().as_str() {
        "TABLE" | "VIEW" | "DYNAMIC_TABLE" | "DYNAMIC TABLE" => Kind::Table,
        "SEQUENCE" => Kind::Sequence,
        other => {
            return Err(Error::unsupported(format!("GET_DDL of a {other}"))
                .with_hint("It takes a TABLE, a VIEW or a SEQUENCE."));
        }
    };
    let name = ObjectName::parse(&arguments[1], None)?;
    let object = run.object(kind, &name, Privilege::Describe)?;
    let is_qualified = arguments.get(2).is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let shown =
        if is_qualified { run.session.qualified(object.parent, &object.name)? } else { quote_identifier(&object.name) };
    let comment = object.comment.iter().map(|text| format!(" COMMENT={}", quote_text(text))).collect::<String>();
    if let Some(view) = view::of(&object) {
        if view.is_secure {
            run.session.authorise(&Access::of(&object, Privilege::Ownership))?;
        }
        let columns: Vec<_> = view.columns.iter().map(|column| quote_identifier(&column.name)).collect();
        let query = if run.session.rights()?.owns(&object) { view.query.clone() } else { without_secrets(&view.query) };
        let (secure, columns) = (if view.is_secure { "secure " } else { "" }, columns.join(",\n\t"));
        return Ok(format!("create or replace {secure}view {shown}(\n\t{columns}\n){comment} as {query};"));
    }
    if kind == Kind::Sequence {
        let Identity { start, step, ordered } = sequence::numbering(&object);
        let order = if ordered { "order" } else { "noorder" };
        return Ok(format!(
            "create or replace sequence {shown} start with {start} increment by {step} {order}{comment};"
        ));
    }
    let (object, table) = table::open_to_read(run, &name)?;
    let (design, columns) = (table.design(), &table.schema().columns);
    if let Some(own) = dynamic::of(&object) {
        if own.is_secure {
            run.session.authorise(&Access::of(&object, Privilege::Ownership))?;
        }
        let query = if run.session.rights()?.owns(&object) { own.query.clone() } else { without_secrets(&own.query) };
        let element = |column: &Column| if own.is_view { quote_identifier(&column.name) } else { definition(column) };
        let columns = columns.iter().map(element).collect::<Vec<_>>().join(",\n\t");
        let kind = format!("{}{}", if own.is_secure { "secure " } else { "" }, class_of(&object)).to_lowercase();
        let keys = if design.cluster_by.is_empty() {
            String::new()
        } else {
            format!(" cluster by ({})", design.cluster_by.join(", "))
        };
        return Ok(format!(
            "create or replace {kind} {shown}(\n\t{columns}\n){}{keys}{comment} as {query};",
            dynamic::clauses(own)
        ));
    }
    let list = |clause: &str, items: Vec<String>| {
        if items.is_empty() { String::new() } else { format!(" {clause} ({})", items.join(", ")) }
    };
    let settings = [
        list("partition by", design.partition_by.iter().map(|name| quote_identifier(name)).collect()),
        list(
            "tblproperties",
            design
                .properties
                .iter()
                .map(|(key, value)| format!("{} = {}", quote_text(key), quote_text(value)))
                .collect(),
        ),
        object.retention_days.map(|days| format!(" DATA_RETENTION_TIME_IN_DAYS={days}")).unwrap_or_default(),
        if table::evolves(&object) { " ENABLE_SCHEMA_EVOLUTION=TRUE" } else { "" }.to_owned(),
        if table.tracks_changes() { " CHANGE_TRACKING=TRUE" } else { "" }.to_owned(),
        if design.is_optimized { " STORAGE_SERIALIZATION_POLICY=OPTIMIZED" } else { "" }.to_owned(),
        match design.variant_storage {
            VariantStorage::Shredded => "",
            VariantStorage::Whole => " VARIANT_SHREDDING=FALSE",
            VariantStorage::Json => " VARIANT_AS_JSON=TRUE",
        }
        .to_owned(),
    ];
    let persistence = if object.temporary {
        "TEMPORARY "
    } else if object.transient {
        "TRANSIENT "
    } else {
        ""
    };
    let elements: Vec<String> = columns.iter().map(definition).chain(keys(&object, columns)).collect();
    let (clustering, elements) = (list("cluster by", design.cluster_by.clone()), elements.join(",\n\t"));
    Ok(format!(
        "create or replace {persistence}TABLE {shown}{clustering} (\n\t{elements}\n){}{comment};",
        settings.concat()
    ))
}

fn definition(column: &Column) -> String {
    let parts = [
        Some(format!("{} {}", quote_identifier(&column.name), column.sql_type)),
        (!column.nullable).then(|| "NOT NULL".to_owned()),
        column
            .default
            .as_ref()
            .map(|text| if Identity::of(column).is_some() { text.clone() } else { format!("DEFAULT {text}") }),
        column.comment.as_ref().map(|text| format!("COMMENT {}", quote_text(text))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn keys(object: &Object, columns: &[Column]) -> Vec<String> {
    let Definition::Table { keys, .. } = &object.definition else { return Vec::new() };
    let constraint = |(kind, ids): (&str, &Vec<i32>)| {
        let names: Vec<_> = columns
            .iter()
            .filter(|column| ids.contains(&column.id))
            .map(|column| quote_identifier(&column.name))
            .collect();
        (!names.is_empty()).then(|| format!("{kind} ({})", names.join(", ")))
    };
    [("primary key", &keys.primary), ("unique", &keys.unique)].into_iter().filter_map(constraint).collect()
}
