//! Writes a query's rows into new files of a table, on every thread or on the workers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{and, filter_record_batch, is_not_null, is_null};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result as PlanResult;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;
use firn_load::{BatchWriter, Counter};
use firn_table::Table;
use firn_types::{DataFile, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::error::{Explained, null_not_allowed, prefixed};
use crate::execute::{self, Attempt, Run, Settings, most_batch_bytes};
use crate::numbering::next_values;
use crate::operator::{Step, partitions};
use crate::plan::Plan;
use crate::remote::{self, Outlet};
use crate::tally::Tally;
use crate::{Context, Rows, target};

/// A partition with less than this gets no file of its own.
const FEW_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// The rows have the table's columns. With the others, each row's place and fate come first.
    Insert,
    Change,
    /// A change with a join, in which a row may come several times and counts once.
    AnyMatch,
    /// Likewise, but an updated row that comes again is an error.
    OneMatch,
}

impl Kind {
    pub fn joined(needs_one_match: bool) -> Kind {
        if needs_one_match { Kind::OneMatch } else { Kind::AnyMatch }
    }

    /// Has all the matches of a row meet in one partition, if they must.
    pub fn arrange(self, step: Step) -> PlanResult<Step> {
        if self != Kind::AnyMatch || partitions(&step) == 1 {
            return Ok(step);
        }
        let by_place =
            Partitioning::Hash(vec![Arc::new(Column::new(step.schema().field(0).name(), 0))], partitions(&step));
        Ok(Arc::new(RepartitionExec::try_new(step, by_place)?))
    }
}

/// Inserted rows have files of their own, since streams show only those.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Written {
    pub inserted: Vec<DataFile>,
    pub updated: Vec<DataFile>,
    pub tally: Tally,
}

impl Written {
    pub fn discard(&self, table: &Table) {
        table.discard(&self.inserted);
        table.discard(&self.updated);
    }
}

pub(crate) struct Writer<'a> {
    pub table: &'a Table,
    /// As the statement has it.
    pub name: &'a str,
    pub kind: Kind,
    /// The AUTOINCREMENT columns to fill, by their places. Rows are numbered as they arrive, so that ORDER BY counts.
    pub counters: &'a [(usize, Arc<dyn Counter>)],
}

