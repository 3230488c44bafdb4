//! Rows as plain Parquet files, through the library's own encoder.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef, TimeUnit};
use chrono_tz::Tz;
use firn_types::variant::Variant;
use firn_types::{Code, Error, Result, Schema, SqlType, companion};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::DocumentFormat;
use crate::calendar::GREGORIAN_FOOTER;

pub struct ParquetWriter {
    pub extension: &'static str,
    fields: SchemaRef,
    root: TypePtr,
    properties: WriterPropertiesPtr,
    types: Vec<SqlType>,
    /// The columns that may need a companion. Those follow all the others.
    accompanied: Vec<usize>,
    zone: Tz,
}

/// With whether each chunk has anything to say, which a companion's may not.
pub struct RowGroup(Vec<ArrowColumnChunk>, Vec<bool>);

/// The library fixes a file's columns at its start. So companions are written, and left out of the footer unless needed.
pub struct ParquetFile(SerializedFileWriter<Vec<u8>>, Vec<bool>);

impl ParquetWriter {
    pub fn new(format: &DocumentFormat, schema: &Schema, has_names: bool) -> Result<ParquetWriter> {
        let (compression, extension) = match format.page_compression.as_str() {
            "ZSTD" => (Compression::ZSTD(ZstdLevel::default()), ".zstd.parquet"),
            "GZIP" => (Compression::GZIP(Default::default()), ".gz.parquet"),
            "LZO" => return Err(Error::unsupported("COMPRESSION = LZO").with_hint("Use SNAPPY, ZSTD or NONE.")),
            "NONE" => (Compression::UNCOMPRESSED, ".parquet"),
            "AUTO" if !format.snappy_compression => (Compression::UNCOMPRESSED, ".parquet"),
            _ => (Compression::SNAPPY, ".snappy.parquet"),
        };
        let (mut fields, mut seen) = (Vec::new(), HashSet::new());
        let types: Vec<SqlType> = schema.columns.iter().map(|column| column.sql_type).collect();
        let mut footer = vec![KeyValue::new(GREGORIAN_FOOTER.0.to_owned(), GREGORIAN_FOOTER.1.to_owned())];
        for (place, column) in schema.columns.iter().enumerate() {
            let name = if has_names { column.name.clone() } else { format!("_COL_{place}") };
            if !seen.insert(name.clone()) {
                let error = Error::compilation(Code::new(2025, "42S21"), format!("duplicate column name '{name}'"));
                return Err(error.with_hint("Give the columns of a Parquet file distinct names, with AS."));
            }
            let offsets = column.sql_type.has_offsets().then(|| companion::offsets_key(&name));
            footer.extend(offsets.map(|key| KeyValue::new(key, true.to_string())));
            let data_type = match column.sql_type {
                SqlType::Time { .. } => DataType::Time64(TimeUnit::Microsecond),
                own if own.is_semi_structured() => DataType::Utf8,
                own => own.stored_type(),
            };
            fields.push(Field::new(name, data_type, true));
        }
        let accompanied: Vec<usize> =
            (0..types.len()).filter(|at| types[*at].has_nanos() || types[*at].has_offsets()).collect();
        for place in &accompanied {
            let name = companion::name(fields[*place].name());
            if seen.contains(&name) {
                return Err(Error::compilation(Code::INVALID_VALUE, format!("firn needs the name of column '{name}'")));
            }
            fields.push(Field::new(name, DataType::Int32, false));
        }
        let fields = Arc::new(ArrowSchema::new(fields));
        let root = root(&fields, &types).map_err(Error::internal)?;
        let properties = WriterProperties::builder().set_compression(compression).set_key_value_metadata(Some(footer));
        let properties = Arc::new(properties.build());
        Ok(ParquetWriter { extension, fields, root, properties, types, accompanied, zone: format.text.zone })
    }

    pub fn open(&self) -> Result<ParquetFile> {
        SerializedFileWriter::new(Vec::new(), self.root.clone(), self.properties.clone())
            .map(|file| ParquetFile(file, self.needed_always()))
            .map_err(Error::internal)
    }

    fn needed_always(&self) -> Vec<bool> {
        (0..self.fields.fields().len()).map(|place| place < self.types.len()).collect()
    }

