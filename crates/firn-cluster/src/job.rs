//! One job of Ballista's, from its start to the removal of its files.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use ballista_core::JobId;
use ballista_core::client::BallistaClient;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{CleanJobDataParams, JobStatus, PartitionLocation};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use firn_types::{Error, Result};
use futures::TryStreamExt;
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

use crate::MOST_MESSAGE_BYTES;
use crate::coordinator::Queue;
use crate::crew::Crew;

const ROSTER_CHECK: Duration = Duration::from_millis(250);

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Submitted {
    pub id: JobId,
    queue: Arc<Queue>,
    statuses: Receiver<JobStatus>,
}

impl Crew {
    pub async fn start(&self, session: Arc<SessionContext>, plan: Arc<dyn ExecutionPlan>) -> Result<Submitted> {
        let (queue, (subscriber, statuses)) =
            (self.hub.queue(&self.warehouse).await?, tokio::sync::mpsc::channel(1024));
        let id = queue.scheduler.submit_physical_plan("firn", session, plan, Some(subscriber)).await;
        Ok(Submitted { id: id.map_err(Error::internal)?, queue, statuses })
    }

    /// Passes on the rows of one file of a job's last stage.
    pub async fn read(
        &self,
        location: &PartitionLocation,
        mut take: impl FnMut(RecordBatch) -> Result<(), Failure>,
    ) -> Result<(), String> {
        let PartitionLocation { executor_meta: Some(worker), partition_id: Some(partition), .. } = location else {
            return Err("its rows have no place".into());
        };
        let read = async {
            let secured = Some(Arc::new(BallistaConfigGrpcEndpoint::new(self.hub.token.securing())));
            let mut client = BallistaClient::try_new(
                &worker.host,
                worker.port as u16,
                MOST_MESSAGE_BYTES,
                true,
                secured,
                1,
                0,
                0,
                0,
            )
            .await?;
            let partition = partition.clone().into();
            let mut rows =
                client.fetch_partition(&worker.id, &partition, location.file_id, location.layout(), true).await?;
            while let Some(batch) = rows.try_next().await? {
                take(batch)?;
            }
            Ok::<_, Failure>(())
        };
        tokio::select! {
            read = read => read.map_err(|cause| cause.to_string()),
            () = until(|| self.hub.roster.lock().alive(&worker.id).is_none()) => Err("its worker was lost".into()),
        }
    }

    /// Counts a finished unit or result for a worker, and gives its name.
    pub fn credit(&self, worker: &str) -> Option<String> {
        self.hub.roster.lock().alive(worker).map(|member| {
            member.units_done += 1;
            member.name.clone()
        })
    }
}

impl Submitted {
    /// Waits for its end, unless it `is_in_vain` first, and has `fetch` read its rows. The inner error is the job's.
    pub async fn finish<T, F: Future<Output = Result<T, String>>>(
        mut self,
        stop: &CancellationToken,
        is_in_vain: impl Fn() -> bool,
        fetch: impl FnOnce(Vec<PartitionLocation>) -> F,
    ) -> Result<Result<T, String>> {
        let ended = async {
            while let Some(status) = self.statuses.recv().await {
                match status.status {
                    Some(Status::Successful(done)) => return Ok(done.partition_location),
                    Some(Status::Failed(failed)) => return Err(failed.error),
                    _ => {}
                }
            }
            Err("the scheduler dropped it".to_owned())
        };
        let ended = tokio::select! {
            ended = ended => Some(ended),
            () = stop.cancelled() => None,
            () = until(is_in_vain) => None,
        };
        let scheduler = &self.queue.scheduler;
        let outcome = match ended {
            Some(Ok(locations)) => stop.run_until_cancelled(fetch(locations)).await,
            Some(Err(why)) => Some(Err(why)),
            None => scheduler.cancel_job(self.id.clone()).await.map(|()| None).map_err(Error::internal)?,
        };
        let clean = CleanJobDataParams { job_id: self.id.into(), remove_stage_ids: Vec::new() };
        scheduler.clean_job_data(tonic::Request::new(clean)).await.map_err(Error::internal)?;
        if stop.is_cancelled() {
            Err(Error::cancelled())
        } else {
            Ok(outcome.unwrap_or(Err("a worker was lost".into())))
        }
    }
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::time::sleep(ROSTER_CHECK).await;
    }
}
