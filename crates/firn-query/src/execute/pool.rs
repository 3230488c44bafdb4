//! The memory of sorts, joins and groups. A statement stays within its own limit, and all together within the process's.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use firn_types::Limits;

static RESERVED: AtomicUsize = AtomicUsize::new(0);

/// Memory that a load has set aside. Queries cannot have it until this is dropped.
pub struct Reservation(usize);

impl Reservation {
    /// How much of the process's memory no query or load has.
    pub fn free(machine: Limits) -> u64 {
        machine.memory.saturating_sub(RESERVED.load(Relaxed) as u64 / 3 * 4)
    }

    pub fn of(bytes: u64) -> Reservation {
        // As for a query, three quarters are counted.
        let counted = (bytes / 4 * 3) as usize;
        RESERVED.fetch_add(counted, Relaxed);
        Reservation(counted)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.0, Relaxed);
    }
}

/// For one run of a plan, or one task on a worker.
pub fn runtime_env(own: Limits, machine: Limits) -> PlanResult<Arc<RuntimeEnv>> {
    // The rest is for the batches on their way between the steps.
    let counted = |limits: Limits| usize::try_from(limits.memory / 4 * 3).unwrap_or(usize::MAX);
    let share = Share { own: FairSpillPool::new(counted(own)), process_bytes: counted(machine) };
    // Left alone, the first sort to merge its runs takes all the memory, and the others fail.
    RuntimeEnvBuilder::new().with_memory_pool(Arc::new(share)).with_max_spill_merge_fan_in(8).build_arc()
}

#[derive(Debug)]
struct Share {
    own: FairSpillPool,
    process_bytes: usize,
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.own.fmt(f)
    }
}

impl MemoryPool for Share {
    fn name(&self) -> &str {
        self.own.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.own.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.own.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        RESERVED.fetch_add(bytes, Relaxed);
        self.own.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        RESERVED.fetch_sub(bytes, Relaxed);
        self.own.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> PlanResult<()> {
        let fitting = |reserved: usize| reserved.checked_add(bytes).filter(|all| *all <= self.process_bytes);
        let full = |_| DataFusionError::ResourcesExhausted("the process has no memory left for queries".into());
        RESERVED.fetch_update(Relaxed, Relaxed, fitting).map_err(full)?;
        self.own.try_grow(reservation, bytes).inspect_err(|_| _ = RESERVED.fetch_sub(bytes, Relaxed))
    }

    fn reserved(&self) -> usize {
        self.own.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.own.memory_limit()
    }
}
