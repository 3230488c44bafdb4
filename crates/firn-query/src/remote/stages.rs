//! Physical plans that stay right when Ballista runs each partition of a stage in another process.

use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::prelude::SessionConfig;
use firn_types::Result;
use firn_types::fleet::Fleet;

use super::PlanCodec;
use crate::error::Explained;
use crate::execute::{self, Attempt, Settings};
use crate::flatten::reads_sequence;
use crate::operator::{Opaque, Operator, OperatorExec, Step, partitions};
use crate::plan::Plan;
use crate::scan::{FileScan, Share, Sharing, TableScan};
use crate::secure::Barrier;
use crate::shared::is_repeatable;
use crate::unnest::{Scalars, unnest};

/// The side of a join that is expected to be smaller than this goes whole to every task.
const BROADCAST_BYTES: usize = 8 << 20;
/// Ballista's threads have ordinary stacks.
const MOST_DEPTH: usize = 200;

/// What [`Fleet::execute`] takes.
pub struct WorkerPlan {
    pub physical: Step,
    pub config: SessionConfig,
    /// Whether a task that runs again gives the same rows. If not, the loss of a worker restarts the whole plan.
    pub is_repeatable: bool,
}

impl WorkerPlan {
    /// Under this size Ballista may change how a join is done. Only [`Broadcast`] claims it.
    pub const BROADCAST_CLAIM: usize = 2;
}

pub(super) struct Planner {
    pub fleet: Arc<dyn Fleet>,
    /// Optimised.
    pub logical: LogicalPlan,
    state: SessionState,
}

impl Planner {
    /// `None` if there are no workers for it.
    pub fn new(settings: &Settings, plan: &Plan, attempt: Attempt) -> Result<Option<Planner>> {
        let Some(fleet) = settings.progress.fleet(plan.input_bytes) else { return Ok(None) };
        // With fewer than two, no aggregate would be planned in two steps. More make each smaller.
        let partitions = fleet.threads().max(2) * if attempt.sorts_joins { 4 } else { 1 };
        let mut config = execute::config(settings, Attempt { partitions, ..attempt }).with_extension(Arc::new(Sharing));
        let options = &mut config.options_mut().optimizer;
        // Each of these counts on partitions that share a process.
        options.enable_round_robin_repartition = false;
        options.enable_dynamic_filter_pushdown = false;
        options.enable_join_dynamic_filter_pushdown = false;
        options.enable_topk_dynamic_filter_pushdown = false;
        options.repartition_file_scans = false;
        options.hash_join_single_partition_threshold = BROADCAST_BYTES;
        let mut rules = PhysicalOptimizer::new().rules;
        let chosen = rules.iter().position(|rule| rule.name() == "join_selection").map_or(0, |place| place + 1);
        rules.insert(chosen, Arc::new(PartitionJoins));
        let state = execute::state(settings, config)?.with_physical_optimizer_rules(rules).build();
        let logical = unnest(plan.logical.clone(), &plan.names, Scalars::Joined).and_then(|plan| state.optimize(&plan));
        Ok(logical.ok().map(|logical| Planner { fleet, logical, state }))
    }

    /// `None` if it reads too little to be worth sending, or cannot be sent. It fails if its files are out of reach.
    pub fn plan(
        &self,
        part: &LogicalPlan,
        arrange: impl FnOnce(Step) -> PlanResult<Step>,
    ) -> Result<Option<WorkerPlan>> {
        let physical = execute::physical_plan(&self.state, part).and_then(arrange);
        let mend = |step: Step| mend_join(step)?.transform_data(fence_order);
        // What cannot be planned for workers may still be planned here, or else fails there with the same words.
        let Ok(physical) = physical.and_then(|step| step.transform_up(mend).data()) else { return Ok(None) };
        let mut shares = Vec::new();
        let mut collect = |step: &Step| {
            shares.extend(OperatorExec::of::<Share>(&**step).cloned());
            Ok(TreeNodeRecursion::Continue)
        };
        physical.apply(&mut collect).explained()?;
        let bytes: u64 = shares.iter().map(|share| share.bytes).sum();
        if bytes < self.fleet.least_bytes()
            || depth(&physical) > MOST_DEPTH
            || unites_pairs(&physical)
            || !PlanCodec::default().can_send(&physical)
        {
            return Ok(None);
        }
        shares.iter().try_for_each(|share| share.check_reach(&*self.fleet))?;
        Ok(Some(WorkerPlan { physical, config: self.state.config().clone(), is_repeatable: is_repeatable(part) }))
    }
}

/// Ballista has given the rows of a join without keys several times when it was a branch of a UNION.
fn unites_pairs(plan: &Step) -> bool {
    let pairs = |step: &Step| Ok(step.is::<NestedLoopJoinExec>() || step.is::<CrossJoinExec>());
    plan.exists(|step| Ok(step.is::<UnionExec>() && step.exists(pairs)?)).unwrap_or(true)
}

