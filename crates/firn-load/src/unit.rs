//! Runs one work unit: reads its pieces, writes their good rows to new data files, and reports. It commits nothing.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use firn_formats::{Block, FileFormat, Position, ReadError, RowError, Start};
use firn_table::Table;

use firn_types::{DataFile, Error, ErrorKind, Limits, Progress, Result};
use serde::{Deserialize, Serialize};

use crate::layout::{Layout, Metadata, Wiring};
use crate::outliers::{Room, SetAside};
use crate::plan::{Piece, Sizes, Unit};
use crate::reader::{guess_start, open_columnar, open_reader, open_shared};
use crate::rejected::Allowance;
use crate::shape::Provenance;
use crate::source::{Checksum, Columnar, Source, read_error};
use crate::stage::fetch_ahead;
use crate::worker::{Tally, Worker};
use crate::{OnError, names, stream};

/// What all the units of a load share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    /// Each has the table's columns.
    pub layouts: Vec<Arc<Layout>>,
    /// Which of them each file takes. If this is empty, all take the first.
    pub choices: Vec<usize>,
    /// A file with this many bad rows loads nothing, so there is no use in writing more of it.
    pub hopeless_at: Option<u64>,
    /// The first bad row ends the unit.
    pub aborts: bool,
    pub sizes: Sizes,
    #[serde(skip)]
    pub room: Arc<Room>,
}

impl Recipe {
    pub fn new(layout: Layout, on_error: OnError, sizes: Sizes) -> Recipe {
        let (hopeless_at, aborts) = (Recipe::hopeless_at(on_error), on_error == OnError::AbortStatement);
        Recipe {
            layouts: vec![Arc::new(layout)],
            choices: Vec::new(),
            hopeless_at,
            aborts,
            sizes,
            room: Arc::default(),
        }
    }

    /// For the file at this place in the load.
    pub fn layout(&self, file: usize) -> &Arc<Layout> {
        &self.layouts[self.choices.get(file).copied().unwrap_or(0)]
    }

    pub fn uses(&self, metadata: Metadata) -> bool {
        self.layouts.iter().any(|layout| layout.uses(metadata))
    }

    fn hopeless_at(on_error: OnError) -> Option<u64> {
        match on_error {
            OnError::AbortStatement => Some(1),
            OnError::SkipFileAt(limit) => Some(limit),
            OnError::Continue | OnError::SkipFilePercent(_) => None,
        }
    }
}

/// Why a file could not be read to its end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    File(Error),
    Record(RowError),
}

/// Lines and rows count from the piece's first record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PieceResult {
    /// Where the piece took its first record to start.
    pub start: Start,
    /// Where it left off.
    pub end: Position,
    pub tally: Tally,
    pub failure: Option<Failure>,
    pub checksum: Checksum,
    pub warning: Option<String>,
}

impl PieceResult {
    pub fn has_errors(&self) -> bool {
        self.tally.rejected > 0 || self.failure.is_some()
    }

    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warning.as_deref().into_iter()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UnitResult {
    pub files: Vec<DataFile>,
    /// If the unit aborted, the piece with the error is the last, and there are no files.
    pub pieces: Vec<PieceResult>,
    /// Of each worker. A load that sets values aside runs in one process.
    #[serde(skip)]
    pub set_aside: Vec<SetAside>,
}

/// A unit's surroundings on the machine that runs it.
pub struct Site<'a> {
    pub recipe: &'a Recipe,
    pub table: &'a Table,
    pub limits: Limits,
    pub progress: &'a Progress,
    pub allowance: &'a Allowance,
    /// Says when the unit's result is no longer wanted.
    pub is_abandoned: &'a (dyn Fn() -> bool + Sync),
}

impl Site<'_> {
    pub fn check_wanted(&self) -> Result<()> {
        if (self.is_abandoned)() { Err(Error::cancelled()) } else { self.progress.check_cancelled() }
    }
}

/// Errors are those that end the statement whatever ON_ERROR says. A source file's faults are in the result.
pub fn run(unit: &Unit, site: &Site<'_>) -> Result<UnitResult> {
    let mut workers: Vec<Worker<'_>> = (0..unit.threads).map(|_| Worker::new(site)).collect();
    let (mut result, mut block) = (UnitResult::default(), Block::default());
    for (place, piece) in unit.pieces.iter().enumerate() {
        site.check_wanted()?;
        fetch_ahead(unit.pieces[place..].iter().map(|piece| &piece.file));
        let start = piece.record_start.unwrap_or(Start { offset: piece.range.start, in_array: false });
        let mut read = PieceResult { start, ..PieceResult::default() };
        let outcome = read_piece(piece, site, &mut workers, &mut block, &mut read);
        piece.file.release();
        match outcome {
            Ok(()) => {}
            Err(Stop::Piece(failure)) => read.failure = Some(failure),
            Err(Stop::Unit(error)) => return Err(error),
        }
        workers.iter_mut().for_each(|worker| read.tally.merge(std::mem::take(&mut worker.tally)));
        let aborts = site.recipe.aborts && read.has_errors();
        result.pieces.push(read);
        if aborts {
            return Ok(result);
        }
    }
    let (written, errors): (Vec<_>, Vec<_>) =
        stream::each_on_a_thread(workers, Worker::finish).into_iter().partition(Result::is_ok);
    for (files, set_aside) in written.into_iter().flatten() {
        result.files.extend(files);
        result.set_aside.push(set_aside);
    }
    match errors.into_iter().find_map(Result::err) {
        None => Ok(result),
        Some(error) => {
            site.table.discard(&result.files);
            Err(error)
        }
    }
}

