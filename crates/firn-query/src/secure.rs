//! Secure views and functions. A condition that failed on a hidden row would show that row in its error.

use std::any::Any;
use std::sync::Arc;

use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::PlanProperties;
use firn_types::{Code, Error, ErrorKind};

use crate::Secrecy;
use crate::operator::{Opaque, Operator, Step, partitions, unordered};

impl Secrecy {
    pub(crate) fn around(self, plan: LogicalPlan) -> LogicalPlan {
        if self == Secrecy::Plain {
            return plan;
        }
        Opaque { operator: Arc::new(Barrier), schema: plan.schema().clone(), input: Some(plan) }.into_plan()
    }

    pub(crate) fn censored(self, error: Error) -> Error {
        if self != Secrecy::Hidden || error.kind() == ErrorKind::Cancelled {
            return error;
        }
        Error::compilation(Code::new(2037, "42601"), "Error in secure object").with_hint("Its owner sees the cause.")
    }
}

/// No condition, expression or bound passes it.
pub(crate) struct Barrier;

impl Barrier {
    pub fn is(step: &LogicalPlan) -> bool {
        Opaque::of(step).is_some_and(|opaque| (&*opaque.operator as &dyn Any).is::<Barrier>())
    }
}

impl Operator for Barrier {
    fn name(&self) -> &'static str {
        "SecureExec"
    }

    fn properties(&self, input: &Step) -> Arc<PlanProperties> {
        unordered(input.schema(), partitions(input))
    }

    fn keeps_rows(&self) -> bool {
        true
    }

    fn ignores_columns(&self) -> bool {
        true
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        input.execute(partition, task)
    }
}
