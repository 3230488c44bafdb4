//! The folder of a new table: its columns, its design and its first rows.

use firn_catalog::{Object, Storage};
use firn_syntax::{Content, Create, CreateMode, Identifier, Insert, ObjectKind};
use firn_table::{Design, Table};
use firn_types::{Code, Error, Result, Schema, Setting};

use crate::objects::template::{self, DerivedColumn};
use crate::objects::{
    clustering, column, constraints, counter, events, lifecycle, overlap, placement, policy, table, tracking, variant,
};
use crate::state::execution::Execution;
use crate::state::names::invalid_identifier;
use crate::state::settings::{AS_JSON, Settings};
use crate::statements::{query, refresh};

/// Delta's properties that ask for what firn does anyway, or only tune another writer. `None` allows any value.
const IMPLIED_PROPERTIES: &[(&str, Option<&str>)] = &[
    ("delta.universalFormat.enabledFormats", Some("iceberg")),
    ("delta.enableIcebergCompatV1", None),
    ("delta.enableIcebergCompatV2", None),
    ("delta.columnMapping.mode", None),
    ("delta.minReaderVersion", None),
    ("delta.minWriterVersion", None),
    ("delta.enableDeletionVectors", Some("false")),
    ("delta.enableChangeDataFeed", Some("false")),
    ("delta.appendOnly", Some("false")),
    ("delta.parquet.compression.codec", Some("zstd")),
    ("delta.autoOptimize.optimizeWrite", None),
    ("delta.autoOptimize.autoCompact", None),
    ("delta.feature.timestampNtz", None),
];

/// Makes and fills the folder of an object that is not in the catalog yet. After a failure there is none.
pub(super) fn build(run: &Execution, create: &Create, derived: &[DerivedColumn], object: &mut Object) -> Result<()> {
    let (schema, design) = plan(run, create, derived, object)?;
    overlap::check(run.session, object)?;
    if placement::holds_files(run, object)? {
        return attach(run, create, object, &schema);
    }
    let mut table = make_folder(run, object, &schema, &design)?;
    let destroy = |table: &Table| drop(Table::destroy(table.location(), object.id, table.host()));
    if create.kind.is_refreshed() {
        return refresh::initialise(run, object).inspect_err(|_| destroy(&table));
    }
    let Content::Query { query, .. } = &create.content else { return Ok(()) };
    let insert = Insert { table: create.name.clone(), columns: Vec::new(), overwrites: false, source: query.clone() };
    let filled = table::make_ready(run, &mut table).and_then(|()| query::fill(run, object, &mut table, &insert));
    filled.map(drop).inspect_err(|_| destroy(&table))
}

pub(super) fn make_folder(run: &Execution, object: &Object, columns: &Schema, design: &Design) -> Result<Table> {
    let (location, writer) = (placement::location(run.session, object)?, run.session.lease()?);
    if placement::is_outside(object) {
        overlap::check_not_nested(&location)?;
    }
    run.session.locks.note_folder(object.id)?;
    let created = Table::create_designed(location, object.id, columns, design, &run.session.account.host);
    // A folder outside the home has a name that a rival may have chosen too, and filled.
    let is_own = matches!(table::storage(object), Storage::Home { .. });
    let mut table = created.inspect_err(|_| drop(is_own.then(|| placement::remove_data(run, object))))?;
    table.write_as(writer);
    table::pass_on_warnings(run, &mut table);
    Ok(table)
}

