//! `firn archive`: packs inputs into a table of their own, a batch of files in each commit.

use std::sync::atomic::Ordering::Relaxed;

use firn_load::{Stage, StagedFile, discover};
use firn_store::{Access, Location};
use firn_table::{CommitOutcome, Design, Table, Totals, Writer};
use firn_types::{Code, Error, ErrorKind, Host, Limits, Progress, Result, Schema};
use uuid::Uuid;

use crate::Inputs;
use crate::columns::Columns;
use crate::home::{self, Home};
use crate::inputs::Batch;
use crate::pack::{Outlet, Packer, default_level, on_threads};
use crate::source::OnLoss;

/// The inputs of one commit, as they are stored. They are sorted together, and a kill loses no more than their work.
const BATCH_BYTES: u64 = 4 << 30;

pub struct ArchiveRequest<'a> {
    /// A folder, or one in a bucket.
    pub destination: &'a str,
    pub access: &'a Access,
    pub partition_by: &'a [String],
    pub order_by: &'a [String],
    pub level: Option<i32>,
    /// `None` keeps the archive's policy.
    pub is_optimized: Option<bool>,
    pub storage_class: Option<&'a str>,
    /// Whether times may lose what their columns cannot hold.
    pub accepts_loss: bool,
}

#[derive(Default)]
pub struct Archived {
    /// `None` if there is no archive, because no input has any columns.
    pub table: Option<Table>,
    pub skipped_files: u64,
    pub read: Totals,
    pub written: Totals,
    pub order: Vec<String>,
    pub level: i32,
    /// Sentences about types that changed and choices that were made.
    pub notes: Vec<String>,
}

struct Run<'a> {
    request: &'a ArchiveRequest<'a>,
    location: Location,
    host: Host,
    writer: Writer,
    limits: Limits,
    progress: &'a Progress,
    /// That of the first batch serves the rest, unless it is too small to judge by.
    order: Option<Vec<usize>>,
    variant_storage: firn_types::VariantStorage,
    done: Archived,
}

pub fn archive(
    mut inputs: Inputs<'_>,
    request: &ArchiveRequest<'_>,
    home: &dyn Home,
    limits: Limits,
    progress: &Progress,
) -> Result<Archived> {
    let (url, access) = discover::as_url(request.destination, request.access);
    let stage = Stage::external(&url, &access)?;
    let location = stage.location("")?;
    if request.storage_class.is_some() && matches!(location, Location::Disk(_)) {
        return Err(Error::compilation(Code::INVALID_VALUE, "--storage-class is for an archive in a bucket"));
    }
    // A folder of sources may hold the archive.
    inputs.tables.retain(|source| source.is_named || *source.table.location() != location);
    if inputs.tables.iter().any(|source| *source.table.location() == location) {
        return Err(Error::compilation(Code::INVALID_VALUE, "an archive cannot be its own source")
            .with_hint("OPTIMIZE packs a table in place."));
    }
    let (_lock, host) = (home::lock(&home.locks_folder(), &location.to_string())?, home.host().clone());
    let mut done = Archived { table: open(&stage, &host, progress)?, ..Archived::default() };
    let writer = home.writer_of(&stage, done.table.is_none())?;
    inputs.files.retain(|file| stage.relative_of(&file.url).is_none());
    if let Some(table) = &mut done.table {
        table.write_as(writer);
        home.remove_unfinished(table)?;
        done.skipped_files = inputs.leave_out(&table.load_history()?, progress)?;
    }
    progress.bytes_total.store(inputs.bytes(), Relaxed);
    let variant_storage = inputs.tables.first().map(|source| source.table.variant_storage()).unwrap_or_default();
    let mut run = Run { request, location, host, writer, limits, progress, order: None, variant_storage, done };
    let outcome = on_threads(limits, || run.add_all(&inputs));
    if outcome.is_err() && run.done.read.files > 0 {
        progress.warn(format!(
            "{} file(s) were archived before this. Run the command again for the rest.",
            run.done.read.files
        ));
    }
    run.done.table.iter_mut().flat_map(Table::take_warnings).for_each(|warning| progress.warn(warning));
    outcome.map(|()| run.done)
}

fn open(stage: &Stage, host: &Host, progress: &Progress) -> Result<Option<Table>> {
    let log = stage.list_if_there("_delta_log/", progress)?;
    if log.iter().any(|file| file.relative.ends_with(".json")) {
        return Table::open(stage.location("")?, host).map(|table| Some(table.as_archive()));
    }
    match stage.list_if_there("", progress)?.iter().find(|file| !file.relative.starts_with("_delta_log/")) {
        None => Ok(None),
        Some(file) => Err(Error::compilation(
            Code::ALREADY_EXISTS,
            format!("'{}' is not an archive, and holds '{}'.", stage.url(), file.relative),
        )
        .with_hint("The last argument is where the archive goes: a new or empty folder.")),
    }
}

