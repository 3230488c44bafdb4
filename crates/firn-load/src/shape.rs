//! Makes whole rows of a block's records: adds constants, metadata and counters to what the decoder gives, and works
//! out formulas. A row for which one fails is rejected like any other bad record.

use std::sync::Arc;

use arrow::array::ArrayRef;
use firn_formats::{Block, Decoder, Origin, Outliers, RowError, Run, column_name, null_in_required_column};
use firn_types::convert::{Reject, fit_text};
use firn_types::variant::{Builder, Cell, Node};
use firn_types::{Code, Column, ColumnView, Error, ErrorKind, OwnedColumn, Result, SqlType, Value};

use crate::StagedFile;
use crate::layout::{ColumnSource, Formula, Input, Layout, Metadata, Wiring};

/// The file in hand.
pub(crate) struct Provenance {
    pub file: StagedFile,
    pub layout: Arc<Layout>,
    pub wiring: Wiring,
    /// The last two are known only if the layout uses them.
    pub rows_before: u64,
    pub content_key: String,
}

pub(crate) struct Shaper {
    provenance: Arc<Provenance>,
    decoder: Decoder,
}

/// Some consecutive records.
pub(crate) struct Shaped<'a> {
    /// One for each of the layout's, holding the good rows.
    pub columns: Vec<ColumnView<'a>>,
    pub rows: usize,
    /// In file order.
    pub bad: Vec<Bad>,
    pub run: &'a Run<'a>,
}

pub(crate) struct Bad {
    /// Its place in the run.
    pub record: usize,
    /// Unless the decoder rejected it.
    failure: Option<RowError>,
}

impl Shaped<'_> {
    pub fn has_named_value(&self, layout: &Layout) -> bool {
        let is_named = |source: &ColumnSource| matches!(source, ColumnSource::Record(Origin::Name { .. }));
        layout.columns.iter().zip(&self.columns).any(|((_, source), view)| is_named(source) && !view.values.is_empty())
    }

    pub fn error(&self, bad: &Bad, with_hint: bool) -> RowError {
        bad.failure.clone().unwrap_or_else(|| self.run.records.error(bad.record, with_hint))
    }
}

/// A row among a run's good ones, the place of the column that it failed in, and why.
type Failure = (usize, usize, Error);

impl Shaper {
    pub fn new(provenance: Arc<Provenance>) -> Shaper {
        let decoder = Decoder::new(&provenance.layout.format, provenance.wiring.mapping.clone());
        Shaper { provenance, decoder }
    }

    pub fn turn_to(&mut self, provenance: Arc<Provenance>) {
        let is_alike = Arc::ptr_eq(&provenance.layout, &self.provenance.layout);
        if !is_alike || provenance.wiring.mapping != self.provenance.wiring.mapping {
            self.decoder = Decoder::new(&provenance.layout.format, provenance.wiring.mapping.clone());
        }
        self.provenance = provenance;
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.provenance.layout.clone()
    }

    pub fn take_outliers(&mut self, take: &mut dyn FnMut(&Origin, &mut Outliers)) {
        self.decoder.take_outliers(take);
    }

    pub fn shape(&mut self, block: &Block, take: &mut dyn FnMut(Shaped<'_>) -> Result<()>) -> Result<()> {
        let (layout, provenance) = (&*self.provenance.layout, &*self.provenance);
        self.decoder.decode(block, &mut |run| Shaping { layout, provenance, run: &run }.finish(take))
    }
}

struct Shaping<'a> {
    layout: &'a Layout,
    provenance: &'a Provenance,
    run: &'a Run<'a>,
}

