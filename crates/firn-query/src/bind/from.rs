//! FROM: tables, stages, subqueries, and the joins between them.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, lit};
use firn_syntax::sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};
use firn_syntax::{byte_span, directory_source, staged_source};
use firn_types::{Code, Error, Result};

use super::pivot::Pivot;
use super::scope::{Field, Reach, ambiguous};
use super::{Binder, Relation, Scope, build, single_row, span_of};
use crate::error::{COLUMN_COUNT, Explained, invalid_identifier, refuse};
use crate::functions::conditional::first_not_null;

use crate::typing::Typed;

const COMMA: (JoinType, &JoinConstraint) = (JoinType::Inner, &JoinConstraint::None);

impl Relation {
    /// Makes this one table of a FROM clause, known by its alias or else as `table`.
    pub(super) fn named(mut self, alias: Option<&ast::TableAlias>, table: &[String]) -> Result<Relation> {
        let table: Rc<[String]> = alias.map_or_else(|| table.into(), |alias| Rc::from([alias.name.value.clone()]));
        for (index, field) in self.fields.iter_mut().enumerate() {
            field.table = table.clone();
            field.position = (field.reach != Reach::Staged).then_some(index + 1).or(field.position);
        }
        let Some(alias) = alias.filter(|alias| !alias.columns.is_empty() || alias.at.is_some()) else {
            return Ok(self);
        };
        let staged = self.fields.iter().any(|field| field.reach == Reach::Staged);
        refuse(&[(alias.at.is_some(), "AT in an alias"), (staged, "column names for a stage")])?;
        if alias.columns.len() > self.fields.len() {
            let message =
                format!("'{}' has {} columns, but {} names", alias.name, self.fields.len(), alias.columns.len());
            return Err(Error::compilation(COLUMN_COUNT, message).at(span_of(alias)));
        }
        for (field, column) in self.fields.iter_mut().zip(&alias.columns) {
            refuse(&[(column.data_type.is_some(), "a type in an alias")])?;
            field.name.clone_from(&column.name.value);
        }
        Ok(self)
    }
}

