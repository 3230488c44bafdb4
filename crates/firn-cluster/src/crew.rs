//! One warehouse's workers, as a statement uses them. Each unit is a Ballista job, so its reply comes as soon as it ends.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufReader, Seek, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use ballista_core::serde::protobuf::PartitionLocation;
use firn_types::fleet::{Fleet, Job, Next, Order, Plan, Reply, packed, unpacked};
use firn_types::{Code, Error, ErrorKind, Progress, Result};
use tempfile::SpooledTempFile;
use tokio_util::sync::CancellationToken;

use crate::coordinator::Hub;
use crate::step::{self, Report, Step};

pub const CANCEL_CHECK: Duration = Duration::from_millis(20);
/// Ballista reruns the tasks of a lost worker. These tries are for one that is lost with a finished reply.
pub const MOST_TRIES: usize = 4;
/// A longer reply waits in a temporary file.
pub const HELD_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Crew {
    pub hub: Arc<Hub>,
    pub warehouse: String,
}

struct Finished {
    /// The worker's name. `None` if none was left.
    by: Option<String>,
    report: Report,
    reply: SpooledTempFile,
}

impl fmt::Debug for Crew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Crew({})", self.warehouse)
    }
}

impl Fleet for Crew {
    fn threads(&self) -> usize {
        self.hub.roster.lock().active(&self.warehouse).map(|member| member.threads).sum()
    }

    fn least_bytes(&self) -> u64 {
        self.hub.settings.least_bytes
    }

    fn execute(&self, plan: Plan, progress: &Arc<Progress>) -> Result<Reply> {
        self.run_plan(plan, progress)
    }

    fn stages(&self, plan: Plan) -> Result<Vec<String>> {
        crate::plans::stages(plan)
    }

    fn check_reach(&self, what: &str, path: &Path) -> Result<()> {
        if self.hub.settings.shared_folders.iter().any(|folder| path.starts_with(folder)) {
            return Ok(());
        }
        let roster = self.hub.roster.lock();
        let Some(stranger) = roster.active(&self.warehouse).find(|member| !member.shares_disk) else { return Ok(()) };
        let (path, name, warehouse) = (path.display(), &stranger.name, &self.warehouse);
        let message =
            format!("{what} '{path}' is on the coordinator's disk, which worker '{name}' of {warehouse} cannot reach.");
        Err(Error::new(ErrorKind::Statement, Code::UNSUPPORTED, message).with_hint(
            "Keep it in a bucket, or use a warehouse without workers. If every node mounts the folder at that path, \
             say so with --shared-folder.",
        ))
    }

    fn run(
        &self,
        job: &Job<'_>,
        progress: &Progress,
        take: &mut dyn FnMut(usize, Reply) -> Result<Next>,
    ) -> Result<()> {
        let (sender, finished) = mpsc::channel();
        // Taking a unit out of this cancels it.
        let mut running = BTreeMap::new();
        let (mut next, mut wanted) = (0, job.units);
        while next < wanted || !running.is_empty() {
            progress.check_cancelled()?;
            // A few more than there are threads, so that one that comes free finds work.
            let window = self.threads().max(self.hub.settings.limits.threads) * 5 / 4 + 1;
            while next < wanted && running.len() < window {
                let order = packed(&Order { kind: job.kind, setup: job.setup.clone(), unit: (job.unit)(next)? })?;
                let (crew, sender, stop, index) = (self.clone(), sender.clone(), CancellationToken::new(), next);
                running.insert(index, stop.clone().drop_guard());
                self.hub
                    .runtime
                    .spawn(async move { sender.send((index, crew.finish(order.into(), &stop).await)).is_ok() });
                next += 1;
            }
            let Ok((index, outcome)) = finished.recv_timeout(CANCEL_CHECK) else { continue };
            if running.remove(&index).is_some()
                && take(index, self.account_for(outcome?, progress)?)? == Next::SkipLater
            {
                wanted = wanted.min(index + 1);
                running.retain(|other, _| *other < index);
            }
        }
        Ok(())
    }
}

