//! The part of Ballista's scheduler service that workers may use: to join, to poll and to leave.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{self as wire, ExecutorStoppedParams, PollWorkParams};
use ballista_core::serde::scheduler::ExecutorSpecification;
use futures::stream::BoxStream;
use tonic::{Request, Response, Status};

use crate::coordinator::Hub;
use crate::roster::Member;
use crate::{VERSION, mounts, root_cause};

pub const VERSION_HEADER: &str = "firn-version";
/// An [`Application`] as JSON.
pub const APPLICATION_HEADER: &str = "firn-worker-bin";
/// Pairs of a task's name and a warning, as JSON.
pub const WARNINGS_HEADER: &str = "firn-warnings-bin";
/// An idle worker's poll waits this long for work, which then starts at once.
const IDLE_WAIT: Duration = Duration::from_secs(1);

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Application {
    pub name: Option<String>,
    pub warehouse: String,
    pub mounts: Option<String>,
}

pub struct Door(pub Arc<Hub>);

type Answer<T> = Result<Response<T>, Status>;

fn failed(error: firn_types::Error) -> Status {
    Status::internal(error.message())
}

impl Door {
    async fn join(&self, request: Request<wire::RegisterExecutorParams>) -> Result<(), Status> {
        let version = request.metadata().get(VERSION_HEADER).and_then(|text| text.to_str().ok()).unwrap_or("unknown");
        if version != VERSION {
            let message = format!("this worker is firn {version}, and the coordinator is firn {VERSION}");
            return Err(Status::failed_precondition(message));
        }
        let header = request.metadata().get_bin(APPLICATION_HEADER).and_then(|header| header.to_bytes().ok());
        let application = header.and_then(|json| serde_json::from_slice::<Application>(&json).ok());
        let (Some(application), Some(peer), Some(executor)) =
            (application, request.remote_addr(), request.into_inner().metadata)
        else {
            return Err(Status::invalid_argument("the request does not describe a worker"));
        };
        let address = SocketAddr::new(peer.ip().to_canonical(), executor.port as u16);
        let reached = async { self.0.token.endpoint(&address.to_string())?.connect().await };
        reached.await.map_err(|cause| {
            let cause = root_cause(&cause);
            Status::failed_precondition(format!("the coordinator cannot reach this worker at {address}: {cause}"))
        })?;
        let member = Member {
            id: executor.id,
            name: application.name.unwrap_or_else(|| address.to_string()),
            warehouse: application.warehouse,
            address,
            threads: executor.specification.map_or(1, |own| Into::<ExecutorSpecification>::into(own).vcores as usize),
            shares_disk: application.mounts.is_some() && application.mounts == mounts(),
            heard: Instant::now(),
            units_done: 0,
        };
        let earlier = self.0.roster.lock().join(member).map_err(Status::already_exists)?;
        self.dismiss(earlier).await
    }

    fn pass_on_warnings(&self, headers: &tonic::metadata::MetadataMap) {
        let header = headers.get_bin(WARNINGS_HEADER).and_then(|header| header.to_bytes().ok());
        let warnings = header.and_then(|json| serde_json::from_slice::<Vec<(String, String)>>(&json).ok());
        for (task, warning) in warnings.unwrap_or_default() {
            self.0
                .plans
                .lock()
                .iter()
                .filter(|(job, _)| task.contains(*job))
                .for_each(|(_, progress)| progress.warn(&warning));
        }
    }

    /// Has Ballista give its tasks to others.
    async fn dismiss(&self, member: Option<Member>) -> Result<(), Status> {
        let Some(Member { id, warehouse, .. }) = member else { return Ok(()) };
        let stopped = Request::new(ExecutorStoppedParams { executor_id: id, reason: "it has left".into() });
        self.0.queue(&warehouse).await.map_err(failed)?.scheduler.executor_stopped(stopped).await.map(drop)
    }

