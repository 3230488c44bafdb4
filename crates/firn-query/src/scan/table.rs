//! Scans one snapshot of a table. Columns are found by name, and a file that is older than a column gives NULLs.
//!
//! After the table's own columns come the companions of its times, any stored row ids, and then any parts that `paths`
//! has asked for.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};

use datafusion::common::{ColumnStatistics, DFSchema, ScalarValue, Statistics, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result as PlanResult;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, col};
use datafusion::parquet::arrow::RowNumber;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column as PlanColumn, cast};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::prelude::SessionConfig;
use firn_load::StoredFile;
use firn_store::Location;
use firn_table::{Design, ROW_ID, ROW_ID_TYPE, Table, VirtualColumn, first_row_id};
use firn_types::variant::Step;
use firn_types::{Column, DataFile, Error, Result, SqlType, VariantStorage, companion};
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::checked::{self, StoredFiles};
use super::other_writers::Rebasing;
use super::share::{Reader, Share, Sharing};
use super::variant::{Part, PartReaders};
use crate::error::carried;
use crate::functions::variant::{nested, path};
use crate::operator::Step as PlanStep;
use crate::typing::arithmetic::with_one_nan;
use crate::typing::{Typed, stored_time};

const PIECES_PER_THREAD: u64 = 6;
/// No column has an empty name, or one with a zero byte.
const PLACE: &str = "";
/// The id that a row has unless it stores one.
const FIRST_ID: &str = "\0id";
/// What those two are worked out from.
const OF_FILE: [&str; 3] = ["\0first", "\0origin", "\0row"];

/// The row groups of a file that start in a range of its bytes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Piece {
    file: DataFile,
    bytes: (i64, i64),
    first_place: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TableScan {
    pub columns: Vec<Column>,
    #[serde(skip)]
    pub virtual_columns: Vec<VirtualColumn>,
    pub partition_ids: Vec<i32>,
    #[serde(with = "super::share::schema")]
    stored: SchemaRef,
    location: Location,
    /// Left out for a worker, whose pieces say what to read.
    #[serde(skip)]
    files: Arc<[DataFile]>,
    /// For each column of `stored`, which part of which documents it is, if any.
    parts: Vec<Option<Part>>,
    variant_storage: VariantStorage,
    /// Whether two last columns have each row's place, which is its position among the rows of all the files, and [`FIRST_ID`].
    is_numbered: bool,
    has_ids: bool,
    /// The place of each file's first row, where other files lie between these.
    #[serde(skip)]
    first_places: Option<Arc<[u64]>>,
}

impl TableScan {
    pub fn new(table: &Table) -> Result<TableScan> {
        Ok(TableScan::of_files(table, table.data_files()?))
    }

    /// The files are in the table's folder, but need not be in its snapshot.
    pub fn of_files(table: &Table, files: Vec<DataFile>) -> TableScan {
        let stored = |column: &Column| match column.sql_type {
            _ if column.is_nested() => Field::new(&column.name, column.stored().arrow_type(), true),
            sql_type => Field::new(&column.name, sql_type.stored_type(), true),
        };
        let columns = table.schema().columns.clone();
        let accompanied =
            columns.iter().filter(|column| column.sql_type.has_offsets() || may_hold_nanos(&files, column));
        let companions = accompanied.map(|column| Field::new(companion::name(&column.name), DataType::Int32, true));
        let fields: Vec<Field> = columns.iter().map(stored).chain(companions).collect();
        let whole = |column: &Column| {
            column.is_variant().then(|| Part { column: column.name.clone(), path: Vec::new(), cast: None })
        };
        let Design { partition_by, virtual_columns, .. } = table.design();
        TableScan {
            virtual_columns,
            partition_ids: columns
                .iter()
                .filter(|column| partition_by.contains(&column.name))
                .map(|column| column.id)
                .collect(),
            parts: (0..fields.len()).map(|place| whole(columns.get(place)?)).collect(),
            stored: Arc::new(ArrowSchema::new(fields)),
            variant_storage: table.variant_storage(),
            columns,
            location: table.location().clone(),
            files: files.into(),
            is_numbered: false,
            has_ids: false,
            first_places: None,
        }
    }

    /// For rows that are to be written again, with their ids if the table tracks them.
    pub fn to_rewrite(table: &Table, files: Vec<DataFile>) -> TableScan {
        let scan = TableScan::of_files(table, files);
        if table.tracks_changes() { scan.identified() } else { scan }
    }

