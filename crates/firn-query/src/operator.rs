//! firn's own steps with one input, without the ceremony that DataFusion asks of each.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchemaRef, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::{Distribution, EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements, Partitioning,
    PlanProperties,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

pub(crate) type Step = Arc<dyn ExecutionPlan>;

pub(crate) trait Operator: Any + Send + Sync {
    fn name(&self) -> &'static str;

    /// What EXPLAIN shows after the name.
    fn details(&self) -> String {
        String::new()
    }

    /// The input's, unless it changes the rows.
    fn properties(&self, input: &Step) -> Arc<PlanProperties> {
        input.properties().clone()
    }

    fn statistics(&self) -> Option<Statistics> {
        None
    }

    /// Whether the input's statistics are good estimates for it.
    fn keeps_rows(&self) -> bool {
        false
    }

    /// Whether the bounds that a join or a sort with LIMIT learns as it runs may go through it, to the scans.
    fn passes_bounds(&self) -> bool {
        false
    }

    /// Whether it only hands its input on, so that columns which nothing reads may be left out below it.
    fn ignores_columns(&self) -> bool {
        false
    }

    /// Whether it has rows that its input lacks, and so perhaps NULLs where that has none.
    fn adds_rows(&self) -> bool {
        false
    }

    fn needs_one_partition(&self) -> bool {
        false
    }

    fn needed_order(&self) -> Option<LexOrdering> {
        None
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream>;
}

/// Of rows in no known order.
pub(crate) fn unordered(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let (columns, partitions) = (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(partitions));
    Arc::new(PlanProperties::new(columns, partitions, EmissionType::Incremental, Boundedness::Bounded))
}

pub(crate) fn all_nullable(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| Field::clone(field).with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The same rows, of which there may be some without any column, under other names.
pub(crate) fn relabelled(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let (_, columns, rows) = batch.into_parts();
    RecordBatch::try_new_with_options(schema.clone(), columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
}

pub(crate) fn partitions(step: &Step) -> usize {
    step.output_partitioning().partition_count()
}

pub(crate) struct OperatorExec {
    operator: Arc<dyn Operator>,
    input: Step,
    properties: Arc<PlanProperties>,
}

impl OperatorExec {
    pub fn over(input: Step, operator: Arc<dyn Operator>) -> Step {
        Arc::new(OperatorExec { properties: operator.properties(&input), operator, input })
    }

    pub fn of<T: Operator>(step: &dyn ExecutionPlan) -> Option<&T> {
        (&*step.downcast_ref::<OperatorExec>()?.operator as &dyn Any).downcast_ref()
    }
}

/// An operator may hold credentials, which are never shown.
impl fmt::Debug for dyn Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name(), self.details())
    }
}

impl fmt::Debug for OperatorExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt(f)
    }
}

impl DisplayAs for OperatorExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for OperatorExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Step> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let is_single = self.operator.needs_one_partition();
        let needed = if is_single { Distribution::SinglePartition } else { Distribution::UnspecifiedDistribution };
        InputDistributionRequirements::new(vec![needed])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.operator.needed_order().map(OrderingRequirements::from)]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![if self.operator.keeps_rows() { ChildStats::At(partition) } else { ChildStats::Skip }]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], args: &StatisticsArgs) -> PlanResult<Arc<Statistics>> {
        if let Some(input) = inputs.first().filter(|_| self.operator.keeps_rows()) {
            return Ok(Arc::new(Statistics::clone(input).to_inexact()));
        }
        let known = self.operator.statistics().filter(|_| args.partition().is_none());
        Ok(Arc::new(known.unwrap_or_else(|| Statistics::new_unknown(&self.schema()))))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn gather_filters_for_pushdown(
        &self,
        phase: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> PlanResult<FilterDescription> {
        if phase == FilterPushdownPhase::Post && self.operator.passes_bounds() {
            return FilterDescription::from_children(filters, &self.children());
        }
        Ok(FilterDescription::all_unsupported(&filters, &self.children()))
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Step>) -> PlanResult<Step> {
        Ok(OperatorExec::over(children.remove(0), self.operator.clone()))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        self.operator.execute(&self.input, partition, task)
    }
}

/// An operator in a logical plan. The optimiser moves nothing through it.
#[derive(Debug)]
pub(crate) struct Opaque {
    pub operator: Arc<dyn Operator>,
    pub input: Option<LogicalPlan>,
    pub schema: DFSchemaRef,
}

impl Opaque {
    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Opaque> {
        if let LogicalPlan::Extension(extension) = plan { extension.node.as_any().downcast_ref() } else { None }
    }
}

impl PartialEq for Opaque {
    fn eq(&self, other: &Opaque) -> bool {
        Arc::ptr_eq(&self.operator, &other.operator) && self.input == other.input
    }
}

impl Eq for Opaque {}

impl PartialOrd for Opaque {
    fn partial_cmp(&self, other: &Opaque) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for Opaque {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.input.hash(state);
    }
}

impl UserDefinedLogicalNodeCore for Opaque {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.input.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn necessary_children_exprs(&self, read: &[usize]) -> Option<Vec<Vec<usize>>> {
        if self.operator.ignores_columns() {
            return Some(vec![read.to_vec()]);
        }
        Some(self.input.iter().map(|input| (0..input.schema().fields().len()).collect()).collect())
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.operator.name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> PlanResult<Opaque> {
        let input = inputs.pop();
        let schema =
            input.as_ref().filter(|_| !self.operator.adds_rows()).map_or(&self.schema, LogicalPlan::schema).clone();
        Ok(Opaque { operator: self.operator.clone(), input, schema })
    }
}

pub(crate) struct OpaquePlanner;

#[async_trait]
impl ExtensionPlanner for OpaquePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Step],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> PlanResult<Option<Step>> {
        let input = || inputs.first().cloned().unwrap_or_else(|| Arc::new(EmptyExec::new(Arc::new(Schema::empty()))));
        Ok(node.as_any().downcast_ref::<Opaque>().map(|opaque| OperatorExec::over(input(), opaque.operator.clone())))
    }
}
