//! Sequences. `counter` hands out their values.

use firn_catalog::{Definition, Object};
use firn_syntax::Identity;
use firn_types::Result;

use super::counter;
use super::scope::Found;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

pub(crate) fn numbering(sequence: &Object) -> Identity {
    match sequence.definition {
        Definition::Sequence { start, step, ordered } => Identity { start, step, ordered },
        _ => Identity { start: 1, step: 1, ordered: false },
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