    /// One that gives each row's id too.
    pub fn identified(mut self) -> TableScan {
        let id = Arc::new(Field::new(ROW_ID, ROW_ID_TYPE.arrow_type(), true));
        self.stored = Arc::new(ArrowSchema::new([&self.stored.fields()[..], &[id]].concat()));
        self.parts.push(None);
        TableScan { has_ids: true, ..self.numbered() }
    }

    /// One that gives only the table's columns.
    pub fn plain(&self) -> TableScan {
        TableScan { has_ids: false, is_numbered: false, ..self.clone() }
    }

    pub fn placed(self, first_places: Arc<[u64]>) -> TableScan {
        TableScan { first_places: Some(first_places), ..self }
    }

    /// The table's columns and then any id, given the scan's.
    pub fn values<'a>(&'a self, stored: &'a [Expr]) -> impl Iterator<Item = (String, Typed)> + 'a {
        let own = self
            .columns
            .iter()
            .zip(stored)
            .map(|(column, stored)| (column.name.clone(), self.value(column, stored.clone())));
        let id = || coalesce(vec![named(stored, ROW_ID), named(stored, FIRST_ID)]);
        own.chain(self.has_ids.then(|| (ROW_ID.to_owned(), Typed::new(id(), ROW_ID_TYPE))))
    }

    /// Of a numbered scan with these columns.
    pub fn place(stored: &[Expr]) -> Expr {
        named(stored, PLACE)
    }

    pub fn files(&self) -> &[DataFile] {
        &self.files
    }

    /// For statements that remove rows.
    pub fn numbered(&self) -> TableScan {
        TableScan { is_numbered: true, ..self.clone() }
    }

    /// A scan with a column for `path` in the documents of column `index`, and the index of that column.
    pub(super) fn with_part(&self, index: usize, path: &[Step], cast: Option<SqlType>) -> Option<(TableScan, usize)> {
        // Text would be parsed again for each path.
        let base = self.parts.get(index)?.as_ref().filter(|_| self.variant_storage != VariantStorage::Json)?;
        let part = Part { column: base.column.clone(), path: [&base.path, path].concat(), cast };
        let mut scan = self.clone();
        if let Some(known) = self.parts.iter().position(|known| known.as_ref() == Some(&part)) {
            return Some((scan, known));
        }
        let colon = if let Some(Step::Key(_)) = part.path.first() { ":" } else { "" };
        let mut name = format!("{}{colon}{}", part.column, path::text(&part.path));
        name.extend(cast.map(|target| format!("::{target}")));
        while self.stored.column_with_name(&name).is_some() {
            name.push('\'');
        }
        let field = Arc::new(Field::new(name, part.data_type(), true));
        scan.stored = Arc::new(ArrowSchema::new([&self.stored.fields()[..], &[field]].concat()));
        scan.parts.push(Some(part));
        Some((scan, self.parts.len()))
    }

