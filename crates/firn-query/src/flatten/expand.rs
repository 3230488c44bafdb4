//! Walks the values of one batch, depth first, and stops wherever it has enough rows for another.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use firn_types::Result;
use firn_types::variant::{Builder, Node, Variant};

use super::{COLUMNS, Options};
use crate::error::Explained;
use crate::functions::variant::path;
use crate::typing::rows::{Written, as_text};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub(super) struct Layout {
    pub options: Options,
    pub schema: SchemaRef,
    /// Which column of the input is flattened.
    pub source: usize,
    /// Which of [`COLUMNS`] are calculated. The others are NULL.
    pub used: [bool; 6],
}

pub(super) struct Expansion<'a> {
    layout: &'a Layout,
    source: &'a ArrayRef,
    kept: Vec<&'a ArrayRef>,
    first_number: i64,
    number_step: i64,
    /// How many rows have been started. The last of them is being walked.
    started: usize,
    /// What the kept columns of that row weigh, each time that they are repeated.
    row_bytes: usize,
    open: Vec<Container<'a>>,
    path: String,
    builder: Builder,
}

/// An object or an array that is being walked.
struct Container<'a> {
    node: Node<'a>,
    next: usize,
    path_length: usize,
    /// Empty unless THIS is used.
    packed: Vec<u8>,
}

#[derive(Default)]
struct Rows {
    inputs: Vec<u32>,
    kept_bytes: usize,
    keys: Written,
    paths: Written,
    indexes: Vec<Option<i64>>,
    values: Written,
    containers: Written,
}

impl Rows {
    fn is_full(&self) -> bool {
        let written = self.keys.size() + self.paths.size() + self.values.size() + self.containers.size();
        self.inputs.len() == BATCH_ROWS || self.kept_bytes + written >= BATCH_BYTES
    }
}

