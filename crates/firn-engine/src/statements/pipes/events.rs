//! Passes a bucket's events on to the pipes that follow its queue. They are only hints: each pipe also lists its stage.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use firn_catalog::{Definition, Kind, ROOT};
use firn_types::{Error, Result};

use super::worker::{Services, Signal, spawn};
use crate::objects::access;
use crate::objects::queue::Queue;
use crate::state::{Session, User};

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// A queue has one thread however many pipes follow it, since each message is read once.
pub(super) fn subscribe(services: &Arc<Services>, integration: String, pipe: Sender<Signal>) -> Result<()> {
    match services.queues.lock().entry(integration.clone()) {
        Entry::Occupied(mut known) => known.get_mut().push(pipe),
        Entry::Vacant(new) => {
            let services = services.clone();
            spawn(move || listen(&services, &integration))?;
            new.insert(vec![pipe]);
        }
    }
    Ok(())
}

/// It ends with the last of its pipes.
fn listen(services: &Services, integration: &str) {
    let tell = |signal: &dyn Fn() -> Signal| {
        let mut queues = services.queues.lock();
        let pipes = queues.entry(integration.to_owned()).or_default();
        pipes.retain(|pipe| pipe.send(signal()).is_ok());
        !pipes.is_empty()
    };
    let (mut session, mut last_error) = (None, None);
    loop {
        let error =
            receive(services, &mut session, integration, |url| _ = tell(&|| Signal::Arrived(url.clone()))).err();
        if let Some(new) = error.as_ref().filter(|_| error != last_error) {
            tracing::warn!(event = "queue_failed", integration, message = new.message());
        }
        if !tell(&|| Signal::QueueWorks(error.is_none())) {
            let mut queues = services.queues.lock();
            if queues.get(integration).is_none_or(Vec::is_empty) {
                return drop(queues.remove(integration));
            }
        }
        if error.is_some() {
            std::thread::sleep(RETRY_INTERVAL);
        }
        last_error = error;
    }
}

/// The integration is read each time, since it may be altered or replaced.
fn receive(services: &Services, session: &mut Option<Session>, name: &str, take: impl FnMut(String)) -> Result<()> {
    let session = match session {
        Some(session) => session,
        none => none.insert(Session::start(&services.account, User::admin(), Some(services.remote.clone()))?),
    };
    let failed = |cause: &dyn std::fmt::Display| Error::storage(format!("read the queue of {name}"), cause);
    let Definition::NotificationIntegration { options } =
        session.stored_child(ROOT, Kind::Integration, name)?.definition
    else {
        return Err(failed(&"it is no notification integration"));
    };
    access::check_enabled(name, &options)?;
    Queue::of(session, &options)?.receive(take).map_err(|cause| failed(&cause))
}
