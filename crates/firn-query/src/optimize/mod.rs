//! The rules of DataFusion's optimiser that firn uses. Each that gave a wrong answer is wrapped or left out, and has a
//! case in crates/firn/tests/cases/answers.toml. A rule that a new release adds is not used until it is listed here.

mod constants;
mod dependencies;
mod filters;
mod simplify;
mod times;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

pub(crate) use self::constants::{Veil, hide_constants};
use self::dependencies::ForgetDependencies;
pub(crate) use self::simplify::{branches, simplified};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewritten = PlanResult<Transformed<LogicalPlan>>;
type Wrapper = fn(&dyn OptimizerRule, LogicalPlan, &dyn OptimizerConfig) -> Rewritten;

/// Without these a plan cannot run at all.
const NEEDED: [&str; 3] = ["simplify_expressions", "eliminate_limit", "replace_distinct_aggregate"];

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| Optimizer::new().rules.into_iter().filter_map(vetted).collect());

pub(crate) fn rules(optimizes: bool) -> Vec<Rule> {
    let forget =
        |rule: &Rule| dependencies::READERS.contains(&rule.name()).then(|| Arc::new(ForgetDependencies) as Rule);
    let used = RULES.iter().filter(|rule| optimizes || NEEDED.contains(&rule.name()));
    let test_times =
        |rule: &Rule| (rule.name() == "push_down_filter").then(|| Arc::new(times::TestStoredTimes) as Rule);
    used.flat_map(|rule| forget(rule).into_iter().chain([rule.clone()]).chain(test_times(rule))).collect()
}

/// For the rules on physical plans.
pub(crate) fn set_options(options: &mut ConfigOptions, optimizes: bool) {
    // The check fails sound plans in which the optimiser proves that a CASE is never NULL.
    options.execution.skip_physical_aggregate_schema_check = true;
    let optimizer = &mut options.optimizer;
    // With MIN beside MAX, it skips rows that one of them needs.
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // It fails on a DISTINCT with a LIMIT above another.
    optimizer.enable_distinct_aggregation_soft_limit = false;
    if !optimizes {
        optimizer.enable_join_dynamic_filter_pushdown = false;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        optimizer.enable_topk_aggregation = false;
        optimizer.enable_window_limits = false;
        optimizer.enable_sort_pushdown = false;
        optimizer.join_reordering = false;
    }
}

fn vetted(rule: Rule) -> Option<Rule> {
    let wrapper: Wrapper = match rule.name() {
        "optimize_unions"
        | "replace_distinct_aggregate"
        | "eliminate_join"
        | "eliminate_duplicated_expr"
        | "eliminate_filter"
        | "eliminate_limit"
        | "propagate_empty_relation"
        | "eliminate_outer_join"
        | "push_down_limit"
        | "single_distinct_aggregation_to_group_by"
        | "common_sub_expression_eliminate"
        | "optimize_projections" => return Some(rule),
        "simplify_expressions" => |_, step, _| simplify::step(step),
        "push_down_filter" => filters::push_down,
        "extract_equijoin_predicate" => extract_keys,
        "eliminate_cross_join" => order_joins,
        _ => return None,
    };
    Some(Arc::new(Wrapped { rule, wrapper }))
}

/// A join has one rule about NULL for all its keys, so `=` must not become a key beside IS NOT DISTINCT FROM.
fn extract_keys(rule: &dyn OptimizerRule, step: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    if matches_nulls(&step).is_some() { Ok(Transformed::no(step)) } else { rule.rewrite(step, config) }
}

/// It would give a whole run of inner joins the rule about NULL that the topmost has. It also drops a key for which its
/// new order has no place, such as one with a side that has become a constant, or that spans two tables.
fn order_joins(rule: &dyn OptimizerRule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let is_mixed = plan.exists(|step| Ok(matches_nulls(step) == Some(JoinType::Inner)))?;
    if is_mixed {
        return Ok(Transformed::no(plan));
    }
    let ordered = rule.rewrite(plan.clone(), config)?;
    let kept = join_keys(&ordered.data)?;
    let is_whole =
        join_keys(&plan)?.into_iter().all(|(a, b)| kept.contains(&(a.clone(), b.clone())) || kept.contains(&(b, a)));
    Ok(if is_whole { ordered } else { Transformed::no(plan) })
}

fn join_keys(plan: &LogicalPlan) -> PlanResult<HashSet<(Expr, Expr)>> {
    let mut keys = HashSet::new();
    plan.apply_with_subqueries(|step| {
        if let LogicalPlan::Join(join) = step {
            keys.extend(join.on.iter().cloned());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(keys)
}

fn matches_nulls(step: &LogicalPlan) -> Option<JoinType> {
    let LogicalPlan::Join(join) = step else { return None };
    (join.null_equality == NullEquality::NullEqualsNull).then_some(join.join_type)
}

#[derive(Debug)]
struct Wrapped {
    rule: Rule,
    wrapper: Wrapper,
}

impl OptimizerRule for Wrapped {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        (self.wrapper)(&*self.rule, plan, config)
    }
}