impl Run<'_> {
    fn add_all(&mut self, inputs: &Inputs<'_>) -> Result<()> {
        let existing = self.done.table.as_ref().map(|table| table.schema().clone());
        let mut columns = existing.as_ref().map(Columns::of_archive).unwrap_or_default();
        let (batches, others) = inputs.parquet(BATCH_BYTES, &mut columns, self.progress)?;
        let others = in_batches(others);
        // With several commits to come, every conflict is looked for before the first.
        let mut known = Some(columns.schema()).filter(|schema| !schema.columns.is_empty());
        if batches.len() + others.len() > 1
            && let [first, ..] = &others[..]
            && let Some(all) = inputs.infer(&others.concat(), known.as_ref(), self.limits, self.progress)?
        {
            all.columns
                .iter()
                .try_for_each(|column| columns.add(&column.name, Some(column.stored()), &first[0].name))?;
            known = Some(all);
        }
        self.prepare(&columns.schema())?;
        batches.into_iter().try_for_each(|batch| self.add(&batch, &columns.schema()))?;
        for files in others {
            let batch = inputs.load(&files, known.as_ref(), &mut columns, self.limits, self.progress)?;
            self.add(&batch, &columns.schema())?;
            self.done.notes.extend(batch.notes);
        }
        self.done.notes.extend(columns.changes);
        Ok(())
    }

    /// Creates the table, or checks the request against it.
    fn prepare(&mut self, schema: &Schema) -> Result<()> {
        let ArchiveRequest { partition_by, order_by, is_optimized, .. } = *self.request;
        if schema.columns.is_empty() {
            return Ok(());
        }
        places(schema, order_by, "--order-by")?;
        let names =
            places(schema, partition_by, "--partition-by")?.into_iter().map(|at| schema.columns[at].name.clone());
        let partition_by: Vec<String> = names.collect();
        let Some(table) = &mut self.done.table else {
            let design = Design {
                partition_by,
                is_optimized: is_optimized == Some(true),
                variant_storage: self.variant_storage,
                ..Design::default()
            };
            let mut table = Table::create_designed(&self.location, Uuid::now_v7(), schema, &design, &self.host)?;
            table.write_as(self.writer);
            self.done.table = Some(table.as_archive());
            return Ok(());
        };
        let design = table.design();
        if !partition_by.is_empty() && partition_by != design.partition_by {
            let message = format!("--partition-by cannot change; the archive has ({})", design.partition_by.join(", "));
            return Err(Error::compilation(Code::INVALID_VALUE, message));
        }
        if !design.cluster_by.is_empty() {
            return Err(Error::unsupported("archiving into a table with cluster keys"));
        }
        table.alter_design(|design| {
            design.is_optimized = is_optimized.unwrap_or(design.is_optimized);
            Ok(())
        })
    }

    fn add(&mut self, batch: &Batch, schema: &Schema) -> Result<()> {
        self.prepare(schema)?;
        let Some(table) = &mut self.done.table else { return Ok(()) };
        table.propose_schema(schema.clone())?;
        let (request, progress) = (self.request, self.progress);
        let level = request.level.unwrap_or_else(|| default_level(&batch.sources, schema.columns.len()));
        let order_by = places(schema, request.order_by, "--order-by")?;
        let mut packer = Packer::new((table.schema(), table.design()), (None, &order_by), level, self.limits, progress);
        packer.order = self.order.take();
        if !request.accepts_loss {
            packer.on_loss = OnLoss::Refuse;
        }
        let before = progress.bytes_done.load(Relaxed);
        let outlet = Outlet { table, storage_class: request.storage_class };
        let mut files = Vec::new();
        match progress.fleet(batch.stored_bytes()).filter(|_| !batch.sources.is_empty()) {
            Some(fleet) => {
                crate::spread::pack_all(&*fleet, &mut packer, &[&batch.sources], &outlet, &mut |_, packed| {
                    files = packed;
                    Ok(())
                })?
            }
            None => files = packer.pack(&batch.sources, &outlet)?,
        }
        let committed = batch.receipts(progress).and_then(|receipts| {
            progress.check_cancelled()?;
            match table.commit_load(&files, &receipts)? {
                CommitOutcome::Committed => Ok(()),
                CommitOutcome::Raced => {
                    Err(Error::new(ErrorKind::Statement, Code::CONFLICT, "Another firn archive added to it first.")
                        .with_hint("Run the command again for what is still missing."))
                }
            }
        });
        committed.inspect_err(|_| table.discard(&files))?;
        progress.bytes_done.store(before + batch.stored_bytes(), Relaxed);
        let (written, count) = (Totals::of(&files), (batch.files.len() + batch.table_files.len()) as u64);
        self.done.read = self.done.read + Totals { files: count, rows: written.rows, bytes: batch.stored_bytes() };
        (self.done.written, self.done.order, self.done.level) =
            (self.done.written + written, packer.key_names(), level);
        self.order = packer.order.filter(|_| batch.stored_bytes() >= BATCH_BYTES);
        Ok(())
    }
}

fn in_batches(files: Vec<StagedFile>) -> Vec<Vec<StagedFile>> {
    let mut start = 0;
    let numbered = files.into_iter().map(|file| {
        start += file.size;
        ((start - file.size) / BATCH_BYTES, file)
    });
    let numbered: Vec<_> = numbered.collect();
    numbered.chunk_by(|a, b| a.0 == b.0).map(|batch| batch.iter().map(|(_, file)| file.clone()).collect()).collect()
}

/// The columns that a flag names, in any case.
fn places(schema: &Schema, names: &[String], flag: &str) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for name in names {
        let found = schema.columns.iter().position(|column| column.name.to_lowercase() == name.trim().to_lowercase());
        let fault = match found {
            Some(place) if schema.columns[place].sql_type.is_semi_structured() => "which is nested".to_owned(),
            Some(place) if places.contains(&place) => "twice".to_owned(),
            Some(place) => {
                places.push(place);
                continue;
            }
            None => format!(
                "but the columns are {}",
                schema.columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ")
            ),
        };
        return Err(Error::compilation(Code::INVALID_VALUE, format!("{flag} names {name}, {fault}")));
    }
    Ok(places)
}
