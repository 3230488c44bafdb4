//! Lists the files below a folder that others are changing.

use std::path::Path;
use std::{fs, io};

use firn_types::{Error, Progress, Result};

use super::manifest::Stamp;

pub(super) struct Found {
    /// From the root.
    pub path: String,
    pub stamp: Stamp,
}

/// The files below `root`'s `folder`, in name order. `includes` is asked about each file and folder, by its path from
/// `folder`. As in a stage's listing, links to files are followed and links to folders are not.
pub(super) fn files(
    root: &Path,
    folder: &str,
    includes: &dyn Fn(&str) -> bool,
    progress: &Progress,
) -> Result<Vec<Found>> {
    let (mut folders, mut files) = (vec![folder.to_owned()], Vec::new());
    while let Some(next) = folders.pop() {
        progress.check_cancelled()?;
        let failed = |cause| Error::storage(format!("list '{}'", root.join(&next).display()), cause);
        for entry in unless_gone(fs::read_dir(root.join(&next))).map_err(failed)?.into_iter().flatten() {
            let Some(entry) = unless_gone(entry).map_err(failed)? else { continue };
            let leave_out = |why| progress.warn(format!("The backup leaves out '{}': {why}.", entry.path().display()));
            let Some(path) = entry.file_name().to_str().map(|name| format!("{next}/{name}")) else {
                leave_out("its name is not UTF-8");
                continue;
            };
            if !includes(&path[folder.len() + 1..]) {
                continue;
            }
            let found = entry.metadata().map(|own| match own.is_symlink() {
                true => fs::metadata(entry.path()).ok().filter(fs::Metadata::is_file).unwrap_or(own),
                false => own,
            });
            match unless_gone(found).map_err(failed)? {
                Some(found) if found.is_dir() => folders.push(path),
                Some(found) if found.is_file() => files.push(Found { path, stamp: Stamp::of(&found) }),
                Some(_) => leave_out("it is neither a folder, a file, nor a link to a file"),
                None => {}
            }
        }
    }
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

pub(super) fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
