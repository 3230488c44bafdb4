//! The folders that a stage may reach, where its user is not the machine's operator.

use std::path::{Path, PathBuf};

use firn_store::{Access, Address};
use firn_types::{Code, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::{Root, Stage};

/// Its paths hold no links.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence {
    allowed: Vec<PathBuf>,
    /// Out of reach even inside an allowed folder.
    private: PathBuf,
}

impl Fence {
    pub const REFUSED: Code = Code::new(3001, "42501");

    /// `allowed` are stages on disk.
    pub fn new<'a>(allowed: impl IntoIterator<Item = &'a Stage>, private: &Path) -> Fence {
        let folder = |stage: &Stage| if let Root::Disk(root) = &stage.root { resolved(root) } else { None };
        Fence { allowed: allowed.into_iter().filter_map(folder).collect(), private: private.to_owned() }
    }

    fn admits(&self, path: &Path) -> bool {
        resolved(path).is_some_and(|path| {
            !path.starts_with(&self.private) && self.allowed.iter().any(|allowed| path.starts_with(allowed))
        })
    }

    pub fn refusal(url: &str) -> Error {
        Error::new(ErrorKind::Statement, Fence::REFUSED, format!("Location '{url}' is not allowed on this server."))
            .with_hint("The operator allows one with firn serve --allow-location.")
    }
}

/// The folders of other people's tables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Closed {
    /// They hold no links.
    paths: Vec<PathBuf>,
    /// In the stage's bucket. Each ends with a slash, unless it is the whole bucket.
    keys: Vec<String>,
}

/// Where a path leads once its links are followed, even if its end does not exist yet. A broken link leads nowhere.
fn resolved(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

impl Stage {
    /// Keeps a stage on disk inside `fence`. It fails unless `prefix` is there.
    pub fn fenced(self, fence: &Fence, prefix: &str) -> Result<Stage> {
        let stage = Stage { fence: Some(fence.clone()), ..self };
        stage.check_reach(prefix).map(|()| stage)
    }

    /// Keeps a stage out of the folders at `urls`. It fails if `prefix` is in one.
    pub fn closing(mut self, urls: &[String], prefix: &str) -> Result<Stage> {
        for url in urls {
            match (&self.root, Address::parse(url)?) {
                (Root::Bucket(bucket, _), Some(address)) if address.shares_bucket(&bucket.address("")) => {
                    let folder = address.key.trim_end_matches('/');
                    self.closed.keys.push(if folder.is_empty() { String::new() } else { format!("{folder}/") });
                }
                (Root::Disk(_), None) => {
                    self.closed.paths.extend(Stage::external(url, &Access::default())?.folder().and_then(resolved));
                }
                _ => {}
            }
        }
        self.check_reach(prefix).map(|()| self)
    }

    pub(super) fn is_closed(&self, relative: &str) -> bool {
        let Closed { paths, keys } = &self.closed;
        match &self.root {
            Root::Bucket(_, root) => keys.iter().any(|key| format!("{root}{relative}/").starts_with(key)),
            Root::Disk(_) if paths.is_empty() => false,
            Root::Disk(root) => {
                resolved(&root.join(relative)).is_some_and(|path| paths.iter().any(|closed| path.starts_with(closed)))
            }
        }
    }

    pub(super) fn reaches(&self, relative: &str) -> bool {
        match (&self.root, &self.fence) {
            (Root::Disk(root), Some(fence)) => fence.admits(&root.join(relative)),
            _ => true,
        }
    }

    pub fn check_reach(&self, relative: &str) -> Result<()> {
        let url = || format!("{}{relative}", self.url);
        if !self.reaches(relative) {
            return Err(Fence::refusal(&url()));
        }
        let message = || format!("Location '{}' is not allowed: it holds the files of another role's table.", url());
        if self.is_closed(relative) { Err(Error::new(ErrorKind::Statement, Fence::REFUSED, message())) } else { Ok(()) }
    }
}
