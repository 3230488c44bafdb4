//! Functions of VARIANT, OBJECT and ARRAY values, which travel as packed bytes.
//!
//! - `get`: constant paths and casts from variants. `path` reads and writes paths as text.
//! - `extract`, `inspect`, `kinds` and `json` take values apart, and `construct`, `nested` and `array_agg` make them.
//! - `arrays`, `sets` and `objects` make them from each other.
//! - `key`: the form in which variants are compared, sorted and grouped.

pub mod array_agg;
pub(crate) mod arrays;
pub mod construct;
pub(crate) mod extract;
pub mod get;
pub mod hash;
pub(crate) mod inspect;
pub(crate) mod json;
pub mod key;
pub(crate) mod kinds;
pub mod nested;
pub(crate) mod objects;
pub mod path;
pub(crate) mod sets;
pub(crate) mod xml;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, cast, lit};
use firn_types::variant::{Builder, Node, Variant};
use firn_types::{Result, SqlType};

use super::Call;
use crate::kernels::Kernel;
use crate::typing::kernel::KernelFunction;
use crate::typing::rows::{Batch, Row};
use crate::typing::{TEXT, Typed};

pub const PARSE_HINT: &str = "PARSE_JSON(x) reads text as JSON, and TO_VARIANT(x) keeps a value as it is.";

/// About what an element of an array takes beside its own bytes: a header and an offset.
pub(super) const ELEMENT_BYTES: usize = 5;

/// Whether `expr` fails for a variant of the wrong type.
pub fn may_fail(expr: &Expr) -> bool {
    let fails = |expr: &Expr| match get::VariantGet::of(expr) {
        Some((get, _)) => !get.is_try && !matches!(get.target, SqlType::Variant | TEXT),
        None => KernelFunction::of(expr)
            .is_some_and(|function| matches!(function.call.kernel, Kernel::NumberKey { orders: true, .. })),
    };
    expr.exists(|expr| Ok(fails(expr))).unwrap_or(true)
}

impl Call<'_> {
    /// An argument as a VARIANT. Text is refused, since it may be meant as JSON or as a string.
    fn variant(&self, index: usize) -> Result<Typed> {
        match self.arguments[index].sql_type {
            Some(SqlType::Varchar { .. }) => Err(self.invalid().with_hint(PARSE_HINT)),
            _ => self.cast(index, SqlType::Variant),
        }
    }

    /// A cast that says how to make an OBJECT or an ARRAY of text.
    pub(super) fn cast_in_documents(&self, index: usize, to: SqlType) -> Result<Typed> {
        if matches!(to, SqlType::Object | SqlType::Array) {
            self.variant(index)?;
        }
        self.cast(index, to)
    }
}

/// For a kernel that reads only part of a value. FLATTEN can repeat a view for each element without copying it.
fn viewed(value: Typed) -> Typed {
    let expr = match value.constant() {
        Some(ScalarValue::Binary(bytes)) => lit(ScalarValue::BinaryView(bytes.clone())),
        _ => cast(value.expr, DataType::BinaryView),
    };
    Typed { expr, ..value }
}

/// The part of its arguments that `find` finds in each row, as a value of its own.
fn find_parts<'a>(batch: &'a Batch<'_>, find: impl Fn(Row<'a>) -> Result<Option<Variant<'a>>>) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    batch.write_rows(|row, out| {
        let Some(part) = find(row)? else { return Ok(false) };
        builder.append(part);
        finish(&mut builder, out)
    })
}

/// Any other value than an array has none.
pub(crate) fn elements(node: Node<'_>) -> impl ExactSizeIterator<Item = Node<'_>> + DoubleEndedIterator + Clone {
    let array = if let Node::Array(array) = node { Some(array) } else { None };
    let element = move |index| array.and_then(|array| array.get(index)).map_or(Node::Undefined, Variant::node);
    (0..array.map_or(0, |array| array.len())).map(element)
}

/// Writes a row's array, of however many `elements`.
pub(super) fn write_array<'a>(
    row: Row<'_>,
    elements: impl Iterator<Item = Node<'a>>,
    builder: &mut Builder,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let mut size = 0;
    builder.begin_array();
    for element in elements {
        size += ELEMENT_BYTES + if let Node::Text(bytes) | Node::Binary(bytes) = element { bytes.len() } else { 0 };
        row.check_room(out, size)?;
        builder.node(element);
    }
    builder.end();
    finish(builder, out)
}

/// Writes the value that `builder` holds, and says that there was one.
pub(super) fn finish(builder: &mut Builder, out: &mut Vec<u8>) -> Result<bool> {
    builder.finish(out)?;
    Ok(true)
}
