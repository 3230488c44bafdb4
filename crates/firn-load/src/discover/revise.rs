//! Plans again, with the values that a load set aside, and says how each column that was written gets to the new plan.
//!
//! The new plan must be the one that a look at every record gives, wherever the odd values were. The values that fitted
//! are no longer at hand as text, so where they could matter this gives up with [`unsure`], and the caller takes that look.

use std::collections::HashMap;

use firn_formats::{Dropped, FileFormat, Origin};
use firn_types::convert::{FLOAT_DIGITS, Rigor, Spelling};
use firn_types::variant::{Node, Variant};
use firn_types::{Code, Column, DataFile, Error, Result, Schema, SqlType, Value, Zone};

use super::evidence::{Evidence, Found};
use super::plan::Basis;
use super::{Plan, folder_values};
use crate::infer::{Clues, Grammar, check_width, key_places};
use crate::outliers::SetAside;

/// What a worker set aside, the place of its unit, and the files that it wrote.
pub(super) type Written<'a> = (usize, &'a SetAside, &'a [DataFile]);

/// A column that has to be written anew.
pub(super) struct Change {
    /// In the new plan.
    pub place: usize,
    /// As it was written, unless it has no values.
    pub from: Option<Column>,
    /// A NULL was a JSON null, which a VARIANT keeps.
    pub has_json_nulls: bool,
}

fn unsure() -> Error {
    Error::data(Code::INVALID_VALUE, "The types that were guessed from the first records do not hold.")
}

/// A plan that takes no value of its provisional columns, so that all of them are set aside. `None` if it cannot.
pub(super) fn with_provisional_set_aside(mut plan: Plan) -> Option<Plan> {
    plan.basis.as_ref().filter(|_| plan.refusal.is_none())?;
    for name in &plan.provisional {
        let place = plan.schema.columns.iter().position(|column| column.name == *name)?;
        plan.schema.columns[place].sql_type = SqlType::VARCHAR;
        for reading in plan.groups.iter_mut().filter_map(|group| group.readings[place].as_mut()) {
            reading.spelling.filter(|own| own.rigor == Rigor::Inferred)?;
            reading.spelling = Some(Spelling::BLANK);
        }
    }
    Some(plan)
}

/// Gives up if a column of numbers may have turned out to hold versions.
pub(super) fn check_watched(plan: &Plan, written: &[Written<'_>]) -> Result<()> {
    for (number, group) in plan.groups.iter().enumerate() {
        let watched =
            plan.schema.columns.iter().zip(&group.readings).filter(|(column, _)| plan.watched.contains(&column.name));
        for reading in watched.filter_map(|(_, reading)| reading.as_ref()) {
            let mut all = written.iter().flat_map(|(_, set_aside, _)| outliers_at(set_aside, number, &reading.origin));
            if all.any(|outliers| outliers.dropped.round_minor) {
                return Err(unsure());
            }
        }
    }
    Ok(())
}

/// What the sample showed, together with the outliers and the bounds of the numbers that were written.
pub(super) fn evidence(
    basis: &Basis,
    plan: &Plan,
    schema: &Schema,
    written: &[Written<'_>],
) -> Result<Vec<Vec<Found>>> {
    let mut found = basis.found.clone();
    add_new_keys(&mut found, written)?;
    for (number, (group, found)) in plan.groups.iter().zip(&mut found).enumerate() {
        let is_csv = matches!(group.sniffed.format, FileFormat::Csv(_));
        for Found { origin, evidence, .. } in found {
            let Evidence::Values(clues) = evidence else { continue };
            let (mut last, mut has_outliers) = (None, false);
            for (_, set_aside, _) in written {
                for (_, value) in outliers_at(set_aside, number, origin).flat_map(|outliers| outliers.iter()) {
                    has_outliers = true;
                    match is_csv {
                        _ if last.replace(value) == Some(value) && clues.odd.is_empty() => {}
                        true => clues.add_field(value, Grammar::Everyday),
                        false => clues.add_json(Variant::packed(value).node(), Grammar::Everyday),
                    }
                }
            }
            let place = group.readings.iter().position(|own| own.as_ref().is_some_and(|own| own.origin == *origin));
            if let Some(column) = place.map(|place| &schema.columns[place]).filter(|_| has_outliers) {
                add_bounds(clues, column, is_csv, written)?;
            }
        }
    }
    Ok(found)
}

/// Those of one group's column. Threads may have met a new key in different cases.
pub(super) fn outliers_at<'a>(
    set_aside: &'a SetAside,
    group: usize,
    origin: &Origin,
) -> impl Iterator<Item = &'a firn_formats::Outliers> {
    let is_own = move |(number, own): &(usize, Origin)| match own {
        Origin::Name { name, ignores_case: true } => *number == group && origin.matches_name(name),
        _ => *number == group && own == origin,
    };
    set_aside.columns.iter().filter(move |(key, _)| is_own(key)).map(|(_, outliers)| outliers)
}

