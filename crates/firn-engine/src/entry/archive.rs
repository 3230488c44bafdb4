//! The home's part in `firn archive` and `firn advise`: its tables as sources, and its record of who is writing.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use firn_archive::{Home, Inputs};
use firn_catalog::Kind;
use firn_load::Stage;
use firn_load::discover::Hints;
use firn_store::Access;
use firn_syntax::ObjectName;
use firn_table::{Retention, Table, Writer};
use firn_types::{Host, Progress, Result};

use crate::objects::{overlap, placement, table};
use crate::state::Session;
use crate::state::runner::Invocation;

impl Session {
    /// An argument is a table's name if no file has it.
    pub fn with_inputs<T>(
        &mut self,
        arguments: &[String],
        reading: (&Hints, &Access),
        progress: &Arc<Progress>,
        work: impl FnOnce(Inputs<'_>, &dyn Home) -> Result<T>,
    ) -> Result<T> {
        self.run_with(Invocation::of("", progress), crate::state::bound::Access::session(), |run| {
            // VACUUM then keeps the versions that are read.
            run.session.lease()?;
            let (mut places, mut tables) = (Vec::new(), Vec::new());
            for argument in arguments {
                let name = ObjectName::parse(argument, None).ok().filter(|_| !Path::new(argument).exists());
                match name.filter(|name| matches!(run.session.object_if(true, Kind::Table, name), Ok(Some(_)))) {
                    Some(name) => tables.push(table::open_to_read(run, &name)?.1),
                    None => places.push(argument.as_str()),
                }
            }
            let scratch = run.session.home.scratch_folder()?;
            work(Inputs::find(&places, tables, reading, &scratch, progress)?, &*run.session)
        })
    }
}

impl Home for Session {
    fn host(&self) -> &Host {
        &self.account.host
    }

    fn locks_folder(&self) -> PathBuf {
        self.home.locks_folder()
    }

    fn writer_of(&self, destination: &Stage, is_new: bool) -> Result<Writer> {
        for attached in overlap::tables_at(self, destination.url())? {
            placement::check_owned(self, &attached)?;
        }
        if is_new {
            overlap::check_not_nested(&destination.location("")?)?;
        }
        self.lease()
    }

    fn remove_unfinished(&self, archive: &mut Table) -> Result<()> {
        let retention = Retention { time: None, is_default: false, offset: None, home: self.catalog.lineage()? };
        archive.vacuum(retention, || self.writers(), false).map(drop)
    }
}