    pub(super) fn location(&self) -> &Location {
        &self.location
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// Its bytes, but at least one for each row, since a packed table can be tiny and still much work.
    pub fn weight(&self) -> u64 {
        self.files.iter().map(|file| file.size.max(file.rows)).sum()
    }

    /// The values of `column`, given what the files hold for it.
    fn value(&self, column: &Column, stored: Expr) -> Typed {
        match column.sql_type {
            _ if column.is_nested() => nested::as_variant(stored, column.stored()),
            sql_type if sql_type.is_time() => {
                let (table, name) =
                    (stored.try_as_col().and_then(|own| own.relation.clone()), companion::name(&column.name));
                let companion =
                    self.stored.column_with_name(&name).map(|_| col(datafusion::common::Column::new(table, &name)));
                stored_time::joined(stored, companion, may_hold_nanos(&self.files, column), sql_type)
            }
            // Parquet's bounds leave NaN out, so no filter may prune by them. None sees through this call.
            SqlType::Float if self.may_hold_nan(column) => with_one_nan(Typed::new(stored, SqlType::Float)),
            sql_type => Typed::new(stored, sql_type),
        }
    }

    fn may_hold_nan(&self, column: &Column) -> bool {
        !self.files.iter().all(|file| file.columns.iter().any(|stats| stats.id == column.id && stats.nans == 0))
    }

    /// The store that has the files, and their folder in it.
    fn store(&self, runtime: &RuntimeEnv) -> PlanResult<(ObjectStoreUrl, Path)> {
        let (bucket, folder) = match &self.location {
            Location::Disk(url) => return Ok((ObjectStoreUrl::local_filesystem(), Path::from_url_path(url.path())?)),
            Location::Bucket(bucket, folder) => (bucket, folder),
        };
        // Each scan has a store of its own, since two tables may reach one bucket with different keys.
        let url = ObjectStoreUrl::parse(format!("table://{:x}", fastrand::u128(..)))?;
        let objects = bucket
            .folder_for_queries(folder)
            .map_err(|cause| carried(Error::storage(format!("read {}", self.location), cause)))?;
        runtime.register_object_store(url.as_ref(), objects);
        Ok((url, Path::default()))
    }

    /// Reads each group of pieces as one partition. `predicate` skips row groups, and no rows.
    pub(super) fn read(
        &self,
        groups: &[Vec<Piece>],
        (projection, predicate): (&[usize], Option<Arc<dyn PhysicalExpr>>),
        (statistics, limit): (Option<Statistics>, Option<usize>),
        (runtime, config): (&RuntimeEnv, &SessionConfig),
    ) -> PlanResult<PlanStep> {
        let ((store, folder), mut stored) = (self.store(runtime)?, StoredFiles::new());
        let mut describe = |Piece { file, bytes, first_place }: &Piece| {
            let mut piece = PartitionedFile::new("", file.size).with_range(bytes.0, bytes.1);
            piece.object_meta.location = Path::parse(format!("{folder}/{}", file.path))?;
            stored.insert(piece.object_meta.location.clone(), Arc::new(StoredFile::new(&self.location, file)));
            piece.statistics = self.partition_values(file)?;
            if self.is_numbered {
                let origin = ScalarValue::Decimal128(Some(first_row_id(file)), 38, 0);
                piece.partition_values.extend([ScalarValue::from(first_place.cast_signed()), origin]);
            }
            Ok(piece)
        };
        let groups = groups.iter().map(|pieces| pieces.iter().map(&mut describe).collect::<PlanResult<_>>());
        let groups = groups.map(|pieces| pieces.map(FileGroup::new)).collect::<PlanResult<_>>()?;

        let width = self.parts.len();
        let mut read: Vec<usize> = projection.iter().copied().filter(|index| *index < width).collect();
        let named = |index: &usize| Some((self.stored.field(*index).name().clone(), self.parts[*index].clone()?));
        let parts = PartReaders(read.iter().filter_map(named).collect());
        let mut schema = TableSchema::builder(self.stored.clone());
        if self.is_numbered {
            let [first, origin, row] = OF_FILE.map(|name| Field::new(name, DataType::Int64, false));
            schema = schema
                .with_table_partition_cols(vec![first, origin.with_data_type(ROW_ID_TYPE.arrow_type())])
                .with_virtual_columns(vec![row.with_extension_type(RowNumber)]);
        }
        let is_plain = read.len() == projection.len();
        read.extend((width..width + OF_FILE.len()).filter(|_| !is_plain));
        let schema = schema.build();
        let mut statistics = statistics.unwrap_or_else(|| Statistics::new_unknown(&self.stored));
        statistics.column_statistics.resize(schema.table_schema().fields().len(), ColumnStatistics::new_unknown());

        let parquet = predicate.into_iter().fold(ParquetSource::new(schema), |source, own| source.with_predicate(own));
        let source = checked::source(parquet, runtime.object_store(&store)?, stored, config);
        let files = FileScanConfigBuilder::new(store, source)
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_projection_indices(Some(read))?
            .with_expr_adapter(Some(Arc::new(Rebasing(parts))))
            .with_limit(limit);
        let scan: PlanStep = DataSourceExec::from_data_source(files.build());
        if is_plain {
            return Ok(scan);
        }
        let column = |(index, field): (usize, &Arc<Field>)| {
            (Arc::new(PlanColumn::new(field.name(), index)) as Arc<dyn PhysicalExpr>, field.name().clone())
        };
        let mut columns: Vec<_> = scan.schema().fields().iter().enumerate().map(column).collect();
        let of_file = columns.split_off(columns.len() - OF_FILE.len());
        let [first, origin, row] = [0, 1, 2].map(|index| of_file[index].0.clone());
        for (place, index) in projection.iter().enumerate().filter(|(_, index)| **index >= width) {
            let (start, row, name) = match *index == width {
                true => (first.clone(), row.clone(), PLACE),
                false => (origin.clone(), cast(row.clone(), &scan.schema(), ROW_ID_TYPE.arrow_type())?, FIRST_ID),
            };
            columns.insert(place, (Arc::new(BinaryExpr::new(start, Operator::Plus, row)), name.to_owned()));
        }
        Ok(Arc::new(ProjectionExec::try_new(columns, scan)?))
    }
}

fn named(columns: &[Expr], name: &str) -> Expr {
    columns.iter().find(|own| own.try_as_col().is_some_and(|own| own.name == name)).cloned().unwrap_or_default()
}

/// A file of firn's says so in the log. One whose entry another writer has made anew, or that only streams read, may
/// have any.
fn may_hold_nanos(files: &[DataFile], column: &Column) -> bool {
    let may_hold = |file: &DataFile| match file.columns.iter().find(|stats| stats.id == column.id) {
        Some(stats) if stats.compressed_size > 0 => stats.has_nanos,
        _ => file.checksum.is_none() || file.columns.is_empty(),
    };
    column.sql_type.has_nanos() && files.iter().any(may_hold)
}

/// Cuts `files`, each with the place of its first row, into at most `count` runs with about as many rows.
fn deal(files: &[(&DataFile, u64)], count: usize) -> Vec<Vec<Piece>> {
    let (rows, count) = (files.iter().map(|(file, _)| file.rows).sum::<u64>().max(1), count as u64);
    // A thread that is done takes another's pieces, so that a few large files keep all busy to the end.
    let piece_rows = if count > 1 { (rows / (PIECES_PER_THREAD * count)).max(1 << 17) } else { u64::MAX };
    let (mut groups, mut before) = (vec![Vec::new(); count as usize], 0);
    for (file, first_place) in files {
        let pieces = (file.rows / piece_rows).max(1);
        let edge = |piece: u64| (file.size * piece / pieces).cast_signed();
        for piece in 0..pieces {
            let middle = before + file.rows * (2 * piece + 1) / (2 * pieces);
            let group = &mut groups[(middle * count / rows).min(count - 1) as usize];
            group.push(Piece {
                file: DataFile::clone(file),
                bytes: (edge(piece), edge(piece + 1)),
                first_place: *first_place,
            });
        }
        before += file.rows;
    }
    groups.retain(|pieces| !pieces.is_empty());
    groups
}

#[async_trait]
impl TableProvider for TableScan {
    fn schema(&self) -> SchemaRef {
        if !self.is_numbered {
            return self.stored.clone();
        }
        let added = [(PLACE, DataType::Int64), (FIRST_ID, ROW_ID_TYPE.arrow_type())];
        let added = added.map(|(name, data_type)| Arc::new(Field::new(name, data_type, false)));
        Arc::new(ArrowSchema::new([&self.stored.fields()[..], &added].concat()))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        let support =
            |filter: &&Expr| match filter.column_refs().iter().any(|own| [PLACE, FIRST_ID].contains(&&*own.name)) {
                true => TableProviderFilterPushDown::Unsupported,
                false => TableProviderFilterPushDown::Inexact,
            };
        Ok(filters.iter().map(support).collect())
    }