/// In the order in which the files first have them.
fn add_new_keys(found: &mut [Vec<Found>], written: &[Written<'_>]) -> Result<()> {
    let mut keys = Vec::new();
    for (unit, set_aside, _) in written {
        for (key @ (group, origin), piece) in &set_aside.first_pieces {
            if let (Origin::Name { name, .. }, Some((record, text))) = (origin, &set_aside.columns[key].first_record) {
                keys.push((
                    (*unit, *piece, *record, key_places(text).get(name.as_bytes()).copied()),
                    *group,
                    name,
                    origin,
                ));
            }
        }
    }
    keys.sort_by_key(|(place, ..)| *place);
    for (_, group, name, origin) in keys {
        if !found[group].iter().any(|known| known.origin.matches_name(name)) {
            let evidence = Evidence::Values(Box::default());
            found[group].push(Found { label: name.clone(), origin: origin.clone(), evidence });
            check_width(found[group].len())?;
        }
    }
    Ok(())
}

/// Of a column of exact numbers, only the sign and the most whole digits can matter to a wider type.
fn add_bounds(clues: &mut Clues, column: &Column, is_csv: bool, written: &[Written<'_>]) -> Result<()> {
    if matches!(column.sql_type, SqlType::Number { scale: 1.., .. }) && clues.digits[0].may_be_versions() {
        return Err(unsure());
    }
    for whole in whole_bounds(column, written) {
        match i64::try_from(whole) {
            _ if is_csv => clues.add_field(whole.to_string().as_bytes(), Grammar::Everyday),
            Ok(whole) => clues.add_json(Node::Integer(whole), Grammar::Everyday),
            Err(_) => return Err(unsure()),
        }
    }
    Ok(())
}

fn whole_bounds<'a>(column: &'a Column, written: &'a [Written<'_>]) -> impl Iterator<Item = i128> + 'a {
    let stats = written.iter().flat_map(|(_, _, files)| *files).flat_map(|file| &file.columns);
    let bounds = stats.filter(|stats| stats.id == column.id).flat_map(|stats| [&stats.lower, &stats.upper]);
    bounds.filter_map(|bound| match (bound, column.sql_type) {
        (Some(Value::Integer(value)), _) => Some(i128::from(*value)),
        (Some(Value::Number(digits)), SqlType::Number { scale, .. }) => Some(digits / 10i128.pow(scale.into())),
        _ => None,
    })
}

