//! Puts temporary files in the place of zip archives and workbooks: one for each member, or a sheet as CSV.
//!
//! Each has a URL of its own, so load history knows it by that and by its content, as it knows any file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use firn_formats::containers::Failure;
use firn_formats::{Compression, Encoding};
use firn_types::{Code, Error, Progress, Result};
use tempfile::{NamedTempFile, TempPath};

use super::inputs::HIDDEN;
use super::selection::{Role, pattern, warn_passed_over};
use super::tables::table_of;
use super::workbook::{self, Workbook};
use super::zip::{Member, Zip, is_zip};
use super::{Hints, Kind, strays};
use crate::StagedFile;
use crate::reader::window;
use crate::source::open;
use crate::stage::Place;

/// Stored receipts depend on these two.
pub(super) const MEMBER_SEPARATOR: &str = "!/";
const SHEET_SEPARATOR: &str = "#sheet=";
/// An archive may unpack to so many bytes, and so many times its size more.
const FREE_BYTES: u64 = 256 << 20;
const MOST_RATIO: u64 = 200;
const UNREADABLE: Code = Code::new(100076, "22000");

impl Hints {
    /// There is nothing to guess about the dialect of a sheet's copy.
    pub(crate) fn for_file(&self, file: &StagedFile) -> Cow<'_, Hints> {
        if !is_sheet(file) {
            return Cow::Borrowed(self);
        }
        Cow::Owned(Hints {
            kind: Some(Kind::Csv),
            compression: Compression::None,
            encoding: Some(Encoding::UTF8),
            delimiter: Some(Some(b",".to_vec())),
            quote: Some(Some(b'"')),
            escape: Some(None),
            ..self.clone()
        })
    }
}

pub(super) fn is_sheet(file: &StagedFile) -> bool {
    file.url.contains(SHEET_SEPARATOR)
}

/// Whether `file` is a member of an archive, or a sheet.
pub fn is_unpacked(file: &StagedFile) -> bool {
    file.url != file.name && [MEMBER_SEPARATOR, SHEET_SEPARATOR].iter().any(|sign| file.url.contains(sign))
}

pub(super) struct Unpacker<'a> {
    hints: &'a Hints,
    progress: &'a Progress,
    copies: &'a mut Vec<TempPath>,
    /// How many more bytes the archive in hand may give, with any workbooks in it.
    room: u64,
    has_archive: bool,
    has_workbook: bool,
}

