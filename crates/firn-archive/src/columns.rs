//! The columns of an archive: each source's types as far as Delta and Iceberg both have them, and wide enough for all.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field, TimeUnit};
use firn_types::{Code, Column, Error, Member, Result, Schema, SqlType, Structure, Zone};

/// `None` is the type of a column that holds only NULLs.
type Found = Option<Structure>;

#[derive(Default)]
pub(crate) struct Columns {
    /// Each with the first source that gave it its type.
    known: Vec<(String, Found, String)>,
    /// The archive's own, which come first and cannot change.
    existing: Schema,
    /// A sentence for each type that changes.
    pub changes: BTreeSet<String>,
}

impl Columns {
    pub fn of_archive(existing: &Schema) -> Columns {
        let known = existing
            .columns
            .iter()
            .map(|column| (column.name.clone(), Some(column.stored()), "the archive".to_owned()));
        Columns { known: known.collect(), existing: existing.clone(), changes: BTreeSet::new() }
    }

    pub fn add_field(&mut self, field: &Field, source: &str) -> Result<()> {
        let found = self.structure(field.data_type(), field.name(), false).map_err(|refused| {
            Error::unsupported(format!("archiving column {} of '{source}', which is {refused}", field.name()))
        })?;
        self.add(field.name(), found, source)
    }

    pub fn add(&mut self, name: &str, found: Found, source: &str) -> Result<()> {
        let (source, folded) = (format!("'{source}'"), name.to_lowercase());
        let place = self.known.iter().position(|(known, ..)| known == name);
        let Some(place) = place.or_else(|| self.known.iter().position(|(known, ..)| known.to_lowercase() == folded))
        else {
            self.known.push((name.to_owned(), found, source));
            return Ok(());
        };
        let (known_name, known, first) = &mut self.known[place];
        let conflict = |message: String| {
            Error::data(Code::INVALID_VALUE, message).with_hint("Nothing was changed. Archive them apart.")
        };
        match (&*known, found) {
            _ if known_name != name => {
                return Err(conflict(format!("Column {known_name} of {first} is called {name} in {source}.")));
            }
            (_, None) => {}
            (None, found) => (*known, *first) = (found, source),
            (Some(old), Some(new)) => match widest(old, &new) {
                // Its values are checked as they are packed.
                Some(Structure::Scalar(both)) if both.is_time() && place < self.existing.columns.len() => {}
                Some(both) if both == *old || place >= self.existing.columns.len() => {
                    if both.to_string() != new.to_string() || both != *old {
                        self.changes.insert(format!("{name} is {both}, which is wider than in some sources."));
                    }
                    *known = Some(both);
                }
                _ => return Err(conflict(format!("Column {name} is {old} in {first}, but {new} in {source}."))),
            },
        }
        Ok(())
    }

    /// Every column is nullable, since later files may lack it.
    pub fn schema(&self) -> Schema {
        let mut schema = self.existing.clone();
        for (name, found, _) in &self.known[schema.columns.len()..] {
            let stored = found.clone().unwrap_or(Structure::Scalar(SqlType::VARCHAR));
            let structure = Some(stored.clone()).filter(|stored| !matches!(stored, Structure::Scalar(_)));
            schema.columns.push(Column { structure, ..Column::new(0, name, stored.sql_type()) });
        }
        schema.number_from(self.existing.columns.len(), self.existing.last_id());
        schema
    }

