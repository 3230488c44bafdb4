//! `firn split`: one file into parts, each of which loads alone.

use std::sync::atomic::Ordering::Relaxed;

use firn_formats::{Compression, Lines};
use firn_store::Access;
use firn_types::{Code, Error, ErrorKind, Limits, Progress, Result};

use super::Written;
use super::files::{Chunk, Files, Finished};
use super::records::{Next, Records, Trust, take_front};
use crate::discover::{Hints, Inputs, as_url};
use crate::{Stage, StagedFile};

/// The range of compressed sizes that Snowflake recommends.
const LEAST_BYTES: u64 = 100_000_000;
const MOST_BYTES: u64 = 250_000_000;
/// About this much is compressed to estimate the size of the whole.
const TRIAL_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Measure {
    /// As stored.
    Bytes(u64),
    Parts(u64),
    /// As many parts as keep this many threads busy.
    Threads(u64),
}

pub struct SplitRequest<'a> {
    pub file: &'a str,
    pub folder: &'a str,
    pub measure: Measure,
    pub compression: Compression,
    pub hints: &'a Hints,
    pub access: &'a Access,
}

/// Returns the parts, and sentences about what it decided. After a failure there are no parts.
pub fn split(request: &SplitRequest<'_>, limits: Limits, progress: &Progress) -> Result<(Vec<Written>, Vec<String>)> {
    let inputs = Inputs::find(&[request.file], request.access, request.hints, progress)?;
    let [file] = &inputs.files[..] else {
        let message = format!("'{}' stands for {} files, and split takes one", request.file, inputs.files.len());
        return Err(Error::new(ErrorKind::Statement, Code::INVALID_VALUE, message)
            .with_hint("`firn merge` takes many, and --member chooses one in a zip archive."));
    };
    match cut(file, Trust::UntilSurprised, request, limits, progress) {
        // Such as an escaped line break far down.
        Err(error) if error.kind() == ErrorKind::Data => cut(file, Trust::Not(progress), request, limits, progress),
        outcome => outcome,
    }
}

fn cut(
    file: &StagedFile,
    trust: Trust<'_>,
    request: &SplitRequest<'_>,
    limits: Limits,
    progress: &Progress,
) -> Result<(Vec<Written>, Vec<String>)> {
    let Some(mut records) = Records::open(file, request.hints, trust)? else {
        return Ok((Vec::new(), vec![format!("'{}' is empty.", file.name)]));
    };
    let (stage, stem) = (target(request.folder, request.access)?, stem(&file.relative));
    if let Some(other) =
        stage.list_if_there(&format!("{stem}_"), progress)?.iter().find(|f| part_number(f, stem).is_some())
    {
        let error = Error::new(ErrorKind::Statement, Code::ALREADY_EXISTS, format!("'{}' already exists.", other.name));
        return Err(
            error.with_hint("Old parts among new ones would be loaded twice. Remove them, or choose another folder.")
        );
    }

    records.keep_folders(file, &stage.url_of(""))?;
    let mut notes = vec![records.sniffed.describe()];
    let (parts, total, file_bytes) = match request.measure {
        Measure::Bytes(bytes) => (1, u64::MAX, bytes),
        Measure::Parts(parts) => (parts, measure(file, trust, request, progress)?.0, u64::MAX),
        Measure::Threads(threads) => {
            let (total, stored) = measure(file, trust, request, progress)?;
            let (parts, reason) = parts_for(threads, stored);
            notes.push(reason);
            (parts, total, u64::MAX)
        }
    };
    progress
        .bytes_total
        .store(records.plain_bytes.or(Some(total).filter(|total| *total < u64::MAX)).unwrap_or(0), Relaxed);
    let encoder = records.encoder(request.compression);
    let name = &|_: &str, number: u64| Ok(format!("{stem}_{:04}{}", number + 1, encoder.extension()));
    let files = Files { stage: &stage, encoder: &encoder, file_bytes, name, limits, progress };

    let (mut rest, mut done, mut part) = (Lines::default(), 0, 1);
    let next = || {
        progress.check_cancelled()?;
        if rest.ends.is_empty() {
            let Next::Lines(lines) = records.next()? else { return Ok(None) };
            rest = lines;
        }
        // A record goes to the part that its middle falls in.
        let half_record = rest.ends[0] as u64 / 2;
        let end = |part: u64| {
            if part >= parts { u64::MAX } else { (u128::from(total) * u128::from(part) / u128::from(parts)) as u64 }
        };
        if done + half_record >= end(part) {
            part += 1;
            return Ok(Some(Chunk::EndOfFile));
        }
        let room = (end(part) - done - half_record).min(encoder.run_bytes(file_bytes) as u64);
        let rows = take_front(&mut rest, room);
        done += rows.text.len() as u64;
        progress.bytes_done.store(done, Relaxed);
        let rows = records.without_headers(rows);
        if rows.ends.is_empty() {
            return Ok(Some(Chunk::Idle));
        }
        Ok(Some(Chunk::Rows { rows: records.with_folders(rows)?, folder: String::new(), mark: () }))
    };
    let mut written = Vec::new();
    let publish = |done: Finished<()>| done.file.publish(false).map(|()| written.push(done.written));
    let outcome = files.write(next, |lines: Lines| encoder.pack(lines.text, lines.ends.len() as u64), publish);
    if let Err(error) = outcome.and_then(|()| check_unchanged(file)) {
        written.iter().for_each(|part| drop(stage.known_file(&part.name, part.bytes, Default::default(), "").delete()));
        return Err(error);
    }
    if (written.len() as u64) < parts && parts > 1 {
        notes.push(format!("The file has too few records for {parts} parts."));
    }
    Ok((written, notes))
}

