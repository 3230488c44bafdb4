//! Brings the rows of a dynamic table or a materialized view up to what its query gives.

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};
use firn_syntax::sqlparser::ast::Query;
use firn_table::{CommitOutcome, Operation, ROW_ID_TYPE, Table, Totals};
use firn_types::{Error, ErrorKind, Reason, Result, SqlType};

use crate::bind::deltas::{Deltas, History, Stored, When, columns_of, id_of, obstacle};
use crate::bind::{Binder, Fate, Followed, Frontier, Relation, build, check_followable};
use crate::execute::on_deep_stack;
use crate::functions::conditional::case;
use crate::scan::TableScan;
use crate::target::Target;
use crate::typing::{Typed, identity};
use crate::write::{Kind, Writer};
use crate::{Changed, Context, StoredView, insert, rewrite};

/// With more changed rows than this, and than half of all, a full refresh is quicker.
const FEW_ROWS: u64 = 100_000;

/// A stored query, and the database and schema from which its names count.
pub type Defined<'a> = (&'a Query, (String, String));

/// What a query reads, and whether its changes can be followed.
pub struct Analysis {
    pub columns: Vec<String>,
    /// An untyped NULL has none.
    pub types: Vec<Option<SqlType>>,
    pub tables: Vec<Table>,
    pub frontier: Frontier,
    /// Why every refresh must be a full one. It completes "The query has ...".
    pub obstacle: Option<String>,
    /// Whether its rows may change while its tables do not.
    pub varies: bool,
}

/// The tables that a stream on this view follows, and the SQL that leads from them to its rows. It fails if none could.
pub fn tables_of_view(
    context: &Context<'_>,
    name: &str,
    view: StoredView,
    only_appends: bool,
) -> Result<(Vec<Table>, Vec<String>)> {
    let binder = Binder::new(context, None);
    on_deep_stack(|| {
        let (rows, followed) = binder.follow(|| binder.view(name, view))?;
        check_followable(name, &rows.plan, &followed, only_appends)?;
        Ok((followed.tables.into_iter().map(|(_, table)| table).collect(), followed.texts))
    })
}

/// One refresh of `table`, which makes one commit at most.
pub struct Refresh<'a> {
    binder: Binder<'a>,
    rows: Relation,
    followed: Followed,
    name: &'a str,
}

