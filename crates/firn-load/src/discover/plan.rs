//! Matches the columns of all the files with those of the table, and says how each is to be read.

use std::collections::HashMap;

use firn_formats::{FileFormat, Origin};
use firn_types::convert::{DateOrder, DecimalMark, Rigor, Spelling, excerpt};
use firn_types::{Carrier, Code, Column, Error, Result, Schema, SqlType, Zone};

use super::evidence::{Evidence, Found, Group, column_names};
use super::hints::ambiguous;
use super::spelling::{Custom, Doubt, settle};
use super::{Hints, Sniffed};
use crate::StagedFile;
use crate::infer::{Clues, Digits, Fit, common_type};

pub struct Plan {
    /// The table's own columns, if it exists, and then the new ones.
    pub schema: Schema,
    pub groups: Vec<GroupPlan>,
    /// Sentences about the choices that a user might want to undo.
    pub notes: Vec<String>,
    /// The columns that later records could change without any failing to load.
    pub(super) provisional: Vec<String>,
    /// The columns that would be versions if a later value were like `3.10`. The load looks out for one.
    pub(super) watched: Vec<String>,
    /// What it was made from, if the load is to set outliers aside.
    pub(super) basis: Option<Basis>,
    /// Why it cannot be loaded, unless later records settle the matter.
    pub(super) refusal: Option<Error>,
}

#[derive(Clone)]
pub(super) struct Basis {
    /// The columns of each group.
    pub found: Vec<Vec<Found>>,
    pub existing: Option<Schema>,
}

/// Files that are written alike.
pub struct GroupPlan {
    pub sniffed: Sniffed,
    pub files: Vec<StagedFile>,
    /// For each of the schema's columns that the files have.
    pub readings: Vec<Option<Reading>>,
    /// Fields with no name and no values, as a separator at the end of each line gives.
    pub(super) blank_fields: Vec<usize>,
}

#[derive(Clone)]
pub struct Reading {
    pub origin: Origin,
    pub spelling: Option<Spelling>,
    /// As the files have them: what stands for NULL, and a date or time of each shape.
    pub null_words: Vec<String>,
    pub dates: Vec<String>,
}

/// A column of the table to be, and what each group has for it.
struct Draft {
    column: Column,
    exists: bool,
    fit: Fit,
    declared: Option<SqlType>,
    doubt: Option<Doubt>,
    /// A value or two that keep it from having a type.
    odd: Option<String>,
    readings: Vec<(usize, Reading)>,
}

impl Draft {
    fn new(column: Column, exists: bool) -> Draft {
        Draft { column, exists, fit: Fit::default(), declared: None, doubt: None, odd: None, readings: Vec::new() }
    }
}

pub(super) fn plan(groups: &[Group], found: Vec<Vec<Found>>, existing: Option<&Schema>, hints: &Hints) -> Result<Plan> {
    let columns = existing.iter().flat_map(|schema| &schema.columns);
    let mut drafts: Vec<Draft> = columns.map(|column| Draft::new(column.clone(), true)).collect();
    let mut places: HashMap<String, usize> =
        drafts.iter().zip(0..).map(|(draft, at)| (key(&draft.column.name), at)).collect();
    let mut blank_fields = vec![Vec::new(); groups.len()];
    // Files with no header take their names from the table, or from files that have one.
    let mut order: Vec<usize> = (0..groups.len()).collect();
    order.sort_by_key(|group| is_unnamed(&groups[*group]));
    for number in order {
        let (group, mut found) = (&groups[number], &found[number][..]);
        while let [rest @ .., Found { label, origin: Origin::Field(field), evidence: Evidence::Values(clues) }] = found
            && (label.trim().is_empty() && clues.facts.longest == 0 && !rest.is_empty())
            && (!is_unnamed(group) || ends_in_separator(group, found.len(), &drafts))
        {
            blank_fields[number].push(*field);
            found = rest;
        }
        let names = names_for(group, found, &drafts)?;
        let mut custom = Custom::of(delimiter(&group.sniffed), found.iter().filter_map(values));
        custom.is_sheet = group.files.iter().any(super::unpack::is_sheet);
        for (name, found) in names.into_iter().zip(found) {
            let place = *places.entry(key(&name)).or_insert(drafts.len());
            drafts.extend(
                (place == drafts.len())
                    .then(|| Draft::new(Column::new(place as i32 + 1, name, SqlType::VARCHAR), false)),
            );
            add(&mut drafts[place], number, found, custom, hints);
        }
    }
    if let Some((name, _)) = hints.types.iter().find(|(name, _)| !places.contains_key(&key(name))) {
        let names = drafts.iter().map(|draft| draft.column.name.as_str()).collect::<Vec<_>>().join(", ");
        return Err(Error::compilation(
            Code::INVALID_VALUE,
            format!("--type names {name}, but the columns are {names}"),
        ));
    }

    let group_plan = |(group, blank_fields): (&Group, _)| {
        let (sniffed, files) = (group.sniffed.clone(), group.files.clone());
        GroupPlan { sniffed, files, readings: vec![None; drafts.len()], blank_fields }
    };
    let groups = groups.iter().zip(blank_fields).map(group_plan).collect();
    let mut plan = Plan {
        schema: Schema::default(),
        groups,
        notes: Vec::new(),
        provisional: Vec::new(),
        watched: Vec::new(),
        basis: None,
        refusal: None,
    };
    drafts.into_iter().try_for_each(|draft| plan.settle(draft, hints))?;
    Ok(plan)
}

