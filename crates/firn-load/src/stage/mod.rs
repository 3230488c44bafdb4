//! Stages: folders of files that statements choose by prefix, pattern or exact name.
//!
//! A stage behaves like a bucket. A file's name is its path below the root, a prefix is a plain string and not a
//! folder, and `.` and `..` are never part of a name. `list` chooses files, `file` reads one and `new_file` writes one.
//! `put`, `get` and `commands` (LIST and REMOVE) are the statements; `transfer` holds what they share, and
//! `remote` their part on a server. A `fence` keeps a server's users in the folders that its operator allows.
//! Workers unload into a `hidden` folder. `writers` knows which files are unfinished.

mod commands;
mod copy;
mod fence;
mod file;
mod get;
mod guard;
mod hidden;
mod list;
mod new_file;
mod put;
mod remote;
#[cfg(test)]
mod tests;
mod transfer;
mod writers;

use std::fs::Metadata;
use std::io;
use std::path::{Component, Path, PathBuf};

use chrono::{DateTime, Utc};
pub use commands::ListRow;
use fence::Closed;
pub use fence::Fence;
pub use file::{Place, StagedFile, fetch_ahead};
pub(crate) use file::{Stored, requests_at_once};
use firn_store::{Access, Address, Bucket, Identity, Location, Object};
use firn_types::{Code, Error, ErrorKind, Result};
pub use get::GetRow;
pub use list::whole_name_regex;
pub use new_file::NewFile;
pub use put::PutRow;
pub use remote::UploadOrder;
use serde::{Deserialize, Serialize};
pub use transfer::in_parallel;
use url::Url;
pub use writers::{BEING_WRITTEN, Writers};

const INVALID_URL: Code = Code::new(1011, "42601");
const EXTERNAL_STAGE: Code = Code::new(91003, "22000");
pub(crate) const REQUESTS_AT_ONCE: usize = 32;
const SCHEME: &str = "file://";
/// How the names of unfinished transfers start. No statement sees such a file or folder.
pub const UNFINISHED: &str = ".firn-unfinished";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    root: Root,
    /// The root as a URL that ends with a slash. It is never percent-encoded.
    url: String,
    shown_prefix: String,
    external: bool,
    fence: Option<Fence>,
    closed: Closed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Root {
    Disk(PathBuf),
    /// The key is empty or ends with a slash.
    Bucket(Bucket, String),
}

impl Stage {
    /// A stage whose folder firn owns, and makes at the first PUT. `shown_prefix` is the lower-case name of a named
    /// stage, with or without a final slash, and is empty for table and user stages.
    pub fn internal(root: impl Into<PathBuf>, shown_prefix: impl Into<String>) -> Stage {
        let root = root.into();
        let shown_prefix = shown_prefix.into();
        let shown_prefix = if shown_prefix.is_empty() { shown_prefix } else { with_final_slash(shown_prefix) };
        // The folder's name is an id. Its path would make every file a new one when the home is moved.
        let url = format!("stage://{}/", root.file_name().unwrap_or_default().display());
        Stage { root: Root::Disk(root), url, shown_prefix, external: false, fence: None, closed: Closed::default() }
    }

    /// A stage over the folder that `url` names, which need not exist yet. The text after `file://` is the path as it
    /// stands. A relative one starts at the working directory, so store [`Stage::url`] and not what was typed.
    pub fn external(url: &str, access: &Access) -> Result<Stage> {
        if let Some(address) = Address::parse(url)? {
            let folder = if address.key.is_empty() { String::new() } else { with_final_slash(address.key.clone()) };
            let (url, bucket) = (address.at(&folder).to_string(), Bucket::new(&address, access.clone())?);
            return Ok(Stage {
                root: Root::Bucket(bucket, folder),
                shown_prefix: url.clone(),
                url,
                external: true,
                fence: None,
                closed: Closed::default(),
            });
        }
        let root = local_path(path_of(url)?)?;
        if !matches!(access.identity, Identity::Anonymous | Identity::Environment)
            || *access != Access::with_identity(access.identity.clone())
        {
            let message = "CREDENTIALS, ENDPOINT, REGION and ENCRYPTION are for buckets, not for a file:// location";
            return Err(Error::compilation(Code::INVALID_VALUE, message));
        }
        let text = root.to_str().ok_or_else(|| not_utf8(&root))?;
        let url = with_final_slash(format!("{SCHEME}{text}"));
        Ok(Stage {
            root: Root::Disk(root),
            shown_prefix: url.clone(),
            url,
            external: true,
            fence: None,
            closed: Closed::default(),
        })
    }

