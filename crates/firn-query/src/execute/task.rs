//! The one runtime on which all of a process's queries run.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use firn_types::{Error, Progress, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

/// Plans are walked by recursion. Pages of a stack that are never touched cost nothing.
pub(crate) const STACK_BYTES: usize = 256 << 20;
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How far a task may run ahead of its reader.
const WAITING_ITEMS: usize = 2;

/// Runs `work` on a stack that holds the deepest query that the parser lets through, whichever thread calls.
pub(crate) fn on_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::grow(STACK_BYTES, work)
}

/// The first caller says how many threads it has.
pub(super) fn runtime(threads: usize) -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    let build = || {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads.max(1)).thread_name("firn-query").thread_stack_size(STACK_BYTES).enable_all();
        builder.build().map_err(|error| Error::storage("start the threads for queries", error))
    };
    RUNTIME.get_or_init(build).as_ref().map_err(Error::clone)
}

/// `Ok(None)` marks the end, so that a task that died is not taken for one that finished.
type Message<T> = Result<Option<(T, OwnedSemaphorePermit)>>;

/// A future whose output is waited for without blocking cancellation. Dropping it drops the future.
pub(crate) struct Task<T> {
    receiver: Receiver<Message<T>>,
    future: AbortHandle,
    progress: Arc<Progress>,
}

pub(super) struct Output<T> {
    sender: Sender<Message<T>>,
    room: Arc<Semaphore>,
}

impl<T> Output<T> {
    pub async fn send(&self, item: T) -> Result<()> {
        let place = self.room.clone().acquire_owned().await.map_err(Error::internal)?;
        self.sender.send(Ok(Some((item, place)))).map_err(|_| Error::cancelled())
    }
}

impl<T: Send + 'static> Task<T> {
    pub(super) fn start<F>(runtime: &Runtime, progress: &Arc<Progress>, work: impl FnOnce(Output<T>) -> F) -> Task<T>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (sender, receiver) = channel();
        let work = work(Output { sender: sender.clone(), room: Arc::new(Semaphore::new(WAITING_ITEMS)) });
        let future = runtime.spawn(async move { sender.send(work.await.map(|()| None)).is_ok() }).abort_handle();
        Task { receiver, future, progress: progress.clone() }
    }

    pub fn next(&self) -> Result<Option<T>> {
        loop {
            self.progress.check_cancelled()?;
            match self.receiver.recv_timeout(CANCEL_CHECK_INTERVAL) {
                Ok(message) => return Ok(message?.map(|(item, _)| item)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::internal("the query stopped before its end")),
            }
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.future.abort();
    }
}
