//! The tables that firn writes, as an Iceberg catalog shows them. A path is a database, a schema and a table, or the start of that.

use std::sync::Arc;

use firn_catalog::{Kind, Object, ROOT, Storage};
use firn_store::Location;
use firn_store::aws::Vended;
use firn_types::{Error, Progress, Result};

use crate::objects::table;
use crate::state::Session;
use crate::state::activity::Activity;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::runner::Invocation;

const LEVELS: [Kind; 3] = [Kind::Database, Kind::Schema, Kind::Table];

pub struct IcebergTable {
    /// The address and the content of its newest metadata file.
    pub location: String,
    pub metadata: Vec<u8>,
    pub keys: Option<Vended>,
}

fn is_shown(object: &Object, depth: usize) -> bool {
    let is_own =
        matches!(table::storage(object), Storage::Home { .. } | Storage::Volume { .. } | Storage::Located { .. });
    LEVELS.get(depth) == Some(&object.kind()) && is_own
}

impl Session {
    fn may_browse(&self, object: &Object) -> bool {
        let privilege = if object.kind() == Kind::Table { Privilege::Select } else { Privilege::Usage };
        self.may(&Access::of(object, privilege)) == Ok(true)
    }

    /// A name that nothing has is tried in upper case, as SQL would read it.
    fn at_path(&self, path: &[String]) -> Result<Option<Object>> {
        let mut found: Option<Object> = None;
        for (depth, (name, kind)) in path.iter().zip(LEVELS).enumerate() {
            let find = |name: &str| self.find(found.as_ref().map_or(ROOT, |parent| parent.id), kind, name);
            let child = find(name)?.map_or_else(|| find(&name.to_uppercase()), |child| Ok(Some(child)))?;
            let child = child.filter(|child| is_shown(child, depth) && self.may_browse(child));
            let Some(child) = child else { return Ok(None) };
            found = Some(child);
        }
        Ok(found.filter(|_| path.len() <= LEVELS.len()))
    }

    /// `None` if there is nothing at `path`.
    pub fn names_in(&self, path: &[String]) -> Result<Option<Vec<String>>> {
        let parent = if path.is_empty() { Some(ROOT) } else { self.at_path(path)?.map(|parent| parent.id) };
        let Some(parent) = parent else { return Ok(None) };
        let children = self.catalog.children(parent)?.into_iter();
        Ok(Some(
            children
                .filter(|child| is_shown(child, path.len()) && self.may_browse(child))
                .map(|child| child.name)
                .collect(),
        ))
    }

    /// If it `vends`, and the table's store can, it also gives keys that read the table's folder.
    pub fn iceberg_table(&mut self, path: &[String], vends: bool) -> Result<Option<IcebergTable>> {
        let Some(object) = self.at_path(path)?.filter(|object| object.kind() == Kind::Table) else { return Ok(None) };
        let progress = Arc::new(Progress::default());
        let invocation = Invocation::of("", &progress);
        let activity = Activity::begin(self, invocation.id, "LOAD_TABLE".into(), &path.join("."), &progress);
        let invocation = Invocation { activity: Some(&activity), ..invocation };
        let open = |run: &mut Execution| table::open_unless_dropped(run, &object);
        let table = self.run_with(invocation, Access::of(&object, Privilege::Select), open);
        let Some(table) = activity.end(table, 0)? else { return Ok(None) };
        let keys = match table.location() {
            Location::Bucket(bucket, folder) if vends => bucket.vend(folder, &self.user.name),
            _ => Ok(None),
        };
        let keys = keys.map_err(|cause| Error::storage("get keys for the table", cause))?;
        Ok(Some(IcebergTable { location: table.metadata_location(), metadata: table.iceberg_metadata()?.into(), keys }))
    }
}
