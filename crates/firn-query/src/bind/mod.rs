//! Turns a syntax tree into a logical plan: resolves names and gives every expression its type.
//!
//! DataFusion has a planner of its own for this, but it follows PostgreSQL, needs distinct column names, and passes
//! over clauses that it does not know. Here every column of a plan has a name that is unique in the statement, the
//! names that users see live in a [`Scope`], and whatever is not understood is refused.
//!
//! Read from the top: `query` (WITH, set operators, LIMIT), `select`, then `from` and `values` for its input, and
//! `expression`, `call` and `subquery` for the rest. `documents`, `flatten` and `distinct` add semi-structured values.
//! The other files are each named after the clause that they bind, and all but `recursion` make it of plain steps.

mod asof;
mod branches;
mod call;
mod changes;
pub(crate) mod deltas;
mod distinct;
mod documents;
mod draws;
mod expression;
mod file_table;
mod flatten;
mod following;
mod from;
mod grouping;
mod grouping_sets;
mod hierarchy;
mod interval;
mod lambda;
mod lateral;
mod names;
mod narrowing;
mod pivot;
mod query;
mod recursion;
mod sample;
mod scope;
mod script_table;
mod select;
mod session_values;
mod size;
mod stage;
mod subquery;
mod table_function;
mod tables;
mod target;
mod user_function;
mod values;
mod virtual_columns;
mod wildcard;
mod window;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) use changes::check_followable;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
pub(crate) use draws::repeated_calls;
use firn_syntax::byte_span;
use firn_syntax::sqlparser::ast::{self, Spanned};
use firn_syntax::walk::each_expression;
use firn_types::{Result, Schema, Span};
pub(crate) use following::Followed;
pub use following::Frontier;
pub use narrowing::{NameTest, Narrowing};
pub(crate) use scope::{Field, Output, Scope};
pub(crate) use size::{check_expression, check_plan, is_too_large};
pub use table_function::{Argument, TableCall};
pub(crate) use target::Fate;
pub use virtual_columns::check_virtual_columns;

use crate::Context;
use crate::error::Explained;
use crate::execute::Calls;
use crate::flatten::hoist;
use crate::plan::{Names, Plan};
use crate::scan::TableScan;
use crate::typing::{Caster, TEXT, Typed};
use crate::unnest::{Scalars, unnest};

/// The highest `$n`.
const MAX_POSITION: usize = 100_000;

/// Rows, and the names by which a query can reach their columns. The plan's columns are the fields', in order.
#[derive(Clone)]
pub(crate) struct Relation {
    pub plan: LogicalPlan,
    pub fields: Vec<Field>,
}

/// A full name, and the owner whose rights found it. Others must ask for themselves.
type TableKey = (Option<crate::Owner>, Vec<String>);

/// Binds one statement.
pub(crate) struct Binder<'a> {
    pub context: &'a Context<'a>,
    pub caster: Caster,
    /// Every `$n` in the statement.
    positions: RefCell<BTreeSet<usize>>,
    /// The databases and schemas of the views and functions that are being bound, the innermost last.
    views: RefCell<Vec<(String, String)>>,
    sequences: RefCell<HashMap<Vec<String>, Arc<dyn firn_load::Counter>>>,
    /// One snapshot for each table, however often it is read.
    tables: RefCell<HashMap<TableKey, Arc<TableScan>>>,
    input_bytes: Cell<u64>,
    /// Of the table that is bound next.
    narrowing: Cell<Narrowing>,
    pub names: Names,
    /// While a query is bound whose changes are wanted.
    followed: RefCell<Option<Followed>>,
    /// The way back to the session, once a function needs it.
    calls: OnceCell<Arc<Calls>>,
    /// A formula runs on a load's threads, which have no such way, so its calls are made at once.
    binds_formulas: bool,
    /// The expression is kept with a table, and bound again by sessions in any schema.
    is_stored: bool,
}

