//! A worker's life: it joins, runs a Ballista executor until it loses the coordinator, and joins again.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::executor_grpc_server::{ExecutorGrpc, ExecutorGrpcServer};
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{self as wire, ExecutorRegistration};
use ballista_core::serde::scheduler::ExecutorSpecification;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::LogicalPlanNode;
use firn_query::PlanCodec;
use firn_types::fleet::Perform;
use firn_types::{Error, Limits, Result};
use tokio::net::{TcpListener, UdpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request, Response, Status};

use crate::codec::{Codec, Stage};
use crate::door::{APPLICATION_HEADER, Application, VERSION_HEADER, WARNINGS_HEADER};
use crate::step::Bench;
use crate::token::Token;
use crate::{MOST_MESSAGE_BYTES, VERSION, mounts, root_cause};

/// With one poll, in a header.
const MOST_WARNINGS: usize = 16;
const RETRY: Duration = Duration::from_secs(1);
const HEALTH_CHECK: Duration = Duration::from_millis(200);
/// How long cancelled units get to remove their files before the process ends.
const GRACE: Duration = Duration::from_secs(5);

pub struct WorkerSettings {
    pub token: PathBuf,
    pub warehouse: String,
    pub name: Option<String>,
    /// Where the coordinator fetches replies. 0 takes a free one.
    pub port: u16,
    pub limits: Limits,
    pub perform: Perform,
}

struct Worker<'a> {
    settings: WorkerSettings,
    bench: Arc<Bench>,
    /// For replies that are not fetched yet.
    folder: &'a Path,
    announce: &'a dyn Fn(&str),
    /// It listens from its first join on, with the keys that it had then.
    serving: Option<(SocketAddr, JoinSet<()>)>,
    joined: Option<(SchedulerGrpcClient<Channel>, String)>,
}

enum Refusal {
    /// The coordinator may be starting, or restarting.
    ForNow(String),
    ForGood(Error),
}

/// Runs until SIGTERM or SIGINT. `announce` gets the lines that are for the person who started it.
pub fn work(settings: WorkerSettings, announce: &dyn Fn(&str)) -> Result<()> {
    let (runtime, bench) = (crate::runtime()?, Arc::new(Bench::new(settings.perform, settings.limits)));
    let failed = |cause| Error::storage("start a worker", cause);
    let folder = tempfile::Builder::new().prefix("firn-worker-").tempdir().map_err(failed)?;
    let mut worker = Worker { settings, bench, folder: folder.path(), announce, serving: None, joined: None };
    let outcome = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate()).map_err(failed)?, signal(SignalKind::interrupt()).map_err(failed)?);
        tokio::select! {
            error = worker.keep_joining() => return Err(error),
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        let _ = tokio::time::timeout(GRACE, worker.leave()).await;
        Ok(())
    });
    runtime.shutdown_background();
    outcome
}

