//! firn's own steps and functions as bytes, inside DataFusion's encoding of a plan.

use std::sync::{Arc, LazyLock};
use std::{fmt, iter};

use arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, SessionStateDefaults, TaskContext};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use firn_functions::Environment;
use firn_types::fleet::{BEYOND_WORKERS, packed, unpacked};
use firn_types::{Error, Limits, Progress};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::outlet::{Outlet, Write};
use super::stages::{Broadcast, Fence};
use crate::Context;
use crate::error::{Explained, carried};
use crate::execute::{Settings, guarded, most_batch_bytes, on_deep_stack};
use crate::flatten::{FlattenExec, SentFlatten};
use crate::operator::{Operator, OperatorExec, Step};
use crate::optimize::Veil;
use crate::scan::{BatchLimit, SentShare, Share};
use crate::secure::Barrier;

/// Around an error of firn's in the text of a failed task, which is all that Ballista passes on.
const ERROR_MARK: &str = "~firn-error~";

static WINDOWS: LazyLock<Vec<Arc<WindowUDF>>> = LazyLock::new(SessionStateDefaults::default_window_functions);

#[derive(Serialize, Deserialize)]
enum Sent {
    Share(SentShare),
    Flatten(SentFlatten),
    Write(Outlet),
    Broadcast,
    Fence,
    Veil,
    Barrier,
}

/// What it decodes runs within its limits, and stops with its progress. The default only encodes.
pub struct PlanCodec {
    settings: Settings,
    environment: Arc<Environment>,
}

impl Default for PlanCodec {
    fn default() -> PlanCodec {
        PlanCodec::for_task(Limits { threads: 1, memory: u64::MAX }, &Arc::default())
    }
}

impl PlanCodec {
    pub fn for_task(machine: Limits, progress: &Arc<Progress>) -> PlanCodec {
        let settings = Settings::of_task(machine, progress);
        PlanCodec { environment: Context::detached(&settings).environment(), settings }
    }

    /// The settings that every task on this machine starts from.
    pub fn limit(config: SessionConfig, machine: Limits) -> SessionConfig {
        config.with_extension(Arc::new(BatchLimit(most_batch_bytes(machine.for_one_thread()))))
    }

