//! ORC files. The library decodes streams into columns; what the values mean is settled here.

mod footer;
mod lengths;

use std::io::BufReader;
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, Schema};
use chrono_tz::Tz;
use firn_types::SqlType;
use firn_types::variant::{Fault, MAX_BYTES};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{StripeFooter, Type, stream};
use orc_rust::stripe::{Stripe, StripeMetadata};

use self::footer::Tail;
use self::lengths::Lengths;
use super::guard::Failure;
use super::leaf::{Clock, Leaf, Unit};
use super::parts::{Batches, Opened, Part, Parts};
use super::source::Source;
use super::tree::{Batch, Layout, retyped};
use crate::Mapping;
use crate::calendar::{HybridLeaves, Rebase};

const DAMAGED: &str = "a stripe is damaged";

struct File {
    tail: Tail,
    /// The numbers of the top-level columns to read.
    roots: Vec<usize>,
    has_clock_readings: bool,
    hybrid: HybridLeaves,
}

pub fn open(source: Source, mapping: &Mapping) -> Result<Opened, Failure> {
    let mut tail = Tail::read(source)?;
    // Hive 0.11 gave decimals no precision, and each value its own scale.
    for decimal in tail.footer.types.iter_mut().filter(|own| own.kind() == Kind::Decimal && own.precision() == 0) {
        (decimal.precision, decimal.scale) = (Some(38), Some(18));
    }
    let types = &tail.footer.types;
    tail.metadata(types.clone())?;
    let (names, numbers) = (&types[0].field_names, &types[0].subtypes);
    let sql_type = |number: &u32| leaf(&types[*number as usize]).map_or(SqlType::Variant, Leaf::sql_type);
    let columns = names.iter().zip(numbers).map(|(name, number)| (name.clone(), sql_type(number), true)).collect();

    let chosen = super::lookup::needed(mapping, &names.iter().map(String::as_str).collect::<Vec<_>>())?;
    let roots: Vec<usize> = chosen.iter().map(|&column| numbers[column] as usize).collect();
    let mut leaves = Vec::new();
    roots.iter().for_each(|&root| add_leaves(types, root, &mut leaves));
    let has_clock_readings = leaves.iter().any(|leaf| matches!(leaf, Leaf::Timestamp { clock: Clock::Reading, .. }));
    let is_hybrid = tail.footer.calendar() == orc_rust::proto::CalendarKind::JulianGregorian;
    let hybrid = leaves.iter().map(|leaf| rebase(*leaf).filter(|_| is_hybrid)).collect();
    let layout =
        Layout { names: chosen.iter().map(|&column| names[column].clone()).collect(), leaves, is_legacy: false };
    let stripes = tail.footer.stripes.iter().enumerate().filter(|(_, stripe)| stripe.number_of_rows() > 0);
    let parts = stripes.map(|(index, stripe)| Part { index, start: stripe.offset(), rows: stripe.number_of_rows() });
    Ok(Opened {
        null_columns: Vec::new(),
        columns,
        layout,
        parts: parts.collect(),
        file: Box::new(File { tail, roots, has_clock_readings, hybrid }),
    })
}

fn leaf(column: &Type) -> Option<Leaf> {
    let timestamp = |clock| Leaf::Timestamp { unit: Unit::Nanos, clock, is_loose: false };
    Some(match column.kind() {
        Kind::Boolean => Leaf::Boolean,
        Kind::Byte | Kind::Short | Kind::Int | Kind::Long => Leaf::Integer,
        Kind::Float | Kind::Double => Leaf::Float,
        Kind::String | Kind::Varchar | Kind::Char => Leaf::Text { is_loose: false },
        Kind::Binary => Leaf::Binary,
        Kind::Decimal => Leaf::Decimal { precision: column.precision(), scale: column.scale() },
        Kind::Date => Leaf::Date,
        Kind::Timestamp => timestamp(Clock::Reading),
        Kind::TimestampInstant => timestamp(Clock::Instant),
        Kind::List | Kind::Map | Kind::Struct | Kind::Union => return None,
    })
}

fn rebase(leaf: Leaf) -> Option<Rebase> {
    match leaf {
        Leaf::Date => Some(Rebase::Days),
        Leaf::Timestamp { .. } => Some(Rebase::Ticks { per_second: 1_000_000_000, zone: Tz::UTC }),
        _ => None,
    }
}

fn add_leaves(types: &[Type], number: usize, leaves: &mut Vec<Leaf>) {
    match leaf(&types[number]) {
        Some(leaf) => leaves.push(leaf),
        None => types[number].subtypes.iter().for_each(|&child| add_leaves(types, child as usize, leaves)),
    }
}

fn has_dictionary(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::Dictionary | Encoding::DictionaryV2)
}