/// Each plan comes with its columns as the table numbers them. `None` if the files have to be read again for the new
/// plan, as `1.5` and `1.50` are alike until their column becomes text.
pub(super) fn changes(
    (old, written_as): (&Plan, &Schema),
    (new, schema): (&Plan, &Schema),
    found: &[Vec<Found>],
    written: &[Written<'_>],
) -> Result<Option<Vec<Change>>> {
    let places: HashMap<&str, usize> = written_as.columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
    let kept = schema.columns.iter().filter(|column| places.contains_key(column.name.as_str())).count();
    if new.refusal.is_some() || kept < places.len() {
        return Err(unsure());
    }
    let files = old.groups.iter().flat_map(|group| &group.files);
    let mut folders: Vec<_> = files.flat_map(|file| folder_values(&file.url)).collect();
    folders.sort_by(|a, b| a.key.cmp(&b.key));
    folders.dedup_by(|a, b| a.key == b.key);
    let (mut changes, mut is_lost) = (Vec::new(), false);
    for (place, column) in schema.columns.iter().enumerate() {
        let Some(&old_place) = places.get(column.name.as_str()) else {
            changes.push(Change { place, from: None, has_json_nulls: false });
            continue;
        };
        let from = &written_as.columns[old_place];
        // Where the records lacked it, it was given a default or a folder's value.
        let is_filled = from.default.is_some() || folders.iter().any(|folder| folder.is_for(&from.name));
        let mut values = Values {
            dropped: Dropped::default(),
            has_outliers: false,
            is_blank: !is_filled,
            is_reread: false,
            is_json: false,
        };
        let mut is_settled = false;
        for (number, (before, after)) in old.groups.iter().zip(&new.groups).enumerate() {
            let Some(reading) = &after.readings[place] else {
                values.dropped.missing_key = true;
                continue;
            };
            let (was, is) = (before.readings[old_place].as_ref().and_then(|own| own.spelling), reading.spelling);
            let was_absent = before.readings[old_place].is_none();
            if was_absent && is_filled {
                return Err(unsure());
            }
            values.dropped.missing_key |= was_absent;
            values.is_json |= !matches!(after.sniffed.format, FileFormat::Csv(_));
            values.is_blank &= was_absent || was.is_some_and(|was| was.rigor == Rigor::Blank);
            values.is_reread |= was.zip(is).is_some_and(|(was, is)| {
                was.decimal != is.decimal || was.order.is_some_and(|order| is.order != Some(order))
            });
            for outliers in written.iter().flat_map(|(_, set_aside, _)| outliers_at(set_aside, number, &reading.origin))
            {
                values.dropped.merge(outliers.dropped);
                values.has_outliers |= !outliers.rows.is_empty();
            }
            let has_no_type = |own: &Found| matches!(&own.evidence, Evidence::Values(clues) if !clues.odd.is_empty());
            is_settled |= found[number].iter().any(|own| own.origin == reading.origin && has_no_type(own));
        }
        let is_same = (from.id, from.sql_type) == (column.id, column.sql_type);
        let digits = whole_bounds(from, written).map(|whole| whole.unsigned_abs().to_string().len()).max().unwrap_or(0);
        if is_same && !values.has_outliers && (values.is_blank || !values.is_reread || values.is_plain(from.sql_type)) {
            continue;
        } else if values.carry_over(from.sql_type, digits, column.sql_type) {
            let has_json_nulls = column.sql_type == SqlType::Variant && values.dropped.json_null;
            changes.push(Change { place, from: (!values.is_blank).then(|| from.clone()), has_json_nulls });
        } else if is_settled || column.sql_type == SqlType::Variant {
            is_lost = true;
        } else {
            return Err(unsure());
        }
    }
    Ok((!is_lost).then_some(changes))
}

/// What is known about the values of a column that were written.
struct Values {
    dropped: Dropped,
    has_outliers: bool,
    /// There are none.
    is_blank: bool,
    /// The new plan has another decimal mark, or another order of day and month.
    is_reread: bool,
    is_json: bool,
}

impl Values {
    /// Whether they print as the files have them.
    fn is_plain(&self, sql_type: SqlType) -> bool {
        match sql_type {
            SqlType::Varchar { .. } => true,
            SqlType::Integer | SqlType::Date => !self.dropped.spelling,
            SqlType::Boolean => self.is_json,
            _ => false,
        }
    }

    /// Whether they give what reading their text as `to` would. `whole_digits` is the most that a number has.
    fn carry_over(&self, from: SqlType, whole_digits: usize, to: SqlType) -> bool {
        use SqlType::{Date, Float, Integer, Number, Timestamp, Varchar};
        let scale = |sql_type| if let Number { scale, .. } = sql_type { scale } else { 0 };
        match (from, to) {
            (_, SqlType::Variant) if self.dropped.json_null && self.dropped.missing_key => false,

            _ if self.is_blank => true,
            (_, SqlType::Variant) => self.is_plain(from),
            (Integer | Date | Varchar { .. }, Varchar { .. }) => self.is_plain(from),
            _ if self.is_reread && !self.is_plain(from) => false,
            (Integer | Number { .. }, Integer | Number { .. }) => scale(from) <= scale(to),
            (Integer | Number { .. }, Float) => {
                whole_digits + usize::from(scale(from)) <= FLOAT_DIGITS && !self.dropped.negative_zero
            }
            (Date, Timestamp { zone: Zone::Ntz, .. }) => true,
            _ => from == to,
        }
    }
}