impl<'a> Unpacker<'a> {
    pub fn new(hints: &'a Hints, progress: &'a Progress, copies: &'a mut Vec<TempPath>) -> Unpacker<'a> {
        Unpacker { hints, progress, copies, room: 0, has_archive: false, has_workbook: false }
    }

    /// The files that `file` stands for, which is mostly itself.
    pub fn unpack(&mut self, file: StagedFile, is_alone: bool) -> Result<Vec<StagedFile>> {
        self.progress.check_cancelled()?;
        if !is_alone {
            strays::check_name(&file)?;
        }
        // In a bucket, a look at every file would cost a request for each, also for those that were loaded before.
        let is_worth_a_look =
            matches!(file.place, Place::Disk(_)) || matches!(&*strays::suffix_of(&file.name), "zip" | "xlsx" | "xlsm");
        let head = if is_worth_a_look { window(&file, 0, 4)? } else { Vec::new() };
        if !is_zip(&head) {
            // An .xls or an encrypted workbook is refused for what it is, with --sheet or without.
            self.has_workbook |= head == [0xD0, 0xCF, 0x11, 0xE0];
            return Ok(vec![file]);
        }
        self.room = file.size.saturating_mul(MOST_RATIO).saturating_add(FREE_BYTES);
        let files = self.contents(&file, true);
        // A file that is being written explains any other fault.
        if file.etag().is_none() && !file.is_unchanged().unwrap_or(false) {
            return Err(Error::storage(format!("read '{}'", file.name), firn_store::CHANGED));
        }
        files
    }

    pub fn check_flags_used(&self) -> Result<()> {
        let unused = |message| Err(Error::compilation(Code::INVALID_VALUE, message));
        match self.hints {
            Hints { sheet: Some(_), .. } if !self.has_workbook => {
                unused("--sheet is for .xlsx files, and no source is one")
            }
            Hints { member: Some(_), .. } if !self.has_archive => {
                unused("--member is for zip archives, and no source is one")
            }
            _ => Ok(()),
        }
    }

    fn contents(&mut self, file: &StagedFile, is_outermost: bool) -> Result<Vec<StagedFile>> {
        let failed = |cause| failure(&file.name, cause);
        let local = self.local(file).map_err(failed)?;
        let zip = local.try_clone().map_err(Failure::from).and_then(Zip::open).map_err(failed)?;
        if workbook::is_workbook(&zip) {
            self.has_workbook = true;
            return self.sheet(file, local, &zip).map(|sheet| vec![sheet]).map_err(failed);
        }
        let refused = |what: &str, hint: &str| {
            Err(Error::data(UNREADABLE, format!("'{}' is {what}, which firn does not read.", file.name))
                .with_hint(hint))
        };
        if zip.member("[Content_Types].xml").or(zip.member("META-INF/manifest.xml")).is_some() {
            return refused("an office document other than .xlsx", "Save it as CSV or .xlsx.");
        } else if zip.members.iter().any(|member| table_of(&member.path).is_some()) {
            return refused(
                "a zip archive with a Delta or Iceberg table in it",
                "Unzip it, and name the table's folder.",
            );
        } else if !is_outermost {
            return refused("a zip archive inside another", "Unzip the outer one, or leave this out with --member.");
        }
        self.has_archive = true;
        let members = self.chosen(file, &zip)?;
        self.spend(members.iter().copied()).map_err(failed)?;
        let mut files = Vec::new();
        for member in members {
            let (url, name) =
                (format!("{}{MEMBER_SEPARATOR}{}", file.url, member.path), format!("{}/{}", file.name, member.path));
            let fill = |output: &mut dyn Write| Ok(io::copy(&mut zip.read(member)?, output).map(drop)?);
            let copy = self.keep(url, &name, &member.path, u64::MAX, fill).map_err(|cause| failure(&name, cause))?;
            if self.hints.member.as_ref() != Some(&member.path) {
                strays::check_name(&copy)?;
            }
            if is_zip(&window(&copy, 0, 4)?) {
                files.extend(self.contents(&copy, false)?);
            } else {
                files.push(copy);
            }
        }
        Ok(files)
    }

    fn chosen<'z>(&self, file: &StagedFile, zip: &'z Zip) -> Result<Vec<&'z Member>> {
        let wanted = self.hints.member.as_deref();
        let glob = wanted.map(|text| pattern(text, text)).transpose()?;
        let (mut chosen, mut hidden, mut links) = (Vec::new(), Vec::new(), Vec::new());
        for member in &zip.members {
            let name = || format!("{}/{}", file.name, member.path);
            let is_asked_for = glob.as_ref().map(|glob| wanted == Some(&member.path) || glob.matches(&member.path));
            match (Role::of(&member.path), is_asked_for) {
                (Role::Marker, _) | (_, Some(false)) => {}
                _ if member.is_link => links.push(name()),
                (Role::Hidden, None) => hidden.extend((member.size > 0).then(name)),
                _ => chosen.push(member),
            }
        }
        warn_passed_over(&hidden, HIDDEN, self.progress);
        warn_passed_over(&links, "links in an archive are not followed", self.progress);
        if let Some(wanted) = wanted.filter(|_| chosen.is_empty()) {
            let some: Vec<&str> = zip.members.iter().take(10).map(|member| member.path.as_str()).collect();
            let message = format!("No member of '{}' matches '{wanted}'.", file.name);
            return Err(Error::data(Code::NOT_FOUND, message).with_hint(format!("Among them are: {}", some.join(", "))));
        }
        Ok(chosen)
    }

    fn sheet(&mut self, file: &StagedFile, local: File, zip: &Zip) -> Result<StagedFile, Failure> {
        self.spend(zip.members.iter())?;
        let mut workbook = Workbook::open(local, zip, self.progress)?;
        let sheet = workbook.choose(self.hints.sheet.as_deref(), &file.name)?;
        let (url, name) = (format!("{}{SHEET_SEPARATOR}{sheet}", file.url), format!("{} (sheet {sheet})", file.name));
        let copy = self.keep(url, &name, &file.relative, self.room, |output| workbook.write_csv(&sheet, output))?;
        self.room -= copy.size;
        Ok(copy)
    }

    /// Members give no more than they declare, so the limit is checked before anything is written.
    fn spend<'z>(&mut self, members: impl Iterator<Item = &'z Member>) -> Result<(), Failure> {
        let bytes = members.fold(0, |sum: u64, member| sum.saturating_add(member.size));
        self.room = self.room.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    /// The copy is closed, so that any number of them take no descriptors.
    fn keep(
        &mut self,
        url: String,
        name: &str,
        relative: &str,
        room: u64,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), Failure>,
    ) -> Result<StagedFile, Failure> {
        let (file, path) = NamedTempFile::new().map_err(unwritten)?.into_parts();
        let mut output = BufWriter::with_capacity(256 << 10, Metered { file: &file, room, progress: self.progress });
        fill(&mut output)?;
        output.flush()?;
        let copy = StagedFile::on_disk(path.to_path_buf(), url, name.into(), relative.into(), &file.metadata()?);
        self.copies.push(path);
        Ok(copy)
    }

    /// An archive is read in many small pieces, so one in a bucket is fetched first.
    fn local(&self, file: &StagedFile) -> Result<File, Failure> {
        if let Place::Disk(path) = &file.place {
            return Ok(File::open(path)?);
        }
        let copy = tempfile::tempfile().map_err(unwritten)?;
        let mut output = Metered { file: &copy, room: u64::MAX, progress: self.progress };
        io::copy(&mut open(file, 0..u64::MAX)?.take(file.size), &mut output)?;
        file.release();
        Ok(copy)
    }
}

/// A temporary file that stops at a size, and when the work is cancelled.
struct Metered<'a> {
    file: &'a File,
    room: u64,
    progress: &'a Progress,
}

impl Write for Metered<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.progress.check_cancelled().map_err(io::Error::other)?;
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or_else(|| io::Error::other(too_large()))?;
        self.file.write_all(bytes).map_err(|cause| io::Error::other(unwritten(cause)))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn too_large() -> String {
    format!("it unpacks to more than the limit of {} MB and {MOST_RATIO} times its size", FREE_BYTES >> 20)
}

fn unwritten(cause: io::Error) -> Error {
    Error::storage("unpack into a temporary file", cause).with_hint("TMPDIR names the folder for such files.")
}

/// firn's own errors come through unchanged.
fn failure(name: &str, cause: Failure) -> Error {
    let inner = cause.downcast_ref::<io::Error>().and_then(|error| error.get_ref()?.downcast_ref::<Error>());
    let own = inner.or(cause.downcast_ref::<Error>()).cloned();
    own.unwrap_or_else(|| Error::data(UNREADABLE, format!("Cannot read '{name}': {cause}")))
}
