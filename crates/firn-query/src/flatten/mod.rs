//! FLATTEN as a step of a plan: a row for each element or member of a value, beside the columns of the value's row.
//!
//! DataFusion's own unnest would first build all the rows of a batch, with a copy of the document in each. Here
//! `expand` yields them a bounded batch at a time, `exec` runs that, and `hoist` keeps documents from being repeated.

mod exec;
mod expand;
mod hoist;

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
pub(crate) use exec::{FlattenExec, FlattenPlanner, SentFlatten};
use firn_types::SqlType;
pub(crate) use hoist::hoist;

use crate::typing::TEXT;

pub(crate) const COLUMNS: [(&str, SqlType); 6] = [
    ("SEQ", SqlType::Integer),
    ("KEY", TEXT),
    ("PATH", TEXT),
    ("INDEX", SqlType::Integer),
    ("VALUE", SqlType::Variant),
    ("THIS", SqlType::Variant),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Options {
    /// What every PATH starts with.
    pub path: String,
    pub outer: bool,
    pub recursive: bool,
    pub opens_objects: bool,
    pub opens_arrays: bool,
}

impl Options {
    /// A row for each element of an array.
    pub fn elements() -> Options {
        Options { path: String::new(), outer: false, recursive: false, opens_objects: false, opens_arrays: true }
    }
}

/// Its columns are those of `input` but `source`, and then [`COLUMNS`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Flatten {
    input: LogicalPlan,
    source: Column,
    /// The names that [`COLUMNS`] have in the plan.
    names: [String; 6],
    options: Options,
    schema: DFSchemaRef,
}

impl Flatten {
    pub fn new(input: LogicalPlan, source: Column, names: [String; 6], options: Options) -> PlanResult<Flatten> {
        let kept = input.schema().iter().filter(|(_, field)| *field.name() != source.name);
        let kept = kept.map(|(table, field)| (table.cloned(), Field::clone(field).with_nullable(true).into()));
        let added = names.iter().zip(COLUMNS);
        let added = added.map(|(name, (_, sql_type))| (None, Field::new(name, sql_type.arrow_type(), true).into()));
        let schema = Arc::new(DFSchema::new_with_metadata(kept.chain(added).collect(), Default::default())?);
        Ok(Flatten { input, source, names, options, schema })
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }

    pub fn over(&self, input: LogicalPlan) -> PlanResult<Flatten> {
        Flatten::new(input, self.source.clone(), self.names.clone(), self.options.clone())
    }

    /// The column PATH, which no two rows of one document share.
    pub fn path(&self) -> Column {
        Column::new_unqualified(&self.names[2])
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Flatten> {
        if let LogicalPlan::Extension(extension) = plan { extension.node.as_any().downcast_ref() } else { None }
    }
}

impl PartialOrd for Flatten {
    fn partial_cmp(&self, other: &Flatten) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Flatten {
    fn name(&self) -> &str {
        "Flatten"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![Expr::Column(self.source.clone())]
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.names.iter().cloned().collect()
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let source = self.input.schema().maybe_index_of_column(&self.source)?;
        let kept = outputs.iter().filter(|&&index| index < self.schema.fields().len() - COLUMNS.len());
        Some(vec![kept.map(|&index| index + usize::from(index >= source)).collect()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Flatten: {}", self.source)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> PlanResult<Flatten> {
        self.over(inputs.remove(0))
    }
}

/// The columns that `plan` reads anywhere, or gives. Their names are unique in the statement.
pub(crate) fn used_columns(plan: &LogicalPlan) -> HashSet<String> {
    let mut used: HashSet<String> = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
    let _ = plan.apply_with_subqueries(|step| {
        step.apply_expressions(|expr| {
            used.extend(expr.column_refs().into_iter().map(|column| column.name.clone()));
            Ok(TreeNodeRecursion::Continue)
        })
    });
    used
}

/// Whether it uses the SEQ of a FLATTEN, whose numbers depend on how the rows are dealt to threads.
pub(crate) fn reads_sequence(plan: &LogicalPlan) -> bool {
    let used = std::cell::LazyCell::new(|| used_columns(plan));
    plan.exists(|step| Ok(Flatten::of(step).is_some_and(|flatten| used.contains(&flatten.names[0])))).unwrap_or(true)
}
