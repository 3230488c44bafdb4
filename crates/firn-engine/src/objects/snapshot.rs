//! Gives a statement one moment of all its tables and streams, though each has a log of its own.
//!
//! Binding pins each as it meets it. If none has changed once the last is open, they all held at that instant. Otherwise
//! a moment is chosen, each is opened once more, and its log is followed back to there. So a reader never holds a writer
//! up, and binds a second time at most, however slow the tables are to open and however busy their writers.

use std::time::Duration;

use firn_catalog::{Kind, Object};
use firn_syntax::ObjectName;
use firn_table::{Cut, Intent, Table};
use firn_types::Result;
use uuid::Uuid;

use super::{intents, placement, streams, table};
use crate::state::execution::Execution;
use crate::state::pins::Pin;
use crate::state::runner::{MOST_ATTEMPTS, out_of_attempts};
use crate::state::transaction;

/// A name that the statement has met keeps its table.
pub(crate) fn table_named(run: &Execution, name: &ObjectName, is_read: bool) -> Result<(Object, Table)> {
    let parent = run.session.parent(Kind::Table, name)?;
    let has_name = |pin: &&Pin| {
        pin.is_named && pin.snapshot.is_some() && (pin.object.parent, &pin.object.name) == (parent, &name.name)
    };
    let mut known = run.pins.borrow().all.iter().find(has_name).map(|pin| pin.object.clone());
    // A view around the name may have other rights, and so see another table under it, or none.
    if let Some(object) = known.clone() {
        let is_shadowed = |now: Object| now.temporary != object.temporary;
        if run.session.visible(vec![object.clone()])?.is_empty()
            || run.session.find(parent, Kind::Table, &name.name)?.is_some_and(is_shadowed)
        {
            let is_other = |pin: &&Pin| has_name(pin) && pin.object.temporary != object.temporary;
            known = run.pins.borrow().all.iter().find(is_other).map(|pin| pin.object.clone());
            known = run.session.visible(known.into_iter().collect())?.pop();
        }
    }
    // Another session may replace the table between the two steps. Then the name is looked up again.
    for _ in 0..MOST_ATTEMPTS {
        let object = known.take().map_or_else(|| run.session.child(parent, Kind::Table, &name.name), Ok);
        let located = object.and_then(|object| placement::location(run.session, &object).map(|_| object));
        let object = located.map_err(|error| error.at(name.span))?;
        if let Some(table) = table(run, &object, true, is_read)? {
            return Ok((object, table));
        }
    }
    Err(out_of_attempts())
}

/// The pinned version, with the open transaction's changes. `None` if the table was dropped before it could be pinned.
pub(crate) fn table(run: &Execution, object: &Object, is_named: bool, is_read: bool) -> Result<Option<Table>> {
    let known = run.pins.borrow_mut().of(object.id).and_then(|pin| {
        (pin.is_named, pin.is_read) = (pin.is_named || is_named, pin.is_read || is_read);
        pin.snapshot.clone()
    });
    let snapshot = match known {
        Some(snapshot) => snapshot,
        None => {
            let Some(snapshot) = table::newest(run, object)? else { return Ok(None) };
            if !run.is_binding() && !table::warn_unless_dropped(run, object, snapshot.mirror())? {
                return Ok(None);
            }
            run.pins.borrow_mut().add(Pin {
                object: object.clone(),
                snapshot: Some(snapshot.clone()),
                is_named,
                is_read,
            });
            snapshot
        }
    };
    let mut table = Table::from(snapshot);
    transaction::join(run.session, object, &mut table, false);
    Ok(Some(table))
}

/// Those of the pinned tables that are among `tables`, in the order of their ids.
pub(crate) fn objects_of(run: &Execution, tables: &[Table]) -> Vec<Object> {
    let is_among =
        |pin: &&Pin| pin.snapshot.as_ref().is_some_and(|own| tables.iter().any(|table| table.id() == own.id()));
    let mut objects: Vec<Object> =
        run.pins.borrow().all.iter().filter(is_among).map(|pin| pin.object.clone()).collect();
    objects.sort_by_key(|object| object.id);
    objects
}

/// The stream with its pinned offset. `None` if it was dropped before it could be pinned.
pub(crate) fn stream(run: &Execution, id: Uuid) -> Result<Option<Object>> {
    if let Some(pin) = run.pins.borrow_mut().of(id) {
        return Ok(Some(pin.object.clone()));
    }
    intents::settle(run, id)?;
    let Some(object) = run.session.catalog.get(id)? else { return Ok(None) };
    run.pins.borrow_mut().add(Pin { object: object.clone(), snapshot: None, is_named: true, is_read: true });
    Ok(Some(object))
}

/// After a wait, or under new locks. Returns false, and drops the pins, if what was bound is out of date.
pub(crate) fn confirm(run: &Execution) -> Result<bool> {
    let mut pins = run.pins.take();
    for pin in &mut pins.all {
        if !is_current(run, pin) && (pin.is_read || !follow_appends(run, pin)?) {
            return Ok(false);
        }
    }
    pins.is_settled = true;
    run.pins.replace(pins);
    Ok(true)
}

