//! Takes the calls of SYSTEM$ functions from the threads that run a plan to the one that has the session.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use firn_types::{Error, Result};
use parking_lot::Mutex;

use crate::functions::session::SessionCalls;
use crate::{Owner, Sources};

type Question = (Option<Owner>, String, Vec<String>, Sender<Result<Option<String>>>);

/// It has a sender while a run is being attended to.
#[derive(Debug, Default)]
pub(crate) struct Calls(Mutex<Option<Sender<Question>>>);

impl Calls {
    /// Runs `work` on another thread. Also says whether it made any call.
    pub fn answer_during<T: Send>(
        &self,
        sources: &dyn Sources,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> (Result<T>, bool) {
        let (sender, questions) = channel();
        *self.0.lock() = Some(sender);
        std::thread::scope(|scope| {
            let working = scope.spawn(firn_store::cancellable(|| {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
                self.0.lock().take();
                outcome
            }));
            let answer = |(owner, name, arguments, asker): Question| {
                drop(asker.send(sources.as_owner(owner, || sources.session_function(&name, &arguments))));
            };
            let has_called = questions.into_iter().map(answer).count() > 0;
            let outcome = working.join().flatten();
            (outcome.unwrap_or_else(|_| Err(Error::internal("a thread of the query panicked"))), has_called)
        })
    }
}

/// A call that stands in a view or a function has the rights of its owner.
#[derive(Debug)]
pub(crate) struct Caller(pub Arc<Calls>, pub Option<Owner>);

impl SessionCalls for Caller {
    fn call(&self, name: &str, arguments: &[String]) -> Result<Option<String>> {
        let (asker, answer) = channel();
        let question = (self.1, name.to_owned(), arguments.to_vec(), asker);
        self.0.0.lock().as_ref().and_then(|sender| sender.send(question).ok()).ok_or_else(Error::cancelled)?;
        // SYSTEM$WAIT must not hold up other statements.
        tokio::task::block_in_place(|| answer.recv()).map_err(|_| Error::cancelled())?
    }
}