impl Shaping<'_> {
    fn finish(&self, take: &mut dyn FnMut(Shaped<'_>) -> Result<()>) -> Result<()> {
        let (run, columns, targets) = (self.run, &self.layout.columns, &self.provenance.wiring.targets);
        let mut bad: Vec<Bad> = run.rejected.iter().map(|&record| Bad { record, failure: None }).collect();
        if run.columns.len() == columns.len() && targets.iter().all(Option::is_some) {
            return take(Shaped { columns: run.columns.clone(), rows: run.rows, bad, run });
        }

        let mut failures = Vec::new();
        let mut made = self.make_columns(&mut failures)?;
        let mut rows = run.rows;
        if !failures.is_empty() {
            failures.sort_by_key(|&(row, ..)| row);
            failures.dedup_by_key(|&mut (row, ..)| row);
            let mut failed = failures.iter().map(|&(row, ..)| row).peekable();
            let kept: Vec<usize> = (0..rows).filter(|row| failed.next_if_eq(row).is_none()).collect();
            for (place, column) in made.iter_mut().enumerate() {
                let select = |view| OwnedColumn::selected(view, columns[place].0.sql_type, kept.iter().copied());
                *column = self.view(place, column).map(select);
            }
            rows = kept.len();
            let records: Vec<usize> = run.good_records().collect();
            bad.extend(failures.into_iter().map(|(row, place, error)| self.place(records[row], place, error)));
            bad.sort_by_key(|bad| bad.record);
        }
        // Only rows that will be loaded use up a counter's values.
        for ((column, source), made) in columns.iter().zip(&mut made) {
            if let ColumnSource::Counter(counter) = source {
                let first = if rows == 0 { 0 } else { counter.take(rows)? };
                *made = Some(whole_numbers((0..rows as i64).map(|row| first + row * counter.step()), column)?);
            }
        }
        let columns = made.iter().enumerate().filter_map(|(place, made)| self.view(place, made)).collect();
        take(Shaped { columns, rows, bad, run })
    }

    fn view<'v>(&'v self, place: usize, made: &'v Option<OwnedColumn>) -> Option<ColumnView<'v>> {
        let decoded = || self.provenance.wiring.targets[place].map(|target| self.run.columns[target]);
        made.as_ref().map(OwnedColumn::view).or_else(decoded)
    }

    /// Every column but the decoder's and the counters.
    fn make_columns(&self, failures: &mut Vec<Failure>) -> Result<Vec<Option<OwnedColumn>>> {
        let (wiring, rows) = (&self.provenance.wiring, self.run.rows);
        let array = |(input, target): &(Input, Option<usize>)| match (input, target) {
            (Input::Metadata(metadata), _) => self.metadata(*metadata).view().to_array(input.sql_type()),
            (Input::Fields, _) => self.fields()?.view().to_array(input.sql_type()),
            (Input::Drawn(call, _), _) if let Some(formula) = self.layout.formula_with(input) => {
                formula.draw(*call, rows)
            }
            (_, Some(target)) => self.run.columns[*target].to_array(input.sql_type()),
            (_, None) => Err(Error::internal("a formula's input is not read")),
        };
        let arrays = wiring.inputs.iter().map(array).collect::<Result<Vec<_>>>()?;
        let array_of = |input| wiring.inputs.iter().position(|(known, _)| known == input).map(|at| arrays[at].clone());
        let mut made = Vec::new();
        for (place, (column, source)) in self.layout.columns.iter().enumerate() {
            made.push(match source {
                ColumnSource::Record(_) if wiring.targets[place].is_some() => None,
                ColumnSource::Counter(_) => None,
                ColumnSource::Record(_) => Some(OwnedColumn::constant(None, column.sql_type, rows)),
                ColumnSource::Constant(value) => Some(OwnedColumn::constant(value.as_ref(), column.sql_type, rows)),
                ColumnSource::Metadata(metadata) => Some(self.metadata(*metadata)),
                ColumnSource::Formula(formula) => {
                    let inputs = formula.inputs().iter().filter_map(array_of).collect();
                    let values = OwnedColumn::new(column.sql_type);
                    let mut work = Calculation { layout: self.layout, place, inputs, values, failures };
                    work.add(&**formula, rows)?;
                    Some(work.values)
                }
            });
        }
        Ok(made)
    }

    fn fields(&self) -> Result<OwnedColumn> {
        let (mut objects, mut builder, mut packed) =
            (OwnedColumn::new(SqlType::Variant), Builder::default(), Vec::new());
        for record in self.run.good_records() {
            let placed = |error| self.run.records.place(record, None, error).in_file(&self.provenance.file.name);
            builder.begin_object();
            for (number, field) in (1..).zip(self.run.records.fields(record).map_err(placed)?) {
                if let Some(text) = field {
                    builder.key(format!("c{number}").as_bytes());
                    builder.scalar(Node::Text(text.as_bytes()));
                }
            }
            builder.end();
            packed.clear();
            builder.finish(&mut packed).map_err(|fault| placed(Error::data(Code::INVALID_VALUE, fault.to_string())))?;
            objects.push(Cell::Bytes(&packed));
        }
        Ok(objects)
    }

    fn metadata(&self, metadata: Metadata) -> OwnedColumn {
        let Provenance { file, rows_before, content_key, .. } = self.provenance;
        let value = match metadata {
            Metadata::FileName => Value::Text(file.storage_path().to_owned()),
            Metadata::ContentKey => Value::Text(content_key.clone()),
            Metadata::LastModified => Value::Timestamp(file.modified.timestamp_micros()),
            Metadata::ScanTime => Value::Timestamp(self.layout.started.timestamp_micros()),
            Metadata::RowNumber => {
                let (first, mut numbers) = (rows_before + self.run.rows_before + 1, OwnedColumn::new(SqlType::Integer));
                self.run.good_records().for_each(|record| numbers.push(Cell::Narrow((first + record as u64) as i64)));
                return numbers;
            }
        };
        OwnedColumn::constant(Some(&value), metadata.sql_type(), self.run.rows)
    }

    /// Puts a formula's error at the first value that the formula reads.
    fn place(&self, record: usize, place: usize, error: Error) -> Bad {
        let (column, source) = &self.layout.columns[place];
        let inputs = if let ColumnSource::Formula(formula) = source { formula.inputs() } else { &[] };
        let target_of = |input| self.provenance.wiring.inputs.iter().find(|(known, _)| known == input)?.1;
        let placed = self.run.records.place(record, inputs.iter().find_map(target_of), error);
        let column = self.layout.table.as_ref().map(|table| column_name(table, &column.name, place + 1));
        Bad { record, failure: Some(RowError { column, ..placed }) }
    }
}

