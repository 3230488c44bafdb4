//! Streams and the CHANGES clause: the net changes of a table or a view between two moments.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};
use firn_syntax::ObjectName;
use firn_syntax::sqlparser::ast;
use firn_table::{ROW_ID, ROW_ID_TYPE, Table, Versions};
use firn_types::{Code, Error, Result, SqlType};

use super::deltas::{Deltas, History, When, columns_of, concatenated, id_of, obstacle};
use super::following::Followed;
use super::{Binder, Field, Relation, build};
use crate::scan::TableScan;
use crate::typing::{TEXT, Typed, identity};
use crate::{ChangeRange, StreamRows, Streamed};

const METADATA: [&str; 3] = ["METADATA$ACTION", "METADATA$ISUPDATE", "METADATA$ROW_ID"];

impl Binder<'_> {
    pub(super) fn stream(&self, name: &str, StreamRows { of, range }: StreamRows) -> Result<Relation> {
        let (rows, followed) = match of {
            Streamed::Table(table) => self.follow(|| self.followed_rows(name, table))?,
            Streamed::View(view) => self.follow(|| self.view(name, view))?,
            Streamed::Listing(rows) => return self.supplied(name, rows),
            Streamed::Files(table) => {
                let files = self.context.sources.as_owner(table.owner, || self.file_table(name, table))?;
                let mut rows = self.marked(files.plan, &files.fields, "INSERT", lit(false), lit(""))?;
                rows.fields.iter_mut().zip(files.fields).for_each(|(own, file)| own.reach = file.reach);
                return Ok(rows);
            }
        };
        self.net_changes(name, rows, &followed, &range)
    }

    pub(super) fn followed_rows(&self, name: &str, table: Table) -> Result<Relation> {
        if table.schema().position(ROW_ID).is_some() {
            return Err(Error::unsupported(format!("following a table that has a column {ROW_ID}")));
        }
        let scan = Arc::new(TableScan::new(&table)?);
        let rows = self.table_rows(name, scan.clone()).inspect(|rows| self.note_table(rows, table))?;
        self.with_virtual(rows, &scan.columns, &scan.virtual_columns)
    }

    /// `CHANGES(INFORMATION => ...) AT(...) [END(...)]`.
    pub(super) fn changes_clause(
        &self,
        name: &ObjectName,
        changes: &ast::Expr,
        [at, end]: [Option<&ast::Expr>; 2],
    ) -> Result<Relation> {
        let call = self.clause(changes)?;
        let [information] = call.named_arguments(["INFORMATION"])?;
        let is_append_only = match information.name()?.map(|word| word.name).as_deref() {
            Some("DEFAULT") => false,
            Some("APPEND_ONLY") => true,
            _ => return Err(information.invalid("DEFAULT or APPEND_ONLY")),
        };
        let (rows, followed) = self.follow(|| self.rows_named(name))?;
        let versions = |point: Option<&ast::Expr>| -> Result<Versions> {
            let Some(point) = point.map(|point| self.point(point)).transpose()? else {
                return Ok(followed.frontier().versions);
            };
            let version = |table: &Table| Ok((table.id(), self.context.sources.version_at(table, &point)?));
            followed.tables.iter().map(|(_, table)| version(table)).collect()
        };
        let range = ChangeRange { from: versions(at)?, to: versions(end)?, is_append_only, has_initial_rows: false };
        self.net_changes(&name.name, rows, &followed, &range)
    }

    fn net_changes(&self, name: &str, rows: Relation, followed: &Followed, range: &ChangeRange) -> Result<Relation> {
        check_followable(name, &rows.plan, followed, range.is_append_only)?;
        let deltas = Deltas::new(self, followed, false, |table| range.history(name, table, followed.tables.len() > 1))?;
        let (old, new) = match range.has_initial_rows && !range.is_append_only {
            true => (None, Some(deltas.all(&rows.plan, When::New)?)),
            false => (deltas.touched(&rows.plan, When::Old)?, deltas.touched(&rows.plan, When::New)?),
        };
        let half = |own: &Option<LogicalPlan>, others: &Option<LogicalPlan>, action| {
            own.clone().map(|own| self.differing(own, others.clone(), &rows.fields, action)).transpose()
        };
        let mut halves = [half(&old, &new, "DELETE")?, half(&new, &old, "INSERT")?].into_iter().flatten();
        let Some(first) = halves.next() else {
            let none = build(rows.plan, |rows| rows.filter(lit(false)))?;
            return self.marked(none, &rows.fields, "INSERT", lit(false), lit(""));
        };
        let plan = concatenated([Some(first.plan.clone()), halves.next().map(|second| second.plan)])?;
        Ok(Relation { plan: plan.unwrap_or(first.plan), fields: first.fields })
    }

    /// Those of `rows` that `others` lacks, or has with other values.
    fn differing(
        &self,
        rows: LogicalPlan,
        others: Option<LogicalPlan>,
        fields: &[Field],
        action: &str,
    ) -> Result<Relation> {
        let id = id_of(&rows);
        let shown = self.caster.cast(Typed::new(id.clone(), ROW_ID_TYPE), TEXT)?.expr;
        let Some(others) = others else { return self.marked(rows, fields, action, lit(false), shown) };
        let hash = |rows: &LogicalPlan| identity::of_values(columns_of(rows));
        let (own_hash, summary) = (hash(&rows), [id_of(&others), hash(&others)]);
        let others = self.project(others, summary.map(|expr| ("other".to_owned(), Typed::new(expr, ROW_ID_TYPE))))?;
        let [other_id, other_hash] = [0, 1].map(|place| others.fields[place].value().expr);
        let differs = other_id.clone().is_null().or(other_hash.not_eq(own_hash));
        let pairs = |others: datafusion::logical_expr::LogicalPlanBuilder| {
            others.join_on(rows, JoinType::Right, [other_id.clone().eq(id)])?.filter(differs)
        };
        self.marked(build(others.plan, pairs)?, fields, action, other_id.is_not_null(), shown)
    }

    fn marked(&self, rows: LogicalPlan, fields: &[Field], action: &str, is_update: Expr, id: Expr) -> Result<Relation> {
        let metadata = [Typed::new(lit(action), SqlType::VARCHAR), Typed::boolean(is_update), Typed::new(id, TEXT)];
        let own = fields.iter().map(|field| (field.name.clone(), field.value()));
        self.project(rows, own.chain(METADATA.map(str::to_owned).into_iter().zip(metadata)))
    }
}

