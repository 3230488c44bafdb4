//! A table as another machine needs it, to write its data files without its log.

use firn_store::Location;
use firn_types::fleet::Fleet;
use firn_types::{Host, Result, Schema};
use serde::{Deserialize, Serialize};

use crate::delta::Head;
use crate::store::Store;
use crate::{Design, Table, Writer};

#[derive(Clone, Serialize, Deserialize)]
pub struct Blueprint {
    location: Location,
    schema: Schema,
    design: Design,
    writer: Writer,
}

impl Table {
    /// It shows the columns of this handle, which may not be committed yet. Fails if `fleet` cannot reach the table.
    pub fn blueprint(&self, fleet: &dyn Fleet) -> Result<Blueprint> {
        check_reach(self.location(), fleet)?;
        let (location, schema) = (self.location().clone(), self.schema().clone());
        Ok(Blueprint { location, schema, design: self.design(), writer: self.writer })
    }
}

impl Blueprint {
    /// Nothing is read. A commit would fail, since the handle is at no version of the log.
    pub fn open(self) -> Result<Table> {
        let mut head = Head::default();
        head.apply(0, &Head::first_commit(uuid::Uuid::nil(), &self.schema, &self.design)?)?;
        head.schema = self.schema;
        let store = Store::open(&self.location, &Host::of_process()?)?;
        let mut table = Table::new(self.location, store, head);

        table.write_as(self.writer);
        Ok(table)
    }
}

/// Fails if `fleet` cannot reach a table there.
pub fn check_reach(location: &Location, fleet: &dyn Fleet) -> Result<()> {
    let Location::Disk(url) = location else { return Ok(()) };
    fleet.check_reach("The table", &crate::store::local_path(url)?)
}