    /// Decodes a stage, whose top step writes its rows for the next. Errors that `is_foreign` pass as they are.
    pub fn stage(
        &self,
        decode: impl FnOnce() -> PlanResult<Step>,
        is_foreign: fn(&(dyn std::error::Error + 'static)) -> bool,
    ) -> PlanResult<Step> {
        on_deep_stack(|| {
            let stage = decode()?;
            let report = |input: &Step| {
                Ok(OperatorExec::over(guarded(input.clone(), self.progress())?, Arc::new(Report(is_foreign))))
            };
            let inputs = stage.children().into_iter().map(report).collect::<PlanResult<_>>()?;
            replace_children_if_necessary(stage, inputs)
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn progress(&self) -> &Arc<Progress> {
        &self.settings.progress
    }

    pub(super) fn can_send(&self, plan: &Step) -> bool {
        physical_plan_to_bytes_with_extension_codec(plan.clone(), self).is_ok()
    }

    pub(crate) fn encode_exprs(&self, exprs: &[Arc<dyn PhysicalExpr>], schema: &SchemaRef) -> PlanResult<Vec<u8>> {
        let named = exprs.iter().enumerate().map(|(place, expr)| (expr.clone(), place.to_string()));
        let carrier = ProjectionExec::try_new(named, Arc::new(EmptyExec::new(schema.clone())))?;
        Ok(physical_plan_to_bytes_with_extension_codec(Arc::new(carrier), self)?.into())
    }

    pub(crate) fn decode_exprs(&self, bytes: &[u8]) -> PlanResult<Vec<Arc<dyn PhysicalExpr>>> {
        let carrier = physical_plan_from_bytes_with_extension_codec(bytes, &TaskContext::default(), self)?;
        let carrier = carrier.downcast_ref::<ProjectionExec>().ok_or_else(|| unknown("expressions"))?;
        Ok(carrier.expr().iter().map(|named| named.expr.clone()).collect())
    }
}

fn unknown(what: &str) -> DataFusionError {
    DataFusionError::NotImplemented(format!("{what} cannot be sent to a worker"))
}

impl fmt::Debug for PlanCodec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PlanCodec")
    }
}

impl PhysicalExtensionCodec for PlanCodec {
    fn try_encode(&self, step: Step, bytes: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> PlanResult<()> {
        let sent = if let Some(share) = OperatorExec::of::<Share>(&*step) {
            Sent::Share(SentShare::of(share, self).map_err(carried)?)
        } else if let Some(flatten) = step.downcast_ref::<FlattenExec>() {
            Sent::Flatten(flatten.sent())
        } else if let Some(write) = OperatorExec::of::<Write>(&*step) {
            Sent::Write(write.outlet.clone())
        } else if OperatorExec::of::<Veil>(&*step).is_some() {
            Sent::Veil
        } else if OperatorExec::of::<Barrier>(&*step).is_some() {
            Sent::Barrier
        } else if OperatorExec::of::<Fence>(&*step).is_some() {
            Sent::Fence
        } else {
            OperatorExec::of::<Broadcast>(&*step).map(|_| Sent::Broadcast).ok_or_else(|| unknown(step.name()))?
        };
        bytes.extend(packed(&sent).map_err(carried)?);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Step],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> PlanResult<Step> {
        let input = inputs.first().ok_or_else(|| unknown("a step without input"))?.clone();
        let operator: Arc<dyn Operator> = match unpacked(bytes).map_err(carried)? {
            Sent::Flatten(flatten) => return Ok(flatten.over(input)),
            Sent::Share(share) => Arc::new(share.open(self).map_err(carried)?),
            Sent::Write(outlet) => Arc::new(Write { outlet, settings: self.settings.clone() }),
            Sent::Veil => Arc::new(Veil),
            Sent::Barrier => Arc::new(Barrier),
            Sent::Fence => Arc::new(Fence(None)),
            Sent::Broadcast => Arc::new(Broadcast(input.schema())),
        };
        Ok(OperatorExec::over(input, operator))
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        firn_functions::codec::encode(function).map(|encoded| bytes.extend(encoded)).map_err(carried)
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> PlanResult<Arc<ScalarUDF>> {
        firn_functions::codec::decode(bytes, &self.environment).map_err(carried)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        firn_functions::codec::encode_aggregate(function).map(|encoded| bytes.extend(encoded)).map_err(carried)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> PlanResult<Arc<AggregateUDF>> {
        firn_functions::codec::decode_aggregate(name, bytes).map_err(carried)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, bytes: &mut Vec<u8>) -> PlanResult<()> {
        bytes.extend(function.name().as_bytes());
        self.try_decode_udwf(function.name(), bytes)
            .ok()
            .filter(|known| **known == *function)
            .map(drop)
            .ok_or_else(|| unknown(function.name()))
    }

    fn try_decode_udwf(&self, name: &str, _: &[u8]) -> PlanResult<Arc<WindowUDF>> {
        WINDOWS.iter().find(|known| known.name() == name).cloned().ok_or_else(|| unknown(name))
    }
}

/// Writes a task's error in a form that survives as text.
struct Report(fn(&(dyn std::error::Error + 'static)) -> bool);

impl Operator for Report {
    fn name(&self) -> &'static str {
        "ReportExec"
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let is_foreign = self.0;
        let mark = move |error: DataFusionError| {
            let causes = || iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            if causes().any(is_foreign) {
                return error;
            }
            // A step that DataFusion has encoded and decoded may fail where the same step would not.
            let is_plans = !causes().any(|cause| cause.is::<Error>())
                && matches!(error.find_root(), DataFusionError::Execution(_) | DataFusionError::Internal(_));
            let beyond = |error: Error| Error::new(error.kind(), BEYOND_WORKERS, error.message());
            let outcome = Err::<(), _>(error).explained().map_err(|error| if is_plans { beyond(error) } else { error });
            let bytes = packed(&outcome).unwrap_or_default();
            DataFusionError::Execution(format!("{ERROR_MARK}{}{ERROR_MARK}", hex::encode(bytes)))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            input.schema(),
            input.execute(partition, task).map_err(mark)?.map_err(mark),
        )))
    }
}

/// The error in the text of a failed job, if it is a task's own and no fault of the cluster's.
pub fn reported_error(text: &str) -> Option<Error> {
    let bytes = hex::decode(text.split(ERROR_MARK).nth(1)?).ok()?;
    unpacked::<Result<(), Error>>(&bytes[..]).ok()?.err()
}