    /// The stage and the prefix that a bare location stands for, as in `COPY INTO t FROM 'file:///data/day'`.
    pub fn at_location(url: &str, access: &Access) -> Result<(Stage, String)> {
        if let Some(address) = Address::parse(url)? {
            let (folder, prefix) = address.key.split_at(address.key.rfind('/').map_or(0, |slash| slash + 1));
            return Ok((Stage::external(&address.at(folder).to_string(), access)?, prefix.to_owned()));
        }
        let (folder, prefix) = match path_of(url)? {
            path if path == "~" || matches!(path.rsplit('/').next(), Some("." | "..")) => (path, ""),
            path => path.rfind('/').map_or((".", path), |slash| path.split_at(slash + 1)),
        };
        Ok((Stage::external(&format!("{SCHEME}{folder}"), access)?, prefix.to_owned()))
    }

    /// A folder below the root, as the place of a table.
    pub fn location(&self, folder: &str) -> Result<Location> {
        let folder = folder.trim_matches('/');
        if !folder.is_empty() && !is_stage_name(folder) {
            return Err(invalid_path(folder));
        }
        self.check_reach(folder)?;
        match &self.root {
            Root::Disk(root) => Url::from_directory_path(root.join(folder))
                .map(Location::Disk)
                .map_err(|()| Error::internal("a stage's folder is relative")),
            Root::Bucket(bucket, root) => {
                Ok(Location::Bucket(bucket.clone(), format!("{root}{folder}").trim_end_matches('/').to_owned()))
            }
        }
    }

    /// The name below the root of the file at an absolute `url`, in any engine's spelling.
    pub fn relative_of(&self, url: &str) -> Option<String> {
        let relative = match (&self.root, Address::parse(url).ok()?) {
            (Root::Bucket(bucket, root), Some(address)) if address.shares_bucket(&bucket.address("")) => {
                address.key.strip_prefix(root.as_str())?.to_owned()
            }
            (Root::Disk(root), None) => {
                let path = Path::new(url.strip_prefix("file:").unwrap_or(url));
                let below = path.strip_prefix(root).ok().or_else(|| path.strip_prefix(root.canonicalize().ok()?).ok());
                below?.to_str()?.to_owned()
            }
            _ => return None,
        };
        self.can_hold(&relative).then_some(relative)
    }

    /// Unlike a path, a key in a bucket may have empty parts.
    fn can_hold(&self, relative: &str) -> bool {
        match self.root {
            Root::Disk(_) => is_stage_name(relative),
            Root::Bucket(..) => {
                !relative.is_empty() && relative.split('/').all(|part| part.is_empty() || is_stage_name(part))
            }
        }
    }

    /// A file that is known by name and size, without asking the store.
    pub fn known_file(&self, relative: &str, size: u64, modified: DateTime<Utc>, stamp: &str) -> StagedFile {
        match &self.root {
            Root::Bucket(bucket, root) => {
                let object = Object::new(bucket, format!("{root}{relative}"), size, modified, stamp.to_owned());
                StagedFile::in_bucket(object, relative.to_owned())
            }
            Root::Disk(root) => StagedFile {
                place: Place::Disk(root.join(relative)),
                url: format!("{}{relative}", self.url),
                name: self.shown_name("", relative),
                relative: relative.to_owned(),
                size,
                modified,
                stamp: stamp.to_owned(),
            },
        }
    }

    /// The absolute URL of the root, ending with a slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The root, unless it is in a bucket.
    pub fn folder(&self) -> Option<&Path> {
        if let Root::Disk(root) = &self.root { Some(root) } else { None }
    }