fn names_version(name: &str) -> bool {
    let last_word = name.rsplit(|sign: char| !sign.is_alphabetic()).next().unwrap_or_default();
    let other_words = ["AVERSION", "DIVERSION", "INVERSION", "REVERSION"];
    last_word.ends_with("VERSION") && !last_word.ends_with("CONVERSION") && !other_words.contains(&last_word)
}

fn key(name: &str) -> String {
    name.to_uppercase().to_lowercase()
}

fn is_unnamed(group: &Group) -> bool {
    matches!(group.sniffed.format, FileFormat::Csv(_)) && group.sniffed.names.is_none()
}

fn delimiter(sniffed: &Sniffed) -> Option<u8> {
    let FileFormat::Csv(format) = &sniffed.format else { return None };
    format.field_delimiter.as_ref()?.first().copied()
}

fn values(found: &Found) -> Option<&Clues> {
    if let Evidence::Values(clues) = &found.evidence { Some(clues) } else { None }
}

/// Whether an empty last field, in a file with no header, comes from a separator at the end of each line. Otherwise
/// it is a column that a later file may fill. Only files with bars, such as those of TPC-H, are known for such ends.
fn ends_in_separator(group: &Group, fields: usize, known: &[Draft]) -> bool {
    if known.is_empty() { delimiter(&group.sniffed) == Some(b'|') } else { fields > known.len() }
}

fn names_for(group: &Group, found: &[Found], known: &[Draft]) -> Result<Vec<String>> {
    let (names, file) = (column_names(found), &group.files[0].name);
    let is_known = |name: &String| known.iter().any(|draft| key(&draft.column.name) == key(name));
    match known.first() {
        Some(_) if is_unnamed(group) && found.len() == known.len() => {
            Ok(known.iter().map(|d| d.column.name.clone()).collect())
        }
        Some(_) if is_unnamed(group) => Err(ambiguous(
            format!("'{file}' has no header and {} fields, where the table has {} columns.", found.len(), known.len()),
            "If its first row holds names, use --header.",
        )),
        Some(first) if (first.exists || group.sniffed.is_header_assumed) && !names.iter().any(is_known) => {
            Err(ambiguous(
                format!(
                    "No column of '{file}' is in the table or the other files. It has {}.",
                    excerpt(names.join(", ").as_bytes())
                ),
                "If its first row is data, use --no-header. Otherwise load it into another table.",
            ))
        }
        _ => Ok(names),
    }
}

fn add(draft: &mut Draft, group: usize, found: &Found, custom: Custom, hints: &Hints) {
    let mut reading =
        Reading { origin: found.origin.clone(), spelling: None, null_words: Vec::new(), dates: Vec::new() };
    match &found.evidence {
        Evidence::Declared(own) => draft.declared = Some(draft.declared.map_or(*own, |known| common_type(known, *own))),
        Evidence::Values(clues) => {
            let mut custom = custom;
            custom.has_few_decimals =
                draft.exists && matches!(draft.column.sql_type, SqlType::Integer | SqlType::Number { scale: ..3, .. });
            let (fit, spelling, doubt) = settle(clues, custom, hints);
            draft.fit.merge(&fit);
            draft.doubt = draft.doubt.take().or(doubt);
            draft.odd = draft.odd.take().or_else(|| clues.is_nearly_typed().then(|| clues.odd[0].clone()));
            reading = Reading {
                spelling: Some(spelling),
                null_words: clues.null_words.clone(),
                dates: clues.dates.clone(),
                ..reading
            };
        }
    }
    draft.readings.push((group, reading));
}

