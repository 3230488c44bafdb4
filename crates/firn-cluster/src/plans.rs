//! A query's plan as a job. Ballista runs again the tasks of a lost worker, and those whose rows were lost with it.

use std::io::{BufReader, Seek};
use std::sync::{Arc, mpsc};

use arrow::ipc::writer::StreamWriter;
use ballista_core::config::{
    BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES, BallistaConfig,
};
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::PartitionLocation;
use ballista_scheduler::planner::{DefaultDistributedPlanner, DistributedPlanner};
use datafusion::physical_plan::displayable;
use datafusion::prelude::{SessionConfig, SessionContext};
use firn_query::{WorkerPlan, reported_error};
use firn_types::fleet::{BEYOND_WORKERS, Plan, Reply};
use firn_types::{Error, ErrorKind, Progress, Result};
use tempfile::SpooledTempFile;
use tokio_util::sync::CancellationToken;

use crate::MOST_MESSAGE_BYTES;
use crate::crew::{CANCEL_CHECK, Crew, HELD_BYTES, MOST_TRIES, not_kept};

/// What a task holds of its rows before it writes them out for the next stage.
const SHUFFLE_BYTES: usize = 16 << 20;

fn opened(plan: Plan) -> Result<(Arc<WorkerPlan>, SessionConfig)> {
    let plan = plan.downcast::<WorkerPlan>().map_err(|_| Error::internal("a plan of an unknown kind"))?;
    let config = (plan.config.clone().with_option_extension(BallistaConfig::default()))
        .with_ballista_adaptive_query_planner(false)
        .with_ballista_broadcast_join_threshold_bytes(WorkerPlan::BROADCAST_CLAIM)
        .with_ballista_grpc_client_max_message_size(MOST_MESSAGE_BYTES)
        .with_ballista_use_tls(true)
        .set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1)
        .set_usize(BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES, SHUFFLE_BYTES);
    Ok((plan, config))
}

pub fn stages(plan: Plan) -> Result<Vec<String>> {
    let ((plan, config), job, mut planner) =
        (opened(plan)?, "explain".to_owned().into(), DefaultDistributedPlanner::new());
    let mut lines = Vec::new();
    for stage in planner.plan_query_stages(&job, plan.physical.clone(), config.options()).map_err(Error::internal)? {
        lines.push(format!("Stage {} on the workers, in {} task(s)", stage.stage_id(), stage.input_partition_count()));
        lines.extend(displayable(&*stage).indent(false).to_string().lines().map(|line| format!("  {line}")));
    }
    Ok(lines)
}

impl Crew {
    pub fn run_plan(&self, plan: Plan, progress: &Arc<Progress>) -> Result<Reply> {
        let ((sender, finished), stop) = (mpsc::channel(), CancellationToken::new());
        let (crew, own, _stops) = (self.clone(), progress.clone(), stop.clone().drop_guard());
        self.hub.runtime.spawn(async move { sender.send(crew.finish_plan(plan, &own, &stop).await).is_ok() });
        loop {
            progress.check_cancelled()?;
            match finished.recv_timeout(CANCEL_CHECK) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                outcome => {
                    let mut rows = outcome.map_err(Error::internal)??;
                    return rows.rewind().map_err(not_kept).map(|()| Box::new(BufReader::new(rows)) as Reply);
                }
            }
        }
    }

    async fn finish_plan(
        &self,
        plan: Plan,
        progress: &Arc<Progress>,
        stop: &CancellationToken,
    ) -> Result<SpooledTempFile> {
        let ((plan, config), mut cause) = (opened(plan)?, String::new());
        let session = Arc::new(SessionContext::new_with_config(config));
        let active =
            || self.hub.roster.lock().active(&self.warehouse).map(|member| member.id.clone()).collect::<Vec<_>>();
        for _ in 0..MOST_TRIES {
            let began_with = active();
            if began_with.is_empty() {
                break;
            }
            let has_lost_one = || began_with.iter().any(|worker| self.hub.roster.lock().alive(worker).is_none());
            let is_in_vain = || active().is_empty() || (!plan.is_repeatable && has_lost_one());
            let job = self.start(session.clone(), plan.physical.clone()).await?;
            let id = job.id.to_string();
            self.hub.plans.lock().insert(id.clone(), progress.clone());
            let outcome = job.finish(stop, is_in_vain, |locations| self.gather(&plan, locations)).await;
            self.hub.plans.lock().remove(&id);
            cause = match outcome? {
                Ok(rows) if plan.is_repeatable || !has_lost_one() => return Ok(rows),
                Ok(_) => "a worker was lost".to_owned(),
                Err(cause) => match reported_error(&cause) {
                    Some(error) if error.kind() == ErrorKind::Cancelled => "a worker was stopped".to_owned(),
                    Some(error) => return Err(error),
                    None => cause,
                },
            };
        }
        let message = match active().is_empty() {
            true => format!("{} lost all its workers.", self.warehouse),
            false => format!("They failed {MOST_TRIES} times: {}", cause.chars().take(300).collect::<String>()),
        };
        Err(Error::new(ErrorKind::Storage, BEYOND_WORKERS, message))
    }

    /// All rows are fetched before any is used, so that the plan can still run again.
    async fn gather(
        &self,
        plan: &WorkerPlan,
        mut locations: Vec<PartitionLocation>,
    ) -> Result<SpooledTempFile, String> {
        locations.sort_by_key(|location| {
            (location.partition_id.as_ref().map(|id| id.partition_id), location.map_partition_id)
        });
        let schema = plan.physical.schema();
        let mut rows =
            StreamWriter::try_new(SpooledTempFile::new(HELD_BYTES), &schema).map_err(|cause| cause.to_string())?;
        for location in &locations {
            self.read(location, |batch| Ok(rows.write(&batch)?)).await?;
            location.executor_meta.iter().for_each(|worker| drop(self.credit(&worker.id)));
        }
        rows.into_inner().map_err(|cause| cause.to_string())
    }
}
