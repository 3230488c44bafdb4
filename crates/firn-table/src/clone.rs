//! Clones. One is a whole table in its own folder, whose files are hard links on disk and the store's copies in a bucket.

use firn_types::{DataFile, Error, Result};

use crate::Table;
use crate::delta::actions::Add;

const COPIES_AT_ONCE: usize = 16;

impl Table {
    /// Gives a new table, which has the columns and the design of `source`, its rows.
    pub fn clone_rows(&mut self, source: &Table) -> Result<()> {
        let old = source.data_files()?;
        let new: Vec<DataFile> =
            old.iter().map(|file| DataFile { path: self.new_data_path(), ..file.clone() }).collect();
        let (pairs, store): (Vec<_>, _) = (old.iter().zip(&new).collect(), &self.store);
        let copy_all = |share: &[(&DataFile, &DataFile)]| {
            share.iter().try_for_each(|(old, new)| store.copy_from(&source.store, &old.path, &new.path))
        };
        if store.is_bucket() {
            std::thread::scope(|scope| {
                let shares = pairs.chunks(pairs.len().div_ceil(COPIES_AT_ONCE).max(1));
                let threads: Vec<_> =
                    shares.map(|share| scope.spawn(firn_store::cancellable(|| copy_all(share)))).collect();
                threads.into_iter().try_for_each(|own| own.join().unwrap_or(Err(Error::internal("a copy panicked"))))
            })?;
        } else {
            copy_all(&pairs)?;
        }
        self.sync_data_folder(&new)?;
        self.commit(|table| {
            let mut commit = table.head.next_commit("CLONE");
            let add = |file| Add::of(file, table.schema(), &table.head.metadata, commit.info.timestamp);
            commit.adds = new.iter().map(add).collect::<Result<_>>()?;
            Ok((!new.is_empty()).then_some(commit))
        })
    }
}