impl<'a> Expansion<'a> {
    /// The batch's rows get a SEQ of `first_number`, and on from there in steps.
    pub fn new(layout: &'a Layout, batch: &'a RecordBatch, first_number: i64, number_step: i64) -> Expansion<'a> {
        let mut kept: Vec<&ArrayRef> = batch.columns().iter().collect();
        let source = kept.remove(layout.source);
        let (started, row_bytes, open, path, builder) = Default::default();
        Expansion { layout, source, kept, first_number, number_step, started, row_bytes, open, path, builder }
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut rows = Rows::default();
        while !rows.is_full() {
            match self.open.last_mut().map(Container::next_member) {
                Some(Some((key, index, value))) => self.add_member(&mut rows, key, index, value)?,
                Some(None) => drop(self.open.pop()),
                None if self.started < self.source.len() => self.start_row(&mut rows)?,
                None => break,
            }
        }
        if rows.inputs.is_empty() { Ok(None) } else { self.batch(rows).map(Some) }
    }

    fn start_row(&mut self, rows: &mut Rows) -> Result<()> {
        let row = self.started;
        self.started += 1;
        self.row_bytes = self.kept.iter().map(|column| value_length(column, row)).sum();
        self.path.clone_from(&self.layout.options.path);
        if self.source.is_valid(row) {
            self.enter(Variant::packed(self.source.as_binary::<i32>().value(row)))?;
        }
        let is_empty = self.open.last().is_none_or(|container| container.member(0).is_none());
        if self.layout.options.outer && is_empty { self.add(rows, None, None, None) } else { Ok(()) }
    }

    /// Starts on a value, if it is of a kind that MODE opens.
    fn enter(&mut self, value: Variant<'a>) -> Result<()> {
        let (node, options, [.., uses_this]) = (value.node(), &self.layout.options, self.layout.used);
        if matches!(
            (node, options.opens_objects, options.opens_arrays),
            (Node::Object(_), true, _) | (Node::Array(_), _, true)
        ) {
            let mut packed = Vec::new();
            if uses_this {
                self.builder.node(node);
                self.builder.finish(&mut packed)?;
            }
            self.open.push(Container { node, next: 0, path_length: self.path.len(), packed });
        }
        Ok(())
    }

    fn add_member(&mut self, rows: &mut Rows, key: Option<&[u8]>, index: usize, value: Variant<'a>) -> Result<()> {
        if let [_, _, true, ..] = self.layout.used {
            self.path.truncate(self.open.last().map_or(0, |container| container.path_length));
            match key {
                Some(key) => path::push_key(&mut self.path, &String::from_utf8_lossy(key)),
                None => path::push_index(&mut self.path, index),
            }
        }
        self.add(rows, key, key.is_none().then_some(index as i64), Some(value))?;
        if self.layout.options.recursive { self.enter(value) } else { Ok(()) }
    }

    fn add(
        &mut self,
        rows: &mut Rows,
        key: Option<&[u8]>,
        index: Option<i64>,
        value: Option<Variant<'_>>,
    ) -> Result<()> {
        let [_, uses_key, uses_path, uses_index, uses_value, uses_this] = self.layout.used;
        let copy =
            |to: &mut Written, bytes: Option<&[u8]>| to.push(|out| Ok(bytes.map(|all| out.extend(all)).is_some()));
        let container = self.open.last();
        rows.inputs.push(self.started as u32 - 1);
        rows.kept_bytes += self.row_bytes;
        rows.indexes.extend(uses_index.then_some(index));
        if uses_key {
            copy(&mut rows.keys, key)?;
        }
        if uses_path {
            copy(&mut rows.paths, container.map(|_| self.path.as_bytes()))?;
        }
        if uses_this {
            copy(&mut rows.containers, container.map(|container| &container.packed[..]))?;
        }
        if uses_value {
            rows.values.push(|out| {
                let Some(value) = value else { return Ok(false) };
                self.builder.append(value);
                Ok(self.builder.finish(out).map(|()| true)?)
            })?;
        }
        Ok(())
    }

    fn batch(&self, rows: Rows) -> Result<RecordBatch> {
        let inputs = UInt32Array::from(rows.inputs);
        let numbers: Int64Array = inputs.unary(|row| self.first_number + self.number_step * i64::from(row));
        let added: [ArrayRef; 6] = [
            Arc::new(numbers),
            as_text(&rows.keys.finish())?,
            as_text(&rows.paths.finish())?,
            Arc::new(Int64Array::from(rows.indexes)),
            rows.values.finish(),
            rows.containers.finish(),
        ];
        let added = added.into_iter().zip(self.layout.used).zip(COLUMNS).map(|((array, used), (_, sql_type))| {
            Ok(if used { array } else { new_null_array(&sql_type.arrow_type(), inputs.len()) })
        });
        let kept = self.kept.iter().map(|column| take(column, &inputs, None).explained());
        RecordBatch::try_new(self.layout.schema.clone(), kept.chain(added).collect::<Result<_>>()?).explained()
    }
}

/// Its key if it is in an object, its position, and its value.
type Member<'a> = (Option<&'a [u8]>, usize, Variant<'a>);

impl<'a> Container<'a> {
    /// The first from `index` on.
    fn member(&self, index: usize) -> Option<Member<'a>> {
        match self.node {
            Node::Object(object) if index < object.len() => Some((Some(object.key(index)), index, object.value(index))),
            // SQL NULL gives no row.
            Node::Array(array) => (index..array.len()).find_map(|index| Some((None, index, array.get(index)?))),
            _ => None,
        }
    }

    fn next_member(&mut self) -> Option<Member<'a>> {
        self.member(self.next).inspect(|(_, index, _)| self.next = index + 1)
    }
}

/// The bytes of text or a document. Other values weigh little, and views are not copied.
fn value_length(column: &ArrayRef, row: usize) -> usize {
    let of_text = column.as_string_opt::<i32>().map(|texts| texts.value_length(row));
    of_text.or_else(|| Some(column.as_binary_opt::<i32>()?.value_length(row))).unwrap_or(0) as usize
}
