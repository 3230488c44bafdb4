//! firn's own aggregates, as DataFusion runs them.

pub(crate) mod bitmap;
mod changes;
pub(crate) mod digest;
pub(crate) mod gathering;
pub(crate) mod hyperloglog;
mod minhash;
mod sliding;

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use firn_types::{Error, Result};
use serde::{Deserialize, Serialize};

use self::bitmap::Bitmap;
use self::changes::Changes;
use self::gathering::{Gathering, Summary};
use self::hyperloglog::HyperLogLog;
use self::minhash::MinHash;
use self::sliding::Sliding;
use crate::error::carried;

static BUILT_IN: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(SessionStateDefaults::default_aggregate_functions);

pub(crate) fn built_in(name: &str) -> Result<Arc<AggregateUDF>> {
    let found = BUILT_IN.iter().find(|known| known.name() == name).cloned();
    found.ok_or_else(|| Error::internal(format!("the aggregate {name} has no encoding")))
}

/// The aggregate that a [`Method::Slide`] names.
fn slid(name: &str) -> PlanResult<Arc<AggregateUDF>> {
    let own = Some(Method::HyperLogLog.into_function()).filter(|own| own.name() == name);
    own.map_or_else(|| built_in(name).map_err(carried), Ok)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Method {
    /// Of packed variants, to one.
    Gather(Summary),
    /// Another aggregate, worked out afresh for each frame whose start moves. It is never run backwards.
    Slide(String),
    /// Of keys, in a frame that only grows.
    CountChanges,
    /// Of bitmaps, their union.
    Bitmap,
    /// Of hashes, with so many hash functions.
    MinHash(u16),
    /// Of hashes or of states, a state.
    HyperLogLog,
}

impl Method {
    pub fn into_function(self) -> Arc<AggregateUDF> {
        let (name, signature) = (format!("{self:?}").to_lowercase(), Signature::variadic_any(Volatility::Immutable));
        Arc::new(OwnAggregate { method: self, name, signature }.into())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct OwnAggregate {
    pub method: Method,
    name: String,
    signature: Signature,
}

impl AggregateUDFImpl for OwnAggregate {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> PlanResult<DataType> {
        match &self.method {
            Method::Gather(_) | Method::Bitmap | Method::MinHash(_) | Method::HyperLogLog => Ok(DataType::Binary),
            Method::Slide(name) => slid(name)?.return_type(arguments),
            Method::CountChanges => Ok(DataType::Int64),
        }
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> PlanResult<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[values]", arguments.name), DataType::LargeBinary, true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> PlanResult<Box<dyn Accumulator>> {
        Ok(match &self.method {
            Method::Gather(summary) => Box::new(Gathering::new(*summary)),
            Method::Slide(name) => slid(name)?.accumulator(arguments)?,
            Method::CountChanges => Box::new(Changes::default()),
            Method::HyperLogLog => Box::new(HyperLogLog::new()),
            Method::Bitmap => Box::new(Bitmap::default()),
            Method::MinHash(count) => Box::new(MinHash::new(*count)),
        })
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs<'_>) -> PlanResult<Box<dyn Accumulator>> {
        let Method::Slide(name) = &self.method else { return self.accumulator(arguments) };
        Ok(Box::new(Sliding::new(slid(name)?, &arguments)?))
    }

    fn default_value(&self, result: &DataType) -> PlanResult<ScalarValue> {
        let Method::Slide(name) = &self.method else { return ScalarValue::try_from(result) };
        slid(name)?.default_value(result)
    }
}

fn only_in_windows<T>() -> PlanResult<T> {
    Err(carried(Error::internal("an aggregate of frames was used for groups")))
}