impl Binder<'_> {
    pub(super) fn from(&self, tables: &[ast::TableWithJoins], outer: &Scope<'_>) -> Result<Relation> {
        let mut relation = None;
        for table in tables {
            if relation.is_some()
                && let Some(right) = self.lateral(&table.relation)?
                && let Some(left) = relation.take()
            {
                relation = Some(self.joins(self.join_lateral(left, right, COMMA, outer)?, &table.joins, outer)?);
                continue;
            }
            // The joins after a comma see the tables before it.
            let mut joined = self.factor(&table.relation, outer)?;
            let regrouped = table.joins.iter().all(may_regroup);
            if let Some(left) = relation.take_if(|_| regrouped) {
                joined = self.join(left, joined, JoinType::Inner, &JoinConstraint::None, outer)?;
            }
            let joined = self.joins(joined, &table.joins, outer)?;
            relation = Some(match relation {
                Some(left) => self.join(left, joined, JoinType::Inner, &JoinConstraint::None, outer)?,
                None => joined,
            });
        }
        relation.map_or_else(|| Ok(Relation { plan: single_row()?, fields: Vec::new() }), Ok)
    }

    fn joins(&self, first: Relation, joins: &[ast::Join], outer: &Scope<'_>) -> Result<Relation> {
        joins.iter().try_fold(first, |left, join| {
            // The parser nests a run of joins without ON to the right, where a FLATTEN could not see the tables before it.
            if let Ok((JoinType::Inner, JoinConstraint::None)) = join_kind(join)
                && let TableFactor::NestedJoin { table_with_joins: run, alias: None } = &join.relation
                && run.joins.iter().all(may_regroup)
            {
                let next = ast::Join { relation: run.relation.clone(), ..join.clone() };
                return self.joins(self.joins(left, &[next], outer)?, &run.joins, outer);
            }
            if let JoinOperator::AsOf { match_condition, constraint } = &join.join_operator {
                let joined =
                    self.asof_join([left, self.factor(&join.relation, outer)?], match_condition, constraint, outer);
                return joined.map_err(|error| error.at(span_of(match_condition)));
            }
            let joined = join_kind(join).and_then(|(kind, constraint)| match self.lateral(&join.relation)? {
                Some(right) => self.join_lateral(left, right, (kind, constraint), outer),
                None => self.join(left, self.factor(&join.relation, outer)?, kind, constraint, outer),
            });
            joined.map_err(|error| error.at(span_of(&join.relation)))
        })
    }

    fn factor(&self, factor: &TableFactor, outer: &Scope<'_>) -> Result<Relation> {
        if let Some(right) = self.lateral(factor)? {
            return self.join_lateral(Relation { plan: single_row()?, fields: Vec::new() }, right, COMMA, outer);
        }
        let refused = |feature: &str| Err(Error::unsupported(feature));
        let relation = match factor {
            TableFactor::Table { with_hints, index_hints, partitions, with_ordinality, json_path, .. }
                if with_hints.len() + index_hints.len() + partitions.len() > 0
                    || *with_ordinality
                    || json_path.is_some() =>
            {
                refused("table hints")
            }
            TableFactor::Table { alias, version: None, .. } if let Some(stage) = directory_source(factor)? => {
                self.supplied("directory", self.context.sources.directory(&stage)?)?.named(alias.as_ref(), &[])
            }
            TableFactor::Table { name, alias, args, version, .. } => match (staged_source(factor)?, args) {
                (Some(_), _) if version.is_some() => refused("time travel on a stage"),
                (Some(source), _) => self.stage(&source)?.named(alias.as_ref(), &[]),
                (None, Some(_)) => refused(&format!("table function {name}")),
                (None, None) => self.table(name, version.as_ref(), alias.as_ref(), outer),
            },
            TableFactor::Derived { lateral: false, subquery, alias, .. } => {
                self.query(subquery, outer)?.named(alias.as_ref(), &[])
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.from(std::slice::from_ref(table_with_joins), outer)
            }
            TableFactor::NestedJoin { .. } => refused("an alias for a join"),
            TableFactor::Derived { .. } => refused("SAMPLE with LATERAL"),
            TableFactor::TableFunction { expr: ast::Expr::Function(call), alias } => {
                self.table_function(call)?.named(alias.as_ref(), &[])
            }
            TableFactor::Function { name, .. } => refused(&format!("table function {name}")),
            TableFactor::Pivot { table, aggregate_functions, value_column, value_source, default_on_null, alias } => {
                let pivot = Pivot {
                    calls: aggregate_functions,
                    keys: value_column,
                    values: value_source,
                    default: default_on_null.as_ref(),
                };
                self.pivot(self.factor(table, outer)?, &pivot, outer).and_then(|rows| rows.named(alias.as_ref(), &[]))
            }
            TableFactor::Unpivot {
                table,
                value: ast::Expr::Identifier(value),
                name,
                columns,
                null_inclusion,
                alias,
            } => {
                let keeps_nulls = *null_inclusion == Some(ast::NullInclusion::IncludeNulls);
                let rows = self.unpivot(self.factor(table, outer)?, [name, value], columns, keeps_nulls);
                rows.and_then(|rows| rows.named(alias.as_ref(), &[]))
            }
            TableFactor::MatchRecognize { .. } => refused("MATCH_RECOGNIZE"),
            _ => refused(&factor.to_string()),
        };
        let sample = match factor {
            TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } => sample.as_ref(),
            _ => None,
        };
        relation.and_then(|rows| self.sample(rows, sample)).map_err(|error| error.at(span_of(factor)))
    }

    /// A plan that reads `source`, and its columns.
    pub(super) fn scan(
        &self,
        name: &str,
        source: Arc<dyn TableProvider>,
        bytes: u64,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        self.input_bytes.set(self.input_bytes.get() + bytes);
        let scan = LogicalPlanBuilder::scan(TableReference::bare(self.unique(name)), provider_as_source(source), None);
        let plan = scan.and_then(LogicalPlanBuilder::build).explained()?;
        let columns = plan.schema().columns().into_iter().map(Expr::Column).collect();
        Ok((plan, columns))
    }

    fn join(
        &self,
        left: Relation,
        right: Relation,
        kind: JoinType,
        constraint: &JoinConstraint,
        outer: &Scope<'_>,
    ) -> Result<Relation> {
        check_aliases(&left.fields, &right.fields)?;
        let fields = [left.fields.as_slice(), &right.fields].concat();
        let condition = match constraint {
            JoinConstraint::None => lit(true),
            JoinConstraint::On(condition) => self.condition(condition, &outer.inner(&fields))?.expr,
            JoinConstraint::Using(names) => {
                let names = names.iter().map(|name| Ok(name_parts(name)?.join("."))).collect::<Result<Vec<_>>>()?;
                return self.join_using(left, right, kind, &names);
            }
            JoinConstraint::Natural => {
                let names = |side: &Relation| {
                    let ordinary = side.fields.iter().filter(|field| field.reach == Reach::Ordinary);
                    ordinary.map(|field| field.name.clone()).collect::<Vec<_>>()
                };
                let (mut shared, on_right) = (names(&left), names(&right));
                shared.retain(|name| on_right.contains(name));
                return self.join_using(left, right, kind, &shared);
            }
        };
        Ok(Relation { plan: join_plans(left.plan, right.plan, kind, condition)?, fields })
    }

    /// A join on columns of the same name. Each pair becomes one column, and these come first.
    fn join_using(
        &self,
        mut left: Relation,
        mut right: Relation,
        kind: JoinType,
        names: &[String],
    ) -> Result<Relation> {
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for name in names {
            let (left, right) = (take_for_join(&mut left.fields, name)?, take_for_join(&mut right.fields, name)?);
            let [left_key, right_key] = self.caster.comparable_pair(left.clone(), right.clone())?;
            conditions.push(left_key.eq(right_key));
            let value = match kind {
                JoinType::Full => first_not_null(&self.caster, vec![left, right])?,
                JoinType::Right => right,
                _ => left,
            };
            merged.push((self.field(name, &value), value.expr));
        }
        let plan =
            join_plans(left.plan, right.plan, kind, conditions.into_iter().reduce(Expr::and).unwrap_or(lit(true)))?;
        let kept = left.fields.into_iter().chain(right.fields).map(|field| (field.value().expr, field));
        let merged = merged.into_iter().map(|(field, expr)| (expr.alias(&field.column.name), field));
        let (exprs, fields): (Vec<_>, _) = merged.chain(kept).unzip();
        Ok(Relation { plan: build(plan, |plan| plan.project(exprs))?, fields })
    }
}

