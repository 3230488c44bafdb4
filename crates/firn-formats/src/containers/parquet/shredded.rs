//! Columns annotated as Variant. Their shredded parts are put together again, and their bytes made canonical.
//!
//! The library's own unshredding and validation recurse without a limit, so it only reads one level at a time here.

use arrow::datatypes::{Date32Type, Field as ArrowField};
use arrow::temporal_conversions::time_to_time64us;
use firn_types::{Error, Result, variant};
use parquet::variant::{Variant, VariantMetadata, VariantObject};

use super::companions::MARKS;
use crate::containers::guard::guarded;
use crate::containers::leaf::{Clock, Leaf, Raw, Unit};
use crate::containers::rows::{Assembler, Field};
use crate::containers::tree::{BAD_VALUE, Shape, Tree, span};

type Group = [(String, Tree)];

pub fn is_variant(field: &ArrowField) -> bool {
    field.extension_type_name() == Some("arrow.parquet.variant")
}

pub fn build(group: &Group, row: usize, assembler: &mut Assembler) -> Result<()> {
    let Some(marks) = bytes(group, MARKS, row).filter(|marks| !marks.is_empty()) else {
        return build_plain(group, row, assembler);
    };
    let (around, mut plain) = (std::mem::take(&mut assembler.builder), Vec::new());
    let packed = assembler.pack(&mut plain, |assembler| build_plain(group, row, assembler));
    assembler.builder = around;
    packed.map(|()| variant::rejoin(variant::Variant::packed(&plain), marks, &mut assembler.builder))
}

fn build_plain(group: &Group, row: usize, assembler: &mut Assembler) -> Result<()> {
    let built = guarded(|| {
        let metadata = VariantMetadata::try_new(bytes(group, "metadata", row).ok_or("it has no metadata")?)?;
        Ok(value(group, row, &metadata, assembler))
    });
    built.unwrap_or_else(|cause| Err(invalid(cause)))
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::data(BAD_VALUE, format!("Invalid Parquet Variant value: {cause}"))
}

fn part<'a>(group: &'a Group, name: &str, row: usize) -> Option<&'a Tree> {
    group.iter().find(|(own, _)| own == name).map(|(_, tree)| tree).filter(|tree| !tree.is_null(row))
}

fn bytes<'a>(group: &'a Group, name: &str, row: usize) -> Option<&'a [u8]> {
    if let Field::Scalar(_, Raw::Bytes(bytes)) = part(group, name, row)?.field(row) { Some(bytes) } else { None }
}

fn members(tree: &Tree, row: usize) -> Result<&Group> {
    match &tree.shape {
        Shape::Struct(_) if tree.is_null(row) => Ok(&[]),
        Shape::Struct(group) => Ok(group),
        _ => Err(invalid("a shredded part is not a group")),
    }
}

fn value(group: &Group, row: usize, metadata: &VariantMetadata<'_>, assembler: &mut Assembler) -> Result<()> {
    let rest = bytes(group, "value", row).map(|bytes| Variant::new_with_metadata(metadata.clone(), bytes));
    let Some(typed) = part(group, "typed_value", row) else { return encoded(rest.unwrap_or(Variant::Null), assembler) };
    match (&typed.shape, rest) {
        (Shape::Leaf(..), None) => return typed.build(row, false, assembler),
        (Shape::List(offsets, items), None) => {
            assembler.builder.begin_array();
            assembler.each(span(offsets, row), |assembler, at| value(members(items, at)?, at, metadata, assembler))?;
        }
        (Shape::Struct(fields), rest @ (None | Some(Variant::Object(_)))) => {
            assembler.builder.begin_object();
            for (name, field) in fields {
                let field = members(field, row)?;
                if field.iter().any(|(_, part)| !part.is_null(row)) {
                    assembler.builder.key(name.as_bytes());
                    value(field, row, metadata, assembler)?;
                }
            }
            if let Some(Variant::Object(object)) = rest {
                encoded_members(&object, assembler)?;
            }
        }
        _ => return Err(invalid("its value and its typed_value conflict")),
    }
    assembler.builder.end();
    Ok(())
}

fn encoded_members(object: &VariantObject<'_, '_>, assembler: &mut Assembler) -> Result<()> {
    assembler.each(0..object.len(), |assembler, index| {
        let (name, member) = object.field_name(index).zip(object.field(index)).ok_or_else(|| invalid("bad member"))?;
        assembler.builder.key(name.as_bytes());
        encoded(member, assembler)
    })
}

fn encoded(variant: Variant<'_, '_>, assembler: &mut Assembler) -> Result<()> {
    match &variant {
        Variant::Object(object) => {
            assembler.builder.begin_object();
            encoded_members(object, assembler)?;
        }
        Variant::List(list) => {
            assembler.builder.begin_array();
            assembler.each(0..list.len(), |assembler, at| encoded(list.get(at).unwrap_or(Variant::Null), assembler))?;
        }
        other if let Some((leaf, raw)) = scalar(other) => return assembler.scalar(leaf, raw),
        _ => return assembler.null(),
    }
    assembler.builder.end();
    Ok(())
}

fn scalar<'a>(variant: &'a Variant<'_, '_>) -> Option<(Leaf, Raw<'a>)> {
    let decimal = |digits, scale: u8| (Leaf::Decimal { precision: 38, scale: scale.into() }, Raw::Wide(digits));
    let timestamp = |seconds: i64, nanos: u32, clock| {
        let nanos = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
        (Leaf::Timestamp { unit: Unit::Nanos, clock, is_loose: false }, Raw::Wide(nanos))
    };
    Some(match variant {
        Variant::Null | Variant::Object(_) | Variant::List(_) => return None,
        Variant::BooleanTrue | Variant::BooleanFalse => (Leaf::Boolean, Raw::Boolean(variant.as_boolean()?)),
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
            (Leaf::Integer, Raw::Int64(variant.as_int64()?))
        }
        Variant::Decimal4(number) => decimal(number.integer().into(), number.scale()),
        Variant::Decimal8(number) => decimal(number.integer().into(), number.scale()),
        Variant::Decimal16(number) => decimal(number.integer(), number.scale()),
        Variant::Float(value) => (Leaf::Float, Raw::Float32(*value)),
        Variant::Double(value) => (Leaf::Float, Raw::Float64(*value)),
        Variant::Binary(bytes) => (Leaf::Binary, Raw::Bytes(bytes)),
        Variant::String(_) | Variant::ShortString(_) => {
            (Leaf::Text { is_loose: false }, Raw::Bytes(variant.as_string()?.as_bytes()))
        }
        Variant::Uuid(uuid) => (Leaf::Uuid, Raw::Bytes(uuid.as_bytes())),
        Variant::Date(date) => (Leaf::Date, Raw::Int32(Date32Type::from_naive_date(*date))),
        Variant::Time(time) => {
            (Leaf::Time { unit: Unit::Micros, is_loose: false }, Raw::Int64(time_to_time64us(*time)))
        }
        Variant::TimestampMicros(at) | Variant::TimestampNanos(at) => {
            timestamp(at.timestamp(), at.timestamp_subsec_nanos(), Clock::Instant)
        }
        Variant::TimestampNtzMicros(at) | Variant::TimestampNtzNanos(at) => {
            timestamp(at.and_utc().timestamp(), at.and_utc().timestamp_subsec_nanos(), Clock::Reading)
        }
    })
}