/// One formula's values for one run. A row that fails gets NULL.
struct Calculation<'a> {
    layout: &'a Layout,
    place: usize,
    inputs: Vec<ArrayRef>,
    values: OwnedColumn,
    failures: &'a mut Vec<Failure>,
}

impl Calculation<'_> {
    /// Adds the next `rows` values. Rows that fail together are halved until the bad ones stand alone.
    fn add(&mut self, formula: &dyn Formula, rows: usize) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let column = &self.layout.columns[self.place].0;
        let inputs = self.inputs.iter().map(|input| input.slice(self.values.rows(), rows)).collect();
        match formula.evaluate(inputs, rows) {
            Ok(array) => {
                for cell in OwnedColumn::from_array(&array, column.sql_type)?.view().cells() {
                    match self.fit(cell, column) {
                        Ok(cell) => self.values.push(cell),
                        Err(error) => self.fail(error),
                    }
                }
            }
            Err(error) if error.kind() != ErrorKind::Data => return Err(error),
            Err(error) if rows == 1 => self.fail(error),
            Err(_) => {
                self.add(formula, rows / 2)?;
                self.add(formula, rows - rows / 2)?;
            }
        }
        Ok(())
    }

    fn fit<'c>(&self, cell: Cell<'c>, column: &Column) -> Result<Cell<'c>> {
        match (cell, column.sql_type) {
            (Cell::Null, _) if !column.nullable => Err(null_in_required_column()),
            (Cell::Bytes(text), SqlType::Varchar { length, .. }) => match fit_text(text, length) {
                fitting if fitting == text.len() || self.layout.truncates_text => Ok(Cell::Bytes(&text[..fitting])),
                _ => Err(Reject::TooLong
                    .to_error(text, column.sql_type, self.layout.format.text_formats())
                    .with_hint("To cut text to its column's length, set TRUNCATECOLUMNS = TRUE.")),
            },
            _ => Ok(cell),
        }
    }

    fn fail(&mut self, error: Error) {
        self.failures.push((self.values.rows(), self.place, error));
        self.values.push(Cell::Null);
    }
}

fn whole_numbers(values: impl Iterator<Item = i64>, column: &Column) -> Result<OwnedColumn> {
    use firn_types::variant::{Cast, cast_error, cast_node};
    let (mut numbers, mut with) = (OwnedColumn::new(column.sql_type), Cast::default());
    for node in values.map(Node::Integer) {
        match cast_node(node, column.sql_type, &mut with) {
            Ok(cell) => numbers.push(cell),
            Err(reject) => return Err(cast_error(node, column.sql_type, reject, &with.formats)),
        }
    }
    Ok(numbers)
}
