//! Lists the end of a log on disk by asking for each next name. A folder can only be read whole, and a log may be long.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path as FilePath;

use object_store::ObjectMeta;
use object_store::path::Path;

use super::LOG;
use crate::delta::checkpoint::INTERVAL;
use crate::delta::log::{LAST_CHECKPOINT, OLDEST, checkpoint_path, commit_path};

/// The commits and checkpoints from `offset` on, and the log's notes, in name order. `None` unless a commit with a
/// checkpoint in one piece is there to start from.
pub(super) fn list(root: &FilePath, offset: &Path) -> io::Result<Option<Vec<ObjectMeta>>> {
    let digits = offset.as_ref().strip_prefix(LOG).and_then(|rest| rest.strip_prefix('/'));
    let Some(first) = digits.and_then(|digits| digits.parse::<u64>().ok()) else { return Ok(None) };
    let (mut files, mut version, mut last_found) = (Vec::new(), first, first);
    // It looks past a gap, so that a lost commit is not taken for the end.
    while version - last_found <= INTERVAL {
        let found = [find(root, &checkpoint_path(version))?, find(root, &commit_path(version))?];
        if version == first && found.iter().any(Option::is_none) {
            return Ok(None);
        }
        if found.iter().any(Option::is_some) {
            last_found = version;
        }
        files.extend(found.into_iter().flatten());
        version += 1;
    }
    files.extend([find(root, OLDEST)?, find(root, LAST_CHECKPOINT)?].into_iter().flatten());
    Ok(Some(files))
}

fn find(root: &FilePath, path: &str) -> io::Result<Option<ObjectMeta>> {
    match fs::metadata(root.join(path)) {
        Ok(file) => Ok(Some(ObjectMeta {
            location: path.into(),
            last_modified: file.modified()?.into(),
            size: file.len(),
            e_tag: Some(file.ino().to_string()),
            version: None,
        })),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause),
    }
}