    /// Filters skip whole files here. They reach the Parquet reader later, when the physical plan is optimised.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> PlanResult<PlanStep> {
        let firsts = self.files.iter().scan(0, |end, file| Some(std::mem::replace(end, *end + file.rows)));
        let firsts = self.first_places.clone().unwrap_or_else(|| firsts.collect());
        let kept = self.files.iter().zip(firsts.iter().copied()).zip(self.may_match(session, filters));
        let kept: Vec<(&DataFile, u64)> = kept.filter_map(|(file, may_match)| may_match.then_some(file)).collect();
        let schema = project_schema(&self.schema(), projection)?;
        if kept.is_empty() {
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        let (config, files) = (session.config(), kept.iter().map(|(file, _)| *file).collect::<Vec<_>>());
        let (groups, statistics) = (deal(&kept, config.target_partitions()), self.statistics_of(&files));
        let projection = projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        if config.get_extension::<Sharing>().is_none() {
            return self.read(&groups, (&projection, None), (Some(statistics), limit), (session.runtime_env(), config));
        }
        let plan = |filter| session.create_physical_expr(filter, &DFSchema::try_from(self.schema())?);
        let predicate = conjunction(filters.iter().cloned()).map(plan).transpose()?;
        let mut statistics = statistics.project(Some(&projection));
        let fraction = projection.len().max(1) as f64 / self.columns.len().max(1) as f64;
        statistics.total_byte_size =
            statistics.total_byte_size.map(|bytes| (bytes as f64 * fraction) as usize).to_inexact();
        let (bytes, scan) = (files.iter().map(|file| file.size.max(file.rows)).sum(), Box::new(self.clone()));
        Share {
            reader: Reader::Table { scan, projection, groups },
            predicate,
            schema,
            statistics: Some(statistics),
            bytes,
        }
        .into_step()
    }
}
