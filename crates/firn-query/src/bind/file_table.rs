//! Read-only tables over files: external tables, and other writers' Iceberg and Delta tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use firn_formats::Origin;
use firn_load::{ColumnSource, Formula, Input, Metadata, StagedFile};
use firn_table::foreign::Stored;
use firn_types::variant::{Cast, Cell, Node, cast_error, cast_node};
use firn_types::{Code, Column, Error, OwnedColumn, Result};

use super::scope::Reach;
use super::{Binder, Relation};
use crate::error::prefixed;
use crate::scan::{FileScan, Source};
use crate::transform::external_sources;
use crate::typing::Typed;
use crate::{FileColumns, FileTable};

const REFRESH: &str = "If its files have changed, refresh the table: ALTER TABLE ... REFRESH.";

impl Binder<'_> {
    pub fn file_table(&self, name: &str, FileTable { staged, columns, .. }: FileTable) -> Result<Relation> {
        let (mut sources, mut hidden) = (Vec::new(), 0);
        match columns {
            FileColumns::External { columns, partition_by } => {
                for (column, source) in external_sources(self.context, &staged.format, &columns)? {
                    let source = match source {
                        ColumnSource::Formula(formula) if formula.inputs() == [Input::Metadata(Metadata::FileName)] => {
                            Source::PerFile(of_each_name(&*formula, &staged.files, &column)?)
                        }
                        _ if partition_by.contains(&column.name) => {
                            let message =
                                format!("partition column {} must use METADATA$FILENAME and nothing else", column.name);
                            return Err(Error::compilation(Code::INVALID_VALUE, message));
                        }
                        source => Source::Read(source),
                    };
                    sources.push((column, source));
                }
                for metadata in Metadata::ALL {
                    let source = match metadata {
                        Metadata::FileName => Source::PerFile(names(&staged.files)),
                        _ => Source::Read(ColumnSource::Metadata(metadata)),
                    };
                    sources.push((Column::new(0, metadata.name(), metadata.sql_type()), source));
                    hidden += 1;
                }
            }
            FileColumns::Stored(columns) => {
                for (column, stored) in columns {
                    let source = match stored {
                        Stored::Named(name) => {
                            Source::Read(ColumnSource::Record(Origin::Name { name, ignores_case: false }))
                        }
                        Stored::Numbered { id, names, is_partition } => Source::Numbered { id, names, is_partition },
                        Stored::Partition(texts) => Source::PerFile(partition_values(&texts, &column)?),
                    };
                    sources.push((Column { nullable: true, ..column }, source));
                }
            }
        }
        let columns: Vec<Column> = sources.iter().map(|(column, _)| column.clone()).collect();
        // Names that differ only in case have become one, and are ambiguous to a query but must not be to the scan.
        for place in 1..sources.len() {
            while columns[..place].iter().any(|earlier| earlier.name == sources[place].0.name) {
                sources[place].0.name += &format!("#{place}");
            }
        }
        let mut scan = FileScan::new(staged, sources, self.context);
        scan.advice = Some(REFRESH.to_owned());
        let (bytes, shown) = (scan.bytes(), columns.len() - hidden);
        let (plan, read) = self.scan(name, Arc::new(scan), bytes)?;
        let values =
            columns.into_iter().zip(read).map(|(column, read)| (column.name, Typed::new(read, column.sql_type)));
        let mut relation = self.project(plan, values)?;
        relation.fields[shown..].iter_mut().for_each(|field| field.reach = Reach::Hidden);
        Ok(relation)
    }
}

fn names(files: &[StagedFile]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(files.iter().map(StagedFile::storage_path)))
}

fn of_each_name(formula: &dyn Formula, files: &[StagedFile], column: &Column) -> Result<ArrayRef> {
    let values = |files: &[StagedFile]| formula.evaluate(vec![names(files)], files.len());
    values(files).map_err(|error| {
        let culprit = files.chunks(1).find_map(|file| Some((&file[0].name, values(file).err()?)));
        culprit.map_or(error, |(file, error)| {
            prefixed(&format!("Column {} has no value for '{file}': ", column.name), &error)
                .with_hint("Leave such files out with PATTERN, or use TRY_CAST.")
        })
    })
}

fn partition_values(texts: &[Option<String>], column: &Column) -> Result<ArrayRef> {
    let (mut values, mut cast) = (OwnedColumn::new(column.sql_type), Cast::default());
    for text in texts {
        let node = text.as_ref().map(|text| Node::Text(text.as_bytes()));
        match node.map_or(Ok(Cell::Null), |node| cast_node(node, column.sql_type, &mut cast)) {
            Ok(cell) => values.push(cell),
            Err(reject) => return Err(cast_error(node.unwrap_or(Node::Null), column.sql_type, reject, &cast.formats)),
        }
    }
    values.view().to_array(column.sql_type)
}
