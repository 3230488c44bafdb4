//! Reads VARIANT, OBJECT and ARRAY columns, or parts of them, from files that each have a layout of their own.
//!
//! DataFusion lets a scan rewrite its expressions for each file. Here a column becomes a function of a cast to just
//! those leaves that the scan needs, and such a cast is what makes the Parquet reader leave the others unread.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields, Schema as ArrowSchema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::ColumnarValue;
use datafusion::parquet::errors::ParquetError;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column, lit};
use datafusion::physical_expr_adapter::{DefaultPhysicalExprAdapter, PhysicalExprAdapter, PhysicalExprAdapterFactory};
use firn_parquet::checksums::CHUNKS_KEY;
use firn_parquet::variant::{Wanted, read_marked, read_path, read_path_as, stored_type_for, validate};
use firn_types::variant::Step;
use firn_types::{Error, Result, SqlType, Timestamp, companion};

use crate::error::carried;

type Physical = Arc<dyn PhysicalExpr>;

/// What a scan gives for one path of one column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(super) struct Part {
    pub column: String,
    pub path: Vec<Step>,
    /// With a cast, the part is a struct of the values that already have the type and the packed others. A cast that
    /// could fail has to wait until the query's filters have had their say.
    pub cast: Option<SqlType>,
}

impl Part {
    pub fn data_type(&self) -> DataType {
        self.cast.map_or(DataType::Binary, |target| DataType::Struct(halves(target)))
    }

    fn read(&self, stored: &dyn Array, marks: Option<&ArrayRef>) -> Result<ArrayRef> {
        if let Some(texts) = stored.as_string_opt::<i32>() {
            return firn_formats::json::parse_stored(texts);
        }
        let (target, (typed, others)) = match (self.cast, marks) {
            (None, None) => return read_path(stored, &self.path),
            (None, Some(marks)) => return read_marked(stored, marks, &self.path),
            (Some(target), None) => (target, read_path_as(stored, &self.path, target)?),
            (Some(target), Some(marks)) => {
                (target, (new_null_array(&target.arrow_type(), stored.len()), read_marked(stored, marks, &self.path)?))
            }
        };
        Ok(Arc::new(StructArray::try_new(halves(target), vec![typed, others], None).map_err(Error::internal)?))
    }
}

fn halves(target: SqlType) -> Fields {
    [Field::new("typed", target.arrow_type(), true), Field::new("others", DataType::Binary, true)].into_iter().collect()
}

/// All the parts that one scan reads, by the names of their columns. A whole column is a part with no path.
#[derive(Debug)]
pub(super) struct PartReaders(pub Vec<(String, Part)>);

impl PartReaders {
    /// What `column`'s parts are read from in one file, unless the file has no value for any of them.
    fn input(&self, column: &str, file: &ArrowSchema) -> Result<Option<Physical>> {
        let Some((index, field)) = file.column_with_name(column) else { return Ok(None) };
        let stored: Physical = Arc::new(Column::new(column, index));
        // Marks go by their order in a whole document.
        if *field.data_type() == DataType::Utf8 || companion_in(file, column, &DataType::Binary).is_some() {
            return Ok(Some(stored));
        }
        let parts = self.0.iter().map(|(_, part)| part).filter(|part| part.column == column);
        let wanted: Vec<_> =
            parts.map(|part| Wanted { path: &part.path, needs_json_null: part.cast.is_none() }).collect();
        let leaves = stored_type_for(field, file.metadata(), &wanted)?;
        Ok(leaves.map(|leaves| Arc::new(CastExpr::new(stored, leaves, None)) as Physical))
    }
}

fn companion_in(file: &ArrowSchema, column: &str, data_type: &DataType) -> Option<Physical> {
    let (index, field) = file.column_with_name(&companion::name(column))?;
    (field.data_type() == data_type).then(|| Arc::new(Column::new(field.name(), index)) as Physical)
}

impl PhysicalExprAdapterFactory for PartReaders {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> PlanResult<Arc<dyn PhysicalExprAdapter>> {
        let (mut inputs, mut readers) = (HashMap::new(), HashMap::new());
        let validates = !file.metadata().contains_key(CHUNKS_KEY);
        for (name, part) in &self.0 {
            if !inputs.contains_key(&part.column) {
                inputs.insert(&part.column, self.input(&part.column, &file).map_err(carried)?);
            }
            let reader = match inputs[&part.column].clone() {
                Some(input) => {
                    let inputs =
                        [input].into_iter().chain(companion_in(&file, &part.column, &DataType::Binary)).collect();
                    Arc::new(ReadPart { inputs, part: part.clone(), validates })
                }
                None => lit(ScalarValue::try_from_array(&new_null_array(&part.data_type(), 1), 0)?),
            };
            readers.insert(name.clone(), reader);
        }
        for field in table.fields() {
            let Some(owner) = companion::owner(field.name()).filter(|owner| table.column_with_name(owner).is_some())
            else {
                continue;
            };
            let usual = if file.metadata().contains_key(&companion::offsets_key(owner)) { Timestamp::UTC } else { 0 };
            readers.insert(
                field.name().clone(),
                companion_in(&file, owner, &DataType::Int32).unwrap_or_else(|| lit(usual)),
            );
        }
        Ok(Arc::new(FileAdapter { readers, others: DefaultPhysicalExprAdapter::new(table, file) }))
    }
}

#[derive(Debug)]
struct FileAdapter {
    readers: HashMap<String, Physical>,
    others: DefaultPhysicalExprAdapter,
}

impl PhysicalExprAdapter for FileAdapter {
    fn rewrite(&self, expr: Physical) -> PlanResult<Physical> {
        let rewritten = expr.transform_up(|expr| {
            let Some(column) = expr.downcast_ref::<Column>() else { return Ok(Transformed::no(expr)) };
            self.readers.get(column.name()).cloned().map_or_else(|| self.others.rewrite(expr), Ok).map(Transformed::yes)
        });
        Ok(rewritten?.data)
    }
}

#[derive(Debug, Eq)]
struct ReadPart {
    /// The column, and its companion if the file has one.
    inputs: Vec<Physical>,
    part: Part,
    /// Whether the file has no checksums, so that its variants may be malformed.
    validates: bool,
}

impl PhysicalExpr for ReadPart {
    fn data_type(&self, _: &ArrowSchema) -> PlanResult<DataType> {
        Ok(self.part.data_type())
    }

    fn nullable(&self, _: &ArrowSchema) -> PlanResult<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> PlanResult<ColumnarValue> {
        let stored = self.inputs.iter().map(|input| input.evaluate(batch)?.into_array(batch.num_rows()));
        let stored = stored.collect::<PlanResult<Vec<_>>>()?;
        let values = self.part.read(&stored[0], stored.get(1)).map_err(carried)?;
        if self.validates {
            let packed = values.as_struct_opt().map_or(&values, |halves| halves.column(1));
            validate(packed).map_err(|cause| ParquetError::General(cause.into()))?;
        }
        Ok(ColumnarValue::Array(values))
    }

    fn children(&self) -> Vec<&Physical> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Physical>) -> PlanResult<Physical> {
        Ok(Arc::new(ReadPart { inputs, part: self.part.clone(), validates: self.validates }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl fmt::Display for ReadPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "read({:?})", self.part)
    }
}

impl PartialEq for ReadPart {
    fn eq(&self, other: &ReadPart) -> bool {
        self.part == other.part && self.inputs == other.inputs
    }
}

impl Hash for ReadPart {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.part.hash(state);
    }
}