    /// How receipts name a file, whether or not it exists.
    pub fn url_of(&self, relative: &str) -> String {
        self.known_file(relative, 0, DateTime::default(), "").url
    }

    pub fn is_external(&self) -> bool {
        self.external
    }

    /// How many threads should share work that makes a request for each file.
    pub(crate) fn requests_at_once(&self) -> usize {
        if matches!(self.root, Root::Disk(_)) { 1 } else { REQUESTS_AT_ONCE }
    }

    /// How results would spell a name from FILES, whether or not it exists.
    pub fn shown_name(&self, prefix: &str, file: &str) -> String {
        format!("{}{prefix}{file}", self.shown_prefix)
    }

    fn staged(&self, root: &Path, relative: String, metadata: &Metadata) -> StagedFile {
        let (url, name) = (format!("{}{relative}", self.url), self.shown_name("", &relative));
        StagedFile::on_disk(root.join(&relative), url, name, relative, metadata)
    }

    /// The folder of an internal stage.
    fn require_internal(&self) -> Result<&Path> {
        let hint = match &self.root {
            Root::Disk(root) if !self.external => return Ok(root),
            Root::Disk(root) => format!("The stage is the folder '{}': copy files there directly.", root.display()),
            Root::Bucket(..) => format!("The stage is '{}': use the store's own tools.", self.url),
        };
        let message = "GET and PUT commands are not supported with external stage";
        Err(Error::new(ErrorKind::Statement, EXTERNAL_STAGE, message).with_hint(hint))
    }
}

pub fn invalid_path(path: &str) -> Error {
    Error::compilation(Code::INVALID_VALUE, format!("invalid stage path '{path}'"))
        .with_hint("No part of a path in a stage may be empty, '.' or '..'.")
}

fn with_final_slash(text: String) -> String {
    if text.ends_with('/') { text } else { text + "/" }
}

/// What follows `file://`. Other schemes are refused.
fn path_of(url: &str) -> Result<&str> {
    match url.split_once("://") {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") && !path.is_empty() => Ok(path),
        _ => Err(Error::compilation(
            INVALID_URL,
            format!("invalid URL prefix found in: '{}'", firn_store::redacted(url)),
        )
        .with_hint("A location starts with file://, s3://, s3compat://, azure:// or gcs://.")),
    }
}

/// The absolute path for the text after `file://`. Each folder gets one spelling, so each file has one identity.
pub(crate) fn local_path(typed: &str) -> Result<PathBuf> {
    let typed = typed.strip_prefix("localhost").filter(|rest| rest.starts_with('/')).unwrap_or(typed);
    let path = match (Path::new(typed).strip_prefix("~"), std::env::home_dir()) {
        (Ok(below_home), Some(home)) => home.join(below_home),
        _ => PathBuf::from(typed),
    };
    let absolute = std::path::absolute(path).map_err(|cause| Error::storage(format!("find '{typed}'"), cause))?;
    let mut clean = PathBuf::from("/");
    for component in absolute.components() {
        match component {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir => {
                // The parent of a link is that of its target.
                if clean.is_symlink() {
                    clean = clean.canonicalize().map_err(cannot("follow the link", &clean))?;
                }
                clean.pop();
            }
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    Ok(clean)
}

/// Whether a stage can hold a file or folder of this name. No such name leads outside the stage.
pub fn is_stage_name(relative: &str) -> bool {
    let is_part = |part: &str| !matches!(part, "" | "." | "..") && !part.starts_with(UNFINISHED);
    !relative.contains('\0') && relative.split('/').all(is_part)
}

/// Whether an error only says that nothing has that name.
fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::InvalidFilename)
}

fn cannot(action: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::storage(format!("{action} '{}'", path.display()), cause)
}

fn not_utf8(path: &Path) -> Error {
    Error::storage(format!("use the name {path:?}"), "it is not valid UTF-8")
        .with_hint("Rename it, or leave it out with a longer path or a PATTERN.")
}