fn depth(step: &Step) -> usize {
    1 + step.children().into_iter().map(depth).max().unwrap_or(0)
}

/// Whether no step of it needs the coordinator's session, counters or memory.
pub(super) fn is_portable(plan: &LogicalPlan) -> bool {
    let is_local = |step: &LogicalPlan| {
        if let LogicalPlan::TableScan(scan) = step {
            let source = source_as_provider(&scan.source)?;
            return Ok(!(source.is::<TableScan>() || source.is::<FileScan>() || source.is::<MemTable>()));
        }
        Ok((Opaque::of(step).is_some() && !Barrier::is(step)) || step.expressions().iter().any(Expr::is_volatile))
    };
    !plan.exists(is_local).unwrap_or(true) && !reads_sequence(plan)
}

/// Whether a join gives its rows without knowing which rows of its left side other partitions have matched.
fn may_broadcast(kind: JoinType) -> bool {
    matches!(kind, JoinType::Inner | JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark)
}

/// Ballista would do this itself, but too late for the steps above to learn of the new partitions.
#[derive(Debug)]
struct PartitionJoins;

impl PhysicalOptimizerRule for PartitionJoins {
    fn optimize(&self, plan: Step, _: &ConfigOptions) -> PlanResult<Step> {
        let partition = |step: Step| match step.downcast_ref::<HashJoinExec>() {
            Some(join) if *join.partition_mode() == PartitionMode::CollectLeft && !may_broadcast(*join.join_type()) => {
                join.builder().with_partition_mode(PartitionMode::Partitioned).build_exec().map(Transformed::yes)
            }
            _ => Ok(Transformed::no(step)),
        };
        plan.transform_up(partition).data()
    }

    fn name(&self) -> &str {
        "partition_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn mend_join(step: Step) -> PlanResult<Transformed<Step>> {
    let inputs = if let Some(join) = step.downcast_ref::<HashJoinExec>()
        && *join.partition_mode() == PartitionMode::CollectLeft
    {
        let mark = |input: &Step| OperatorExec::over(input.clone(), Arc::new(Broadcast(input.schema())));
        let left = match join.left().downcast_ref::<CoalescePartitionsExec>() {
            Some(all) if join.left().fetch().is_none() => Arc::new(CoalescePartitionsExec::new(mark(all.input()))),
            _ => mark(join.left()),
        };
        vec![left, join.right().clone()]
    } else if let Some(join) = step.downcast_ref::<NestedLoopJoinExec>()
        && !may_broadcast(*join.join_type())
    {
        let all = Arc::new(CoalescePartitionsExec::new(join.right().clone()));
        vec![join.left().clone(), OperatorExec::over(all, Arc::new(Fence(None)))]
    } else {
        return Ok(Transformed::no(step));
    };
    replace_children_if_necessary(step, inputs).map(Transformed::yes)
}

fn fence_order(step: Step) -> PlanResult<Transformed<Step>> {
    let order = match (step.downcast_ref::<SortExec>(), step.downcast_ref::<SortPreservingMergeExec>()) {
        (Some(sort), _) if partitions(&step) == 1 => sort.expr().clone(),
        (_, Some(merge)) => merge.expr().clone(),
        _ => return Ok(Transformed::no(step)),
    };
    let (fetch, fence) = (step.fetch(), OperatorExec::over(step, Arc::new(Fence(Some(order)))));
    Ok(Transformed::yes(if fetch.is_some() { Arc::new(GlobalLimitExec::new(fence, 0, fetch)) } else { fence }))
}

/// Ballista optimises each stage again, and no longer knows the order of its inputs. This keeps the rows below it in one
/// partition, and in their order.
pub(super) struct Fence(pub Option<LexOrdering>);

impl Operator for Fence {
    fn name(&self) -> &'static str {
        "FenceExec"
    }

    fn needs_one_partition(&self) -> bool {
        true
    }

    fn needed_order(&self) -> Option<LexOrdering> {
        self.0.clone()
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        input.execute(partition, task)
    }
}

/// The side of a join that every task reads whole. It claims to be tiny, so that Ballista leaves the join as it is.
pub(super) struct Broadcast(pub arrow::datatypes::SchemaRef);

impl Operator for Broadcast {
    fn name(&self) -> &'static str {
        "BroadcastExec"
    }

    fn statistics(&self) -> Option<Statistics> {
        let total_byte_size = Precision::Inexact(WorkerPlan::BROADCAST_CLAIM - 1);
        Some(Statistics { total_byte_size, ..Statistics::new_unknown(&self.0) })
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        input.execute(partition, task)
    }
}
