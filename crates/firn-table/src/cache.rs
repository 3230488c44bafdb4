//! The snapshots that this process has read last, one for each table.
//!
//! One is used again only if the log's files from its checkpoint on are the very ones that it was read from, by name,
//! size, time and tag. So one listing shows a new commit, a VACUUM, a table that was made again, and a commit that was
//! lost or overwritten. A second request looks for the Iceberg metadata of a later commit that has gone from the log.

use std::collections::VecDeque;
use std::sync::Arc;

use firn_store::Location;
use firn_types::Result;
use parking_lot::Mutex;

use crate::delta::log::{self, Listing};
use crate::store::Store;
use crate::{Snapshot, iceberg};

const MOST_TABLES: usize = 256;
/// Files and their columns' statistics, which take about 150 bytes each.
const MOST_ITEMS: usize = 200_000;

#[derive(Clone)]
struct Entry {
    snapshot: Snapshot,
    listing: Arc<Listing>,
}

impl Entry {
    fn items(&self) -> usize {
        let files = self.snapshot.derived.files.get().map_or(0, Vec::len);
        (1 + files) * (1 + self.snapshot.schema().columns.len())
    }
}

/// The one that was used last comes first.
struct Cache(VecDeque<Entry>);

static CACHE: Mutex<Cache> = Mutex::new(Cache(VecDeque::new()));

impl Cache {
    fn take(&mut self, location: &Location) -> Option<Entry> {
        let place = self.0.iter().position(|entry| entry.snapshot.location == *location)?;
        self.0.remove(place)
    }

    fn get(&mut self, location: &Location) -> Option<Entry> {
        self.take(location).inspect(|entry| self.0.push_front(entry.clone()))
    }

    fn put(&mut self, entry: Entry) {
        self.take(&entry.snapshot.location);
        self.0.push_front(entry);
        self.trim(MOST_TABLES, MOST_ITEMS);
    }

    /// A table that does not fit pushes out no other.
    fn trim(&mut self, most_tables: usize, mut room: usize) {
        self.0.truncate(most_tables);
        self.0.retain(|entry| room.checked_sub(entry.items()).map(|left| room = left).is_some());
    }
}

/// A location includes its credentials, and the store is asked with them, so nobody is shown more than they may read.
pub(crate) fn find(location: &Location, store: &Store) -> Result<Option<Snapshot>> {
    let Some(Entry { snapshot, listing }) = CACHE.lock().get(location) else { return Ok(None) };
    let snapshot = Snapshot { store: store.clone(), ..snapshot };
    // A file on disk may get the inode, size and time of one that was just deleted.
    let has_tags = store.is_bucket() && listing.files.iter().all(|file| file.e_tag.is_some());
    let is_unchanged = log::list(store, listing.first)?.files == listing.files
        && !store.exists(&iceberg::metadata_path(snapshot.version() + 1))?
        && (has_tags || snapshot.is_in_log()?);
    Ok(is_unchanged.then_some(snapshot))
}

/// `listing` was taken before the snapshot was read.
pub(crate) fn keep(snapshot: &Snapshot, listing: Listing) {
    CACHE.lock().put(Entry { snapshot: snapshot.clone(), listing: Arc::new(listing) });
}

/// For when a snapshot has read its list of files.
pub(crate) fn trim() {
    CACHE.lock().trim(MOST_TABLES, MOST_ITEMS);
}

#[cfg(test)]
mod tests {
    use firn_types::{Schema, SqlType};

    use super::*;
    use crate::Table;

    #[test]
    fn the_least_recently_used_go_first() {
        let (folder, mut cache) = (tempfile::tempdir().unwrap(), Cache(VecDeque::new()));
        let locations = ["a", "b", "c"].map(|name| {
            let url = url::Url::from_directory_path(folder.path().join(name)).unwrap();
            let snapshot = Table::create(&url, &Schema::of([("N", SqlType::Integer)])).unwrap().snapshot;
            cache.put(Entry { listing: Arc::new(log::list(&snapshot.store, 0).unwrap()), snapshot });
            Location::from(&url)
        });
        cache.get(&locations[0]).unwrap();
        cache.trim(2, usize::MAX);
        assert!(cache.get(&locations[1]).is_none());
        cache.trim(2, 3);
        assert_eq!(locations.map(|location| cache.get(&location).is_some()), [true, false, false]);
    }
}