    fn structure(&mut self, found: &DataType, path: &str, is_member: bool) -> Result<Found, DataType> {
        use DataType::*;
        let scalar = Structure::Scalar;
        let mut member = |name: &str, field: &Field| {
            let structure = self.structure(field.data_type(), &format!("{path}.{name}"), true)?;
            Ok::<_, DataType>(Member {
                id: 0,
                name: name.to_owned(),
                structure: structure.unwrap_or(scalar(SqlType::VARCHAR)),
            })
        };
        let (structure, was) = match found {
            Null => return Ok(None),
            Boolean => (scalar(SqlType::Boolean), None),
            Int32 => (Structure::Int, None),
            Int8 | Int16 | UInt8 | UInt16 => (Structure::Int, Some(found.to_string())),
            Int64 => (scalar(SqlType::Integer), None),
            UInt32 => (scalar(SqlType::Integer), Some(found.to_string())),
            UInt64 => (scalar(SqlType::Number { precision: 20, scale: 0 }), Some(found.to_string())),
            Float16 => (Structure::Real, Some(found.to_string())),
            Float32 => (Structure::Real, None),
            Float64 => (scalar(SqlType::Float), None),
            &(Decimal32(precision, scale @ 0..)
            | Decimal64(precision, scale @ 0..)
            | Decimal128(precision, scale @ 0..)
            | Decimal256(precision @ ..=38, scale @ 0..)) => {
                (scalar(SqlType::Number { precision, scale: scale.cast_unsigned() }), None)
            }
            Decimal256(..) => (scalar(SqlType::VARCHAR), Some(found.to_string())),
            Utf8 => (scalar(SqlType::VARCHAR), None),
            Binary => (scalar(SqlType::BINARY), None),
            FixedSizeBinary(length) => (scalar(SqlType::BINARY), Some(format!("{length} fixed bytes"))),
            Date32 => (scalar(SqlType::Date), None),
            Time32(_) | Time64(_) => {
                self.changes.insert(format!("{path} was a time of day, and is microseconds since midnight."));
                (scalar(if is_member { SqlType::Integer } else { SqlType::TIME }), None)
            }
            Timestamp(unit, zone) => {
                let zone = if zone.is_some() { Zone::Ltz } else { Zone::Ntz };
                let keeps_nanos = *unit == TimeUnit::Nanosecond && !is_member;
                if keeps_nanos {
                    self.changes
                        .insert(format!("{path} has nanoseconds, of which other readers see the microseconds."));
                }
                let was =
                    (*unit != TimeUnit::Microsecond && !keeps_nanos).then(|| format!("in {unit:?}s").to_lowercase());
                (scalar(SqlType::Timestamp { zone, precision: if keeps_nanos { 9 } else { 6 } }), was)
            }
            List(element) => (Structure::List(Box::new(member("element", element)?)), None),
            Map(entry, _)
                if let Struct(pair) = entry.data_type()
                    && let [key, value] = &pair[..] =>
            {
                (Structure::Map(Box::new([member("key", key)?, member("value", value)?])), None)
            }
            Struct(fields)
                if fields.iter().map(|field| field.name().to_lowercase()).collect::<BTreeSet<_>>().len()
                    == fields.len().max(1) =>
            {
                (
                    Structure::Struct(
                        fields.iter().map(|field| member(field.name(), field)).collect::<Result<_, _>>()?,
                    ),
                    None,
                )
            }
            other => return Err(other.clone()),
        };
        self.changes.extend(was.map(|was| format!("{path} was {was}, and is {structure}.")));
        Ok(Some(structure))
    }
}

/// The type that holds both without loss. It has the ids of `old`.
fn widest(old: &Structure, new: &Structure) -> Option<Structure> {
    use SqlType::{Binary, Float, Integer, Number, Time, Timestamp, Varchar};
    use Structure::{Int, Real, Scalar};
    let digits = |structure: &Structure| match structure {
        Int => Some((10, 0)),
        Scalar(Integer) => Some((19, 0)),
        Scalar(Number { precision, scale }) => Some((precision - scale, *scale)),
        _ => None,
    };
    let mut both = old.clone();
    match (old, new) {
        _ if old == new => {}
        (Scalar(Integer), Int) | (Scalar(Float), Real) => {}
        (Scalar(Time { precision }), Scalar(Time { precision: other })) => {
            both = Scalar(Time { precision: *precision.max(other) })
        }
        (Int, Scalar(Integer)) | (Real, Scalar(Float)) => both = new.clone(),
        (Scalar(Varchar { length, .. }), Scalar(Varchar { length: other, .. })) => {
            both = Scalar(SqlType::varchar(*length.max(other)))
        }
        (Scalar(Binary { length }), Scalar(Binary { length: other })) => {
            both = Scalar(Binary { length: *length.max(other) })
        }
        (Scalar(Timestamp { zone, precision }), Scalar(Timestamp { zone: other, precision: digits }))
            if (*zone == Zone::Ntz) == (*other == Zone::Ntz) =>
        {
            let zone = if *other == Zone::Tz { Zone::Tz } else { *zone };
            both = Scalar(Timestamp { zone, precision: *precision.max(digits) })
        }
        _ if let Some(((whole, scale), other)) = digits(old).zip(digits(new)) => {
            let (whole, scale) = (whole.max(other.0), scale.max(other.1));
            both = (whole + scale <= 38).then_some(Scalar(Number { precision: whole + scale, scale }))?;
        }
        _ if old.is_nested()
            && std::mem::discriminant(old) == std::mem::discriminant(new)
            && old.members().len() == new.members().len() =>
        {
            for member in both.members_mut() {
                member.structure = widest(
                    &member.structure,
                    &new.members().iter().find(|other| other.name == member.name)?.structure,
                )?;
            }
        }
        _ => return None,
    }
    Some(both)
}
