//! How a table stores its VARIANT, OBJECT and ARRAY columns: the two settings, and SHOW VARIANT PATHS.
//!
//! Unlike other properties, the settings are in the table's log, since they decide what its readers must support.

use std::collections::BTreeMap;

use firn_parquet::variant::{PathNote, path_notes};
use firn_syntax::{Identifier, ObjectName};
use firn_table::Table;
use firn_types::{Options, Result, Setting, VariantStorage};

use super::scope::{Found, Like};
use super::table;
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;
use crate::state::settings::AS_JSON;

const SHREDDING: &str = "VARIANT_SHREDDING";

pub(crate) fn is_setting(name: &str) -> bool {
    [SHREDDING, AS_JSON].contains(&name)
}

pub(crate) fn storage_name(storage: VariantStorage) -> &'static str {
    match storage {
        VariantStorage::Shredded => "SHREDDED",
        VariantStorage::Whole => "UNSHREDDED",
        VariantStorage::Json => "JSON",
    }
}

/// What `old` becomes under any of the two settings that `options` has.
pub(crate) fn storage(old: VariantStorage, options: &Options) -> Result<VariantStorage> {
    let flag = |name| options.get(name).map(Setting::boolean).transpose();
    let shreds = flag(SHREDDING)?;
    match (changed(old, shreds, flag(AS_JSON)?), options.get(SHREDDING)) {
        (VariantStorage::Json, Some(setting)) if shreds == Some(true) => {
            Err(setting.invalid(format_args!("FALSE, since {AS_JSON} is TRUE")))
        }
        (new, _) => Ok(new),
    }
}

fn changed(old: VariantStorage, shreds: Option<bool>, as_json: Option<bool>) -> VariantStorage {
    if as_json.unwrap_or(old == VariantStorage::Json) {
        VariantStorage::Json
    } else if shreds.unwrap_or(old != VariantStorage::Whole) {
        VariantStorage::Shredded
    } else {
        VariantStorage::Whole
    }
}

pub(crate) fn set(run: &Execution, name: &ObjectName, options: &Options) -> Result<()> {
    let is_given = options.iter().any(|setting| is_setting(&setting.name));
    if is_given { alter(run, name, |old| storage(old, options)) } else { Ok(()) }
}

pub(crate) fn unset(run: &Execution, name: &ObjectName, settings: &[Identifier]) -> Result<()> {
    let default = |name, value| settings.iter().any(|setting| setting.name == name).then_some(value);
    match (default(SHREDDING, true), default(AS_JSON, false)) {
        (None, None) => Ok(()),
        (shreds, as_json) => alter(run, name, |old| Ok(changed(old, shreds, as_json))),
    }
}

fn alter(run: &Execution, name: &ObjectName, change: impl Fn(VariantStorage) -> Result<VariantStorage>) -> Result<()> {
    let (_, mut table) = table::open(run, name, Writing::Columns)?;
    let (old, new) = (table.variant_storage(), change(table.variant_storage())?);
    if table.schema().has_variants() && (old == VariantStorage::Json) != (new == VariantStorage::Json) {
        return super::reshape::store_variants(run, name, new);
    }
    table.alter_design(|design| change(design.variant_storage).map(|storage| design.variant_storage = storage))?;
    table::pass_on_warnings(run, &mut table);
    Ok(())
}

/// One path of one column, in all the files that treated it alike.
struct ShownPath<'a> {
    table: &'a Found,
    column: String,
    files: u64,
    note: PathNote,
}

pub(crate) fn show_paths(run: &Execution, tables: &[Found], like: &Like) -> Result<Outcome> {
    let mut paths = Vec::new();
    for found in tables {
        if let Some(table) = table::open_unless_dropped(run, &found.object)? {
            paths.extend(paths_of(run, found, &table)?.into_iter().filter(|path| like.matches(&path.note.path)));
        }
    }
    Ok(Listing::of(&paths)
        .text("table_name", |path| &path.table.object.name)
        .text("column_name", |path| &path.column)
        .text("path", |path| &path.note.path)
        .optional_text("extracted_as", |path| path.note.extracted_as.as_ref())
        .optional_text("reason", |path| path.note.reason.as_ref())
        .count("files", |path| path.files)
        .count("occurrences", |path| path.note.values)
        .count("extracted", |path| path.note.extracted)
        .count("json_nulls", |path| path.note.extracted_as.as_ref().map(|_| path.note.nulls))
        .text("schema_name", |path| &path.table.schema)
        .text("database_name", |path| &path.table.database)
        .finish())
}

fn paths_of<'a>(run: &Execution, found: &'a Found, table: &Table) -> Result<Vec<ShownPath<'a>>> {
    let variants = table.schema().columns.iter().filter(|column| column.is_variant());
    let names: Vec<&str> = variants.map(|column| column.name.as_str()).collect();
    let mut paths = BTreeMap::new();
    for file in if names.is_empty() { Vec::new() } else { table.data_files()? } {
        run.progress.check_cancelled()?;
        let file = firn_load::StoredFile::new(table.location(), &file);
        let notes = path_notes(&file.read_footer(table)?.metadata, &names).map_err(|cause| file.damaged(cause))?;
        for (column, note) in
            notes.into_iter().enumerate().flat_map(|(at, notes)| notes.into_iter().map(move |n| (at, n)))
        {
            let key = (column, note.path.clone(), note.reason.clone(), note.extracted_as.clone());
            let shown = paths.entry(key).or_insert_with(|| ShownPath {
                table: found,
                column: names[column].to_owned(),
                files: 0,
                note: PathNote { values: 0, extracted: 0, nulls: 0, ..note.clone() },
            });
            shown.files += 1;
            shown.note.values += note.values;
            shown.note.extracted += note.extracted;
            shown.note.nulls += note.nulls;
        }
    }
    Ok(paths.into_values().collect())
}