impl File {
    /// The library knows only IANA's zones. A fixed offset changes no clock reading, so it can be left out.
    fn settle_zone(&self, footer: &mut StripeFooter) -> Result<(), Failure> {
        match footer.writer_timezone.take_if(|zone| zone.parse::<Tz>().is_err()) {
            Some(zone) if self.has_clock_readings && !(zone.is_empty() || zone.contains(['+', '-'])) => {
                Err(format!("it was written in the unknown time zone '{zone}'").into())
            }
            _ => Ok(()),
        }
    }
}

impl Parts for File {
    fn batches(&mut self, part: &Part) -> Result<Batches, Failure> {
        let place = StripeMetadata::try_from(&self.tail.footer.stripes[part.index])?;
        let mut footer: StripeFooter = self.tail.message(place.footer_offset(), place.footer_length())?;
        let mut types = self.tail.footer.types.clone();
        if footer.columns.len() < types.len() {
            return Err(DAMAGED.into());
        }
        self.settle_zone(&mut footer)?;
        // As bytes, one bad string costs its row and not the file. The library has no dictionaries of bytes.
        for (column, encoding) in types.iter_mut().zip(&footer.columns) {
            if matches!(leaf(column), Some(Leaf::Text { .. })) && !has_dictionary(encoding.kind()) {
                column.set_kind(Kind::Binary);
            }
        }
        let metadata = self.tail.metadata(types)?;
        let root = metadata.root_data_type();
        let root = root.project(&ProjectionMask::roots(root, self.roots.iter().copied()));
        let mut streams = self.tail.streams(Some((place.footer_offset(), &footer)));
        let stripe = Stripe::new(&mut streams, &metadata, &root, &place)?;

        // Each column still to weigh, with how many values it has in all, and at most in one row.
        let mut unweighed: Vec<_> = stripe.columns().iter().map(|column| (column.clone(), part.rows, 1_u64)).collect();
        let (mut bytes, mut largest_row) = (0_u64, 0_u64);
        while let Some((column, mut values, mut most)) = unweighed.pop() {
            let (encoding, children) = (column.encoding().kind(), column.children());
            let numbers = |kind| {
                let stream = BufReader::new(stripe.stream_map().get(&column, kind));
                Lengths::read(stream, matches!(encoding, Encoding::DirectV2 | Encoding::DictionaryV2))
                    .map_err(|_| DAMAGED)
            };
            // Arrow writes the fraction of a time before 1970 as a negative number, which the library would add as a huge one.
            let is_time =
                matches!(leaf(&self.tail.footer.types[column.column_id() as usize]), Some(Leaf::Timestamp { .. }));
            if is_time && numbers(stream::Kind::Secondary)?.longest.cast_signed() < 0 {
                let name = column.name();
                return Err(format!(
                    "column {name} has negative fractions of seconds, which are not supported. Export it as Parquet"
                )
                .into());
            }
            let Lengths { count, total, longest } = numbers(stream::Kind::Length)?;
            if longest > MAX_BYTES as u64 {
                return Err(format!("in column {}, a {}", column.name(), Fault::TooLarge).into());
            } else if has_dictionary(encoding) && column.dictionary_size() as u64 > count.min(values) {
                return Err(DAMAGED.into());
            }
            let (width, widest) = if children.is_empty() { (total / count.max(1), longest) } else { (0, 0) };
            bytes = bytes.saturating_add(values.saturating_mul(16 + width));
            largest_row = largest_row.saturating_add(most.saturating_mul(16 + widest));
            if matches!(self.tail.footer.types[column.column_id() as usize].kind(), Kind::List | Kind::Map) {
                (values, most) = (total, most.saturating_mul(longest).min(total));
            }
            unweighed.extend(children.into_iter().map(|child| (child, values, most)));
        }
        let rows = Batch::fitting_rows(part.rows, bytes).min((2 * MAX_BYTES / largest_row.max(1) as usize).max(1));

        // As a decimal, a count of nanoseconds reaches past the year 2262.
        let as_count = |leaf: &DataType| match leaf {
            DataType::Timestamp(..) => DataType::Decimal128(38, 9),
            other => other.clone(),
        };
        let schema = root.create_arrow_schema(&Default::default());
        let fields: Fields = schema.fields.iter().map(|field| retyped(field, as_count)).collect();
        let batches = NaiveStripeDecoder::new(stripe, Arc::new(Schema::new(fields)), rows).map_err(explained)?;
        let hybrid = self.hybrid.clone();
        Ok(Box::new(batches.map(move |batch| Ok(hybrid.rebase(batch.map_err(explained)?)?))))
    }
}

fn explained(error: orc_rust::error::OrcError) -> Failure {
    let cause = error.to_string();
    if cause.contains("UTF") {
        return "a string dictionary is not UTF-8, and REPLACE_INVALID_CHARACTERS is not supported for those".into();
    }
    format!("{DAMAGED}: {cause}").into()
}
