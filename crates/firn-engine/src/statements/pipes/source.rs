//! Which files are a pipe's.

use firn_catalog::{Definition, Object, Pipe};
use firn_load::stage::whole_name_regex;
use firn_load::{Stage, StagedFile};
use firn_syntax::{CopyInto, CopySource, StageKind, Statement};
use firn_types::{Code, Error, Progress, Result};
use regex::Regex;

use crate::objects::stage;
use crate::state::Session;
use crate::state::bound::Privilege;

/// What programs call a file or a folder until they have written it and give it its real name.
const UNFINISHED_ENDINGS: [&str; 6] = [".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_"];

pub(super) fn pipe_of(object: &Object) -> Pipe {
    if let Definition::Pipe(pipe) = &object.definition { pipe.clone() } else { Pipe::default() }
}

pub(super) fn copy_of(pipe: &Pipe) -> Result<CopyInto> {
    match firn_syntax::statements(&pipe.copy).next().transpose()?.map(|parsed| parsed.statement) {
        Some(Statement::Copy(copy)) => Ok(*copy),
        _ => Err(Error::internal("a pipe with no COPY")),
    }
}

/// Names count from the stage's root.
#[derive(Clone)]
pub(super) struct Source {
    pub stage: Stage,
    pub prefix: String,
    pattern: Option<Regex>,
}

impl Source {
    /// `session` is in the pipe's schema.
    pub fn open(session: &Session, copy: &CopyInto) -> Result<Source> {
        let reference = match &copy.source {
            CopySource::Stage(reference) if reference.kind != StageKind::User => reference,
            _ => {
                return Err(Error::compilation(
                    Code::INVALID_VALUE,
                    "a pipe loads from a named stage or a table's stage",
                ));
            }
        };
        let pattern = copy.pattern.as_deref().map(whole_name_regex).transpose()?;
        let opened = stage::open(session, reference)?;
        session.authorise(&opened.access(Privilege::Read))?;
        Ok(Source { stage: opened.stage, prefix: reference.path.clone(), pattern })
    }

    pub fn in_stage(self, stage: Stage) -> Source {
        Source { stage, ..self }
    }

    /// The name of a `path` that counts from the pipe's location.
    pub fn name_of(&self, path: &str) -> String {
        let slash = if self.prefix.is_empty() || self.prefix.ends_with('/') { "" } else { "/" };
        format!("{}{slash}{}", self.prefix, path.trim_start_matches('/'))
    }

    pub fn path_of<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.name_of("")).unwrap_or(name)
    }

    pub fn has(&self, name: &str) -> bool {
        let Some(rest) = name.strip_prefix(&self.prefix).map(|rest| rest.trim_start_matches('/')) else { return false };
        self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(rest) || pattern.is_match(&format!("/{rest}")))
    }

    /// Whether it takes a file that nobody has named. A hidden or temporary one would be loaded again under its next name.
    pub fn finds(&self, name: &str) -> bool {
        let below = &name[self.prefix.rfind('/').filter(|_| self.has(name)).map_or(0, |slash| slash + 1)..];
        let is_unfinished = |part: &str| UNFINISHED_ENDINGS.iter().any(|ending| part.ends_with(ending));
        self.has(name)
            && !below.split('/').any(|part| part.starts_with('.') || part == "_temporary" || is_unfinished(part))
    }

    /// The files that it finds under `prefix`. An empty one is likely to be about to get its content.
    pub fn list(&self, prefix: &str, progress: &Progress) -> Result<Vec<StagedFile>> {
        let mut files =
            self.stage.list(if prefix.starts_with(&self.prefix) { prefix } else { &self.prefix }, None, progress)?;
        files.retain(|file| file.size > 0 && file.relative.starts_with(prefix) && self.finds(&file.relative));
        Ok(files)
    }
}
