//! A constant path and the cast after it, as one function that a scan can recognise and take over.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, is_null, nullif};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use firn_types::convert::{Reject, TextFormats};
use firn_types::variant::{Cast, Cell, Node, Step, Variant, cast_error, cast_node};
use firn_types::{Error, OwnedColumn, Result, Span, SqlType};
use serde::{Deserialize, Serialize};

use super::path;

use crate::error::{carried, prefixed};
use crate::typing::column::Column;
use crate::typing::{Caster, Typed};

/// `v:a.b[0]::int`, of one packed argument. Where the path leads nowhere the result is NULL.
#[derive(Clone, Debug)]
pub struct VariantGet {
    /// Empty for a plain cast.
    pub path: Vec<Step>,
    /// VARIANT if there is no cast.
    pub target: SqlType,
    /// Whether a value that cannot be cast becomes NULL, rather than an error.
    pub is_try: bool,
    pub formats: Arc<TextFormats>,

    /// What goes in front of an error's message.
    context: String,
    span: Option<Span>,
    name: String,
    signature: Signature,
}

/// A [`VariantGet`] as it is sent to a worker.
#[derive(Serialize, Deserialize)]
pub(crate) struct GetParameters {
    path: Vec<Step>,
    target: SqlType,
    is_try: bool,
    formats: Arc<TextFormats>,
    context: String,
    span: Option<Span>,
}

impl VariantGet {
    pub(crate) fn new(parameters: GetParameters) -> VariantGet {
        let GetParameters { path, target, is_try, formats, context, span } = parameters;
        let signature = Signature::any(1, Volatility::Immutable);
        VariantGet { path, target, is_try, formats, context, span, name: String::new(), signature }.named()
    }

    pub(crate) fn parameters(&self) -> GetParameters {
        let VariantGet { path, target, is_try, formats, context, span, .. } = self.clone();
        GetParameters { path, target, is_try, formats, context, span }
    }

    /// The function and its argument, if `expr` is a call of it.
    pub fn of(expr: &Expr) -> Option<(&VariantGet, &Expr)> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, call.args.first()?))
    }

    /// The same cast after another path.
    pub fn with_path(&self, path: Vec<Step>) -> VariantGet {
        VariantGet { path, ..self.clone() }.named()
    }

    pub fn without_cast(&self) -> VariantGet {
        VariantGet { target: SqlType::Variant, is_try: false, context: String::new(), ..self.clone() }.named()
    }

    /// A call on `input`, which takes in any path that `input` ends with.
    pub fn call(self, input: Expr) -> Expr {
        match VariantGet::of(&input) {
            _ if self.path.is_empty() && self.target == SqlType::Variant => input,
            Some((inner, input)) if inner.target == SqlType::Variant => {
                self.with_path([&inner.path[..], &self.path].concat()).call(input.clone())
            }
            _ => ScalarUDF::new_from_impl(self).call(vec![input]),
        }
    }

    pub fn run(&self, packed: &ArrayRef) -> Result<ArrayRef> {
        let (packed, mut column) = (Column::new(packed.clone())?, OwnedColumn::new(self.target));
        let mut with = Cast::new(TextFormats::clone(&self.formats), false);
        for row in 0..packed.array.len() {
            let bytes = (!packed.is_null(row)).then(|| packed.bytes(row));
            let found = bytes.and_then(|bytes| Variant::packed(bytes).at(&self.path));
            column.push(found.map_or(Ok(Cell::Null), |found| self.cast(found.node(), &mut with))?);
        }

        column.view().to_array(self.target)
    }

    /// Casts a value that the path led to.
    pub fn cast<'a>(&self, node: Node<'a>, with: &'a mut Cast) -> Result<Cell<'a>> {
        match cast_node(node, self.target, with) {
            Err(_) if self.is_try => Ok(Cell::Null),
            cell => cell.map_err(|reject| self.error(node, reject)),
        }
    }

    pub fn error(&self, node: Node<'_>, reject: Reject) -> Error {
        prefixed(&self.context, &cast_error(node, self.target, reject, &self.formats)).at(self.span)
    }

    fn named(self) -> VariantGet {
        let cast = if self.target == SqlType::Variant { String::new() } else { format!("::{}", self.target) };
        let name = format!("{}variant_get[{}{cast}]", if self.is_try { "try_" } else { "" }, path::text(&self.path));
        VariantGet { name, ..self }
    }

    fn identity(&self) -> (&[Step], SqlType, bool, &str) {
        (&self.path, self.target, self.is_try, &self.context)
    }
}

