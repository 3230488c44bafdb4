//! What a task's session knows of its run.

use std::cell::RefCell;

use firn_catalog::{GraphRun, TaskRun};

pub(crate) struct TaskContext {
    pub record: TaskRun,
    pub graph: GraphRun,
    pub root: String,
    /// By name, with what each returned.
    pub predecessors: Vec<(String, Option<String>)>,
    pub returned: RefCell<Option<String>>,
}

impl TaskContext {
    pub fn new(record: TaskRun, graph: GraphRun, root: String, predecessors: Vec<(String, Option<String>)>) -> Self {
        TaskContext { record, graph, root, predecessors, returned: RefCell::default() }
    }
}