impl Writer<'_> {
    /// If it fails, it leaves no file.
    pub fn write_all(&self, context: &Context<'_>, plan: &Plan) -> Result<Written> {
        execute::attempting(context, plan, |settings, mut attempt| {
            if attempt.uses_workers && self.counters.is_empty() {
                match self.on_workers(settings, plan, attempt) {
                    Ok(Some(shares)) => return self.joined(shares.into_iter().map(Ok).collect()),
                    Ok(None) => {}
                    // Rows that only the coordinator can reach can still be changed.
                    Err(error) if self.kind != Kind::Insert && remote::is_out_of_reach(&error) => {
                        attempt.uses_workers = false
                    }
                    Err(error) => return Err(error),
                }
            }
            self.joined(self.on_threads(settings, plan, attempt)?)
        })
    }

    fn on_workers(&self, settings: &Settings, plan: &Plan, attempt: Attempt) -> Result<Option<Vec<Written>>> {
        let Some(job) = remote::Writing::plan(settings, plan, attempt, |step| self.kind.arrange(step))? else {
            return Ok(None);
        };
        let (table, name) = (Box::new(self.table.blueprint(job.fleet())?), self.name.to_owned());
        let shares: Vec<Written> = job.run(Outlet::Table { table, name, kind: self.kind }, &settings.progress)?;
        let files = shares.iter().flat_map(|share| share.inserted.iter().chain(&share.updated));
        settings.progress.rows_done.fetch_add(files.map(|file| file.rows).sum(), Relaxed);
        Ok(Some(shares))
    }

    fn on_threads(&self, settings: &Settings, plan: &Plan, attempt: Attempt) -> Result<Vec<Result<Written>>> {
        let kind = self.kind;
        let run = &Run::plan(settings, plan, attempt, move |step| kind.arrange(step))?;
        let (few, few_bytes) = (parking_lot::Mutex::new(Vec::new()), FEW_BYTES.min(most_batch_bytes(settings.limits)));
        // A UNION has more partitions than there are threads to write them.
        let count = partitions(&run.physical);
        let shares: Vec<_> = if count > attempt.partitions { vec![None] } else { (0..count).map(Some).collect() };
        let write = |partition: Option<usize>| {
            let mut rows = Rows::start(run, partition, &plan.columns);
            if rows.read_ahead(few_bytes)? {
                few.lock().push((partition, rows));
                return Ok(Written::default());
            }
            self.write(settings, rows)
        };
        let mut written = on_threads(shares, |partition| write(partition).inspect_err(|_| run.stop()));
        if written.iter().all(Result::is_ok) {
            let mut few = few.into_inner();
            few.sort_by_key(|(partition, _)| *partition);
            written.push(self.write(settings, few.into_iter().flat_map(|(_, rows)| rows)));
        }
        Ok(written)
    }

    fn joined(&self, shares: Vec<Result<Written>>) -> Result<Written> {
        let (mut all, mut errors) = (Written::default(), Vec::new());
        for share in shares {
            let added = share.and_then(|share| {
                all.inserted.extend(share.inserted);
                all.updated.extend(share.updated);
                all.tally.merge(&share.tally)
            });
            errors.extend(added.err());
        }
        first_cause(errors).inspect_err(|_| all.discard(self.table)).map(|()| all)
    }

    /// One thread's share.
    pub fn write(&self, settings: &Settings, rows: impl Iterator<Item = Result<RecordBatch>>) -> Result<Written> {
        // An updated row keeps its id, and a new one needs none.
        let (mut tally, with_ids) = (Tally::default(), self.table.with_row_ids());
        let [mut inserted, mut updated] = [self.table, &with_ids]
            .map(|table| (BatchWriter::new(table, settings.limits), Arc::new(table.schema().arrow_schema())));
        let add = |(writer, schema): &mut (BatchWriter<'_>, SchemaRef), mut arrays: Vec<ArrayRef>| {
            arrays.truncate(schema.fields().len());
            let mut columns = self.table.schema().columns.iter().zip(&arrays);
            if let Some((column, _)) = columns.find(|(column, values)| !column.nullable && values.null_count() > 0) {
                return Err(prefixed(&target::failure(self.name, column), &null_not_allowed()));
            }
            let rows = RecordBatch::try_new(schema.clone(), arrays).explained()?;
            settings.progress.rows_done.fetch_add(rows.num_rows() as u64, Relaxed);
            writer.write(&rows)
        };
        for batch in rows {
            let mut batch = batch?;
            if self.kind == Kind::Insert {
                let (_, mut arrays, rows) = batch.into_parts();
                for (place, counter) in self.counters {
                    arrays[*place] = next_values(&**counter, rows, self.table.schema().columns[*place].sql_type)?;
                }
                add(&mut inserted, arrays)?;
                continue;
            }
            let is_written = tally.add(&batch, self.table.schema().columns.len(), self.kind == Kind::OneMatch)?;
            let [places, _fates] = [(); 2].map(|()| batch.remove_column(0));
            let is_updated = is_not_null(&places).and_then(|is_old| and(&is_old, &is_written)).explained()?;
            for (writer, is_its) in [(&mut inserted, is_null(&places).explained()?), (&mut updated, is_updated)] {
                if is_its.true_count() > 0 {
                    add(writer, filter_record_batch(&batch, &is_its).explained()?.columns().to_vec())?;
                }
            }
        }
        let inserted = inserted.0.finish()?;
        Ok(Written { updated: updated.0.finish().inspect_err(|_| self.table.discard(&inserted))?, inserted, tally })
    }
}

/// Each share gets a thread, of which the first is this one.
pub(crate) fn on_threads<S: Send, T: Send>(shares: Vec<S>, work: impl Fn(S) -> Result<T> + Sync) -> Vec<Result<T>> {
    let (mut shares, work) = (shares.into_iter(), &work);
    let first = shares.next();
    std::thread::scope(|scope| {
        let others: Vec<_> = shares.map(|share| scope.spawn(firn_store::cancellable(move || work(share)))).collect();
        let panicked = |_| Err(Error::internal("a thread that writes files panicked"));
        first
            .map(work)
            .into_iter()
            .chain(others.into_iter().map(|other| other.join().unwrap_or_else(panicked)))
            .collect()
    })
}

/// One thread's failure cancels the others.
pub(crate) fn first_cause(errors: Vec<Error>) -> Result<()> {
    errors.into_iter().min_by_key(|error| error.kind() == ErrorKind::Cancelled).map_or(Ok(()), Err)
}
