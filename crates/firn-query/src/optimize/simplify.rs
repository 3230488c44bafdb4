//! Simplifies expressions. DataFusion merges IN lists as if no value were NULL, and turns a CASE into AND and OR, which
//! work out branches that are not taken. So it sees only the parts that have none of the three.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::Rewritten;

pub(super) fn step(step: LogicalPlan) -> Rewritten {
    let schema = match &step {
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
        }
        _ => merge_schema(&step.inputs()),
    };
    let (simplifier, names) = (Simplifier::new(Arc::new(schema)), NamePreserver::new(&step));
    step.map_expressions(|expr| {
        if expr.try_as_col().is_some() {
            return Ok(Transformed::no(expr));
        }
        let simple = names.save(&expr).restore(simplifier.simplify(expr.clone())?);
        Ok(Transformed::new_transformed(simple.clone(), simple != expr))
    })
}

/// For an expression that is in no plan.
pub(crate) fn simplified(expr: Expr, schema: DFSchemaRef) -> PlanResult<Expr> {
    let simplifier = Simplifier::new(schema.clone());
    simplifier.simplify(simplifier.plain.coerce(expr, &schema)?)
}

struct Simplifier {
    context: SimplifyContext,
    plain: ExprSimplifier,
}

impl Simplifier {
    fn new(schema: DFSchemaRef) -> Simplifier {
        let context = SimplifyContext::builder().with_schema(schema).build();
        Simplifier { plain: ExprSimplifier::new(context.clone()).with_canonicalize(false), context }
    }

    fn simplify(&self, expr: Expr) -> PlanResult<Expr> {
        if matches!(expr, Expr::Column(_) | Expr::Literal(..)) {
            return Ok(expr);
        }
        if !matches!(expr, Expr::Alias(_)) && !branches(&expr) {
            return self.plain.simplify(expr);
        }
        let expr = expr.map_children(|child| self.simplify(child).map(Transformed::yes))?.data;
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                Ok(connect(*left, op, *right))
            }
            Expr::Not(inner) => self.negate(*inner),
            Expr::Case(case) if case.expr.is_none() => self.choose(case),
            // COALESCE exists only to be rewritten.
            Expr::ScalarFunction(call) if call.func.short_circuits() => {
                match call.func.simplify(call.args, &self.context)? {
                    ExprSimplifyResult::Simplified(simple) => self.simplify(simple),
                    ExprSimplifyResult::Original(arguments) => Ok(call.func.call(arguments)),
                }
            }
            expr if matches!(expr, Expr::Alias(_)) || branches(&expr) => Ok(expr),
            expr => self.plain.simplify(expr),
        }
    }

    /// Moves NOT inwards, so that the parts can become keys and filters of scans.
    fn negate(&self, expr: Expr) -> PlanResult<Expr> {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let opposite = if op == Operator::And { Operator::Or } else { Operator::And };
                Ok(connect(self.negate(*left)?, opposite, self.negate(*right)?))
            }
            expr if branches(&expr) => Ok(!expr),
            expr => self.plain.simplify(!expr),
        }
    }

    /// Drops the branches that no row can take.
    fn choose(&self, mut case: Case) -> PlanResult<Expr> {
        let data_type = Expr::Case(case.clone()).get_type(self.context.schema())?;
        case.when_then_expr.retain(|(condition, _)| condition.as_literal().is_none() || truth(condition) == Some(true));
        if let Some(place) = case.when_then_expr.iter().position(|(condition, _)| truth(condition) == Some(true)) {
            case.else_expr = case.when_then_expr.drain(place..).next().map(|(_, value)| value);
        }
        Ok(match (case.when_then_expr.is_empty(), case.else_expr.take()) {
            (true, Some(value)) => *value,
            (true, None) => lit(ScalarValue::try_from(data_type)?),
            (false, else_expr) => Expr::Case(Case { else_expr, ..case }),
        })
    }
}

pub(crate) fn branches(expr: &Expr) -> bool {
    expr.exists(|part| Ok(part.short_circuits())).unwrap_or(true)
}

fn truth(expr: &Expr) -> Option<bool> {
    if let Expr::Literal(ScalarValue::Boolean(value), _) = expr { *value } else { None }
}

fn connect(left: Expr, operator: Operator, right: Expr) -> Expr {
    let decisive = operator == Operator::Or;
    match (truth(&left), truth(&right)) {
        (Some(known), _) => {
            if known == decisive {
                left
            } else {
                right
            }
        }
        (_, Some(known)) => {
            if known == decisive {
                right
            } else {
                left
            }
        }
        _ if left.as_literal().is_some() && right.as_literal().is_some() => left,
        _ if decisive => factored(left, right),
        _ => binary_expr(left, operator, right),
    }
}

/// `(a AND b) OR (a AND c)` is `a AND (b OR c)`, in which `a` may be the key of a join.
fn factored(left: Expr, right: Expr) -> Expr {
    let (lefts, rights) = (split_conjunction(&left), split_conjunction(&right));
    let is_plain = |condition: &&Expr| !condition.is_volatile() && !crate::functions::variant::may_fail(condition);
    let common: Vec<&Expr> = lefts.iter().copied().filter(|part| rights.contains(part)).filter(is_plain).collect();
    let rest = |parts: &[&Expr]| conjunction(parts.iter().filter(|part| !common.contains(part)).copied().cloned());
    let Some(shared) = conjunction(common.iter().copied().cloned()) else { return left.or(right) };
    match rest(&lefts).zip(rest(&rights)) {
        Some((left, right)) => shared.and(left.or(right)),
        None => shared,
    }
}
