//! Shows an archive's lists as ARRAY values, and its maps and structs as OBJECT values.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use firn_types::variant::{Builder, Node};
use firn_types::{Error, Result, SqlType, Structure};

use super::finish;
use crate::error::Explained;
use crate::kernels::Kernel;
use crate::typing::column::Column;
use crate::typing::rows::Batch;
use crate::typing::{Typed, kernel};

pub fn as_variant(stored: Expr, structure: Structure) -> Typed {
    let sql_type = structure.sql_type();
    kernel(Kernel::AsVariant { structure }, [Typed::new(stored, sql_type)], sql_type)
}

pub(crate) fn run_as_variant(batch: &Batch<'_>, structure: Structure) -> Result<ArrayRef> {
    let (reader, mut builder) = (Reader::new(batch.array(0), &structure)?, Builder::default());
    builder.keeps_last_duplicate = true;
    batch.write_rows(|row, out| {
        reader.build(row.index, &mut builder);
        finish(&mut builder, out)
    })
}

/// A nested array, downcast at every level.
struct Reader<'a> {
    column: Column,
    layout: Layout<'a>,
}

enum Layout<'a> {
    Scalar(SqlType),
    List { offsets: OffsetBuffer<i32>, elements: Box<Reader<'a>> },
    Map { offsets: OffsetBuffer<i32>, keys: Box<Column>, values: Box<Reader<'a>> },
    Struct(Vec<(&'a str, Reader<'a>)>),
}

impl<'a> Reader<'a> {
    fn new(array: &ArrayRef, structure: &'a Structure) -> Result<Reader<'a>> {
        let unlike = || Error::internal(format!("{} does not hold {structure}", array.data_type()));
        let layout = match structure {
            Structure::Int => Layout::Scalar(SqlType::Integer),
            Structure::Real => Layout::Scalar(SqlType::Float),
            Structure::Scalar(sql_type) => Layout::Scalar(*sql_type),
            Structure::List(element) => {
                let list = array.as_list_opt::<i32>().ok_or_else(unlike)?;
                let elements = Box::new(Reader::new(list.values(), &element.structure)?);
                Layout::List { offsets: list.offsets().clone(), elements }
            }
            Structure::Map(pair) => {
                let map = array.as_map_opt().ok_or_else(unlike)?;
                let keys = Box::new(Column::new(cast(map.keys(), &DataType::Utf8).explained()?)?);
                let values = Box::new(Reader::new(map.values(), &pair[1].structure)?);
                Layout::Map { offsets: map.offsets().clone(), keys, values }
            }
            Structure::Struct(members) => {
                let pairs = members.iter().zip(array.as_struct_opt().ok_or_else(unlike)?.columns());
                let readers =
                    pairs.map(|(member, values)| Ok((&*member.name, Reader::new(values, &member.structure)?)));
                Layout::Struct(readers.collect::<Result<_>>()?)
            }
        };
        Ok(Reader { column: Column::new(array.clone())?, layout })
    }

    fn build(&self, index: usize, builder: &mut Builder) {
        let within = |offsets: &[i32]| offsets[index] as usize..offsets[index + 1] as usize;
        match &self.layout {
            _ if self.column.is_null(index) => builder.node(Node::Undefined),
            Layout::Scalar(sql_type) => builder.node(self.column.node(index, Some(*sql_type))),
            Layout::List { offsets, elements } => {
                builder.begin_array();
                within(offsets).for_each(|at| elements.build(at, builder));
                builder.end();
            }
            Layout::Map { offsets, keys, values } => {
                builder.begin_object();
                for at in within(offsets) {
                    builder.key(keys.bytes(at));
                    values.build(at, builder);
                }
                builder.end();
            }
            Layout::Struct(members) => {
                builder.begin_object();
                for (name, values) in members {
                    builder.key(name.as_bytes());
                    values.build(index, builder);
                }
                builder.end();
            }
        }
    }
}