/// Fails if a table on the right has the name of one on the left.
pub(super) fn check_aliases(left: &[Field], right: &[Field]) -> Result<()> {
    let mut tables = right.iter().map(|field| &field.table).filter(|table| !table.is_empty()).collect::<Vec<_>>();
    tables.dedup();
    let clash = left.iter().find(|field| tables.contains(&&field.table));
    clash.map_or(Ok(()), |field| Err(duplicate_alias(field.table.last().map_or("", String::as_str))))
}

fn join_kind(join: &ast::Join) -> Result<(JoinType, &JoinConstraint)> {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    match &join.join_operator {
        Join(constraint) | Inner(constraint) | CrossJoin(constraint) => Ok((JoinType::Inner, constraint)),
        Left(constraint) | LeftOuter(constraint) => Ok((JoinType::Left, constraint)),
        Right(constraint) | RightOuter(constraint) => Ok((JoinType::Right, constraint)),
        FullOuter(constraint) => Ok((JoinType::Full, constraint)),

        _ => Err(Error::unsupported(join.to_string().trim())),
    }
}

/// Whether it gives the same rows when a cross join before it comes first.
fn may_regroup(join: &ast::Join) -> bool {
    matches!(join_kind(join), Ok((JoinType::Inner | JoinType::Left, JoinConstraint::On(_) | JoinConstraint::None)))
}

pub(super) fn join_plans(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    condition: Expr,
) -> Result<LogicalPlan> {
    build(left, |left| {
        if kind == JoinType::Inner && condition == lit(true) {
            left.cross_join(right)
        } else {
            left.join_on(right, kind, [condition])
        }
    })
}

/// The value of the column `name`, which from now on needs its table's name.
fn take_for_join(fields: &mut [Field], name: &str) -> Result<Typed> {
    let mut named = fields.iter_mut().filter(|field| field.name == name && field.is_under(&[]));
    let field = named.next().ok_or_else(|| invalid_identifier(name))?;
    field.reach = Reach::Qualified;
    named.next().map_or(Ok(field.value()), |_| Err(ambiguous(name)))
}

pub(super) fn name_parts(name: &ast::ObjectName) -> Result<Vec<String>> {
    let part = |part: &ast::ObjectNamePart| match part {
        ast::ObjectNamePart::Identifier(part) => Ok(part.value.clone()),
        ast::ObjectNamePart::Function(call) => Err(Error::unsupported(&call.name).at(byte_span(call.name.span))),
    };
    name.0.iter().map(part).collect()
}

pub(super) fn duplicate_alias(name: &str) -> Error {
    Error::compilation(Code::new(2027, "42601"), format!("duplicate alias '{name}'"))
}
