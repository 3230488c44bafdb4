//! `firn verify`, for a table of the home.

use std::sync::Arc;

use firn_catalog::Kind;
use firn_syntax::ObjectName;
use firn_table::Inspection;
use firn_types::{Limits, Progress, Result};

use crate::objects::{placement, table};
use crate::state::Session;
use crate::state::bound::{Access, Privilege};
use crate::state::runner::Invocation;

impl Session {
    pub fn verify(&mut self, name: &ObjectName, limits: Limits, progress: &Arc<Progress>) -> Result<Inspection> {
        let object = self.object(Kind::Table, name)?;
        self.run_with(Invocation::of("", progress), Access::of(&object, Privilege::Select), |run| {
            let location = placement::location(run.session, &object)?;
            let mut found = firn_archive::verify(&location, &run.session.account.host, limits, progress)?;
            // Opening it by name also holds the folder to what the catalog knows. It comes last, as it repairs in silence.
            let opened = table::open_to_read(run, name);
            progress.check_cancelled()?;
            found.note(opened);
            Ok(found)
        })
    }
}
