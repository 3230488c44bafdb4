//! Sequences. `counter` hands out their values.

use std::collections::HashMap;

use firn_catalog::{Definition, Kind, Object};
use firn_syntax::{Identity, ObjectName};
use firn_types::{Column, Result};
use uuid::Uuid;

use super::scope::{self, Found};
use super::{counter, table};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

pub(crate) fn numbering(sequence: &Object) -> Identity {
    match sequence.definition {
        Definition::Sequence { start, step, ordered, .. } => Identity { start, step, ordered },
        _ => Identity { start: 1, step: 1, ordered: false },
    }
}

/// The counter's field. No column has 0 or less.
pub(crate) fn field(sequence: &Object) -> i32 {
    if let Definition::Sequence { field, .. } = sequence.definition { field } else { 0 }
}

/// ALTER SEQUENCE. The next value stays. A statement that still draws by the old step fails, since it could repeat one.
pub(crate) fn renumber(session: &Session, name: &ObjectName, new_step: Option<i64>, order: Option<bool>) -> Result<()> {
    session.catalog.write(|catalog| {
        let old = session.object(Kind::Sequence, name)?;
        let (Identity { mut start, mut step, ordered }, mut field) = (numbering(&old), field(&old));
        if let Some(new_step) = new_step.filter(|own| *own != step) {
            (start, step) = (counter::peek(session, &old)?, new_step);
            catalog.close_counter(&old, field)?;
            field -= 1;
        }
        catalog.update(&Object {
            definition: Definition::Sequence { start, step, ordered: order.unwrap_or(ordered), field },
            ..old
        })
    })
}

/// A column's DEFAULT has the full name of its sequence. These are the texts of some, before they get other names.
pub(crate) struct Defaults(Vec<(Uuid, String)>);

pub(crate) fn default_of(session: &Session, sequence: &Object) -> Result<String> {
    Ok(format!("{}.NEXTVAL", session.qualified(sequence.parent, &sequence.name)?))
}

impl Defaults {
    pub fn inside(session: &Session, objects: &[&Object]) -> Result<Defaults> {
        let mut all = Vec::new();
        for &object in objects {
            match object.kind() {
                Kind::Sequence => all.push(object.clone()),
                Kind::Schema | Kind::Database => {
                    let inside = scope::walk(session, Some(object.clone()), Some(Kind::Sequence), true)?;
                    all.extend(inside.into_iter().map(|found| found.object));
                }
                _ => {}
            }
        }
        all.iter().map(|own| Ok((own.id, default_of(session, own)?))).collect::<Result<_>>().map(Defaults)
    }

    /// Gives every table that draws from one its present name.
    pub fn follow(self, run: &Execution) -> Result<()> {
        let (session, mut renamed) = (&*run.session, HashMap::new());
        for (id, old) in self.0 {
            renamed.extend(
                session.catalog.get(id)?.map(|own| default_of(session, &own)).transpose()?.map(|new| (old, new)),
            );
        }
        let is_outdated = |column: &Column| column.default.as_ref().is_some_and(|text| renamed.contains_key(text));
        let update = |object: &Object| {
            if !table::newest(run, object)?.is_some_and(|table| table.schema().columns.iter().any(is_outdated)) {
                return Ok(());
            }
            table::check_writable(session, object)?;
            let Some(mut table) = table::open_object(run, object, Writing::Columns)? else { return Ok(()) };
            table.alter_schema(|schema| {
                for text in schema.columns.iter_mut().flat_map(|column| &mut column.default) {
                    *text = renamed.get(text).unwrap_or(text).clone();
                }
                Ok(())
            })
        };
        let tables = if renamed.is_empty() { Vec::new() } else { scope::walk(session, None, Some(Kind::Table), true)? };
        // One that cannot be changed holds up no other, and is not named, since the role may not see it.
        let failures = tables.iter().filter(|found| update(&found.object).is_err()).count();
        if failures > 0 {
            run.progress
                .warn(format!("{failures} table(s) could not be opened, and may still have a sequence's old name."));
        }
        Ok(())
    }
}

pub(crate) fn show(session: &Session, sequences: &[Found]) -> Result<Outcome> {
    let rows = sequences
        .iter()
        .map(|found| Ok((found, counter::peek(session, &found.object)?)))
        .collect::<Result<Vec<_>>>()?;
    Ok(Listing::of(&rows)
        .text("name", |(found, _)| &found.object.name)
        .text("database_name", |(found, _)| &found.database)
        .text("schema_name", |(found, _)| &found.schema)
        .integer("next_value", |(_, next)| *next)
        .integer("interval", |(found, _)| numbering(&found.object).step)
        .instant("created_on", |(found, _)| found.object.created_on)
        .text("owner", |(found, _)| &found.owner)
        .text("comment", |(found, _)| found.comment())
        .flag("ordered", |(found, _)| numbering(&found.object).ordered)
        .finish())
}
