//! The versions of tables, and the offsets of streams, that one statement sees.

use std::time::Instant;

use firn_catalog::Object;
use firn_table::Snapshot;
use uuid::Uuid;

#[derive(Clone)]
pub(crate) struct Pin {
    /// A stream's has its offset.
    pub object: Object,
    /// `None` for a stream.
    pub snapshot: Option<Snapshot>,
    /// False for a table that was reached only through a stream.
    pub is_named: bool,
    /// False for a table that is only appended to, of which only the columns matter.
    pub is_read: bool,
}

pub(crate) struct Pins {
    /// In the order in which they were opened.
    pub all: Vec<Pin>,
    /// Before the first was.
    pub began: Instant,
    /// Whether they are known to show one moment.
    pub is_settled: bool,
}

impl Default for Pins {
    fn default() -> Pins {
        Pins { all: Vec::new(), began: Instant::now(), is_settled: false }
    }
}

impl Pins {
    pub fn add(&mut self, pin: Pin) {
        self.all.push(pin);
        self.is_settled = false;
    }

    pub fn of(&mut self, id: Uuid) -> Option<&mut Pin> {
        self.all.iter_mut().find(|pin| pin.object.id == id)
    }
}