    pub fn row_group(&self, batches: &[RecordBatch]) -> Result<RowGroup> {
        let factory = ArrowRowGroupWriterFactory::new(&self.open()?.0, self.fields.clone());
        let encode = || -> Result<_, ParquetError> {
            let (mut chunks, mut needed) = (Vec::new(), self.needed_always());
            for (place, mut writer) in factory.create_column_writers(0)?.into_iter().enumerate() {
                for batch in batches {
                    let array = match place.checked_sub(self.types.len()).map(|number| self.accompanied[number]) {
                        None => self.stored(batch.column(place), place)?,
                        Some(owner) => {
                            let rests = companion::rests(batch.column(owner), self.types[owner]);
                            needed[place] |=
                                rests.values().iter().any(|rest| *rest != companion::usual(self.types[owner]));
                            Arc::new(rests)
                        }
                    };
                    compute_leaves(self.fields.field(place), &array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
                }
                chunks.push(writer.close()?);
            }
            Ok(RowGroup(chunks, needed))
        };
        encode().map_err(Error::internal)
    }

    fn stored(&self, array: &ArrayRef, place: usize) -> Result<ArrayRef, ParquetError> {
        if self.types[place].is_time() {
            let micros = companion::micros(array, self.types[place])?;
            return Ok(arrow::compute::cast(&micros, self.fields.field(place).data_type())?);
        }
        if !self.types[place].is_semi_structured() {
            return Ok(array.clone());
        }
        let json = |packed: Option<&[u8]>| packed.map(|packed| Variant::packed(packed).to_json(self.zone));
        Ok(Arc::new(array.as_binary::<i32>().iter().map(json).collect::<StringArray>()))
    }
}

/// Documents are text, as in Snowflake's unloads. It is marked as JSON, so that it loads back as documents.
fn root(fields: &ArrowSchema, types: &[SqlType]) -> Result<TypePtr, ParquetError> {
    let marked = |(place, column): (usize, &TypePtr)| match types.get(place).is_some_and(|own| own.is_semi_structured())
    {
        true => Type::primitive_type_builder(column.name(), Physical::BYTE_ARRAY)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(Some(LogicalType::Json))
            .build()
            .map(Arc::new),
        false => Ok(column.clone()),
    };
    let plain = ArrowSchemaConverter::new().convert(fields)?;
    let columns = plain.root_schema().get_fields().iter().enumerate().map(marked).collect::<Result<_, _>>()?;
    Type::group_type_builder("schema").with_fields(columns).build().map(Arc::new)
}

impl RowGroup {
    /// Before and after compression.
    pub fn sizes(&self) -> (u64, u64) {
        let chunks = || self.0.iter().map(|chunk| &chunk.close().metadata);
        (chunks().map(|c| c.uncompressed_size() as u64).sum(), chunks().map(|c| c.compressed_size() as u64).sum())
    }
}

impl ParquetFile {
    pub fn add(&mut self, group: RowGroup) -> Result<Vec<u8>> {
        self.1.iter_mut().zip(group.1).for_each(|(needed, by_group)| *needed |= by_group);
        let add = || {
            let mut open = self.0.next_row_group()?;
            group.0.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut open))?;
            open.close()
        };
        add().map_err(Error::internal)?;
        Ok(std::mem::take(self.0.inner_mut()))
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        let whole = self.0.finish().map_err(Error::internal)?;
        let mut tail = std::mem::take(self.0.inner_mut());
        if let (true, Some((before, [length @ .., _, _, _, _]))) =
            (self.1.contains(&false), tail.split_last_chunk::<8>())
        {
            tail.truncate(before.len() - u32::from_le_bytes(*length) as usize);
            let footer = with_only(&whole, &self.1).map_err(Error::internal)?;
            ParquetMetaDataWriter::new(&mut tail, &footer).finish().map_err(Error::internal)?;
        }
        Ok(tail)
    }
}

/// The footer of a flat file, with some of its columns.
fn with_only(whole: &ParquetMetaData, kept: &[bool]) -> Result<ParquetMetaData, ParquetError> {
    fn only<T: Clone>(all: &[T], kept: &[bool]) -> Vec<T> {
        all.iter().zip(kept).filter(|(_, is_kept)| **is_kept).map(|(one, _)| one.clone()).collect()
    }
    let file = whole.file_metadata();
    let root = Type::group_type_builder(file.schema().name()).with_fields(only(file.schema().get_fields(), kept));
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root.build()?)));
    let group = |group: &RowGroupMetaData| {
        let chunks = only(group.columns(), kept);
        let builder = RowGroupMetaData::builder(schema.clone()).set_num_rows(group.num_rows());
        let builder = group.file_offset().into_iter().fold(builder, |builder, start| builder.set_file_offset(start));
        builder
            .set_total_byte_size(chunks.iter().map(|chunk| chunk.uncompressed_size()).sum())
            .set_column_metadata(chunks)
            .build()
    };
    let groups = whole.row_groups().iter().map(group).collect::<Result<_, _>>()?;
    let (writer, pairs) = (file.created_by().map(str::to_owned), file.key_value_metadata().cloned());
    let orders = file.column_orders().map(|orders| only(orders, kept));
    Ok(ParquetMetaData::new(FileMetaData::new(file.version(), file.num_rows(), writer, pairs, schema, orders), groups))
}
