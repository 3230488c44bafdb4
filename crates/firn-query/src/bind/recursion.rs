//! A WITH table that reads itself.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use firn_syntax::sqlparser::ast::{self, Cte, SetExpr, SetOperator, SetQuantifier};
use firn_syntax::walk::each_relation;
use firn_types::{Code, Error, Result, Schema, SqlType};

use super::{Binder, Relation, Scope, size};
use crate::error::{COLUMN_COUNT, Explained, refuse};
use crate::operator::Opaque;
use crate::recursion::{WORK_TABLE, recursion};
use crate::shared::shared;
use crate::typing::decimal::MAX_DIGITS;
use crate::typing::{TEXT, Typed, common_type};
use crate::unnest::is_correlated;

/// The step's types may be wider than those that it was bound with, and then it is bound again.
const MOST_WIDENINGS: usize = 4;

/// The branches of a UNION ALL that start a recursion, and those that read it.
pub(super) struct Branches<'a> {
    anchors: Vec<&'a SetExpr>,
    steps: Vec<&'a SetExpr>,
}

impl Branches<'_> {
    /// `None` if the first branch has the name too, which is then that of something outside.
    pub fn of(table: &Cte, has_keyword: bool) -> Result<Option<Branches<'_>>> {
        let name = &table.alias.name;
        let reads_itself = |branch: &&SetExpr| {
            let is_own = |read: &ast::ObjectName| matches!(&read.0[..], [only] if only.as_ident().is_some_and(|only| only.value == name.value));
            let mut is_read = false;
            each_relation(*branch, |read| is_read |= is_own(read));
            is_read
        };
        let (mut first, mut later) = (&*table.query.body, Vec::new());
        while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier: SetQuantifier::All, right } =
            first
        {
            later.insert(0, &**right);
            first = left;
        }
        if reads_itself(&first) {
            let is_meant = has_keyword && matches!(*table.query.body, SetExpr::SetOperation { .. });
            let message =
                format!("the recursive table {name} needs a first query that does not read it, and UNION ALL");
            return if is_meant { Err(Error::compilation(Code::SYNTAX, message)) } else { Ok(None) };
        }
        let (steps, anchors): (Vec<_>, Vec<_>) = [first].into_iter().chain(later).partition(reads_itself);
        Ok((!steps.is_empty()).then_some(Branches { anchors, steps }))
    }
}

impl Binder<'_> {
    pub(super) fn recursive(&self, table: &Cte, branches: &Branches<'_>, scope: &Scope<'_>) -> Result<Relation> {
        let (query, name) = (&table.query, &table.alias.name.value);
        let has_clauses =
            query.with.is_some() || query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
        refuse(&[(has_clauses, "WITH, ORDER BY or LIMIT around the branches of a recursive table")])?;
        let anchor = self.all_of(&branches.anchors, scope)?.named(Some(&table.alias), &[])?;
        let mut types: Vec<Option<SqlType>> = anchor.fields.iter().map(|field| field.sql_type.map(widest)).collect();
        for _ in 0..MOST_WIDENINGS {
            let (work, work_name) = self.work_table(&anchor, &types)?;
            let step =
                self.all_of(&branches.steps, &Scope { common_tables: &[(name.clone(), work)], ..scope.inner(&[]) })?;
            if step.fields.len() != types.len() {
                let message = format!("the branches of {name} have {} and {} columns", types.len(), step.fields.len());
                return Err(Error::compilation(COLUMN_COUNT, message));
            }
            let wider = |(own, field): (&Option<SqlType>, &super::Field)| {
                Ok(common_type(&[Typed { sql_type: *own, ..field.value() }, field.value()])?.map(widest))
            };
            let wider = types.iter().zip(&step.fields).map(wider).collect::<Result<Vec<_>>>()?;
            if std::mem::replace(&mut types, wider) == types {
                return self.recur(name, [anchor, step], &types, &work_name);
            }
        }
        Err(Error::compilation(Code::SYNTAX, format!("the types of {name} grow with each level"))
            .with_hint("Cast the values in the recursive branch."))
    }

    pub(super) fn recur(
        &self,
        name: &str,
        [anchor, step]: [Relation; 2],
        types: &[Option<SqlType>],
        work_name: &str,
    ) -> Result<Relation> {
        let step = self.lowered(self.cast_columns(step, types)?.plan)?;
        check_step(&step, work_name)?;
        let Relation { plan, fields } = self.cast_columns(anchor, types)?;
        Ok(Relation { plan: shared(recursion(name, plan, step, self.context.settings()).explained()?), fields })
    }

    fn all_of(&self, branches: &[&SetExpr], scope: &Scope<'_>) -> Result<Relation> {
        let add = |left, right: &&SetExpr| {
            self.combine(SetOperator::Union, SetQuantifier::All, left, self.set(right, scope)?)
        };
        branches[1..].iter().try_fold(self.set(branches[0], scope)?, add)
    }

    /// What stands for the rows of the level before, and the name of its scan.
    pub(super) fn work_table(&self, anchor: &Relation, types: &[Option<SqlType>]) -> Result<(Relation, String)> {
        let columns = Schema::of(
            types.iter().enumerate().map(|(place, own)| (place.to_string(), own.unwrap_or(SqlType::Boolean))),
        );
        let empty = MemTable::try_new(Arc::new(columns.arrow_schema()), vec![Vec::new()]).explained()?;
        let (plan, read) = self.scan(WORK_TABLE, Arc::new(empty), 0)?;
        let name = work_tables(&plan).concat();
        let values = read.into_iter().zip(types).map(|(expr, own)| Typed { expr, sql_type: *own, span: None });
        Ok((self.project(plan, anchor.fields.iter().map(|field| field.name.clone()).zip(values))?, name))
    }
}

fn widest(sql_type: SqlType) -> SqlType {
    match sql_type {
        SqlType::Varchar { collation, .. } => TEXT.with_collation(collation),
        SqlType::Number { scale, .. } => SqlType::Number { precision: MAX_DIGITS, scale },
        other => other,
    }
}

fn work_tables(plan: &LogicalPlan) -> Vec<String> {
    let mut names = Vec::new();
    let _ = plan.apply_with_subqueries(|step| {
        if let LogicalPlan::TableScan(scan) = step {
            names.extend(Some(scan.table_name.table().to_owned()).filter(|name| name.starts_with(WORK_TABLE)));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    names
}

/// Shared rows are worked out once, and not for each level.
fn check_step(step: &LogicalPlan, work_name: &str) -> Result<()> {
    let shares = |part: &LogicalPlan| Opaque::of(part).is_some() && !work_tables(part).is_empty();
    let found = step.apply_with_subqueries(|part| {
        Ok(if shares(part) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    refuse(&[
        (is_correlated(step), "outer columns in a recursive branch"),
        (work_tables(step).iter().any(|name| name != work_name), "a recursion that reads another around it"),
        (
            found.explained()? == TreeNodeRecursion::Stop,
            "a recursive branch that needs its own rows twice in one order",
        ),
    ])
    .and_then(|()| size::check_plan(step))
}
