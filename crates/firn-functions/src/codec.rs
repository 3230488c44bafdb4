//! The functions of a plan as bytes, for a worker to run.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use firn_types::fleet::{packed, unpacked};
use firn_types::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Environment;
use crate::accumulators::{self, Method, OwnAggregate};
use crate::functions::variant::get::{CastOthers, GetParameters, VariantGet};
use crate::typing::kernel::{KernelCall, KernelFunction};
use crate::volatile::{Source, VolatileFunction};

/// All of DataFusion's own, since its simplifier may put any of them in the place of another expression.
static BUILT_IN: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let functions = SessionStateDefaults::default_scalar_functions().into_iter();
    functions.map(|function| (function.name().to_owned(), function)).collect()
});

#[derive(Serialize, Deserialize)]
enum Encoded {
    Kernel(KernelCall),
    VariantGet(GetParameters),
    CastOthers(GetParameters),
    Random { id: u64 },
    Uuid { id: u64 },
    BuiltIn { name: String },
}

/// False for NEXTVAL, SEQ and calls of the session, whose state is on the coordinator.
pub fn is_portable(udf: &ScalarUDF) -> bool {
    let source = udf.inner().downcast_ref::<VolatileFunction>().map(|function| &function.source);
    !matches!(source, Some(Source::Counter(_) | Source::Session { .. }))
}

pub fn encode(udf: &ScalarUDF) -> Result<Vec<u8>> {
    let (inner, name) = (udf.inner(), udf.name());
    let encoded = if let Some(function) = inner.downcast_ref::<KernelFunction>() {
        Encoded::Kernel(function.call.clone())
    } else if let Some(get) = inner.downcast_ref::<VariantGet>() {
        Encoded::VariantGet(get.parameters())
    } else if let Some(CastOthers(get)) = inner.downcast_ref() {
        Encoded::CastOthers(get.parameters())
    } else if let Some(VolatileFunction { source, id, .. }) = inner.downcast_ref() {
        match source {
            Source::Random => Encoded::Random { id: *id },
            Source::Uuid => Encoded::Uuid { id: *id },
            _ => return Err(Error::internal(format!("{name} can run only on the coordinator"))),
        }
    } else {
        built_in(name)?;
        Encoded::BuiltIn { name: name.to_owned() }
    };
    packed(&encoded)
}

/// The function runs under the limits of `environment`. Its formats and time zone are those that it was bound with.
pub fn decode(bytes: &[u8], environment: &Arc<Environment>) -> Result<Arc<ScalarUDF>> {
    Ok(Arc::new(match unpacked(bytes)? {
        Encoded::Kernel(call) => KernelFunction::new(call, Some(environment)).into(),
        Encoded::VariantGet(parameters) => VariantGet::new(parameters).into(),
        Encoded::CastOthers(parameters) => CastOthers(VariantGet::new(parameters)).into(),
        Encoded::Random { id } => VolatileFunction::new(Source::Random, id).into(),
        Encoded::Uuid { id } => VolatileFunction::new(Source::Uuid, id).into(),
        Encoded::BuiltIn { name } => return built_in(&name),
    }))
}

pub fn encode_aggregate(function: &AggregateUDF) -> Result<Vec<u8>> {
    let own = function.inner().downcast_ref::<OwnAggregate>().map(|own| &own.method);
    if own.is_none() && *accumulators::built_in(function.name())? != *function {
        return Err(Error::internal(format!("the aggregate {} has no encoding", function.name())));
    }
    packed(&own)
}

pub fn decode_aggregate(name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
    unpacked::<Option<Method>>(bytes)?.map_or_else(|| accumulators::built_in(name), |own| Ok(own.into_function()))
}

fn built_in(name: &str) -> Result<Arc<ScalarUDF>> {
    BUILT_IN.get(name).cloned().ok_or_else(|| Error::internal(format!("the function {name} has no encoding")))
}