/// Makes the pins show one moment. Returns false if that has moved any, so that the statement must be bound again.
pub(crate) fn settle(run: &Execution) -> Result<bool> {
    let mut pins = run.pins.take();
    // A version that the process knew before the statement began has held all the while.
    let is_new = |pin: &Pin| pin.is_read && pin.snapshot.as_ref().is_none_or(|own| own.first_seen() >= pins.began);
    let earlier = &pins.all[..pins.all.iter().rposition(is_new).unwrap_or(0)];
    let holds = pins.is_settled || earlier.iter().all(|pin| !pin.is_read || is_current(run, pin));
    if !holds {
        pins.all = at_one_moment(run, pins.all)?;
    }
    pins.is_settled = true;
    run.pins.replace(pins);
    Ok(holds)
}

/// Catches up the Iceberg metadata of the tables that are only read, which binding has left alone.
pub(crate) fn mirror(run: &Execution, targets: &[Uuid]) -> Result<()> {
    for pin in run.pins.borrow().all.iter().filter(|pin| !targets.contains(&pin.object.id)) {
        if let Some(snapshot) = &pin.snapshot {
            table::warn_unless_dropped(run, &pin.object, snapshot.mirror())?;
        }
    }
    Ok(())
}

/// What the pin's name stands for now.
fn successor(run: &Execution, Pin { object, is_named, .. }: &Pin) -> Result<Option<Object>> {
    let catalog = &run.session.catalog;
    if *is_named { catalog.rival(object) } else { catalog.get(object.id) }
}

/// In doubt it is not, and opening it again gives the error.
fn is_current(run: &Execution, pin: &Pin) -> bool {
    intents::settle(run, pin.object.id).is_ok()
        && successor(run, pin).is_ok_and(|now| now.as_ref() == Some(&pin.object))
        && pin.snapshot.as_ref().is_none_or(|snapshot| snapshot.is_newest().unwrap_or(false))
}

/// Moves the pin of a table that is only appended to, unless more than its rows have changed.
fn follow_appends(run: &Execution, pin: &mut Pin) -> Result<bool> {
    if successor(run, pin)?.as_ref() != Some(&pin.object) {
        return Ok(false);
    }
    let (Some(old), Some(new)) = (&pin.snapshot, table::newest(run, &pin.object)?) else { return Ok(false) };
    let is_alike = old.id() == new.id() && old.schema() == new.schema() && old.design() == new.design();
    pin.snapshot = Some(new);
    Ok(is_alike)
}

/// Those that have gone are left out, for binding to report.
fn at_one_moment(run: &Execution, pins: Vec<Pin>) -> Result<Vec<Pin>> {
    let (catalog, mut live) = (&run.session.catalog, Vec::new());
    for mut pin in pins {
        let Some(object) = successor(run, &pin)? else { continue };
        if object.id != pin.object.id && pin.snapshot.is_some() {
            let Some(snapshot) = table::newest(run, &object)? else { continue };
            pin.snapshot = Some(snapshot);
        }
        live.push(Pin { object, ..pin });
    }
    // Under the catalog's lock no transaction is decided, and no offset moves.
    let cut = catalog.write(|_| {
        let time = run.session.account.now();
        for pin in live.iter_mut().filter(|pin| pin.snapshot.is_none()) {
            pin.object = catalog.get(pin.object.id)?.unwrap_or(pin.object.clone());
        }
        // Commits are dated in milliseconds, and none that begins from here on may share this one.
        std::thread::sleep(Duration::from_millis(1));
        Ok(Cut { time, last_intent: Intent { home: catalog.lineage()?, number: catalog.last_intent()? } })
    })?;
    let mut offsets = Vec::new();
    for pin in live.iter_mut().filter(|pin| pin.snapshot.is_none()) {
        // The transaction that moved the offset may yet be undone.
        intents::settle(run, pin.object.id)?;
        let pinned = streams::of(&pin.object);
        let is_undone =
            |now: &Object| streams::of(now).offsets().zip(pinned.offsets()).any(|(now, own)| now.offset < own.offset);
        if let Some(now) = catalog.get(pin.object.id)?.filter(is_undone) {
            pin.object = now;
        }
        offsets.push(streams::of(&pin.object));
    }
    for pin in live.iter_mut().filter(|pin| pin.is_read) {
        let Some(first) = &pin.snapshot else { continue };
        let Some(newest) = table::newest(run, &pin.object)? else { continue };
        // Whatever the clocks say, nothing that has been seen is taken back.
        let consumed = offsets.iter().filter_map(|stream| stream.offset_in(pin.object.id));
        let least = consumed.fold(first.version(), u64::max);
        pin.snapshot = Some(if newest.id() == first.id() { newest.back_to(cut, least)? } else { newest });
    }
    Ok(live)
}
