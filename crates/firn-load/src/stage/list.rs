//! Choosing a stage's files: by prefix and PATTERN, or by exact name.

use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use firn_store::Bucket;
use firn_types::{Error, OptionValue, Progress, Result, Setting};
use regex::Regex;

use super::{Root, SCHEME, Stage, StagedFile, UNFINISHED, cannot, is_absent, is_stage_name, not_utf8};

/// How many skipped links one listing names.
const MAX_WARNINGS: usize = 10;

impl Stage {
    /// The files whose names start with `prefix` and match `pattern`, in name order.
    ///
    /// Only folders that the prefix reaches are read. Links to files are followed. Links to folders, which could show
    /// a file twice, are followed only where the prefix spells them out.
    pub fn list(&self, prefix: &str, pattern: Option<&str>, progress: &Progress) -> Result<Vec<StagedFile>> {
        let pattern = pattern.map(whole_name_regex).transpose()?;
        let root = match &self.root {
            Root::Disk(root) => root,
            Root::Bucket(bucket, root) => return self.list_bucket(bucket, root, prefix, pattern.as_ref(), progress),
        };
        self.check_root(root)?;
        let start = match prefix.rsplit_once('/') {
            Some((folder, _)) if !is_stage_name(folder) => return Ok(Vec::new()),
            Some((folder, _)) => self.check_reach(prefix).map(|()| (root.join(folder), format!("{folder}/")))?,
            None => (root.clone(), String::new()),
        };
        let mut walk =
            Walk { stage: self, root, prefix, pattern, progress, folders: vec![start], files: Vec::new(), skipped: 0 };
        while let Some((path, relative)) = walk.folders.pop() {
            let entries = match fs::read_dir(&path) {
                Err(error) if is_absent(&error) => continue,
                entries => entries.map_err(cannot("list the folder", &path))?,
            };
            for entry in entries {
                progress.check_cancelled()?;
                walk.visit(&entry.map_err(cannot("list the folder", &path))?, &relative)?;
            }
        }
        if walk.skipped > MAX_WARNINGS {
            progress.warn(format!("Skipped {} more links.", walk.skipped - MAX_WARNINGS));
        }
        walk.files.sort_unstable_by(|a, b| a.relative.cmp(&b.relative));
        Ok(walk.files)
    }

    fn list_bucket(
        &self,
        bucket: &Bucket,
        root: &str,
        prefix: &str,
        pattern: Option<&Regex>,
        progress: &Progress,
    ) -> Result<Vec<StagedFile>> {
        let mut files = Vec::new();
        for page in bucket.list(&format!("{root}{prefix}")) {
            progress.check_cancelled()?;
            for object in page.map_err(|cause| Error::storage(format!("list '{}{prefix}'", self.url), cause))? {
                // Consoles mark a folder with an empty file.
                let Some(relative) = object.key.strip_prefix(root).filter(|_| object.size > 0) else { continue };
                if self.is_closed(relative) {
                    continue;
                }
                let (relative, key) = (relative.to_owned(), object.key.clone());
                let (usable, file) = (object.check_key(), StagedFile::in_bucket(object, relative));
                let names = [key.as_str(), &format!("/{key}"), &file.name];
                if pattern.is_none_or(|pattern| names.iter().any(|name| pattern.is_match(name))) {
                    match usable {
                        Ok(()) => files.push(file),
                        Err(cause) => progress.warn(format!("Skipped '{}': {cause}.", file.name.escape_debug())),
                    }
                }
            }
        }
        files.sort_unstable_by(|a, b| a.relative.cmp(&b.relative));
        Ok(files)
    }

    /// Like [`Stage::list`] for where files are to be written, so the stage's folder need not exist.
    pub fn list_if_there(&self, prefix: &str, progress: &Progress) -> Result<Vec<StagedFile>> {
        match &self.root {
            Root::Disk(root) if !root.exists() => Ok(Vec::new()),
            _ => self.list(prefix, None, progress),
        }
    }

    /// The file that a name in FILES stands for. No separator is put between `prefix` and `file`.
    pub fn find(&self, prefix: &str, file: &str) -> Result<Option<StagedFile>> {
        let relative = format!("{prefix}{file}");
        if !self.can_hold(&relative) {
            return Ok(None);
        }
        self.check_reach(&relative)?;
        let root = match &self.root {
            Root::Disk(root) => root,
            Root::Bucket(bucket, root) => {
                let found = bucket.find(&format!("{root}{relative}"));
                let found = found.map_err(|cause| Error::storage(format!("read '{}{relative}'", self.url), cause))?;
                return Ok(found.map(|object| StagedFile::in_bucket(object, relative)));
            }
        };
        let path = root.join(&relative);
        match fs::metadata(&path) {
            Ok(metadata) => Ok(metadata.is_file().then(|| self.staged(root, relative, &metadata))),
            Err(error) if is_absent(&error) => self.check_root(root).map(|()| None),
            Err(error) => Err(cannot("read", &path)(error)),
        }
    }

