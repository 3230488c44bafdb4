//! CATALOG_SYNC: keeps a table's entry in an outside catalog at its newest version.
//!
//! The table's log is the queue, so nothing is lost in a crash or an outage. One process at a time moves an entry, and
//! only forwards. An entry that is some other table's is never changed.

use std::time::Duration;

use chrono::{DateTime, Utc};
use firn_catalog::{Chore, Object, Publication};
use firn_types::{Error, Result};
use uuid::Uuid;

use super::{Crew, Visit};
use crate::objects::catalogs::{Entry, OutsideCatalog};
use crate::objects::{access, scope, table};
use crate::state::Session;
use crate::state::locks::Aspect;
use crate::state::settings::{self, Settings};

/// Where the table belongs, if anywhere. It has no id and no version yet.
fn wanted(session: &Session, object: &Object) -> Result<Option<(OutsideCatalog, Publication)>> {
    let settings = Settings::of(&session.catalog, object)?;
    let Some((setting, _)) = settings.find(settings::SYNC).filter(|(setting, _)| setting.text() != Ok("")) else {
        return Ok(None);
    };
    let integration = access::name_in(setting)?.name;
    let catalog = OutsideCatalog::open(session, &integration)?;
    let (namespace, name) = catalog.place_of(&scope::found(session, object.clone())?);
    Ok(Some((catalog, Publication { integration, namespace, name, uuid: String::new(), version: None })))
}

fn is_same_place(a: &Publication, b: &Publication) -> bool {
    (&a.integration, &a.namespace, &a.name) == (&b.integration, &b.namespace, &b.name)
}

impl Crew {
    /// Removes the entries of the tables that were dropped or renamed, or are no longer to be published there.
    pub(super) fn withdraw(&self) -> Result<()> {
        let session = self.session()?;
        let all = session.catalog.publications()?;
        all.iter().map(|(id, known)| self.withdraw_if_stale(&session, *id, known)).fold(Ok(()), Result::and)
    }

    fn withdraw_if_stale(&self, session: &Session, id: Uuid, known: &Publication) -> Result<()> {
        // A copy of a home leaves alone the entries that the original keeps.
        let object = session.catalog.get_even_if_dropped(id)?;
        if object.is_some_and(|object| crate::objects::placement::check_owned(session, &object).is_err()) {
            return Ok(());
        }
        let stays = match session.catalog.get(id)?.map(|object| wanted(session, &object)) {
            Some(Ok(place)) => place.is_some_and(|(_, place)| is_same_place(&place, known)),
            // Publishing it says what is wrong.
            Some(Err(_)) => true,
            None => false,
        };
        if stays {
            return Ok(());
        }
        let name = [&known.namespace[..], std::slice::from_ref(&known.name)].concat().join(".");
        let withdraw = |_: &mut _| {
            // With its integration gone, nothing can reach the entry.
            if session.catalog.find(firn_catalog::ROOT, firn_catalog::Kind::Integration, &known.integration)?.is_some()
            {
                let catalog = OutsideCatalog::open(session, &known.integration)?;
                if catalog.load(&known.namespace, &known.name)?.is_some_and(|entry| entry.uuid == known.uuid) {
                    catalog.remove(&known.namespace, &known.name)?;
                }
            }
            session.catalog.write(|catalog| catalog.set_publication(id, None)).map(|()| true)
        };
        self.job((id, name), Chore::Withdraw, withdraw).map(drop)
    }
}

impl Visit<'_> {
    pub(super) fn publish(&mut self) -> Result<Option<DateTime<Utc>>> {
        let (crew, id) = (self.crew, self.object.id);
        if let Some(known) = self.session.catalog.publication(id)? {
            crew.withdraw_if_stale(&self.session, id, &known)?;
        }
        if self.settings.find(settings::SYNC).is_none() {
            return Ok(None);
        }
        let mut changed_at = None;
        self.session.locks.timeout = Duration::from_secs(60);
        let publish = |run: &crate::state::execution::Execution, object: &Object| {
            let session = &*run.session;
            let Some((catalog, place)) = wanted(session, object)? else { return Ok(false) };
            session.lease()?;
            session.locks.take(object, Aspect::Publication, true, run.progress)?;
            let Some(table) = table::newest(run, object)? else { return Ok(false) };
            let (known, version) = (session.catalog.publication(id)?, Some(table.version()));
            changed_at = table.changed_at();
            if known.as_ref().is_some_and(|known| is_same_place(known, &place) && known.version == version) {
                return Ok(false);
            }
            table.mirror();
            let entry = Entry::of(table.metadata_location(), &table.iceberg_metadata()?)?;
            let mut place = Publication { uuid: entry.uuid.clone(), ..place };
            if known.is_none_or(|known| !is_same_place(&known, &place)) {
                // The name may have been a table's that this one replaces.
                let _ = crew.withdraw();
                session.catalog.write(|catalog| catalog.set_publication(id, Some(&place)))?;
            }
            let current = catalog.load(&place.namespace, &place.name)?;
            if current.as_ref().is_some_and(|current| current.uuid != entry.uuid) {
                let cause = format!("the catalog has another table named {}.{}", place.namespace.join("."), place.name);
                return Err(Error::storage(format!("publish to {}", place.integration), cause));
            }
            if current.as_ref().is_none_or(|current| current.version < entry.version) {
                catalog.point(&place.namespace, &place.name, &entry, current.as_ref())?;
            }
            place.version = version;
            session.catalog.write(|catalog| catalog.set_publication(id, Some(&place))).map(|()| true)
        };
        self.job(Chore::Publish, |visit, _| visit.run(publish))?;
        Ok(changed_at)
    }
}