impl Plan {
    fn settle(&mut self, draft: Draft, hints: &Hints) -> Result<()> {
        let Draft { mut column, exists, mut fit, declared, doubt, odd, readings } = draft;
        let name = column.name.clone();
        let is_named_version = fit.digits.scale > 0 && names_version(&name);
        let has_points = readings.iter().all(|(_, own)| own.spelling.is_some_and(|s| s.decimal == DecimalMark::Point));
        let is_version = (fit.digits.is_like_versions() || (is_named_version && !fit.digits.is_out))
            && (has_points && fit.facts.kinds == 0 && hints.decimal.is_none());
        let mut is_provisional = is_version && !exists && !is_named_version;
        if is_version {
            fit.digits = Digits::out();
        }
        let asked = hints.types.iter().rfind(|(asked, _)| key(asked) == key(&name)).map(|(_, sql_type)| *sql_type);
        let asked = asked.or((hints.is_all_text && !exists).then_some(SqlType::VARCHAR));
        let has_values = readings.iter().any(|(_, reading)| reading.spelling.is_some());
        let (sql_type, rigor) = match (exists, asked, declared) {
            (true, Some(asked), _) if asked != column.sql_type => {
                let message = format!("--type makes {name} {asked}, but in the table it is {}", column.sql_type);
                return Err(Error::compilation(Code::INVALID_VALUE, message));
            }
            (_, Some(asked), _) => (asked, Rigor::Asked),
            (true, None, _) => (column.sql_type, Rigor::Existing),
            (false, None, Some(declared)) if !has_values => (declared, Rigor::Inferred),
            (false, None, Some(_)) => (SqlType::Variant, Rigor::Existing),
            (false, None, None) => (fit.sql_type(), if fit.is_blank() { Rigor::Blank } else { Rigor::Inferred }),
        };
        if let Some(declared) = declared.filter(|declared| rigor == Rigor::Existing && !holds(sql_type, *declared)) {
            let message = format!("Column {name} is {declared} in the files and {sql_type} in the table.");
            return Err(ambiguous(message, "To convert the values anyway, name the table's type with --type."));
        }
        is_provisional |= doubt.is_some() || (rigor == Rigor::Inferred && has_values && fit.is_unsettled());
        let may_become_versions = rigor == Rigor::Inferred && fit.facts.kinds == 0 && fit.digits.may_become_versions();
        if is_provisional || (may_become_versions && fit.digits.may_be_versions()) {
            self.provisional.push(name.clone());
        } else if may_become_versions {
            self.watched.push(name.clone());
        }
        match (doubt.as_ref().map(Doubt::words), odd) {
            (Some((cause, advice)), _) if rigor == Rigor::Inferred => {
                self.notes.push(format!("{name} is text, as {cause}. {advice}"))
            }
            (Some((cause, advice)), _) if sql_type.carrier() != Carrier::Bytes => {
                self.refusal.get_or_insert(ambiguous(format!("In {name}, {cause}."), advice));
            }
            _ if is_version && rigor == Rigor::Inferred => self.notes.push(format!(
                "{name} is text, as it may hold versions, of which 1.10 is not 1.1. For numbers, use --decimal point."
            )),
            (_, Some(odd)) if rigor == Rigor::Inferred => self.notes.push(format!(
                "{name} is text because of '{}'. If that stands for NULL, use --null.",
                excerpt(odd.as_bytes())
            )),
            _ => {}
        }
        for (group, mut reading) in readings {
            if let Some(spelling) = &mut reading.spelling {
                spelling.rigor = rigor;
                self.notes.extend(
                    note_on(&name, sql_type, *spelling, &reading.null_words).filter(|note| !self.notes.contains(note)),
                );
            }
            self.groups[group].readings[self.schema.columns.len()] = Some(reading);
        }
        column.sql_type = sql_type;
        self.schema.columns.push(column);
        Ok(())
    }
}

fn note_on(name: &str, sql_type: SqlType, spelling: Spelling, null_words: &[String]) -> Option<String> {
    let is_number = matches!(sql_type, SqlType::Integer | SqlType::Number { .. } | SqlType::Float);
    let is_date = matches!(sql_type, SqlType::Date | SqlType::Timestamp { .. });
    let words: Vec<_> = null_words.iter().filter(|word| !word.is_empty()).map(|word| format!("'{word}'")).collect();
    let facts = [
        (is_number && spelling.decimal == DecimalMark::Comma).then(|| "has decimal commas".to_owned()),
        (is_number && spelling.has_other_minus).then(|| "has negatives such as (1.50), 1.50- or −1".to_owned()),
        spelling
            .order
            .filter(|_| is_date)
            .map(|order| format!("has the {} first", if order == DateOrder::DayFirst { "day" } else { "month" })),
        (!words.is_empty() && spelling.applies_to(sql_type)).then(|| format!("has {} for NULL", words.join(" and "))),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    (!facts.is_empty()).then(|| format!("{name} {}.", facts.join(" and ")))
}

/// Whether a value of type `from` goes into `to` unchanged or else fails, but is never rounded.
fn holds(to: SqlType, from: SqlType) -> bool {
    use SqlType::{Binary, Integer, Number, Time, Timestamp, Varchar, Variant};
    match (to, from) {
        (Variant, _) | (Varchar { .. }, Varchar { .. }) | (Binary { .. }, Binary { .. }) => true,
        (Integer | Number { .. }, Integer | Number { scale: 0, .. }) | (Time { precision: 6.. }, Time { .. }) => true,
        (Number { scale, .. }, Number { scale: given, .. }) => given <= scale,
        (Timestamp { zone, precision: 6.. }, Timestamp { zone: given, .. }) => {
            (zone == Zone::Ntz) == (given == Zone::Ntz)
        }
        _ => to == from || (to.is_semi_structured() && from.is_semi_structured()),
    }
}