impl<'a> Refresh<'a> {
    pub fn bind(context: &'a Context<'a>, name: &'a str, (query, namespace): Defined<'_>) -> Result<Refresh<'a>> {
        let binder = Binder::new(context, None);
        let (rows, followed) = on_deep_stack(|| binder.follow(|| binder.query_in(query, namespace)))?;
        Ok(Refresh { binder, rows, followed, name })
    }

    pub fn analysis(&self) -> Analysis {
        let Refresh { rows, followed, .. } = self;
        let found = on_deep_stack(|| obstacle(&rows.plan, followed, false, true));
        Analysis {
            varies: followed.varying.is_some() || found.as_ref().is_some_and(|found| found.varies),
            obstacle: followed.varying.clone().or(found.map(|found| found.what)),
            frontier: followed.frontier(),
            tables: followed.tables.iter().map(|(_, table)| table.clone()).collect(),
            columns: rows.fields.iter().map(|field| field.name.clone()).collect(),
            types: rows.fields.iter().map(|field| field.sql_type).collect(),
        }
    }

    /// Whether its tables have the rows that they had at `since`, under the same ids.
    pub fn is_unchanged(&self, since: &Frontier) -> bool {
        let is_still = |History { changes, .. }: History| changes.files.is_empty() && !changes.has_lost_ids;
        self.followed.tables.iter().all(|(_, table)| history(table, since).is_ok_and(is_still))
    }

    /// Replaces all the rows. With `keeps_ids`, which takes a query with no obstacle, the next may be incremental.
    pub fn fully(&self, table: &mut Table, keeps_ids: bool) -> Result<Changed> {
        let rows = on_deep_stack(|| match keeps_ids {
            true => {
                let deltas =
                    Deltas::new(&self.binder, &self.followed, false, |own| Ok(History::none(own, own.version())))?;
                self.stored(deltas.all(&self.rows.plan, When::New)?, table, true)
            }
            false => self.stored(self.rows.plan.clone(), table, false),
        })?;
        let deleted = table.totals()?.rows;
        Ok(Changed { deleted, ..self.insert(rows, table, deleted > 0)? })
    }

    /// Applies what has changed since `since`. `None` if that is not known, or is too much, and nothing was done.
    pub fn incrementally(&self, table: &mut Table, since: &Frontier) -> Result<Option<Changed>> {
        let deltas = match Deltas::new(&self.binder, &self.followed, true, |source| history(source, since)) {
            Err(error) if error.kind() != ErrorKind::Cancelled => return Ok(None),
            deltas => deltas?,
        };
        if !is_worth_following(deltas.histories())? {
            return Ok(None);
        }
        match on_deep_stack(|| self.apply(&deltas, table)) {
            Err(error) if error.is(Reason::OutOfMemory) || crate::bind::is_too_large(&error) => Ok(None),
            // Rows that have gone again may be at fault, or old files that VACUUM has deleted. If not, a full refresh
            // fails in the same way.
            Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Storage) => Ok(None),
            changed => changed.map(Some),
        }
    }

    fn apply(&self, deltas: &Deltas<'_>, table: &mut Table) -> Result<Changed> {
        let (binder, plan) = (&self.binder, &self.rows.plan);
        let scan = TableScan::new(table)?.identified();
        let Relation { plan: old, fields } = binder.numbered(self.name, &scan)?;
        let mut stored: Vec<Expr> = fields.iter().map(|field| field.value().expr).collect();
        let (place, id) = (stored.pop().unwrap_or_default(), stored.last().cloned().unwrap_or_default());
        let unchanged = self.rows.fields.iter().zip(&fields).filter(|(own, stored)| own.sql_type == stored.sql_type);
        let columns = unchanged.map(|(own, stored)| (own.column.clone(), stored.value())).collect();
        deltas.carry_totals(plan, Stored { rows: old.clone(), id: id.clone(), columns })?;
        let new = deltas.touched(plan, When::New)?.map(|rows| self.stored(rows, table, true)).transpose()?;
        let Some(stale) = deltas.stale(plan)? else {
            return new.map_or(Ok(Changed::default()), |rows| self.insert(rows, table, false));
        };
        let old = stale.matched(old, id.clone(), JoinType::RightSemi)?;
        let fate = |fate: Fate| lit(fate as i64);
        let (rows, fates, values) = match new {
            None => (old, fate(Fate::Delete), Vec::new()),
            Some(Relation { plan: new, fields }) => {
                let hash = Typed::new(identity::of_values(stored), ROW_ID_TYPE);
                let hash_name = binder.names.column("hash");
                let old = build(old, |old| old.project([place.clone(), id.clone(), hash.expr.alias(&hash_name.name)]))?;
                let (new_id, new_hash) = (id_of(&new), identity::of_values(columns_of(&new)));
                let differs = place.clone().is_null().or(Expr::Column(hash_name).not_eq(new_hash));
                let pairs =
                    build(old, |old| old.join_on(new, JoinType::Full, [id.eq(new_id.clone())])?.filter(differs))?;
                let fates = vec![(new_id.is_null(), fate(Fate::Delete)), (place.clone().is_null(), fate(Fate::Insert))];
                let values = fields.iter().map(|field| field.value()).collect();
                (pairs, case(fates, Typed::new(fate(Fate::Update), SqlType::Integer)).expr, values)
            }
        };
        let columns = [place, fates].map(|expr| Typed::new(expr, SqlType::Integer)).into_iter().chain(values);
        let plan = binder.finish(binder.project(rows, columns.map(|value| ("new".to_owned(), value)))?)?;
        let writer = Writer { table: &table.with_row_ids(), name: self.name, kind: Kind::Change, counters: &[] };
        let written = writer.write_all(binder.context, &plan)?;
        let changed = written.tally.changed();
        match rewrite::commit(binder.context, table, Operation::Merge, scan.files(), written)? {
            CommitOutcome::Committed => Ok(changed),
            CommitOutcome::Raced => Err(firn_table::altered_meanwhile()),
        }
    }

    /// The query's columns of `rows` in the table's types, and then perhaps their ids.
    fn stored(&self, rows: LogicalPlan, table: &Table, has_ids: bool) -> Result<Relation> {
        let target = Target { table: self.name.to_owned(), schema: table.schema(), counters: &[] };
        let pairs = self.rows.fields.iter().zip(&table.schema().columns);
        let values =
            pairs.map(|(field, column)| Ok((column.name.clone(), target.assign(&self.binder, field.value(), column)?)));
        let id = has_ids.then(|| Ok(("id".to_owned(), Typed::new(id_of(&rows), ROW_ID_TYPE))));
        let values = values.chain(id).collect::<Result<Vec<_>>>()?;
        self.binder.project(rows, values)
    }

    fn insert(&self, rows: Relation, table: &mut Table, overwrites: bool) -> Result<Changed> {
        let has_ids = rows.fields.len() > table.schema().columns.len();
        let (context, handle) = (self.binder.context, if has_ids { table.with_row_ids() } else { table.clone() });
        let plan = on_deep_stack(|| self.binder.finish(rows))?;
        let writer = Writer { table: &handle, name: self.name, kind: Kind::Insert, counters: &[] };
        let files = writer.write_all(context, &plan)?.inserted;
        let committed = context.progress.check_cancelled().and_then(|()| insert::store(table, &files, overwrites));
        committed.inspect_err(|_| table.discard(&files))?;
        Ok(Changed { inserted: Totals::of(&files).rows, ..Changed::default() })
    }
}

fn history(source: &Table, since: &Frontier) -> Result<History> {
    let seen = since.versions.iter().find(|(log, seen)| *log == source.id() && *seen <= source.version());
    let ((_, seen), last) = (seen.ok_or_else(|| Error::unsupported("an unknown version"))?, source.version());
    Ok(History { table: source.clone(), changes: source.changes(*seen, last)?, last })
}

fn is_worth_following(histories: &[History]) -> Result<bool> {
    for History { table, changes, .. } in histories {
        let deleted: u64 = changes.files.iter().filter(|change| change.is_delete).map(|change| change.file.rows).sum();
        if changes.has_lost_ids || deleted > FEW_ROWS.max(table.totals()?.rows / 2) {
            return Ok(false);
        }
    }
    Ok(true)
}
