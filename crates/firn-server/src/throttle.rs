//! Slows the guessing of passwords. It goes by address, so a stranger cannot lock a user out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The failures that cost nothing: for one name from one address, and for all names from it.
const FREE: [u32; 2] = [5, 50];
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(900);
const LONGEST_NAME: usize = 255;

type Key = (IpAddr, Option<String>);

/// How many failures, and when the last was.
#[derive(Default)]
pub(crate) struct Throttle(Mutex<HashMap<Key, (u32, Instant)>>);

fn keys(address: IpAddr, name: &str) -> [Key; 2] {
    [(address, Some(name.to_uppercase().chars().take(LONGEST_NAME).collect())), (address, None)]
}

impl Throttle {
    /// How long the caller must still wait, if at all. Each further failure doubles the wait.
    pub fn wait(&self, address: IpAddr, name: &str) -> Option<Duration> {
        let failures = self.0.lock();
        let left = |(key, free): (Key, u32)| {
            let (count, last) = failures.get(&key)?;
            (FIRST_WAIT * (1 << count.checked_sub(free)?.min(16))).min(LONGEST_WAIT).checked_sub(last.elapsed())
        };
        keys(address, name).into_iter().zip(FREE).filter_map(left).max()
    }

    pub fn note(&self, address: IpAddr, name: &str, has_succeeded: bool) {
        let (mut failures, [own, any]) = (self.0.lock(), keys(address, name));
        if has_succeeded {
            failures.remove(&own);
            return;
        }
        for key in [own, any] {
            let count = failures.get(&key).map_or(0, |(count, _)| *count);
            failures.insert(key, (count + 1, Instant::now()));
        }
    }

    pub fn sweep(&self) {
        self.0.lock().retain(|_, (_, last)| last.elapsed() < FORGOTTEN_AFTER);
    }
}
