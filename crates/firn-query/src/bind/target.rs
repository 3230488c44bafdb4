//! The rows that UPDATE, DELETE and MERGE touch. Each has its place in the table (NULL for a new row) and its [`Fate`],
//! and then, unless the statement only deletes, its new values and perhaps its id.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};
use firn_syntax::{Assignments, Change, Merge, RowAction, quote_identifier};
use firn_types::{Column, Error, Result, SqlType};

use super::draws::{Draws, repeated_calls};
use super::from::check_aliases;
use super::{Binder, Field, Output, Relation, Scope, build, extend, span_of};
use crate::error::{invalid_identifier, refuse};
use crate::functions::conditional::case;
use crate::insert::check_count;
use crate::scan::TableScan;
use crate::target::Target;
use crate::typing::{Typed, literal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Insert,
    Update,
    Delete,
}

impl Fate {
    fn of(action: &RowAction) -> Fate {
        match action {
            RowAction::Insert(_) => Fate::Insert,
            RowAction::Update(_) => Fate::Update,
            RowAction::Delete => Fate::Delete,
        }
    }
}

/// The columns of a join of other rows with the table's.
struct Sides<'a> {
    others: &'a [Field],
    own: &'a [Field],
    both: &'a [Field],
}

impl Binder<'_> {
    /// The table's columns, the rows' ids if the scan has them, and last their places.
    pub fn numbered(&self, name: &str, table: &TableScan) -> Result<Relation> {
        let (plan, stored) = self.scan(name, Arc::new(table.numbered()), table.weight())?;
        let place = Typed::new(TableScan::place(&stored), SqlType::Integer);
        self.project(plan, table.values(&stored).chain([("place".to_owned(), place)]))
    }

    /// The table under the name that the statement knows it by, the rows' places, and their ids if it tracks them.
    fn own_rows(
        &self,
        target: &firn_syntax::Target,
        scan: &Arc<TableScan>,
    ) -> Result<(Relation, Typed, Option<Typed>)> {
        let full_name = self.full_name(&target.table);
        self.tables.borrow_mut().insert((None, full_name.clone()), Arc::new(scan.plain()));
        let rows = self.numbered(&target.table.name, scan)?;
        let has_ids = rows.fields.len() > scan.columns.len() + 1;
        let mut rows = self.with_virtual(rows, &scan.columns, &scan.virtual_columns)?;
        let place = rows.fields.pop().ok_or_else(|| Error::internal("rows without places"))?.value();
        let known_as = target.alias.as_ref().map_or(full_name, |alias| vec![alias.name.clone()]);
        let id = rows.fields.pop_if(|_| has_ids).map(|id| id.value());
        Ok((rows.named(None, &known_as)?, place, id))
    }

    /// With other tables, a row may come several times.
    pub fn changed(&self, statement: &Change, target: &Target<'_>, scan: &Arc<TableScan>) -> Result<Relation> {
        let Change { others, condition, action, .. } = statement;
        self.note_positions(others);
        self.note_positions(condition);
        self.note_values(action);
        let ((Relation { mut plan, fields: own }, place, id), outer) =
            (self.own_rows(&statement.target, scan)?, Scope::default());
        let mut both = own.clone();
        if !others.is_empty() {
            let others = self.from(others, &outer)?;
            check_aliases(&own, &others.fields)?;
            // A join keeps its left side in memory, and the table is usually the larger.
            plan = build(others.plan, |others| others.cross_join(plan))?;
            both.extend(others.fields);
        }
        if let Some(condition) = condition {
            let mut filter = self.condition(condition, &outer.inner(&both))?;
            plan = Draws::of([&filter.expr]).hoist(self, plan, [&mut filter.expr])?;
            plan = build(plan, |plan| plan.filter(filter.expr))?;
        }
        let values = self.new_values(action, target, &Sides { others: &both[own.len()..], own: &own, both: &both })?;
        let values = values.into_iter().flat_map(|values| values.into_iter().chain(id.clone()));
        let columns = [place, literal::integer(Fate::of(action) as i64)].into_iter().chain(values);
        self.new_rows(plan, columns.collect())
    }

    pub fn merged(&self, statement: &Merge, target: &Target<'_>, scan: &Arc<TableScan>) -> Result<Relation> {
        let Merge { source, condition, clauses, .. } = statement;
        self.note_positions(source);
        self.note_positions(condition);
        for clause in clauses {
            self.note_positions(&clause.condition);
            self.note_values(&clause.action);
        }
        let outer = Scope::default();
        let ((own, place, id), source) =
            (self.own_rows(&statement.target, scan)?, self.from(std::slice::from_ref(source), &outer)?);
        check_aliases(&own.fields, &source.fields)?;
        let both = [own.fields.as_slice(), &source.fields].concat();
        let sides = Sides { others: &source.fields, own: &own.fields, both: &both };
        let on = self.condition(condition, &outer.inner(&both))?.expr;
        let kind = if clauses.iter().all(|clause| clause.is_matched()) { JoinType::Inner } else { JoinType::Left };
        let plan = build(source.plan.clone(), |source| source.join_on(own.plan.clone(), kind, [on]))?;

        // Which clause each row takes.
        let mut branches = Vec::new();
        for (number, clause) in (0_i64..).zip(clauses) {
            let (scope, is_kind) = match clause.is_matched() {
                true => (outer.inner(&both), place.expr.clone().is_not_null()),
                false => (outer.inner(sides.others), place.expr.clone().is_null()),
            };
            let holds = clause.condition.as_ref().map(|condition| self.condition(condition, &scope)).transpose()?;
            let applies = holds
                .map_or(is_kind.clone(), |holds| case(vec![(is_kind, holds.expr)], Typed::boolean(lit(false))).expr);
            branches.push((applies, lit(number)));
        }
        let taken = case(branches, Typed::null(Some(SqlType::Integer)));
        refuse(&[(taken.expr.is_volatile(), "RANDOM or NEXTVAL in the condition of a MERGE clause")])?;
        let field = self.field("clause", &taken);
        let plan = extend(plan, vec![taken.expr.alias(&field.column.name)])?;
        let plan = build(plan, |plan| plan.filter(field.value().expr.is_not_null()))?;

        let by_clause = |values: Vec<Option<Typed>>, sql_type| {
            let branch =
                |(number, value): (i64, Option<Typed>)| Some((field.value().expr.eq(lit(number)), value?.expr));
            let branches: Vec<(Expr, Expr)> = (0..).zip(values).filter_map(branch).collect();
            (!branches.is_empty()).then(|| case(branches, Typed::null(Some(sql_type))))
        };
        let fates = clauses.iter().map(|clause| Some(literal::integer(Fate::of(&clause.action) as i64))).collect();
        let values =
            clauses.iter().map(|clause| self.new_values(&clause.action, target, &sides)).collect::<Result<Vec<_>>>()?;
        let column = |(index, column): (usize, &Column)| {
            by_clause(values.iter().map(|row| Some(row.as_ref()?[index].clone())).collect(), column.sql_type)
        };
        let columns = target.schema.columns.iter().enumerate().filter_map(column);
        let columns = [place].into_iter().chain(by_clause(fates, SqlType::Integer)).chain(columns).chain(id);
        self.new_rows(plan, columns.collect())
    }

    fn new_rows(&self, plan: LogicalPlan, mut columns: Vec<Typed>) -> Result<Relation> {
        let plan = Draws::default().hoist(
            self,
            plan,
            columns.iter_mut().map(|value| &mut value.expr).filter(|expr| !repeated_calls([&**expr]).is_empty()),
        )?;
        self.project(plan, columns.into_iter().map(|value| ("new".to_owned(), value)))
    }

    fn note_values(&self, action: &RowAction) {
        if let RowAction::Insert(Assignments::Listed { values, .. })
        | RowAction::Update(Assignments::Listed { values, .. }) = action
        {
            self.note_positions(values);
        }
    }

    /// One for each of the table's columns, unless the row is deleted.
    fn new_values(&self, action: &RowAction, target: &Target<'_>, sides: &Sides<'_>) -> Result<Option<Vec<Typed>>> {
        let (assignments, is_update) = match action {
            RowAction::Insert(assignments) => (assignments, false),
            RowAction::Update(assignments) => (assignments, true),
            RowAction::Delete => return Ok(None),
        };
        let outer = Scope::default();
        let scope = outer.inner(if is_update { sides.both } else { sides.others });
        let given: Vec<(&Column, Typed)> = match assignments {
            Assignments::Listed { columns, values } => {
                let listed = target.listed(columns)?;
                check_count(listed.len(), values.len()).map_err(|error| error.at(values.first().and_then(span_of)))?;
                let value = |(column, expr)| Ok((column, target.value(self, expr, column, &scope)?));
                listed.into_iter().zip(values).map(value).collect::<Result<_>>()?
            }
            Assignments::ByName => {
                check_count(target.schema.columns.len(), sides.others.len())?;
                let value = |column: &'_ Column| {
                    let field = sides.others.iter().find(|field| field.name == column.name);
                    field.map(Field::value).ok_or_else(|| invalid_identifier(quote_identifier(&column.name)))
                };
                target.schema.columns.iter().map(|column| Ok((column, value(column)?))).collect::<Result<_>>()?
            }
        };
        let mut row: Vec<Output> = Vec::new();
        let stored = sides.own.iter().filter(|field| target.schema.position(&field.name).is_some());
        for (column, old) in target.schema.columns.iter().zip(stored) {
            let value = match given.iter().find(|(given, _)| given.id == column.id) {
                Some((_, value)) => target.assign(self, value.clone(), column)?,
                None if is_update => old.value(),
                None => target.assign(self, target.default(self, column, &row)?, column)?,
            };
            row.push(Output { name: column.name.clone(), value });
        }
        Ok(Some(row.into_iter().map(|own| own.value).collect()))
    }
}
