//! FILTER, TRANSFORM and REDUCE. The binder makes a formula of the lambda, which runs here on many elements at once.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use firn_load::Formula;
use firn_types::variant::{Builder, Node};
use firn_types::{Result, SqlType};

use super::variant::{elements, finish};
use super::{Build, Family, Function};
use crate::Environment;
use crate::error::{Explained, batch_too_large, carried};
use crate::typing::column::Column;
use crate::typing::rows::{Batch, Written};
use crate::typing::{Caster, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Variant
        .function(&["FILTER"], "array, x -> condition", 2..=2, Build::Lambda)
        .docs(
            "The elements for which the condition is true. The parameter is a VARIANT, or has a type as in `x INT ->`.",
        )
        .example("select filter([1, 2, 3], x -> x > 1)", "[2,3]"),
    Family::Variant
        .function(&["TRANSFORM"], "array, x -> value", 2..=2, Build::Lambda)
        .docs("An ARRAY with a value for each element.")
        .example("select transform([1, 2], x int -> x * 2)", "[2,4]"),
    Family::Variant
        .function(&["REDUCE"], "array, start, (sum, x) -> value", 3..=3, Build::Lambda)
        .docs("Folds the elements into one value, from the first to the last.")
        .example("select reduce([1, 2, 3], 0, (sum int, x int) -> sum + x)", "6"),
];

const CHUNK_ELEMENTS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// The formula gives a BOOLEAN.
    Filter,
    /// The formula gives a VARIANT.
    Transform,
    /// The formula gives a VARIANT, and the second argument is the first such value.
    Reduce,
}

/// The formula's inputs are the `arguments` at `places`, with an element in the place of the first, the array.
pub fn call(
    caster: &Caster,
    (walk, volatility): (Walk, Volatility),
    arguments: Vec<Typed>,
    (formula, places): (Arc<dyn Formula>, Vec<usize>),
) -> Typed {
    let (signature, environment) = (Signature::variadic_any(volatility), caster.environment.clone());
    let name = format!("lambda#{:016x}", fastrand::u64(..));
    let function = Lambda { walk, formula, places, name, signature, environment };
    let (result, arguments) = (function.result(), arguments.into_iter().map(|argument| argument.expr).collect());
    Typed::new(ScalarUDF::new_from_impl(function).call(arguments), result)
}

#[derive(Debug)]
struct Lambda {
    walk: Walk,
    formula: Arc<dyn Formula>,
    places: Vec<usize>,
    name: String,
    signature: Signature,
    environment: Arc<Environment>,
}

impl Lambda {
    fn result(&self) -> SqlType {
        if self.walk == Walk::Reduce { SqlType::Variant } else { SqlType::Array }
    }

    /// The formula's values for some elements, each with the row that it is of.
    fn evaluate(&self, arguments: &[ArrayRef], chunk: &[(u32, Node<'_>)]) -> Result<ArrayRef> {
        self.environment.progress.check_cancelled()?;
        let (mut packed, mut builder) = (Written::default(), Builder::default());
        for (_, element) in chunk {
            packed.push(|out| match element {
                Node::Null | Node::Undefined => Ok(false),
                _ => {
                    builder.node(*element);
                    finish(&mut builder, out)
                }
            })?;
        }
        let (packed, rows) = (packed.finish(), UInt32Array::from_iter_values(chunk.iter().map(|(row, _)| *row)));
        let input =
            |place: &usize| if *place == 0 { Ok(packed.clone()) } else { take(&arguments[*place], &rows, None) };
        self.formula.evaluate(self.places.iter().map(input).collect::<Result<_, _>>().explained()?, chunk.len())
    }

    fn map(&self, batch: &Batch<'_>, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let of_row = |row: usize| elements(batch.columns[0].node(row, Some(SqlType::Array)));
        let mut pending = (0..batch.rows).flat_map(|row| of_row(row).map(move |element| (row as u32, element)));
        // Each element gets a copy of its row's other values, which may be long.
        let widths = self
            .places
            .iter()
            .filter(|place| **place > 0)
            .map(|place| (0..batch.rows).map(|row| batch.columns[*place].bytes(row).len()).max().unwrap_or(0));
        let most = (self.environment.most_batch_bytes / widths.sum::<usize>().max(1)).clamp(1, CHUNK_ELEMENTS);
        let (mut builder, mut values, mut next) = (Builder::default(), None::<Column>, 0);
        batch.write_all_rows(|row, out| {
            if row.is_null(0) {
                return Ok(false);
            }
            let mut size = 0;
            builder.begin_array();
            for element in of_row(row.index) {
                let known = match values.take().filter(|known| next < known.array.len()) {
                    Some(known) => known,
                    None => {
                        next = 0;
                        Column::new(self.evaluate(arguments, &pending.by_ref().take(most).collect::<Vec<_>>())?)?
                    }
                };
                size += known.bytes(next).len();
                row.check_room(out, size)?;
                match self.walk {
                    Walk::Filter if known.is_true(next) => builder.node(element),
                    Walk::Filter => {}
                    _ => builder.node(known.node(next, Some(SqlType::Variant))),
                }
                (values, next) = (Some(known), next + 1);
            }
            builder.end();
            finish(&mut builder, out)
        })
    }

    /// Takes one step for all rows that have elements left.
    fn reduce(&self, batch: &Batch<'_>, mut arguments: Vec<ArrayRef>) -> Result<ArrayRef> {
        let of_row = |row: usize| (row as u32, elements(batch.columns[0].node(row, Some(SqlType::Array))));
        let mut left: Vec<_> = (0..batch.rows).map(of_row).collect();
        loop {
            left.retain(|(_, elements)| elements.len() > 0);
            let step: Vec<_> = left.iter_mut().filter_map(|(row, elements)| Some((*row, elements.next()?))).collect();
            if step.is_empty() {
                let has_array =
                    BooleanArray::from_iter((0..batch.rows).map(|row| Some(!batch.columns[0].is_null(row))));
                return zip(&has_array, &arguments[1], &arrow::array::new_null_array(&DataType::Binary, batch.rows))
                    .explained();
            }
            let mut sources: Vec<(usize, usize)> = (0..batch.rows).map(|row| (0, row)).collect();
            step.iter().enumerate().for_each(|(place, (row, _))| sources[*row as usize] = (1, place));
            arguments[1] = interleave(&[&*arguments[1], &*self.evaluate(&arguments, &step)?], &sources).explained()?;
            if arguments[1].as_binary::<i32>().value_data().len() > 4 * self.environment.most_batch_bytes {
                return Err(batch_too_large());
            }
        }
    }
}

impl ScalarUDFImpl for Lambda {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(self.result().arrow_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let arguments =
            call.args.iter().map(|value| value.to_array(call.number_rows)).collect::<PlanResult<Vec<_>>>()?;
        let batch =
            Batch::new(&call.args, call.number_rows, self.result(), Some(&self.environment)).map_err(carried)?;
        let values =
            if self.walk == Walk::Reduce { self.reduce(&batch, arguments) } else { self.map(&batch, &arguments) };
        values.map(ColumnarValue::Array).map_err(carried)
    }
}

impl PartialEq for Lambda {
    fn eq(&self, other: &Lambda) -> bool {
        self.name == other.name
    }
}

impl Eq for Lambda {}

impl Hash for Lambda {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
