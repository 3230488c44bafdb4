//! Sequences. `counter` hands out their values.

use firn_catalog::{Definition, Kind, Object};
use firn_syntax::{Identity, ObjectName};
use firn_types::Result;

use super::counter;
use super::scope::Found;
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
