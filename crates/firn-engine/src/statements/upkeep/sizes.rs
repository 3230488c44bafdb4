//! TABLE_STORAGE_HISTORY, and the samples that upkeep takes for it.

use firn_catalog::Size;
use firn_table::Totals;
use firn_types::Result;

use super::history::reader;
use super::{Crew, Visit};
use crate::objects::table;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

impl Visit<'_> {
    pub(super) fn note_size(&mut self) -> Result<()> {
        let Some(newest) = self.run(table::newest)? else { return Ok(()) };
        let size = Size {
            table: self.object.id,
            name: self.session.qualified(self.object.parent, &self.object.name)?,
            time: self.crew.account.now(),
            bytes: Totals::of(newest.files()?).bytes,
        };
        self.crew.account.with_history(|history| history.add_size(&size))
    }
}

impl Crew {
    pub(super) fn note_drops(&self) -> Result<()> {
        let lasting = self.account.catalog()?.lasting_tables()?.iter().map(|table| table.id).collect();
        self.account.with_history(|history| history.close_sizes(&lasting, self.account.now()))
    }
}

pub(crate) fn of_account(session: &Session) -> Result<Outcome> {
    let (mut sizes, mut may_read) = (session.account.with_history(|history| history.sizes())?, reader(session)?);
    sizes.retain(|size| may_read(size.table));
    Ok(Listing::of(&sizes)
        .instant("START_TIME", |size| size.time)
        .text("TABLE_ID", |size| size.table.to_string())
        .text("TABLE_NAME", |size| &size.name)
        .count("ACTIVE_BYTES", |size| size.bytes)
        .finish())
}
