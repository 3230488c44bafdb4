//! The coordinator's side: its socket, and a Ballista scheduler for each warehouse.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use firn_types::fleet::{Fleet, Perform, WorkerRow, Workforce};
use firn_types::{Code, Error, Limits, Progress, Result};
use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{Notify, Semaphore};
use tonic::transport::server::TcpIncoming;

use crate::MOST_MESSAGE_BYTES;
use crate::codec::Codec;
use crate::crew::Crew;
use crate::door::Door;
use crate::roster::{EXECUTOR_TIMEOUT_SECONDS, Roster};
use crate::token::Token;

pub struct ClusterSettings {
    pub token: PathBuf,
    pub listen: String,
    /// How workers reach this machine, if not by the host in `listen`.
    pub host: Option<String>,
    /// Those that every worker has at the same path.
    pub shared_folders: Vec<PathBuf>,
    pub least_bytes: u64,
    /// For units that are left when all workers are lost.
    pub limits: Limits,
    pub perform: Perform,
}

/// Workers can join for as long as it lives.
pub struct Cluster {
    hub: Arc<Hub>,
    runtime: Option<Runtime>,
}

pub(crate) struct Hub {
    pub settings: ClusterSettings,
    pub token: Token,
    pub roster: Mutex<Roster>,
    pub runtime: Handle,
    /// One for each of this machine's threads.
    pub own_threads: Semaphore,
    /// The statements whose plans are running, by the ids of the jobs.
    pub plans: Mutex<HashMap<String, Arc<Progress>>>,
    queues: tokio::sync::Mutex<HashMap<String, Arc<Queue>>>,
}

/// Ballista's executors have no groups, so each warehouse has a scheduler.
pub(crate) struct Queue {
    pub scheduler: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    pub session: Arc<SessionContext>,
    pub has_work: Arc<Notify>,
}

impl Cluster {
    pub fn start(settings: ClusterSettings) -> Result<Cluster> {
        let (runtime, action) = (crate::runtime()?, format!("listen for workers on '{}'", settings.listen));
        let failed = |cause| Error::storage(&action, cause);
        let listener = runtime.block_on(tokio::net::TcpListener::bind(&settings.listen)).map_err(failed)?;
        let bound = listener.local_addr().map_err(failed)?;
        let typed = settings.listen.rsplit_once(':').map(|(host, _)| host).filter(|_| !bound.ip().is_unspecified());
        let Some(host) = settings.host.as_deref().or(typed) else {
            let message = format!("'{}' does not tell workers where this machine is.", settings.listen);
            let error = Error::new(firn_types::ErrorKind::Statement, Code::INVALID_VALUE, message);
            return Err(error.with_hint("Add --cluster-host with its name or address."));
        };
        let token = Token::issue(&settings.token, format!("{host}:{}", bound.port()))?;
        let (mut server, own_threads) = (token.server()?, Semaphore::new(settings.limits.threads));
        let (roster, plans, queues) = Default::default();
        let hub =
            Arc::new(Hub { settings, token, roster, runtime: runtime.handle().clone(), own_threads, plans, queues });
        let door = SchedulerGrpcServer::new(Door(hub.clone())).max_encoding_message_size(MOST_MESSAGE_BYTES);
        runtime
            .spawn(server.add_service(door).serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))));
        Ok(Cluster { hub, runtime: Some(runtime) })
    }

    /// As the token gives it.
    pub fn address(&self) -> &str {
        &self.hub.token.address
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Workforce for Cluster {
    fn fleet(&self, warehouse: &str, nodes: usize) -> Option<Arc<dyn Fleet>> {
        self.hub.roster.lock().nodes.insert(warehouse.to_owned(), nodes);
        let crew = Crew { hub: self.hub.clone(), warehouse: warehouse.to_owned() };
        (crew.threads() > 0).then(|| Arc::new(crew) as _)
    }

    fn workers(&self, nodes: &dyn Fn(&str) -> usize) -> Vec<WorkerRow> {
        self.hub.roster.lock().rows(nodes)
    }
}

impl Hub {
    pub async fn queue(&self, warehouse: &str) -> Result<Arc<Queue>> {
        let mut queues = self.queues.lock().await;
        if let Some(queue) = queues.get(warehouse) {
            return Ok(queue.clone());
        }
        let has_work = Arc::new(Notify::new());
        let waiting = has_work.clone();
        let config = SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            executor_timeout_seconds: EXECUTOR_TIMEOUT_SECONDS,
            expire_dead_executor_interval_seconds: 1,
            // A finished job still holds its unit.
            finished_job_state_clean_up_interval_seconds: 10,
            override_physical_codec: Some(Arc::new(Codec::default())),
            override_create_grpc_client_endpoint: Some(self.token.securing()),
            on_work_available: Some(Arc::new(move |_| waiting.notify_waiters())),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await.map_err(Error::internal)?;
        let scheduler = create_scheduler(cluster, Arc::new(config)).await.map_err(Error::internal)?;
        let session = Arc::new(SessionContext::new_with_config(SessionConfig::new_with_ballista()));
        Ok(queues.entry(warehouse.to_owned()).or_insert(Arc::new(Queue { scheduler, session, has_work })).clone())
    }
}
