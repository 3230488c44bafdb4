//! Puts a [`Kernel`] into a plan.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;

use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use firn_types::fleet::packed;
use firn_types::{Result, Span, SqlType};
use serde::{Deserialize, Serialize};

use super::rows::Batch;
use super::{Caster, Typed, cover};
use crate::Environment;
use crate::error::{Explained, carried};
use crate::kernels::Kernel;

/// A call of a kernel that is quick, and whose result is not much larger than its arguments.
///
/// Constant arguments are folded at once, unless that fails: an error belongs to the first row that reaches the call,
/// and there may be none.
pub(crate) fn kernel(kernel: Kernel, arguments: impl IntoIterator<Item = Typed>, result: SqlType) -> Typed {
    call(kernel, arguments.into_iter().collect(), result, None)
}

impl Caster {
    /// Like [`kernel`], for one that must stop when the statement is cancelled or a batch's result grows too large.
    pub(crate) fn kernel(&self, kernel: Kernel, arguments: impl IntoIterator<Item = Typed>, result: SqlType) -> Typed {
        call(kernel, arguments.into_iter().collect(), result, Some(&self.environment))
    }
}

fn call(kernel: Kernel, arguments: Vec<Typed>, result: SqlType, environment: Option<&Arc<Environment>>) -> Typed {
    let span = cover(arguments.iter().map(|argument| argument.span));
    let is_limited = environment.is_some();
    let mut function =
        KernelFunction::new(KernelCall { kernel, result, span, is_limited, fingerprint: 0 }, environment);
    let constants: Option<Vec<_>> =
        arguments.iter().map(|argument| argument.constant().cloned().map(ColumnarValue::Scalar)).collect();
    // Binding runs none of a user's code.
    let is_deferred = matches!(function.call.kernel, Kernel::JavaScript { .. } | Kernel::JavaScriptRows { .. });
    let constants = constants.filter(|_| !is_deferred && !function.call.kernel.is_volatile());
    if let Some(Ok(ColumnarValue::Scalar(value))) = constants.map(|constants| function.run(&constants, 1)) {
        return Typed::new(lit(value), result).at(span);
    }
    let arguments: Vec<Expr> = arguments.into_iter().map(|argument| argument.expr).collect();
    let mut hasher = DefaultHasher::new();
    function.hash(&mut hasher);
    for argument in &arguments {
        match KernelFunction::of(argument) {
            Some(inner) => inner.call.fingerprint.hash(&mut hasher),
            None => argument.hash(&mut hasher),
        }
    }
    function.call.fingerprint = hasher.finish();
    Typed::new(ScalarUDF::new_from_impl(function).call(arguments), result).at(span)
}

/// All that another process needs to run a call.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KernelCall {
    pub kernel: Kernel,
    pub result: SqlType,
    span: Option<Span>,
    /// Whether it runs under the limits of the statement's environment.
    is_limited: bool,
    /// A hash of the kernel and of the arguments that it was written with.
    fingerprint: u64,
}

pub(crate) struct KernelFunction {
    pub call: KernelCall,
    /// The kernel and its result's type, packed. Calls are equal if these are.
    identity: Vec<u8>,
    name: String,
    signature: Signature,
    environment: Option<Arc<Environment>>,
}

impl KernelFunction {
    pub fn new(call: KernelCall, environment: Option<&Arc<Environment>>) -> KernelFunction {
        let identity = (&call.kernel, call.result);
        let volatility = if call.kernel.is_volatile() { Volatility::Volatile } else { Volatility::Immutable };
        KernelFunction {
            identity: packed(&identity).unwrap_or_else(|_| format!("{identity:?}").into_bytes()),
            name: call.kernel.name(),
            signature: match call.kernel {
                Kernel::JavaScript { ref script, .. } if script.parameters.is_empty() => Signature::nullary(volatility),
                _ => Signature::variadic_any(volatility),
            },
            environment: environment.filter(|_| call.is_limited).cloned(),
            call,
        }
    }

    pub fn of(expr: &Expr) -> Option<&KernelFunction> {
        if let Expr::ScalarFunction(call) = expr { call.func.inner().downcast_ref() } else { None }
    }

    fn run(&self, arguments: &[ColumnarValue], rows: usize) -> Result<ColumnarValue> {
        let KernelCall { kernel, result, .. } = &self.call;
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&result.arrow_type())));
        }
        if kernel.is_strict() && arguments.iter().any(is_null_throughout) {
            return ScalarValue::try_from(result.arrow_type()).map(ColumnarValue::Scalar).explained();
        }
        let is_constant =
            !kernel.is_volatile() && arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let batch = Batch::new(arguments, if is_constant { 1 } else { rows }, *result, self.environment.as_deref())?;
        let values = kernel.run(&batch)?;
        if is_constant {
            ScalarValue::try_from_array(&values, 0).map(ColumnarValue::Scalar).explained()
        } else {
            Ok(ColumnarValue::Array(values))
        }
    }
}

/// A constant NULL, or the column without a type with which the optimiser tries a predicate.
fn is_null_throughout(argument: &ColumnarValue) -> bool {
    match argument {
        ColumnarValue::Scalar(value) => value.is_null(),
        ColumnarValue::Array(values) => values.data_type().is_null(),
    }
}

impl ScalarUDFImpl for KernelFunction {
    fn name(&self) -> &str {
        &self.name
    }

    /// The default spells out the arguments at every level, which makes planning `a + b + c + ...` cubic.
    fn schema_name(&self, _: &[Expr]) -> PlanResult<String> {
        Ok(format!("{}#{:016x}", self.name, self.call.fingerprint))
    }

    fn is_strict(&self) -> bool {
        self.call.kernel.is_strict()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(self.call.result.arrow_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        self.run(&call.args, call.number_rows).map_err(|error| carried(error.at(self.call.span)))
    }
}

impl PartialEq for KernelFunction {
    fn eq(&self, other: &KernelFunction) -> bool {
        self.identity == other.identity
    }
}

impl Eq for KernelFunction {}

impl Hash for KernelFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

impl fmt::Debug for KernelFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