impl Crew {
    fn account_for(&self, Finished { by, report, mut reply }: Finished, progress: &Progress) -> Result<Reply> {
        report.warnings.into_iter().for_each(|warning| progress.warn(warning));
        if by.is_none() {
            progress.warn(format!("{} lost all its workers, so the coordinator finished the work.", self.warehouse));
        }
        let ([_, bytes, rows], machine) = (report.counts, by.as_deref().unwrap_or_default());
        progress.bytes_done.fetch_add(bytes, Relaxed);
        progress.rows_done.fetch_add(rows, Relaxed);
        report.stints.into_iter().for_each(|stint| progress.profile().adopt(machine, stint));
        report.outcome.map_err(|error| match (&by, error.kind(), error.hint()) {
            (Some(name), ErrorKind::Storage | ErrorKind::Internal, None) => {
                error.with_hint(format!("It was on worker '{name}'."))
            }
            _ => error,
        })?;
        reply.rewind().map_err(not_kept)?;
        Ok(Box::new(BufReader::new(reply)))
    }

    async fn finish(&self, order: Arc<[u8]>, stop: &CancellationToken) -> Result<Finished> {
        let mut cause = String::new();
        for _ in 0..MOST_TRIES {
            if self.threads() > 0 {
                match self.submit(order.clone(), stop).await? {
                    Ok(finished) => return Ok(finished),
                    Err(why) => cause = why,
                }
            }
            if self.threads() == 0 {
                return self.finish_here(order, stop).await;
            }
        }
        Err(Error::storage(format!("finish a unit on the workers of {} in {MOST_TRIES} tries", self.warehouse), cause))
    }

    /// The inner error is one that another try may not meet.
    async fn submit(&self, order: Arc<[u8]>, stop: &CancellationToken) -> Result<Result<Finished, String>> {
        let session = self.hub.queue(&self.warehouse).await?.session.clone();
        let job = self.start(session, Arc::new(Step::new(order, None))).await?;
        job.finish(stop, || self.threads() == 0, |locations| self.fetch(locations)).await
    }

    async fn fetch(&self, locations: Vec<PartitionLocation>) -> Result<Finished, String> {
        let [location @ PartitionLocation { executor_meta: Some(worker), .. }] = &locations[..] else {
            return Err("it left no reply".into());
        };
        let (mut reply, mut last) = (SpooledTempFile::new(HELD_BYTES), Vec::new());
        let keep = |batch: RecordBatch| {
            let mut pieces = batch.column(0).as_binary::<i32>().iter().flatten();
            Ok(pieces.try_for_each(|piece| reply.write_all(&std::mem::replace(&mut last, piece.to_vec())))?)
        };
        self.read(location, keep).await?;
        let report: Report = unpacked(&last[..]).map_err(|error| error.to_string())?;
        if report.outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled) {
            return Err("its worker was stopped".into());
        }
        let name = self.credit(&worker.id);
        Ok(Finished { by: name.or(Some(worker.host.clone())), report, reply })
    }

    async fn finish_here(&self, order: Arc<[u8]>, stop: &CancellationToken) -> Result<Finished> {
        let (progress, (sender, finished)) = (Arc::<Progress>::default(), tokio::sync::oneshot::channel());
        let (own, perform, limits) = (progress.clone(), self.hub.settings.perform, self.hub.settings.limits);
        let run = async {
            let _thread = self.hub.own_threads.acquire().await;
            std::thread::spawn(move || {
                let mut reply = SpooledTempFile::new(HELD_BYTES);
                let report = step::attempt(&order, perform, limits, &own, &mut reply);
                sender.send(Finished { by: None, report, reply }).is_ok()
            });
            finished.await.map_err(Error::internal)
        };
        stop.run_until_cancelled(run).await.unwrap_or_else(|| {
            progress.cancel();
            Err(Error::cancelled())
        })
    }
}

pub fn not_kept(cause: std::io::Error) -> Error {
    Error::storage("keep a worker's reply in a temporary file", cause)
}
