//! One column of a table, which is one leaf of the file unless it is nested or holds variants.

use std::sync::Arc;

use chrono_tz::Tz;
use firn_types::variant::{Cell, Variant};
use firn_types::{
    Column, ColumnStats, ColumnView, Member, OwnedColumn, SqlType, Structure, Values, VariantStorage, companion,
};
use parquet::basic::Repetition;
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};

use crate::bounds::Bounds;
use crate::column::{ColumnEncoder, ColumnLimits};
use crate::companion::Companion;
use crate::pages::PageCompressor;
use crate::schema::descriptor;
use crate::variant::{Plan, Shredder, json_footer};
use crate::{CodedColumn, Effort, nested};

/// A file's paths are chosen from this many of its first documents, or from this many bytes of them.
const SAMPLE_VALUES: usize = 4096;
const SAMPLE_BYTES: usize = 4 << 20;

/// What a column may use of what the file has.
#[derive(Clone, Copy)]
pub struct Share {
    pub row_group_rows: usize,
    pub row_group_bytes: usize,
    pub paths: usize,
    pub effort: Option<Effort>,
}

enum Form {
    Plain,
    Json,
    Nested(Structure),
    /// The rows so far, and their size. There are no leaves yet.
    Sampling(OwnedColumn, usize),
    Variant(Box<Shredder>),
}

pub struct FieldEncoder {
    pub column: Column,
    share: Share,
    form: Form,
    /// Final once [`FieldEncoder::settle`] has been called.
    pub parquet_type: TypePtr,
    pub leaves: Vec<ColumnEncoder>,
    /// For a column that could need one.
    pub companion: Option<Companion>,
    /// Of the first leaf, which has a NULL wherever the column does.
    file_bounds: Bounds,
    file_bytes: u64,
}

impl FieldEncoder {
    pub fn new(column: &Column, storage: VariantStorage, share: Share) -> Result<FieldEncoder> {
        let is_variant = column.is_variant();
        let structure = if is_variant { Structure::Scalar(SqlType::VARCHAR) } else { column.stored() };
        let member = Member { id: column.id, name: column.name.clone(), structure };
        let repetition = if column.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let mut field = FieldEncoder {
            column: column.clone(),
            share,
            form: if is_variant { Form::Json } else { Form::Plain },
            parquet_type: Arc::new(nested::parquet_type(&member, repetition)?),
            leaves: Vec::new(),
            companion: None,
            file_bounds: Bounds::default(),
            file_bytes: 0,
        };
        if column.sql_type.is_time() || (is_variant && storage != VariantStorage::Json) {
            field.companion = Some(Companion::new(column.sql_type, field.limits(1)));
        }
        match storage {
            VariantStorage::Shredded if is_variant => field.form = Form::Sampling(OwnedColumn::new(column.sql_type), 0),
            VariantStorage::Whole if is_variant => field.follow(Plan::whole())?,
            _ if column.is_nested() => {
                let leaves = member.structure.descendants().into_iter().map(|member| member.structure.clone());
                field.make_leaves(leaves.filter(|leaf| !leaf.is_nested()), field.limits(1))?;
                field.form = Form::Nested(member.structure);
            }
            _ => field.leaves.push(ColumnEncoder::new(&member.structure, column.nullable.into(), 0, field.limits(1))),
        }
        Ok(field)
    }

    /// Wide tables get smaller pages and dictionaries, so that memory does not grow with the column count.
    fn limits(&self, paths: usize) -> ColumnLimits {
        let share = self.share.row_group_bytes / paths;
        ColumnLimits {
            page_rows: (share / 8).clamp(512, 1 << 16),
            page_bytes: (share / 2).clamp(4 << 10, 1 << 20),
            dictionary_bytes: share.clamp(8 << 10, 4 << 20),
            chunk_rows: self.share.row_group_rows.min(share),
            effort: self.share.effort,
        }
    }

    /// Before its first rows, gives it so much of a row group's bytes if that is far more than it has.
    pub fn raise_share(&mut self, bytes: usize) {
        if bytes >= 4 * self.share.row_group_bytes {
            self.share.row_group_bytes = bytes;
            if let Form::Plain | Form::Json = self.form {
                self.leaves[0].limits = self.limits(1);
            }
        }
    }

    fn follow(&mut self, plan: Plan) -> Result<()> {
        let limits = self.limits(plan.paths());
        let shredder = Shredder::new(plan);
        let (group, types): (Type, _) = shredder.schema(&self.column)?;
        self.parquet_type = Arc::new(group);
        self.form = Form::Variant(Box::new(shredder));
        self.make_leaves(types.into_iter().map(Structure::Scalar), limits)
    }

    fn make_leaves(&mut self, types: impl Iterator<Item = Structure>, limits: ColumnLimits) -> Result<()> {
        let leaves = descriptor(vec![self.parquet_type.clone()])?;
        let encoders = leaves.columns().iter().zip(types).map(|(leaf, stored)| {
            ColumnEncoder::new(&stored, leaf.max_def_level() as u8, leaf.max_rep_level() as u8, limits)
        });
        self.leaves = encoders.collect();
        Ok(())
    }