impl Worker<'_> {
    async fn keep_joining(&mut self) -> Error {
        let mut last_cause = String::new();
        loop {
            match self.join().await {
                Ok((token, channel, executor)) => {
                    last_cause.clear();
                    self.poll(&token, channel, executor).await;
                    (self.announce)("Lost the coordinator, and will join again.");
                    self.joined = None;
                    self.stop_units().await;
                }
                Err(Refusal::ForGood(error)) => return error,
                Err(Refusal::ForNow(cause)) => {
                    if std::mem::replace(&mut last_cause, cause) != last_cause {
                        (self.announce)(&format!("Waiting for the coordinator at {last_cause}"));
                    }
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    /// The token is read each time, since a coordinator that restarts may have another address.
    async fn join(&mut self) -> Result<(Token, Channel, ExecutorRegistration), Refusal> {
        let token = Token::read(&self.settings.token).map_err(Refusal::ForGood)?;
        let refused = |cause: &str| Error::storage(format!("join the coordinator at {}", token.address), cause);
        let unreached = |cause: &(dyn std::error::Error + 'static)| match root_cause(cause) {
            cause if cause.contains("certificate") => Refusal::ForGood(
                refused("it has another join token").with_hint("Copy join-token from the coordinator's home again."),
            ),
            cause => Refusal::ForNow(format!("{}: {cause}", token.address)),
        };
        let channel =
            async { token.endpoint(&token.address)?.connect().await }.await.map_err(|cause| unreached(&cause))?;
        let port = self.serve(&token).await.map_err(Refusal::ForGood)?.port().into();
        let WorkerSettings { name, warehouse, limits, .. } = &self.settings;
        let executor = ExecutorRegistration {
            id: uuid::Uuid::new_v4().to_string(),
            host: None,
            port,
            grpc_port: port,
            specification: Some(ExecutorSpecification { vcores: limits.threads as u32 }.into()),
            os_info: Some(Default::default()),
            ballista_protocol_version: ballista_core::BALLISTA_PROTOCOL_VERSION,
        };
        let application = Application { name: name.clone(), warehouse: warehouse.clone(), mounts: mounts() };
        let application = serde_json::to_vec(&application).map_err(|cause| Refusal::ForGood(Error::internal(cause)))?;
        let mut request = Request::new(wire::RegisterExecutorParams { metadata: Some(executor.clone()) });
        request.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(VERSION));
        request.metadata_mut().insert_bin(APPLICATION_HEADER, MetadataValue::from_bytes(&application));
        let mut client = SchedulerGrpcClient::new(channel.clone());
        client.register_executor(request).await.map_err(|status| match status.code() {
            Code::FailedPrecondition => Refusal::ForGood(refused(status.message())),
            // The name is free again if its holder is this worker's dead predecessor.
            Code::AlreadyExists => Refusal::ForNow(format!("{}: {}", token.address, status.message())),
            _ => unreached(&status),
        })?;
        self.joined = Some((client, executor.id.clone()));
        (self.announce)(&format!(
            "Joined warehouse {warehouse} at {} with {} thread(s)",
            token.address, limits.threads
        ));
        Ok((token, channel, executor))
    }

    /// Listens only on the address from which it reaches the coordinator.
    async fn serve(&mut self, token: &Token) -> Result<SocketAddr> {
        if let Some((address, _)) = &self.serving {
            return Ok(*address);
        }
        let listen = async {
            let mut coordinator = tokio::net::lookup_host(&token.address).await?.collect::<Vec<_>>();
            coordinator.sort_by_key(SocketAddr::is_ipv6);
            let route =
                UdpSocket::bind(if coordinator.iter().any(SocketAddr::is_ipv4) { "0.0.0.0:0" } else { "[::]:0" })
                    .await?;
            route.connect(&coordinator[..]).await?;
            let listener = TcpListener::bind((route.local_addr()?.ip(), self.settings.port)).await?;
            listener.local_addr().map(|address| (address, listener))
        };
        let (address, listener) = listen.await.map_err(|cause| Error::storage("listen for the coordinator", cause))?;
        let replies = FlightServiceServer::new(BallistaFlightService::new(self.folder.display().to_string()));
        let server = token
            .server()?
            .add_service(replies.max_encoding_message_size(MOST_MESSAGE_BYTES))
            .add_service(ExecutorGrpcServer::new(Cancels(self.bench.clone())));
        let mut running = JoinSet::new();
        running.spawn(async {
            drop(server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await)
        });
        Ok(self.serving.insert((address, running)).0)
    }

    /// Until one poll fails. Ballista forgets what that poll carried, so only a fresh start is safe.
    async fn poll(&self, token: &Token, channel: Channel, registration: ExecutorRegistration) {
        let health = ExecutorHealth::new();
        health.mark_heartbeat_ok();
        let (known, bench) = (health.clone(), self.bench.clone());
        let while_healthy = move |mut request: Request<()>| {
            // Ballista has no place for them. They are here no later than the end of their task.
            let mut warnings = bench.take_warnings();
            warnings.truncate(MOST_WARNINGS);
            if let Some(bytes) = (!warnings.is_empty()).then(|| serde_json::to_vec(&warnings).ok()).flatten() {
                request.metadata_mut().insert_bin(WARNINGS_HEADER, MetadataValue::from_bytes(&bytes));
            }
            if known.is_ready() { Ok(request) } else { Err(Status::aborted("an earlier poll failed")) }
        };
        let (limits, secured) = (self.settings.limits, token.securing());
        let config = move || {
            let config =
                SessionConfig::new_with_ballista().with_ballista_override_create_grpc_client_endpoint(secured.clone());
            PlanCodec::limit(config, limits)
        };
        let client =
            SchedulerGrpcClient::with_interceptor(channel, while_healthy).max_decoding_message_size(MOST_MESSAGE_BYTES);
        let executor = Executor::with_default_execution_engine(
            registration,
            &self.folder.display().to_string(),
            Arc::new(move |_| firn_query::runtime_env(limits.for_one_thread(), limits)),
            Arc::new(config),
            Arc::default(),
            Arc::new(LoggingMetricsCollector::default()),
            self.settings.limits.threads,
        );
        let steps = Arc::new(Codec { bench: Some(self.bench.clone()), ..Codec::default() });
        let codec: BallistaCodec<LogicalPlanNode, Stage> =
            BallistaCodec::new(Arc::new(BallistaLogicalExtensionCodec::default()), steps);
        // On a thread of the runtime, since dropping it waits for its tasks.
        let mut polling = JoinSet::new();
        polling.spawn(poll_loop(client, Arc::new(executor), codec, None, None, health.clone()));
        while health.is_ready() && polling.try_join_next().is_none() {
            tokio::time::sleep(HEALTH_CHECK).await;
        }
    }

    async fn stop_units(&self) {
        while self.bench.cancel_all() > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    async fn leave(&mut self) {
        if let Some((mut client, executor_id)) = self.joined.take() {
            let _ = client.executor_stopped(wire::ExecutorStoppedParams { executor_id, reason: String::new() }).await;
        }
        self.stop_units().await;
    }
}

/// Tasks come by polling, so of Ballista's executor service only cancelling is left.
struct Cancels(Arc<Bench>);

type Answer<T> = Result<Response<T>, Status>;

fn unserved<T>() -> Answer<T> {
    Err(Status::permission_denied("a worker takes only the tasks that it polls for"))
}

#[tonic::async_trait]
impl ExecutorGrpc for Cancels {
    async fn cancel_tasks(&self, request: Request<wire::CancelTasksParams>) -> Answer<wire::CancelTasksResult> {
        request.get_ref().task_infos.iter().for_each(|task| self.0.cancel_job(&task.job_id));
        Ok(Response::new(wire::CancelTasksResult { cancelled: true }))
    }

    async fn launch_task(&self, _: Request<wire::LaunchTaskParams>) -> Answer<wire::LaunchTaskResult> {
        unserved()
    }

    async fn launch_multi_task(&self, _: Request<wire::LaunchMultiTaskParams>) -> Answer<wire::LaunchMultiTaskResult> {
        unserved()
    }

    async fn stop_executor(&self, _: Request<wire::StopExecutorParams>) -> Answer<wire::StopExecutorResult> {
        unserved()
    }

    async fn remove_job_data(&self, _: Request<wire::RemoveJobDataParams>) -> Answer<wire::RemoveJobDataResult> {
        unserved()
    }
}