    async fn poll(&self, mut poll: PollWorkParams) -> Answer<wire::PollWorkResult> {
        // The scheduler drops the end of a task whose steps differ from the last one's, as under a UNION, and then waits for ever.
        poll.task_status.iter_mut().for_each(|status| status.metrics.clear());
        let lost = || Status::not_found("this worker was taken for lost");
        let executor = poll
            .metadata
            .as_mut()
            .filter(|own| own.specification.is_some() && own.os_info.is_some())
            .ok_or_else(lost)?;
        let hear = |member: &mut Member| {
            member.heard = Instant::now();
            member.clone()
        };
        let member = self.0.roster.lock().alive(&executor.id).map(hear).ok_or_else(lost)?;
        executor.host = Some(if member.address.is_ipv6() {
            format!("[{}]", member.address.ip())
        } else {
            member.address.ip().to_string()
        });
        let queue = self.0.queue(&member.warehouse).await.map_err(failed)?;
        let pass_on = |poll: PollWorkParams| {
            let is_active = self.0.roster.lock().active(&member.warehouse).any(|active| active.id == member.id);
            let num_free_vcores = if is_active { poll.num_free_vcores } else { 0 };
            queue.scheduler.poll_work(Request::new(PollWorkParams { num_free_vcores, ..poll }))
        };
        // A worker that has a task must be free to report its end.
        let is_idle = poll.num_free_vcores as usize == member.threads;
        let (again, began) = (PollWorkParams { task_status: Vec::new(), ..poll.clone() }, tokio::time::Instant::now());
        let mut has_work = queue.has_work.notified();
        let mut answer = pass_on(poll).await?.into_inner();
        // Another worker may get there first. This one then waits on, since it would sleep after an empty answer.
        while is_idle && answer.tasks.is_empty() && tokio::time::timeout_at(began + IDLE_WAIT, has_work).await.is_ok() {
            self.0.roster.lock().alive(&member.id).ok_or_else(lost)?;
            has_work = queue.has_work.notified();
            let later = pass_on(again.clone()).await?.into_inner();
            answer.tasks = later.tasks;
            answer.jobs_to_clean.extend(later.jobs_to_clean);
        }
        Ok(Response::new(answer))
    }
}

/// Plans come only from the coordinator's own statements, so the calls that submit or watch one are refused.
macro_rules! serve_refusing {
    ($($call:ident($params:ident) -> $result:ty;)*) => {
        #[tonic::async_trait]
        impl SchedulerGrpc for Door {
            type ExecuteQueryPushStream = BoxStream<'static, Result<wire::GetJobStatusResult, Status>>;

            async fn register_executor(&self, request: Request<wire::RegisterExecutorParams>) -> Answer<wire::RegisterExecutorResult> {
                self.join(request).await.map(|()| Response::new(wire::RegisterExecutorResult { success: true }))
            }

            async fn poll_work(&self, request: Request<PollWorkParams>) -> Answer<wire::PollWorkResult> {
                self.pass_on_warnings(request.metadata());
                self.poll(request.into_inner()).await
            }

            async fn executor_stopped(&self, request: Request<ExecutorStoppedParams>) -> Answer<wire::ExecutorStoppedResult> {
                let member = self.0.roster.lock().leave(&request.get_ref().executor_id);
                self.dismiss(member).await.map(|()| Response::new(wire::ExecutorStoppedResult {}))
            }

            $(async fn $call(&self, _: Request<wire::$params>) -> Answer<$result> {
                Err(Status::permission_denied("a worker may only join, poll and leave"))
            })*
        }
    };
}

serve_refusing! {
    heart_beat_from_executor(HeartBeatParams) -> wire::HeartBeatResult;
    update_task_status(UpdateTaskStatusParams) -> wire::UpdateTaskStatusResult;
    create_update_session(CreateUpdateSessionParams) -> wire::CreateUpdateSessionResult;
    remove_session(RemoveSessionParams) -> wire::RemoveSessionResult;
    execute_query_push(ExecuteQueryParams) -> Self::ExecuteQueryPushStream;
    execute_query(ExecuteQueryParams) -> wire::ExecuteQueryResult;
    get_job_status(GetJobStatusParams) -> wire::GetJobStatusResult;
    get_job_metrics(GetJobMetricsParams) -> wire::GetJobMetricsResult;
    cancel_job(CancelJobParams) -> wire::CancelJobResult;
    clean_job_data(CleanJobDataParams) -> wire::CleanJobDataResult;
}