    /// Writes and finishes a whole chunk.
    pub fn write_chunk(&mut self, column: &CodedColumn, rows: &[u32]) -> Result<()> {
        let mut compressor = PageCompressor::new(1)?;
        if let Form::Sampling(..) = self.form {
            // The first of some sorted rows are not typical.
            let spread: Vec<u32> = rows.iter().step_by(rows.len().div_ceil(SAMPLE_VALUES)).copied().collect();
            column.gather(&spread, |view| self.settle_with(view.values, &mut compressor))?;
        }
        column.gather(rows, |view| self.write(view, &mut compressor))?;
        self.leaves.iter_mut().try_for_each(|leaf| leaf.finish_chunk(&mut compressor))
    }

    pub fn write(&mut self, view: ColumnView<'_>, compressor: &mut PageCompressor) -> Result<()> {
        let Some(mut companion) = self.companion.take() else { return self.write_leaves(view, compressor) };
        let written = companion.take_from(view, compressor).and_then(|view| self.write_leaves(view, compressor));
        self.companion = Some(companion);
        written
    }

    fn write_leaves(&mut self, view: ColumnView<'_>, compressor: &mut PageCompressor) -> Result<()> {
        match &mut self.form {
            Form::Plain => self.leaves[0].write(view, compressor),
            Form::Nested(structure) => nested::write(view, structure, &mut self.leaves, compressor),
            Form::Json => self.leaves[0].write(json_texts(view).view(), compressor),
            Form::Variant(shredder) => shredder.write(view, self.column.nullable, &mut self.leaves, compressor),
            Form::Sampling(sample, bytes) => {
                *bytes += documents(view.values).map(<[u8]>::len).sum::<usize>();
                let values = sample.view().values.len() + view.values.len();
                if values < SAMPLE_VALUES && *bytes < SAMPLE_BYTES.min(self.share.row_group_bytes) {
                    view.cells().for_each(|cell| sample.push(cell));
                    return Ok(());
                }
                self.settle_with(view.values, compressor)?;
                self.write_leaves(view, compressor)
            }
        }
    }

    /// Ends the sample, if there is one.
    pub fn settle(&mut self, compressor: &mut PageCompressor) -> Result<()> {
        self.settle_with(Values::Narrow(&[]), compressor)
    }

    /// The `next` values count as part of the sample, without being copied or written.
    fn settle_with(&mut self, next: Values<'_>, compressor: &mut PageCompressor) -> Result<()> {
        let Form::Sampling(sample, _) = &mut self.form else { return Ok(()) };
        let sample = std::mem::replace(sample, OwnedColumn::new(self.column.sql_type));
        let seen = documents(sample.view().values).chain(documents(next)).take(SAMPLE_VALUES);
        self.follow(Plan::choose(&seen.map(Variant::packed).collect::<Vec<_>>(), self.share.paths))?;
        self.write_leaves(sample.view(), compressor)
    }

    pub fn buffered_bytes(&self) -> usize {
        self.leaves.iter().chain(self.companion_leaf()).map(ColumnEncoder::buffered_bytes).sum()
    }

    /// If some row has needed it.
    pub fn companion_leaf(&self) -> Option<&ColumnEncoder> {
        self.companion.as_ref()?.encoder.as_ref()
    }

    /// Counts the leaves' finished chunks towards the file, and starts the next.
    pub fn start_chunks(&mut self) {
        self.file_bounds.merge(&self.leaves[0].chunk.bounds);
        self.file_bytes += self.companion_leaf().map_or(0, |leaf| leaf.chunk.size() as u64);
        self.companion.iter_mut().for_each(Companion::start_chunk);
        for leaf in &mut self.leaves {
            self.file_bytes += leaf.chunk.size() as u64;
            leaf.start_chunk();
        }
    }

    /// A nested column has none.
    pub fn stats(&self) -> Option<ColumnStats> {
        (!self.column.is_nested()).then(|| ColumnStats {
            has_nanos: self.companion.as_ref().is_some_and(|companion| companion.has_nanos),
            ..self.file_bounds.column_stats(self.column.id, self.column.sql_type, self.file_bytes)
        })
    }

    /// Key-value pairs for the footer.
    pub fn footer(&self, rows: u64) -> Result<Vec<(String, String)>> {
        match &self.form {
            Form::Variant(shredder) => shredder.footer(&self.column.name).map(Vec::from),
            Form::Json => Ok(vec![json_footer(&self.column.name, rows - self.file_bounds.nulls)?]),
            _ if self.column.sql_type.has_offsets() => {
                Ok(vec![(companion::offsets_key(&self.column.name), true.to_string())])
            }
            _ => Ok(Vec::new()),
        }
    }
}

fn documents(values: Values<'_>) -> impl Iterator<Item = &[u8]> {
    let (data, extents) =
        if let Values::Bytes { data, extents } = values { (data, extents) } else { (&[][..], &[][..]) };
    extents.iter().map(move |extent| extent.of(data))
}

fn json_texts(view: ColumnView<'_>) -> OwnedColumn {
    let (mut texts, mut text) = (OwnedColumn::new(SqlType::VARCHAR), Vec::new());
    for cell in view.cells() {
        let Cell::Bytes(packed) = cell else {
            texts.push(Cell::Null);
            continue;
        };
        text.clear();
        Variant::packed(packed).write_json(Tz::UTC, &mut text);
        texts.push(Cell::Bytes(&text));
    }
    texts
}