impl<'a> Binder<'a> {
    pub fn new(context: &'a Context<'a>, query: Option<&ast::Query>) -> Binder<'a> {
        let binder = Binder {
            context,
            caster: Caster::new(context.environment()),
            positions: RefCell::default(),
            views: RefCell::default(),
            sequences: RefCell::default(),
            tables: RefCell::default(),
            input_bytes: Cell::new(0),
            narrowing: Cell::default(),
            names: Names::default(),
            followed: RefCell::default(),
            calls: OnceCell::new(),
            binds_formulas: false,
            is_stored: false,
        };
        query.into_iter().for_each(|query| binder.note_positions(query));
        binder
    }

    pub fn for_formulas(context: &'a Context<'a>, query: Option<&ast::Query>) -> Binder<'a> {
        Binder { binds_formulas: true, ..Binder::new(context, query) }
    }

    pub fn of_stored(self) -> Binder<'a> {
        Binder { is_stored: true, ..self }
    }

    pub fn note_positions(&self, node: &impl ast::Visit) {
        each_expression(node, |expr| {
            self.positions.borrow_mut().extend(identifier_parts(expr).and_then(<[_]>::last).and_then(position));
        });
    }

    /// The plan for a statement's result. A column of untyped NULLs becomes text.
    pub fn finish(&self, relation: Relation) -> Result<Plan> {
        let sql_type = |field: &Field| field.sql_type.unwrap_or(TEXT);
        let columns = Schema::of(relation.fields.iter().map(|field| (field.name.clone(), sql_type(field))));
        let types = relation.fields.iter().map(|field| Some(sql_type(field))).collect::<Vec<_>>();
        let logical = self.lowered(self.cast_columns(relation, &types)?.plan)?;
        let mut tables: Vec<_> =
            self.tables.borrow().iter().map(|((_, name), scan)| (name.join("."), scan.clone())).collect();
        tables.sort_by(|(a, _), (b, _)| a.cmp(b));
        let (names, calls) = (self.names.clone(), self.calls.get().cloned());
        Ok(Plan { logical, columns, input_bytes: self.input_bytes.get(), tables, names, calls, shared: None })
    }

    /// The plan as the optimiser gets it.
    fn lowered(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = unnest(plan, &self.names, Scalars::Kept).and_then(|plan| hoist(plan, || self.unique("path")));
        plan.and_then(crate::scan::read_paths_in_scans).explained()
    }

    fn unique(&self, hint: &str) -> String {
        self.names.column(hint).name
    }

    /// A new column that holds `value`, and that users know as `name`.
    fn field(&self, name: &str, value: &Typed) -> Field {
        Field::new(name, Column::new_unqualified(self.unique(name)), value)
    }

    /// A relation of new columns, calculated from those of `input`.
    pub fn project(&self, input: LogicalPlan, values: impl IntoIterator<Item = (String, Typed)>) -> Result<Relation> {
        let define = |(name, value): (String, Typed)| {
            let field = self.field(&name, &value);
            (value.expr.alias(&field.column.name), field)
        };
        let (exprs, fields): (Vec<_>, _) = values.into_iter().map(define).unzip();
        Ok(Relation { plan: build(input, |plan| plan.project(exprs))?, fields })
    }

    /// Adds `key` as a last column of text, and sorts by it.
    pub fn sorted_by_text(&self, relation: Relation, key: &ast::Expr) -> Result<Relation> {
        let key = self.caster.cast(self.expression(key, &Scope::default().inner(&relation.fields))?, TEXT)?;
        let values = relation.fields.iter().map(|field| (field.name.clone(), field.value()));
        let Relation { plan, fields } = self.project(relation.plan, values.chain([(String::new(), key)]))?;
        let order = fields.last().map(|key| key.value().expr.sort(true, false));
        Ok(Relation { plan: build(plan, |plan| plan.sort(order))?, fields })
    }

    fn cast_columns(&self, relation: Relation, types: &[Option<firn_types::SqlType>]) -> Result<Relation> {
        if relation.fields.iter().map(|field| &field.sql_type).eq(types) {
            return Ok(relation);
        }
        let values = relation.fields.iter().zip(types).map(|(field, sql_type)| {
            let value = sql_type.map_or_else(|| Ok(field.value()), |to| self.caster.cast(field.value(), to))?;
            Ok((field.name.clone(), value))
        });
        self.project(relation.plan, values.collect::<Result<Vec<_>>>()?)
    }
}

/// Adds a step to a plan.
pub(crate) fn build(
    plan: LogicalPlan,
    step: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
) -> Result<LogicalPlan> {
    step(LogicalPlanBuilder::from(plan)).and_then(LogicalPlanBuilder::build).explained()
}

/// Adds columns to a plan, and keeps those that it has.
fn extend(plan: LogicalPlan, added: Vec<Expr>) -> Result<LogicalPlan> {
    let kept = plan.schema().columns().into_iter().map(Expr::Column);
    if added.is_empty() { Ok(plan) } else { build(plan, |plan| plan.project(kept.chain(added))) }
}

/// One row with no columns: the input of a SELECT that has no FROM.
pub(crate) fn single_row() -> Result<LogicalPlan> {
    LogicalPlanBuilder::empty(true).build().explained()
}

fn span_of(node: &impl Spanned) -> Option<Span> {
    byte_span(node.span())
}

fn identifier_parts(expr: &ast::Expr) -> Option<&[ast::Ident]> {
    match expr {
        ast::Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        ast::Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

/// The `n` of `$n`.
fn position(name: &ast::Ident) -> Option<usize> {
    let position = name.value.strip_prefix('$').filter(|_| name.quote_style.is_none())?.parse().ok()?;
    (1..=MAX_POSITION).contains(&position).then_some(position)
}
