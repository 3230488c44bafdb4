//! Expressions that are worked out on a load's own threads, outside any plan.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column as PlanColumn, DFSchema};
use datafusion::error::Result as PlanResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use firn_formats::Origin;
use firn_load::{Formula, Input};
use firn_types::fleet::{packed, unpacked};
use firn_types::{Error, Result, Schema};

use crate::error::Explained;
use crate::execute::on_deep_stack;
use crate::optimize::simplified;
use crate::remote::PlanCodec;

/// An expression whose columns are named by their places in `schema`, and the places of the formula's inputs.
pub(crate) fn formula_over(expr: Expr, schema: &Schema) -> Result<(Arc<dyn Formula>, Vec<usize>)> {
    let mut places = Vec::new();
    let renumber = |part: Expr| {
        let Some(place) = part.try_as_col().and_then(|column| column.name.parse::<usize>().ok()) else {
            return Ok(Transformed::no(part));
        };
        places.push(place);
        Ok(Transformed::yes(Expr::Column(PlanColumn::new_unqualified((places.len() - 1).to_string()))))
    };
    let expr = expr.transform_up(renumber).explained()?.data;
    let inputs = places.iter().map(|place| Input::Record(Origin::Field(*place), schema.columns[*place].sql_type));
    Ok((Arc::new(Expression::new(expr, inputs.collect(), &[]).explained()?), places))
}

#[derive(Debug)]
pub(crate) struct Expression {
    inputs: Vec<Input>,
    schema: SchemaRef,
    /// The formula, and then the calls that [`Input::Drawn`] counts.
    physical: Vec<Arc<dyn PhysicalExpr>>,
    is_portable: bool,
}

impl Expression {
    /// The columns of `expr` are named by their places in `inputs`.
    pub fn new(expr: Expr, inputs: Vec<Input>, draws: &[Expr]) -> PlanResult<Expression> {
        let schema = schema_of(&inputs);
        let (plan_schema, state) = (Arc::new(DFSchema::try_from(schema.clone())?), SessionStateBuilder::new().build());
        let exprs = [std::slice::from_ref(&expr), draws].concat();
        let is_local = |part: &Expr| {
            Ok(matches!(part, Expr::ScalarFunction(call) if !firn_functions::codec::is_portable(&call.func)))
        };
        let is_portable = exprs.iter().all(|expr| expr.exists(is_local).is_ok_and(|found| !found));
        let plan = |expr| state.create_physical_expr(simplified(expr, plan_schema.clone())?, &plan_schema);
        Ok(Expression {
            physical: exprs.into_iter().map(plan).collect::<PlanResult<_>>()?,
            inputs,
            schema,
            is_portable,
        })
    }

    pub fn decode(bytes: &[u8], codec: &PlanCodec) -> Result<Arc<dyn Formula>> {
        let (inputs, exprs): (Vec<Input>, Vec<u8>) = unpacked(bytes)?;
        let physical = on_deep_stack(|| codec.decode_exprs(&exprs)).explained()?;
        Ok(Arc::new(Expression { schema: schema_of(&inputs), inputs, physical, is_portable: true }))
    }
}

fn schema_of(inputs: &[Input]) -> SchemaRef {
    let field = |(place, input): (usize, &Input)| Field::new(place.to_string(), input.sql_type().arrow_type(), true);
    Arc::new(ArrowSchema::new(inputs.iter().enumerate().map(field).collect::<Vec<_>>()))
}

fn evaluate(expr: &dyn PhysicalExpr, schema: SchemaRef, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(schema, inputs, &options).explained()?;
    expr.evaluate(&batch).and_then(|values| values.into_array(rows)).explained()
}

impl Formula for Expression {
    fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        evaluate(&*self.physical[0], self.schema.clone(), inputs, rows)
    }

    fn draw(&self, call: usize, rows: usize) -> Result<ArrayRef> {
        let call = self.physical.get(call + 1).ok_or_else(|| Error::internal("a formula lacks a call"))?;
        evaluate(&**call, schema_of(&[]), Vec::new(), rows)
    }

    fn encoded(&self) -> Option<Vec<u8>> {
        let encode = || {
            // What nests deeper than the encoding allows fails only on its way back.
            let codec = PlanCodec::default();
            codec.encode_exprs(&self.physical, &self.schema).ok().filter(|bytes| codec.decode_exprs(bytes).is_ok())
        };
        packed(&(&self.inputs, self.is_portable.then(|| on_deep_stack(encode))??)).ok()
    }
}
