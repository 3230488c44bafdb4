//! What a statement needs of other machines. firn-cluster provides it.
//!
//! A job is units that can run anywhere, in any order, and more than once. Its bytes pass only between processes of one
//! version, and are never stored.

use std::any::Any;
use std::fmt::Debug;
use std::io::{BufRead, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Limits, Progress, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobKind {
    /// The pass before a load that counts or hashes.
    Survey,
    Load,
    /// The copying of the rows that stay, when a statement removes others from their files.
    Query,
    Pack,
}

pub struct Job<'a> {
    pub kind: JobKind,
    /// What all units share.
    pub setup: Vec<u8>,
    pub units: usize,
    /// Called when the unit's turn comes.
    pub unit: &'a dyn Fn(usize) -> Result<Vec<u8>>,
}

/// One unit, as a worker gets it. It holds credentials, and so has no `Debug`.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub kind: JobKind,
    #[serde(with = "serde_bytes")]
    pub setup: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub unit: Vec<u8>,
}

/// Carries out an order on this machine, and writes the reply. The limits are those of the whole process.
pub type Perform = fn(&Order, Limits, &Arc<Progress>, &mut dyn Write) -> Result<()>;

/// All that one finished attempt wrote.
pub type Reply = Box<dyn BufRead + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    GoOn,
    /// The units after this one are no longer wanted.
    SkipLater,
}

/// A `WorkerPlan` of firn-query, which this crate cannot name.
pub type Plan = Arc<dyn Any + Send + Sync>;

/// The workers could not finish a plan, for a cause that the coordinator may not meet.
pub const BEYOND_WORKERS: Code = Code::new(603, "XX001");

/// The workers of one warehouse.
pub trait Fleet: Debug + Send + Sync {
    fn threads(&self) -> usize;

    /// A job with less input is not worth sending.
    fn least_bytes(&self) -> u64;

    /// Fails unless every worker has this path too. `what` names it for the user.
    fn check_reach(&self, what: &str, path: &Path) -> Result<()>;

    /// Gives `take` one reply for each unit, as they come. The first error ends the job.
    fn run(&self, job: &Job<'_>, progress: &Progress, take: &mut dyn FnMut(usize, Reply) -> Result<Next>)
    -> Result<()>;

    /// The rows of each of the plan's partitions in turn, in Arrow's stream format.
    fn execute(&self, plan: Plan, progress: &Arc<Progress>) -> Result<Reply>;

    /// The lines of EXPLAIN for the stages that it is cut into.
    fn stages(&self, plan: Plan) -> Result<Vec<String>>;
}

impl dyn Fleet + '_ {
    /// For units that each reply with one value. They come back in order.
    pub fn map<T: DeserializeOwned>(
        &self,
        kind: JobKind,
        setup: &impl Serialize,
        units: &[impl Serialize],
        progress: &Progress,
    ) -> Result<Vec<T>> {
        let job = Job { kind, setup: packed(setup)?, units: units.len(), unit: &|index| packed(&units[index]) };
        let mut values: Vec<Option<T>> = units.iter().map(|_| None).collect();
        self.run(&job, progress, &mut |index, reply| {
            values[index] = Some(unpacked(reply)?);
            Ok(Next::GoOn)
        })?;
        Ok(values.into_iter().flatten().collect())
    }
}

/// The workers of all warehouses. A warehouse uses as many as it has `nodes`, the earliest to join first.
pub trait Workforce: Send + Sync {
    /// `None` if the warehouse has no worker.
    fn fleet(&self, warehouse: &str, nodes: usize) -> Option<Arc<dyn Fleet>>;

    fn workers(&self, nodes: &dyn Fn(&str) -> usize) -> Vec<WorkerRow>;
}

pub struct WorkerRow {
    pub name: String,
    pub warehouse: String,
    pub state: &'static str,
    pub threads: usize,
    pub units_done: u64,
}

/// MessagePack, since JSON has no NaN.
pub fn packed(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|cause| Error::storage("send the work to another machine", cause))
}

pub fn unpacked<T: DeserializeOwned>(bytes: impl Read) -> Result<T> {
    rmp_serde::from_read(bytes).map_err(Error::internal)
}

pub fn reply_with(value: &impl Serialize, reply: &mut dyn Write) -> Result<()> {
    reply.write_all(&packed(value)?).map_err(|cause| Error::storage("send a unit's result", cause))
}
