//! INSERT ALL and INSERT FIRST, which change all of their tables or none.

use firn_catalog::Object;
use firn_query::BoundInsert;
use firn_syntax::MultiInsert;
use firn_table::Table;
use firn_types::{DataFile, Result};

use super::query::counts;
use super::{BoundStatement, bound, writing};
use crate::objects::{counter, table};
use crate::state::bound::{Access, Needs, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::transaction;

/// A table, and every INTO that names it.
type Destination = (Object, Vec<BoundInsert>);

pub(super) fn bind<'s>(run: &Execution, statement: &MultiInsert) -> Result<BoundStatement<'s>> {
    let overwrites = statement.overwrites;
    let how = if overwrites { Writing::Rows } else { Writing::Append };
    let (mut objects, mut tables) = (Vec::new(), Vec::new());
    for clause in &statement.clauses {
        let (object, table) = table::bind_target(run, &clause.table, how)?;
        run.uses(Access::of(&object, Privilege::Insert))?;
        if overwrites {
            run.uses(Access::of(&object, Privilege::Delete))?;
        }
        let counters = counter::all(run, &object, table.schema());
        objects.push(object);
        tables.push((table, counters));
    }
    let inserts = firn_query::bind_multi_insert(&run.query_context(), &tables, statement)?;
    let mut destinations = Vec::<Destination>::new();
    for (object, insert) in objects.into_iter().zip(inserts) {
        match destinations.iter_mut().find(|(known, _)| known.id == object.id) {
            Some((_, inserts)) => inserts.push(insert),
            None => destinations.push((object, vec![insert])),
        }
    }
    let mut targets: Vec<_> = destinations.iter().map(|(object, _)| (object.clone(), how)).collect();
    // Statements that name the same tables in another order must not wait for each other.
    targets.sort_by_key(|(object, _)| object.id);
    let needs = Needs { targets, ..writing(&destinations[0].0, how, Privilege::Insert) };
    Ok(bound(needs, move |run| {
        let mut written = Vec::new();
        write(run, &destinations, &mut written).inspect_err(|_| discard(&written))?;
        let names = destinations.iter().map(|(table, _)| format!("number of rows inserted into {}", table.name));
        let rows = written.iter().map(|(_, files)| files.iter().map(|file| file.rows).sum());
        let outcome = counts(&names.zip(rows).collect::<Vec<_>>());
        store(run, written, overwrites).map(|()| outcome)
    }))
}

fn write(run: &Execution, destinations: &[Destination], written: &mut Vec<(Table, Vec<DataFile>)>) -> Result<()> {
    for (object, inserts) in destinations {
        let (table, mut files) = (table::begin_writing(run, object)?, Vec::new());
        let outcome = inserts
            .iter()
            .try_for_each(|insert| insert.write(&run.query_context(), &table).map(|more| files.extend(more)));
        written.push((table, files));
        outcome?;
    }
    run.progress.check_cancelled()
}

fn discard(written: &[(Table, Vec<DataFile>)]) {
    written.iter().for_each(|(table, files)| table.discard(files));
}

fn store(run: &Execution, mut written: Vec<(Table, Vec<DataFile>)>, overwrites: bool) -> Result<()> {
    for place in 0..written.len() {
        let (table, files) = &mut written[place];
        let stored = firn_query::store(table, files, overwrites);
        table::pass_on_warnings(run, table);
        if let Err(error) = stored {
            discard(&written[place..]);
            if place == 0 || run.session.is_aborted() {
                return Err(error);
            }
            // The earlier tables' rows are in the transaction, which cannot forget only them.
            transaction::roll_back(run.session);
            return Err(error.with_hint("The transaction was rolled back."));
        }
    }
    Ok(())
}
