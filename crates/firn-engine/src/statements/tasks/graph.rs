//! The tasks of one schema, and the graphs that they form.

use std::collections::{BTreeMap, BTreeSet};

use firn_catalog::{Catalog, Definition, Kind, Object, Task};
use firn_types::{Code, Error, ErrorKind, Result};

use super::settings::OF_ROOTS;

const MOST_TASKS: usize = 1000;
const MOST_LINKS: usize = 100;

#[derive(Clone)]
pub(crate) struct Node {
    /// Its definition is out of date once `task` is changed.
    pub object: Object,
    pub task: Task,
}

impl Node {
    pub fn of(object: Object) -> Node {
        let task = if let Definition::Task(task) | Definition::Alert(task) = &object.definition {
            (**task).clone()
        } else {
            Task::default()
        };
        Node { object, task }
    }

    pub fn to_object(&self) -> Object {
        let definition = if self.is_alert() { Definition::Alert } else { Definition::Task };
        Object { definition: definition(Box::new(self.task.clone())), ..self.object.clone() }
    }

    pub fn is_alert(&self) -> bool {
        self.object.kind() == Kind::Alert
    }

    pub fn is_root(&self) -> bool {
        self.parents().next().is_none()
    }

    /// A finalizer's root counts as one.
    pub fn parents(&self) -> impl Iterator<Item = &String> {
        self.task.after.iter().chain(&self.task.finalizes)
    }
}

pub(super) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Statement, Code::new(91413, "22000"), message)
}

pub(super) struct Tasks(pub BTreeMap<String, Node>);

impl Tasks {
    /// Those of the schema and the kind of `task`.
    pub fn beside(catalog: &Catalog, task: &Object) -> Result<Tasks> {
        let objects = catalog.starting_with(task.parent, task.kind(), "")?;
        Ok(Tasks(objects.into_iter().map(|object| (object.name.clone(), Node::of(object))).collect()))
    }

    pub fn children<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Node> {
        self.0.values().filter(move |node| node.parents().any(|parent| parent == name))
    }

    /// What `next` leads to from `start`, nearest first. It has `start` only if a cycle leads back there.
    fn reach<'a>(&'a self, start: &'a str, next: impl Fn(&str) -> Vec<&'a str>) -> Vec<&'a Node> {
        let (mut order, mut seen, mut at) = (vec![start], BTreeSet::new(), 0);
        while let Some(name) = order.get(at) {
            order.extend(next(name).into_iter().filter(|name| seen.insert(*name)));
            at += 1;
        }
        order[1..].iter().filter_map(|name| self.0.get(*name)).collect()
    }

    fn ancestors<'a>(&'a self, name: &'a str) -> Vec<&'a Node> {
        self.reach(name, |name| self.0.get(name).into_iter().flat_map(Node::parents).map(String::as_str).collect())
    }

    pub fn roots_of<'a>(&'a self, name: &'a str) -> Vec<&'a Node> {
        self.ancestors(name).into_iter().chain(self.0.get(name)).filter(|node| node.is_root()).collect()
    }

    /// A task, and then all that follow it.
    pub fn with_descendants<'a>(&'a self, name: &'a str) -> Vec<&'a Node> {
        let mut children = BTreeMap::<&str, Vec<&str>>::new();
        for (name, node) in &self.0 {
            node.parents().for_each(|parent| children.entry(parent).or_default().push(name));
        }
        self.0
            .get(name)
            .into_iter()
            .chain(self.reach(name, |name| children.get(name).cloned().unwrap_or_default()))
            .collect()
    }

    /// The graph of a root, which must be its only one.
    pub fn graph<'a>(&'a self, root: &'a str) -> Result<Vec<&'a Node>> {
        let nodes = self.with_descendants(root);
        let names: BTreeSet<&String> = nodes.iter().map(|node| &node.object.name).collect();
        match nodes.iter().find(|node| node.parents().any(|parent| !names.contains(parent))) {
            Some(node) => Err(invalid("The graph has more than one root task (one without predecessors).".into())
                .with_hint(format!("{} also follows a task that does not follow {root}.", node.object.name))),
            None => Ok(nodes),
        }
    }

    /// Fails if a task that was just added or changed breaks a rule of graphs.
    pub fn check(&self, name: &str) -> Result<()> {
        let Some(node @ Node { task, .. }) = self.0.get(name) else { return Ok(()) };
        let fail = |message: String| Err(invalid(message));
        if self.ancestors(name).iter().any(|ancestor| ancestor.object.name == name) {
            return fail(format!("Graph has at least one cycle containing task {name}."));
        }
        if let Some(option) = OF_ROOTS.iter().find(|option| !node.is_root() && task.options.get(option).is_some()) {
            return fail(format!("Cannot set {} on non-root task {name}.", option.to_lowercase()));
        }
        if task.finalizes.is_some() && (!task.after.is_empty() || self.children(name).next().is_some()) {
            return fail(format!("Finalizer task {name} cannot have predecessors or children."));
        }
        if !node.is_root() && self.children(name).any(|child| child.task.finalizes.is_some()) {
            return fail(format!("Task {name} has a finalizer, and so must stay a root task."));
        }
        for parent in node.parents() {
            let Some(parent_node) = self.0.get(parent) else {
                return fail(format!("Invalid predecessor {parent} was specified: the schema has no such task."));
            };
            let (finalizers, children): (Vec<_>, Vec<_>) =
                self.children(parent).partition(|child| child.task.finalizes.is_some());
            if parent_node.task.finalizes.is_some() {
                return fail(format!("Finalizer task {parent} cannot have predecessors or children."));
            } else if !finalizers.is_empty() && !parent_node.is_root() {
                return fail(format!("Task {name} cannot finalize a non-root task."));
            } else if finalizers.len() > 1 {
                return fail(format!("Task {parent} already has a finalizer."));
            } else if children.len().max(task.after.len()) > MOST_LINKS {
                return fail(format!("A task may have at most {MOST_LINKS} predecessors and {MOST_LINKS} children."));
            }
        }
        match self.roots_of(name).iter().any(|root| self.with_descendants(&root.object.name).len() > MOST_TASKS) {
            true => fail(format!("A graph may have at most {MOST_TASKS} tasks.")),
            false => Ok(()),
        }
    }
}