    /// Like [`Stage::find`] for each name, with a bucket's requests under way together.
    pub fn find_all(&self, names: &[&str], progress: &Progress) -> Result<Vec<Option<StagedFile>>> {
        super::in_parallel(names, self.requests_at_once(), progress, |name| self.find("", name))
    }

    /// A mistyped or unmounted folder must not pass for an empty one.
    fn check_root(&self, root: &Path) -> Result<()> {
        if !self.external {
            return Ok(());
        }
        let unreadable = cannot("read the stage's folder", root);
        match fs::metadata(root) {
            Ok(metadata) if metadata.is_dir() => Ok(()),
            Ok(_) => Err(unreadable(io::ErrorKind::NotADirectory.into())
                .with_hint("A stage's URL names a folder. Name a file after the stage, as in @stage/file.csv.")),
            Err(cause) if self.url.contains('%') => {
                Err(unreadable(cause).with_hint("The text after file:// is a plain path: %20 is not read as a space."))
            }
            Err(cause) => Err(unreadable(cause)),
        }
    }

    /// PATTERN sees the full storage path: an external stage's own folders are part of it, with or without the
    /// leading `/` or `file:///`. An internal stage's folder is private, and only a slash stands for it.
    fn matches(&self, pattern: &Regex, relative: &str) -> bool {
        if !self.external {
            return pattern.is_match(relative) || pattern.is_match(&format!("/{relative}"));
        }
        let url = format!("{}{relative}", self.url);
        [SCHEME.len() + 1, SCHEME.len(), 0].into_iter().any(|start| pattern.is_match(&url[start..]))
    }
}

struct Walk<'a> {
    stage: &'a Stage,
    root: &'a Path,
    prefix: &'a str,
    pattern: Option<Regex>,
    progress: &'a Progress,
    /// Folders still to read, each with the start that it gives to names.
    folders: Vec<(PathBuf, String)>,
    files: Vec<StagedFile>,
    skipped: usize,
}

impl Walk<'_> {
    fn visit(&mut self, entry: &DirEntry, folder: &str) -> Result<()> {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let relative = format!("{folder}{name}");
        if !relative.starts_with(self.prefix) || name.starts_with(UNFINISHED) {
            return Ok(());
        }
        let path = entry.path();
        let Some(file_type) = unless_gone(entry.file_type()).map_err(cannot("read", &path))? else { return Ok(()) };
        // What is in an admitted folder, and is no link, is admitted. A prefix may start in one that is not.
        let is_doubtful = !file_type.is_file() || folder.len() <= self.prefix.len();
        if is_doubtful && self.stage.reaches(&relative) && self.stage.is_closed(&relative) {
            return Ok(());
        }
        if is_doubtful && !self.stage.reaches(&relative) {
            if self.stage.reaches(folder) {
                self.skip(&relative, "outside the locations that this server allows");
            }
            return Ok(());
        }
        if file_type.is_dir() {
            self.folders.push((path, relative + "/"));
            return Ok(());
        }
        if file_type.is_symlink() && path.is_dir() {
            self.skip(&relative, "a link to a folder; to read it, put its name and a slash in the path");
            return Ok(());
        }
        if self.pattern.as_ref().is_some_and(|pattern| !self.stage.matches(pattern, &relative)) {
            return Ok(());
        }
        let metadata = if file_type.is_symlink() { fs::metadata(&path) } else { entry.metadata() };
        match unless_gone(metadata).map_err(cannot("read", &path))?.filter(Metadata::is_file) {
            // Only a name with a replacement character can have been changed on its way to text.
            Some(_) if relative.contains('\u{fffd}') && path != self.root.join(&relative) => {
                return Err(not_utf8(&path));
            }
            Some(metadata) => self.files.push(self.stage.staged(self.root, relative, &metadata)),
            None if file_type.is_symlink() => self.skip(&relative, "a link that leads to no file"),
            None => {}
        }
        Ok(())
    }

    fn skip(&mut self, relative: &str, what: &str) {
        self.skipped += 1;
        if self.skipped <= MAX_WARNINGS {
            self.progress.warn(format!("Skipped '{}': it is {what}.", self.stage.shown_name("", relative)));
        }
    }
}

/// Another process may remove a file while its folder is being read.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_absent(&error) => Ok(None),
        other => other.map(Some),
    }
}

pub fn whole_name_regex(pattern: &str) -> Result<Regex> {
    let invalid = |cause: regex::Error| -> Error {
        let cause = cause.to_string();
        let reason = cause.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
        Setting::new("PATTERN", OptionValue::Text(pattern.to_owned()))
            .invalid(format!("a regular expression, such as '.*[.]csv' ({reason})"))
    };
    // Alone first, so that a stray parenthesis cannot close the group that anchors it.
    Regex::new(pattern).map_err(invalid)?;
    Regex::new(&format!(r"\A(?s:{pattern})\z")).map_err(invalid)
}
