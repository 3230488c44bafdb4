//! Keeps a pipe's memory whole when its table loses its load history, or its name passes to another table.

use firn_catalog::{Kind, Object};
use firn_syntax::{Alter, AlterAction, Content, CreateMode, ObjectKind, ObjectName, Statement};
use firn_types::{ErrorKind, Result};

use super::loader::Loader;
use super::source::{copy_of, pipe_of};
use crate::state::Session;
use crate::state::execution::Execution;
use crate::state::rights::Principal;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rows {
    Truncated,
    /// The table is replaced by an empty one.
    Emptied,
    /// A copy of the table may take its name next.
    Dropped,
    Carried,
}

/// The pipes that load a statement's tables, and what it does to their rows.
pub(crate) struct Rebuild {
    pipes: Vec<Object>,
    rows: Rows,
}

impl Rebuild {
    /// `None` for a statement that leaves every table's name and history alone.
    pub fn of(session: &Session, statement: &Statement) -> Result<Option<Rebuild>> {
        let holds_rows =
            |kind: ObjectKind| kind.is_table() || matches!(kind, ObjectKind::Schema | ObjectKind::Database);
        let (names, rows): (Vec<&ObjectName>, _) = match statement {
            Statement::Truncate { table, .. } => (vec![table], Rows::Truncated),
            Statement::Drop { kind, name, .. } if holds_rows(*kind) => (vec![name], Rows::Dropped),
            Statement::Create(create) if holds_rows(create.kind) && create.mode == CreateMode::OrReplace => {
                let has_rows = matches!(create.content, Content::Query { .. });
                (vec![&create.name], if has_rows { Rows::Carried } else { Rows::Emptied })
            }
            Statement::Alter(Alter { kind, name, action, .. }) if holds_rows(*kind) => match action {
                AlterAction::SwapWith(other) => (vec![name, other], Rows::Carried),
                AlterAction::RenameTo(_) => (vec![name], Rows::Carried),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let mut pipes = session.catalog.everywhere(Kind::Pipe)?;
        // Names are compared loosely: one pipe too many only reads its table.
        pipes.retain(|pipe| {
            copy_of(&pipe_of(pipe)).is_ok_and(|copy| {
                let ObjectName { database, schema, name, .. } = copy.table;
                [database, schema, Some(name)].iter().flatten().any(|part| names.iter().any(|name| name.name == *part))
            })
        });
        Ok(Some(Rebuild { pipes, rows }))
    }

    /// Those whose loads must wait until the statement ends, since a table made from the old one would lack them.
    pub fn held_back(&self) -> Vec<Object> {
        // A TRUNCATE may be in a transaction, whose locks the pipe waits for with its own held.
        if self.rows == Rows::Truncated { Vec::new() } else { self.pipes.clone() }
    }

    /// Has the pipes read the tables' histories while they still can.
    pub fn save_memories(self, run: &Execution) -> Result<()> {
        let Rebuild { pipes, rows } = self;
        for pipe in pipes {
            match save_memory(run, &pipe, rows) {
                Ok(()) => {}
                // Its stage or its table is missing.
                Err(error) if error.kind() == ErrorKind::Statement => {}
                // A damaged table can still be got rid of.
                Err(error) if rows != Rows::Carried && error.kind() != ErrorKind::Cancelled => {
                    run.progress.warn(format!("Pipe {} may load some files again. {}", pipe.name, error.message()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn save_memory(run: &Execution, pipe: &Object, rows: Rows) -> Result<()> {
    let mut loader = Loader::new(&run.session.account, run.session.remote.clone(), pipe.clone())?;
    // The pipe's owner may lack a privilege for now.
    loader.session.principal = Principal::Firn;
    let source = loader.source()?;
    loader.catch_up(&source, run.progress)?;
    if matches!(rows, Rows::Dropped | Rows::Carried) {
        loader.memory.keep_others(&loader.session.catalog, &source)?;
    }
    Ok(())
}
