//! Calls that give each row a value of its own. Copies of one written call are equal, and two written calls never are.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use arrow::datatypes::DataType;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use firn_load::Counter;
use firn_types::{Progress, Result, Span, SqlType};

use crate::error::carried;
use crate::functions::session::SessionCalls;
use crate::numbering::next_values;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, cover};

#[derive(Debug)]
pub(crate) enum Source {
    Random,
    Uuid,
    Counter(Arc<dyn Counter>),
    Session { name: String, calls: Arc<dyn SessionCalls>, progress: Arc<Progress> },
}

impl Source {
    fn sql_type(&self) -> SqlType {
        match self {
            Source::Random | Source::Counter(_) => SqlType::Integer,
            Source::Uuid => SqlType::varchar(36),
            Source::Session { .. } => TEXT,
        }
    }
}

/// A newly written call.
pub(crate) fn call(source: Source, arguments: Vec<Typed>) -> Typed {
    let (sql_type, span) = (source.sql_type(), cover(arguments.iter().map(|argument| argument.span)));
    let mut function = VolatileFunction { span, ..VolatileFunction::new(source, fastrand::u64(..)) };
    if !arguments.is_empty() {
        function.signature = Signature::any(arguments.len(), Volatility::Volatile);
    }
    let arguments = arguments.into_iter().map(|argument| argument.expr).collect();
    Typed::new(ScalarUDF::new_from_impl(function).call(arguments), sql_type).at(span)
}

#[derive(Debug)]
pub(crate) struct VolatileFunction {
    pub source: Source,
    pub id: u64,
    span: Option<Span>,
    signature: Signature,
}

impl VolatileFunction {
    pub fn new(source: Source, id: u64) -> VolatileFunction {
        VolatileFunction { source, id, span: None, signature: Signature::nullary(Volatility::Volatile) }
    }

    fn run(&self, arguments: &[ColumnarValue], rows: usize) -> Result<ArrayRef> {
        match &self.source {
            Source::Random => Ok(Arc::new(Int64Array::from_iter_values((0..rows).map(|_| fastrand::i64(..))))),
            Source::Uuid => {
                Ok(Arc::new(StringArray::from_iter_values((0..rows).map(|_| uuid::Uuid::new_v4().to_string()))))
            }
            Source::Counter(counter) => next_values(&**counter, rows, SqlType::Integer),
            Source::Session { name, calls, progress } => {
                Batch::new(arguments, rows, TEXT, None)?.write_texts(|row, out| {
                    progress.check_cancelled()?;
                    let texts: Vec<String> = (0..arguments.len()).map(|index| row.text(index).to_owned()).collect();
                    Ok(calls.call(name, &texts)?.map(|text| out.extend(text.as_bytes())).is_some())
                })
            }
        }
    }
}

impl ScalarUDFImpl for VolatileFunction {
    fn name(&self) -> &str {
        match &self.source {
            Source::Random => "random",
            Source::Uuid => "uuid_string",
            Source::Counter(_) => "next_value",
            Source::Session { name, .. } => name,
        }
    }

    fn schema_name(&self, _: &[Expr]) -> PlanResult<String> {
        Ok(format!("{}#{:016x}", self.name(), self.id))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(self.source.sql_type().arrow_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        self.run(&call.args, call.number_rows).map(ColumnarValue::Array).map_err(|error| carried(error.at(self.span)))
    }
}

impl PartialEq for VolatileFunction {
    fn eq(&self, other: &VolatileFunction) -> bool {
        self.id == other.id
    }
}

impl Eq for VolatileFunction {}

impl Hash for VolatileFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