pub(crate) fn check_followable(name: &str, plan: &LogicalPlan, followed: &Followed, only_appends: bool) -> Result<()> {
    let kind = if only_appends { "the appended rows" } else { "the changes" };
    // A row that goes could not be given as it came.
    let varying = followed.varying.clone().filter(|_| !only_appends);
    let what = obstacle(plan, followed, only_appends, false).map(|obstacle| obstacle.what).or(varying);
    what.map_or(Ok(()), |what| Err(Error::unsupported(format!("following {kind} of {name}, which has {what}"))))
}

impl ChangeRange {
    fn history(&self, name: &str, table: &Table, has_others: bool) -> Result<History> {
        let version = |all: &Versions| all.iter().find(|(log, _)| *log == table.id()).map(|(_, version)| *version);
        let (offset, last) = version(&self.from).zip(version(&self.to)).ok_or_else(|| {
            let message = format!("The view of stream '{name}' now reads another table, so the stream is stale.");
            Error::compilation(Code::new(91901, "42S02"), message).with_hint("Create the stream again.")
        })?;
        if last < offset {
            return Err(Error::compilation(Code::INVALID_VALUE, "the END of CHANGES is before its start"));
        }
        // A join tells new rows from old ones by their ids.
        if self.is_append_only && has_others && table.changes(offset, last)?.has_lost_ids {
            return Err(Error::unsupported(format!("following {name} after another writer has moved its rows")));
        }
        let changes = match self.is_append_only {
            true => table.inserts(offset, last, self.has_initial_rows)?,
            false if self.has_initial_rows => return Ok(History::none(table, last)),
            false => table.changes(offset, last)?,
        };
        Ok(History { table: table.clone(), changes, last })
    }
}
