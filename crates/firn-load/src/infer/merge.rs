//! Joins the columns of several files by name.

use std::collections::HashMap;

use firn_types::{Result, SqlType};

use super::{Evidence, Finding, InferredColumn, check_width};

/// Takes each file's place and its columns. A column that some file lacks is nullable.
pub(crate) fn merge<'a>(files: impl Iterator<Item = (usize, &'a [Finding])>) -> Result<Vec<InferredColumn>> {
    let (mut columns, mut places, mut file_count) = (Vec::<(Finding, Vec<usize>)>::new(), HashMap::new(), 0);
    for (file, findings) in files {
        file_count += 1;
        for finding in findings {
            let place = *places.entry(&finding.name).or_insert(columns.len());
            let Some((column, files)) = columns.get_mut(place) else {
                columns.push((finding.clone(), vec![file]));
                continue;
            };
            column.evidence.merge(&finding.evidence);
            files.extend((files.last() != Some(&file)).then_some(file));
        }
        check_width(columns.len())?;
    }
    let infer = |(Finding { name, field, evidence }, files): (Finding, Vec<usize>)| {
        let (sql_type, nullable) = match evidence {
            Evidence::Values(clues) => (clues.type_for_copy(), true),
            Evidence::Declared { sql_type, nullable } => (sql_type, nullable || files.len() < file_count),
        };
        InferredColumn { name, sql_type, nullable, field, files }
    };
    Ok(columns.into_iter().map(infer).collect())
}

impl Evidence {
    fn merge(&mut self, other: &Evidence) {
        match (self, other) {
            (Evidence::Values(clues), Evidence::Values(other)) => clues.merge(other),
            (
                Evidence::Declared { sql_type, nullable },
                Evidence::Declared { sql_type: other, nullable: may_be_null },
            ) => {
                (*sql_type, *nullable) = (common_type(*sql_type, *other), *nullable || *may_be_null);
            }
            _ => unreachable!("the files of a statement have one format"),
        }
    }
}

/// A type that holds every value of both.
pub fn common_type(one: SqlType, other: SqlType) -> SqlType {
    use SqlType::{Binary, Integer, Number, Time, Timestamp, Varchar, Variant};
    let digits = |sql_type| match sql_type {
        Integer => Some((19, 0)),
        Number { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    };
    match (one, other) {
        _ if one == other => one,
        (Varchar { length, collation }, Varchar { length: other, .. }) => {
            Varchar { length: length.max(other), collation }
        }
        (Binary { length }, Binary { length: other }) => Binary { length: length.max(other) },
        (Time { .. }, Time { .. }) => SqlType::TIME,
        (Timestamp { zone, .. }, Timestamp { zone: other, .. }) if zone == other => Timestamp { zone, precision: 9 },
        _ => match digits(one).zip(digits(other)).map(|(one, other)| (one.0.max(other.0), one.1.max(other.1))) {
            Some((whole, scale)) if whole + scale <= 38 => Number { precision: whole + scale, scale },
            _ => Variant,
        },
    }
}
