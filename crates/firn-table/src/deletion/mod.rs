//! Every deletion from a table's folder is decided here. A file goes only with a proof that nobody can need it.
//!
//! | File | Proof | Where |
//! |---|---|---|
//! | Any | firn gave it its name, directly in one of the table's own folders | `names` |
//! | This writer's own | No commit that may be in the log names it | [`Table::discard`] |
//! | Of an expired version | A commit removed it, and no kept version or stream has it | `vacuum`, `holds` |
//! | Never committed | Its writer has ended, and a commit bars that writer from ever adding it | `vacuum` |
//! | Of a dropped table | The home owns the folder, and the log there is that table's | `destroy` |

mod destroy;
mod holds;
mod names;
mod vacuum;

use firn_store::{Location, block_on, retrying};
use firn_types::{DataFile, Result};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;

pub use self::holds::Hold;
pub use self::names::time_in_name;
pub(crate) use self::vacuum::OLDEST_VERSION;
pub use self::vacuum::{Garbage, Retention};
use crate::Table;
use crate::store::{REQUESTS_AT_ONCE, Store, enclosing_table};

/// Whether a file is one that firn keeps for some table. Such a file is not for PURGE or REMOVE to delete.
pub fn is_table_file(file: &Location) -> bool {
    let url = file.to_string();
    let start = url.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1);
    names::named(&url[start..]).is_some() && enclosing_table(file).is_some()
}

impl Store {
    /// Deletes a file that nothing names. If that fails, the file only takes up space.
    pub fn discard(&self, path: &str) {
        if names::named(path).is_some() {
            let _ = self.delete([path].into_iter());
        }
    }

    /// A file that is gone already counts as deleted.
    fn delete<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<()> {
        let objects = self.objects();
        let delete = async |path| match retrying(async || objects.delete(&Path::parse(path)?).await).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(self.failed_request("delete", path, cause)),
        };
        block_on(futures::stream::iter(paths.map(Ok)).try_for_each_concurrent(REQUESTS_AT_ONCE, delete))
    }
}

impl Table {
    /// Deletes files that this writer will not commit. It is safe after a commit that failed: if that commit may have
    /// landed all the same, its files are spared.
    pub fn discard(&self, files: &[DataFile]) {
        let published = self.published.lock();
        files.iter().filter(|file| !published.contains(&file.path)).for_each(|file| self.store.discard(&file.path));
    }
}
