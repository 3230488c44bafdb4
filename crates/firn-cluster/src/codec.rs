//! How plans travel: Ballista's own steps, a unit's, and those of firn-query.

use std::fmt;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use bytes::BufMut;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{AsExecutionPlan, PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::PhysicalPlanNode;
use firn_query::PlanCodec;

use crate::step::{Bench, Step};

/// No message of Ballista's own starts with a zero.
const UNIT: &[u8] = b"\0u";
const QUERY: &[u8] = b"\0q";

#[derive(Default)]
pub struct Codec {
    /// On a worker.
    pub bench: Option<Arc<Bench>>,
    pub query: PlanCodec,
    pub ballista: BallistaPhysicalExtensionCodec,
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Codec")
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        match bytes.split_at_checked(UNIT.len()) {
            Some((UNIT, order)) => Ok(Arc::new(Step::new(order.into(), self.bench.clone()))),
            Some((QUERY, step)) => self.query.try_decode(step, inputs, task, converter),
            _ => self.ballista.try_decode(bytes, inputs, task, converter),
        }
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<()> {
        if let Some(step) = plan.downcast_ref::<Step>() {
            bytes.extend([UNIT, &step.order].concat());
            return Ok(());
        }
        let mut own = QUERY.to_vec();
        match self.query.try_encode(plan.clone(), &mut own, converter) {
            Ok(()) => bytes.extend(own),
            Err(_) => self.ballista.try_encode(plan, bytes, converter)?,
        }
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> PlanResult<Arc<ScalarUDF>> {
        self.query.try_decode_udf(name, bytes)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        self.query.try_encode_udf(function, bytes)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> PlanResult<Arc<AggregateUDF>> {
        self.query.try_decode_udaf(name, bytes)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        self.query.try_encode_udaf(function, bytes)
    }

    fn try_decode_udwf(&self, name: &str, bytes: &[u8]) -> PlanResult<Arc<WindowUDF>> {
        self.query.try_decode_udwf(name, bytes)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        self.query.try_encode_udwf(function, bytes)
    }
}

/// A stage as a worker gets it. Each is decoded by a codec of its own, through which it can be cancelled.
#[derive(Clone, Debug)]
pub struct Stage(PhysicalPlanNode);

impl AsExecutionPlan for Stage {
    fn try_decode(bytes: &[u8]) -> PlanResult<Stage> {
        PhysicalPlanNode::try_decode(bytes).map(Stage)
    }

    fn try_encode<B: BufMut>(&self, bytes: &mut B) -> PlanResult<()> {
        self.0.try_encode(bytes)
    }

    fn try_from_physical_plan(plan: Arc<dyn ExecutionPlan>, codec: &dyn PhysicalExtensionCodec) -> PlanResult<Stage> {
        PhysicalPlanNode::try_from_physical_plan(plan, codec).map(Stage)
    }

    fn try_into_physical_plan(
        &self,
        task: &TaskContext,
        codec: &dyn PhysicalExtensionCodec,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let bench = (codec as &dyn std::any::Any).downcast_ref::<Codec>().and_then(|codec| codec.bench.clone());
        let bench = bench.ok_or_else(|| DataFusionError::Internal("a stage runs only on a worker".into()))?;
        let query = PlanCodec::for_task(bench.limits, &bench.enter(task.task_id().unwrap_or_default()));
        let codec = Codec { bench: Some(bench), query, ..Codec::default() };
        codec.query.stage(|| self.0.try_into_physical_plan(task, &codec), |cause| cause.is::<BallistaError>())
    }
}