/// The folder that parts go to.
pub(super) fn target(folder: &str, access: &Access) -> Result<Stage> {
    let (url, access) = as_url(folder, access);
    Stage::external(&url, &access)
}

pub(super) fn check_unchanged(file: &StagedFile) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| Error::storage(format!("read '{}'", file.name), cause);
    file.is_unchanged().map_err(|cause| failed(&cause))?.then_some(()).ok_or_else(|| failed(&firn_store::CHANGED))
}

/// A file's name without its folders, its codec's suffix and its type's.
fn stem(relative: &str) -> &str {
    let name = relative.rsplit('/').next().unwrap_or_default();
    let name = &name[..name.len() - Compression::of_suffix(name).map_or(0, |codec| codec.suffix().len())];
    Some(name.rsplit_once('.').map_or(name, |(stem, _)| stem)).filter(|stem| !stem.is_empty()).unwrap_or("part")
}

pub(super) fn part_number(file: &StagedFile, stem: &str) -> Option<u64> {
    file.relative
        .strip_prefix(stem)?
        .strip_prefix('_')?
        .split('.')
        .next()
        .filter(|digits| digits.len() >= 4)?
        .parse()
        .ok()
}

/// How many bytes the records take: as text, and by an estimate as stored.
fn measure(file: &StagedFile, trust: Trust<'_>, request: &SplitRequest<'_>, progress: &Progress) -> Result<(u64, u64)> {
    let Some(mut records) = Records::open(file, request.hints, trust)? else { return Ok((0, 0)) };
    // Gzip stands in for the codecs whose pieces have no size of their own.
    let (encoder, stand_in) = (records.encoder(request.compression), records.encoder(Compression::Gzip));
    let (mut total, mut tried, mut packed) = (0, 0, 0);
    while (tried < TRIAL_BYTES || records.plain_bytes.is_none())
        && let Next::Lines(Lines { text, .. }) = records.next()?
    {
        progress.check_cancelled()?;
        total += text.len() as u64;
        if tried < TRIAL_BYTES {
            tried = total;
            packed += match encoder.pack(text.clone(), 0)?.bytes {
                Some(bytes) => bytes,
                None => stand_in.pack(text, 0)?.bytes.unwrap_or(0),
            };
        }
    }
    let total = records.plain_bytes.unwrap_or(total);
    Ok((total, (total as f64 * packed as f64 / tried.max(1) as f64) as u64))
}

fn parts_for(threads: u64, stored_bytes: u64) -> (u64, String) {
    let rounds = stored_bytes.div_ceil(threads * MOST_BYTES).max(1);
    let (parts, each) = (threads * rounds, stored_bytes / (threads * rounds));
    let size = format!("about {:.1} MB each", each as f64 / 1e6);
    let reason = match rounds {
        1 if each < LEAST_BYTES => {
            format!("{size}. That is under the usual 100 MB, but fewer parts would leave threads idle.")
        }
        1 => format!("{size}, one for each thread."),
        _ => format!("{size}: {rounds} for each thread, so that none is over 250 MB."),
    };
    (parts, format!("The warehouse loads {threads} files at a time, so {parts} parts of {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warehouse_gets_whole_rounds_of_parts_no_larger_than_recommended() {
        let parts = |threads, megabytes: u64| parts_for(threads, megabytes * 1_000_000).0;
        assert_eq!([parts(8, 1), parts(8, 2000), parts(8, 2001), parts(32, 100_000)], [8, 8, 16, 416]);
    }
}