enum Stop {
    Piece(Failure),
    Unit(Error),
}

impl Stop {
    fn reading(error: Error) -> Stop {
        if error.kind() == ErrorKind::Cancelled { Stop::Unit(error) } else { Stop::Piece(Failure::File(error)) }
    }
}

fn read_piece(
    piece: &Piece,
    site: &Site<'_>,
    workers: &mut [Worker<'_>],
    block: &mut Block,
    result: &mut PieceResult,
) -> Result<(), Stop> {
    let layout = site.recipe.layout(piece.number);
    let (file, format) = (&piece.file, &layout.format);
    if piece.record_start.is_none() {
        result.start = guess_start(file, format, piece.range.clone()).map_err(Stop::reading)?;
    }
    let provenance = Arc::new(Provenance {
        file: file.clone(),
        layout: layout.clone(),
        wiring: Wiring::new(layout, file).map_err(Stop::reading)?,
        rows_before: piece.rows_before,
        content_key: piece.content_key.clone(),
    });
    workers.iter_mut().for_each(|worker| worker.turn_to(provenance.clone()));
    let mut source = Source::open(file, piece.range.clone()).map_err(Stop::reading)?;
    let mut fetched = None;
    let outcome = {
        let unreported = piece.range.end.min(file.size) - piece.range.start;
        let mut stored = Metered { source: &mut source, bytes_done: &site.progress.bytes_done, unreported };
        let earlier = result.start.offset.min(piece.range.end).saturating_sub(piece.range.start);
        // These belong to the piece before, and are read here only to be hashed.
        io::copy(&mut stored.by_ref().take(earlier), &mut io::sink())
            .map_err(|e| Stop::reading(read_error(file, &e)))?;
        let (mapping, span) = (&provenance.wiring.mapping, (result.start, piece.range.end));
        let reader = match format {
            FileFormat::Document(format) if format.kind.is_columnar() && file.etag().is_some() => {
                let columnar = fetched.insert(Arc::new(Columnar::open(file, &piece.range).map_err(Stop::reading)?));
                open_columnar(columnar.clone(), file, format, mapping, span.0.offset..span.1)
            }
            _ if workers.len() > 1 && !matches!(format, FileFormat::Document(format) if format.kind.is_columnar()) => {
                open_shared(stored, file, format, mapping, workers.len(), site.recipe.sizes.block)
            }
            _ => open_reader(stored, file, format, mapping, span, site.recipe.sizes.block),
        };
        let mut reader = reader.map_err(Stop::reading)?;
        let outcome = match &mut *workers {
            [worker] => stream::read_alone(&mut reader, worker, block),
            workers => stream::read_together(&mut reader, workers),
        };
        result.end = reader.position();
        result.warning = reader.warning().map(|warning| format!("File '{}' {warning}", file.name));
        outcome.map_err(Stop::Unit)?
    };
    // The first piece answers for the whole file. Names that match nothing explain its bad rows.
    let may_have_records = result.end.rows > 0 || piece.range.end != u64::MAX;
    let has_named_value = workers.iter().any(|worker| worker.tally.has_named_value);
    if piece.range.start == 0 && may_have_records && outcome.is_none() && !has_named_value {
        names::check(file, layout, site.progress).map_err(|error| {
            workers.iter_mut().for_each(|worker| worker.tally.forget_rejected());
            Stop::reading(source.check_unchanged().err().unwrap_or(error))
        })?;
    }
    // A file that is being written explains any other fault.
    if outcome.is_some() || (site.recipe.aborts && workers.iter().any(|worker| worker.tally.rejected > 0)) {
        return match (source.check_unchanged(), outcome) {
            (Err(changed), _) => {
                workers.iter_mut().for_each(|worker| worker.tally.first_error = None);
                Err(Stop::reading(changed))
            }
            (_, Some(ReadError::Source(error))) => Err(Stop::reading(read_error(file, &error))),
            (_, Some(ReadError::Record(error))) => Err(Stop::Piece(Failure::Record(*error))),
            (_, None) => Ok(()),
        };
    }
    // A columnar file is read from its footer, and so not through the source.
    let unread = piece.range.end.min(file.size).saturating_sub(source.offset());
    if let Some(columnar) = fetched {
        source = columnar.rest(file).map_err(Stop::reading)?;
    }
    result.checksum = source.finish(site.progress).map_err(Stop::reading)?;
    site.progress.bytes_done.fetch_add(unread, Relaxed);
    Ok(())
}

/// Counts a piece's stored bytes as done, and none of those past its end.
struct Metered<'a, R> {
    source: R,
    bytes_done: &'a AtomicU64,
    unreported: u64,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let reported = self.unreported.min(length as u64);
        self.unreported -= reported;
        self.bytes_done.fetch_add(reported, Relaxed);
        Ok(length)
    }
}