/// Follows `path` in a semi-structured value.
pub fn follow(caster: &Caster, value: Typed, path: Vec<Step>) -> Typed {
    get(caster, value, path, SqlType::Variant, false, "")
}

/// Follows `path` and casts what is there. The last two arguments are those of [`Caster::convert`].
pub fn get(caster: &Caster, value: Typed, path: Vec<Step>, to: SqlType, is_try: bool, context: &str) -> Typed {
    let (formats, context) = (caster.formats.clone(), context.to_owned());
    let get = VariantGet::new(GetParameters { path, target: to, is_try, formats, context, span: value.span });
    // As in a kernel, an error waits for the first row that reaches the call.
    let fold = |constant: &ScalarValue| ScalarValue::try_from_array(&get.run(&constant.to_array().ok()?).ok()?, 0).ok();
    let expr = match value.constant().and_then(fold) {
        Some(constant) => lit(constant),
        None => get.call(value.expr),
    };
    Typed::new(expr, to).at(value.span)
}

impl ScalarUDFImpl for VariantGet {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(self.target.arrow_type())
    }

    fn is_strict(&self) -> bool {
        true
    }

    /// Paths that a subquery kept apart meet once the optimiser has merged it with its reader.
    fn simplify(&self, mut arguments: Vec<Expr>, _: &SimplifyContext) -> PlanResult<ExprSimplifyResult> {
        let is_path = |input: &mut Expr| VariantGet::of(input).is_some_and(|(get, _)| get.target == SqlType::Variant);
        Ok(match arguments.pop_if(is_path) {
            Some(input) => ExprSimplifyResult::Simplified(self.clone().call(input)),
            None => ExprSimplifyResult::Original(arguments),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        apply(&call, |packed| self.run(packed).map_err(carried))
    }
}

impl PartialEq for VariantGet {
    fn eq(&self, other: &VariantGet) -> bool {
        self.identity() == other.identity() && self.formats == other.formats
    }
}

impl Eq for VariantGet {}

impl Hash for VariantGet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// Runs a function of one array, and of a constant only once.
fn apply(call: &ScalarFunctionArgs, run: impl Fn(&ArrayRef) -> PlanResult<ArrayRef>) -> PlanResult<ColumnarValue> {
    match &call.args[0] {
        ColumnarValue::Scalar(value) if call.number_rows > 0 => {
            ScalarValue::try_from_array(&run(&value.to_array()?)?, 0).map(ColumnarValue::Scalar)
        }
        values => run(&values.to_array(call.number_rows)?).map(ColumnarValue::Array),
    }
}

/// Finishes the cast of `get`. `part` is a struct of the values that a scan found typed, and the packed others.
pub fn cast_others(get: VariantGet, part: Expr) -> Expr {
    ScalarUDF::new_from_impl(CastOthers(get)).call(vec![part])
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CastOthers(pub VariantGet);

impl CastOthers {
    fn run(&self, part: &ArrayRef) -> PlanResult<ArrayRef> {
        let Some([typed, others]) = part.as_struct_opt().map(|halves| halves.columns()) else {
            return Ok(new_null_array(&self.0.target.arrow_type(), part.len()));
        };
        // Under a NULL of an outer join there may be anything.
        let masked =
            |half: &ArrayRef| if part.null_count() == 0 { Ok(half.clone()) } else { nullif(half, &is_null(part)?) };
        let (typed, others) = (masked(typed)?, masked(others)?);
        if others.null_count() == others.len() {
            return Ok(typed);
        }
        let cast = self.0.run(&others).map_err(carried)?;
        Ok(if typed.null_count() == typed.len() { cast } else { zip(&is_not_null(&others)?, &cast, &typed)? })
    }
}

impl ScalarUDFImpl for CastOthers {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, _: &[DataType]) -> PlanResult<DataType> {
        Ok(self.0.target.arrow_type())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        apply(&call, |part| self.run(part))
    }
}
