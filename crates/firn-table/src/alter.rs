//! Which changes to a table's columns are allowed, and which files still fit after one.

use firn_types::{Code, Column, ColumnStats, DataFile, Error, ErrorKind, Result, Schema, SqlType, VariantStorage};

use crate::delta::{self, Head};

const NULLS_PRESENT: Code = Code::new(100072, "22000");

/// Numbers the columns that `new` adds, and refuses a change that the table's files could not follow.
pub(crate) fn check(head: &Head, new: &mut Schema, files: impl FnOnce() -> Result<Vec<DataFile>>) -> Result<()> {
    let old = &head.schema;
    if new.columns.len() < old.columns.len() {
        return Err(Error::unsupported("DROP COLUMN"));
    }
    new.number_from(old.columns.len(), delta::schema::last_id(old, &head.metadata));
    let (kept, added) = new.columns.split_at(old.columns.len());

    let mut tightened = Vec::new();
    for (before, after) in old.columns.iter().zip(kept) {
        if (before.id, &before.name) != (after.id, &after.name) {
            return Err(Error::unsupported("RENAME COLUMN"));
        }
        let is_longer = matches!((before.sql_type, after.sql_type), (SqlType::Varchar { length: old, collation: kept }, SqlType::Varchar { length, collation }) if length > old && collation == kept);
        if before.sql_type != after.sql_type && !is_longer {
            return Err(Error::unsupported("SET DATA TYPE"));
        }
        tightened.extend((before.nullable && !after.nullable).then_some(after));
    }
    let filled = added.iter().find(|column| !takes_null(column));
    if tightened.is_empty() && filled.is_none() {
        return Ok(());
    }

    let mut files = files()?;
    files.retain(|file| file.rows > 0);
    if let Some(Column { name, default, .. }) = filled.filter(|_| !files.is_empty()) {
        return Err(match default {
            Some(_) => Error::unsupported("ADD COLUMN with a DEFAULT on a table that has rows"),
            None => Error::data(
                NULLS_PRESENT,
                format!("Non-nullable column '{name}' cannot be added to a table that has rows."),
            ),
        });
    }
    match tightened.iter().find(|column| files.iter().any(|file| stats(file, column).is_none_or(|s| s.nulls > 0))) {
        Some(column) => Err(Error::data(NULLS_PRESENT, format!("Column '{}' contains null values.", column.name))),
        None => Ok(()),
    }
}

/// Text and Variant are different types in a file, so a change between them takes [`crate::Table::alter_rewriting`].
pub(crate) fn check_storage(schema: &Schema, old: VariantStorage, new: VariantStorage) -> Result<()> {
    if schema.has_variants() && (old == VariantStorage::Json) != (new == VariantStorage::Json) {
        return Err(altered_meanwhile());
    }
    Ok(())
}

/// Refuses files that were written before a change which their rows do not satisfy.
pub(crate) fn check_files_fit(schema: &Schema, files: &[DataFile]) -> Result<()> {
    let fits = |column: &Column, file: &DataFile| match stats(file, column) {
        Some(stats) => column.nullable || stats.nulls == 0,
        None => takes_null(column),
    };
    let mut strict = schema.columns.iter().filter(|column| !takes_null(column));
    if strict.all(|column| files.iter().all(|file| fits(column, file))) { Ok(()) } else { Err(altered_meanwhile()) }
}

pub fn altered_meanwhile() -> Error {
    let message = "The table's columns were altered while the statement ran, so it changed nothing.";
    Error::new(ErrorKind::Statement, Code::COLUMNS_CHANGED, message).with_hint("Run the statement again.")
}

/// Whether NULL is the right value for rows whose file lacks this column.
fn takes_null(column: &Column) -> bool {
    column.nullable && column.default.is_none()
}

fn stats<'a>(file: &'a DataFile, column: &Column) -> Option<&'a ColumnStats> {
    file.columns.iter().find(|stats| stats.id == column.id)
}