fn plan(run: &Execution, create: &Create, derived: &[DerivedColumn], object: &mut Object) -> Result<(Schema, Design)> {
    let (mut schema, virtual_columns) = column::define(run, &create.columns)?;
    let mut design = Design { virtual_columns, ..Design::default() };
    constraints::declare(run, object, &schema, &create.constraints)?;
    match &create.content {
        _ if create.kind == ObjectKind::EventTable => schema = events::schema(),
        Content::Template(_) => schema = template::schema_of(derived),
        Content::Query { names, comments, .. } if create.columns.is_empty() => {
            schema = column::named(template::schema_of(derived), names)?;
            schema.columns.iter_mut().zip(comments).for_each(|(column, comment)| column.comment.clone_from(comment));
        }
        Content::Like(name) => {
            let (model, table) = table::open_to_read(run, name)?;
            (schema, design) = (table.schema().clone(), Design { change_tracking: None, ..table.design() });
            schema.columns.iter_mut().for_each(|column| column.structure = None);
            constraints::set(object, constraints::copied(&model, |id| id));
        }
        _ => {}
    }
    if !matches!(create.content, Content::Like(_)) && Settings::of(&run.session.catalog, object)?.is_on(AS_JSON) {
        design.variant_storage = firn_types::VariantStorage::Json;
    }
    let attached = create.governance.lifecycle.as_ref().map(|given| lifecycle::attaching(run, object, &schema, given));
    lifecycle::set_attachment(object, attached.transpose()?);
    design.variant_storage = variant::storage(design.variant_storage, &create.options)?;
    design.is_optimized = policy::chosen(&create.options)?.unwrap_or(design.is_optimized);
    design.change_tracking =
        (create.kind.is_refreshed() || tracking::chosen(&create.options)? == Some(true)).then_some(true);
    if !create.cluster_by.is_empty() {
        design.cluster_by = clustering::checked(run, &create.name.name, &schema, &create.cluster_by)?;
    }
    if !create.partition_by.is_empty() {
        let known = |name: &Identifier| {
            schema
                .position(&name.name)
                .map(|_| name.name.clone())
                .ok_or_else(|| invalid_identifier(&name.name, name.span))
        };
        design.partition_by = create.partition_by.iter().map(known).collect::<Result<_>>()?;
    }
    create.properties.iter().try_for_each(|property| add_property(&mut design, property))?;
    Ok((schema, design))
}

fn add_property(design: &mut Design, property: &Setting) -> Result<()> {
    let (name, value) = (property.name.as_str(), property.text()?);
    let is_implied = |(known, only): &(&str, Option<&str>)| {
        known.eq_ignore_ascii_case(name) && only.is_none_or(|only| only.eq_ignore_ascii_case(value))
    };
    let is_reserved = ["delta.", "firn."].iter().any(|prefix| name.to_lowercase().starts_with(prefix));
    match (name, value) {
        _ if IMPLIED_PROPERTIES.iter().any(is_implied) => {}
        _ if is_reserved && (name, value) != ("delta.appendOnly", "true") => {
            return Err(Error::unsupported(format!("table property '{name}' = '{value}'")).at(property.span));
        }
        _ => drop(design.properties.insert(name.to_owned(), value.to_owned())),
    }
    Ok(())
}

/// Gives a name to the firn table that is at a LOCATION already.
fn attach(run: &Execution, create: &Create, object: &Object, declared: &Schema) -> Result<()> {
    let location = placement::location(run.session, object)?;
    let refusal =
        |cause: &str| Error::compilation(Code::ALREADY_EXISTS, format!("'{location}' is not empty, and {cause}"));
    if create.mode == CreateMode::OrReplace || create.content != Content::Empty {
        return Err(
            refusal("firn replaces no files at a LOCATION.").with_hint("Use INSERT OVERWRITE, or another folder.")
        );
    }
    let table = Table::open(&location, &run.session.account.host)
        .map_err(|error| refusal(&format!("holds no table of firn's. {}", error.message())))?;
    let shape = |schema: &Schema| {
        schema.columns.iter().map(|column| (column.name.clone(), column.sql_type)).collect::<Vec<_>>()
    };
    let has_other_partitions = !create.partition_by.is_empty()
        && create.partition_by.iter().map(|name| &name.name).ne(&table.design().partition_by);
    if has_other_partitions || (!declared.columns.is_empty() && shape(declared) != shape(table.schema())) {
        return Err(refusal("its table has other columns or partitions.")
            .with_hint("Leave them out to take the table as it is."));
    }
    counter::skip_stored_values(run.session, object, &table)
}
