//! Has DataFusion plan and run a [`Flatten`].

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::TryStreamExt;

use super::expand::{Expansion, Layout};
use super::{COLUMNS, Flatten, Options};
use crate::error::carried;

pub(crate) struct FlattenPlanner {
    /// The columns that the optimised plan reads anywhere. Their names are unique in the statement.
    pub used: HashSet<String>,
}

#[async_trait]
impl ExtensionPlanner for FlattenPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> PlanResult<Option<Arc<dyn ExecutionPlan>>> {
        let Some(flatten) = node.as_any().downcast_ref::<Flatten>() else { return Ok(None) };
        let layout = Layout {
            options: flatten.options.clone(),
            schema: flatten.schema.inner().clone(),
            source: flatten.input.schema().index_of_column(&flatten.source)?,
            used: flatten.names.each_ref().map(|name| self.used.contains(name)),
        };
        Ok(Some(FlattenExec::over(inputs[0].clone(), Arc::new(layout))))
    }
}

/// A [`FlattenExec`] on its way to a worker.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct SentFlatten {
    options: Options,
    source: usize,
    used: [bool; 6],
    names: Vec<String>,
}

impl SentFlatten {
    pub fn over(self, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let (SentFlatten { options, source, used, names }, given) = (self, input.schema());
        let kept = given.fields().iter().enumerate().filter(|(place, _)| *place != source);
        let types = kept.map(|(_, field)| field.data_type().clone()).chain(COLUMNS.map(|(_, of)| of.arrow_type()));
        let fields: Vec<_> = names.into_iter().zip(types).map(|(name, of)| Field::new(name, of, true)).collect();
        FlattenExec::over(input, Arc::new(Layout { options, schema: Arc::new(Schema::new(fields)), source, used }))
    }
}

#[derive(Debug)]
pub(crate) struct FlattenExec {
    input: Arc<dyn ExecutionPlan>,
    layout: Arc<Layout>,
    properties: Arc<PlanProperties>,
}

impl FlattenExec {
    pub fn sent(&self) -> SentFlatten {
        let Layout { options, schema, source, used } = &*self.layout;
        let names = schema.fields().iter().map(|field| field.name().clone()).collect();
        SentFlatten { options: options.clone(), source: *source, used: *used, names }
    }

    fn over(input: Arc<dyn ExecutionPlan>, layout: Arc<Layout>) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(layout.schema.clone()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(FlattenExec { input, layout, properties: Arc::new(properties) })
    }
}

impl DisplayAs for FlattenExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = COLUMNS.iter().zip(self.layout.used).filter_map(|((name, _), used)| used.then_some(*name));
        write!(f, "FlattenExec: calculates=[{}]", used.collect::<Vec<_>>().join(", "))
    }
}

impl ExecutionPlan for FlattenExec {
    fn name(&self) -> &str {
        "FlattenExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(FlattenExec::over(children[0].clone(), self.layout.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let mut batches = self.input.execute(partition, context)?;
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 1);
        let (layout, sender) = (self.layout.clone(), stream.tx());
        // Partitions take turns at the numbers of SEQ.
        let (mut first, step) = (partition as i64 + 1, self.properties.partitioning.partition_count() as i64);
        stream.spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                let mut expansion = Expansion::new(&layout, &batch, first, step);
                while let Some(rows) = expansion.next_batch().map_err(carried)? {
                    if sender.send(Ok(rows)).await.is_err() {
                        return Ok(());
                    }
                }
                first += step * batch.num_rows() as i64;
            }
            Ok(())
        });
        Ok(stream.build())
    }
}
