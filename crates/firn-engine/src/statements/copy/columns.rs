//! Where each of a table's columns gets its values in a COPY.

use firn_catalog::Object;
use firn_formats::{FileFormat, Origin, null_in_required_column};
use firn_load::{ColumnSource, Metadata, NameMatch};
use firn_syntax::{CopyInto, Identifier, quote_identifier};
use firn_types::{Code, Column, Error, OptionValue, Result, Schema, Setting};

use crate::objects::counter;
use crate::state::execution::Execution;
use crate::state::names::invalid_identifier;

const ONE_VARIANT_COLUMN: Code = Code::new(2019, "0A000");

pub(super) struct Choice<'a> {
    pub run: &'a Execution<'a>,
    pub copy: &'a CopyInto,
    pub target: &'a Object,
    pub format: &'a FileFormat,
    pub match_by_name: Option<NameMatch>,
    pub include_metadata: Option<&'a Setting>,
}

impl Choice<'_> {
    /// One for each column.
    pub fn sources(&self, schema: &Schema) -> Result<Vec<ColumnSource>> {
        let find = |name: &Identifier| {
            let column = schema.position(&name.name).map(|place| &schema.columns[place]);
            column.ok_or_else(|| invalid_identifier(&name.name, name.span))
        };
        let listed: Vec<&Column> = match &self.copy.columns[..] {
            [] => schema.columns.iter().collect(),
            names => names.iter().map(find).collect::<Result<_>>()?,
        };
        let mut given: Vec<_> = listed.iter().copied().zip(self.listed_sources(&listed)?).collect();
        given.splice(..0, self.metadata(schema)?);
        let source = |column: &Column| match given.iter().find(|(given, _)| given.id == column.id) {
            Some((_, source)) => Ok(source.clone()),
            None if !firn_query::default_inputs(column, schema).is_empty() => {
                Err(Error::unsupported(format!("in COPY, the default of {}, which uses other columns", column.name))
                    .with_hint("List the column, and give its value in a transformation."))
            }
            None => left_out(self.run, self.target, column),
        };
        schema.columns.iter().map(source).collect()
    }

    fn listed_sources(&self, listed: &[&Column]) -> Result<Vec<ColumnSource>> {
        let origins = match (&self.copy.transformation, self.match_by_name, self.format) {
            (Some(transformation), Some(_), _) => {
                let message = "match_by_column_name is not supported with copy transform.";
                return Err(Error::compilation(Code::UNSUPPORTED, message).at(transformation.span));
            }
            (Some(transformation), None, format) => {
                return firn_query::transform(&self.run.query_context(), transformation, format, listed);
            }
            (None, Some(matching), _) => {
                let ignores_case = matching == NameMatch::CaseInsensitive;
                listed.iter().map(|column| Origin::Name { name: column.name.clone(), ignores_case }).collect()
            }
            (None, None, FileFormat::Csv(_)) => (0..listed.len()).map(Origin::Field).collect(),
            (None, None, _) if matches!(listed, [only] if only.sql_type.is_semi_structured()) => {
                vec![Origin::Path(Vec::new())]
            }
            (None, None, FileFormat::Document(format)) => {
                let kind = format.kind.name();
                let message = format!(
                    "{kind} file format can produce one and only one column of type variant, object, or array."
                );
                let hint = "To fill several columns, set MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE, or use a \
                            transformation: FROM (SELECT $1:a, $1:b FROM @stage).";
                return Err(Error::compilation(ONE_VARIANT_COLUMN, message).with_hint(hint).at(self.copy.table.span));
            }
        };
        Ok(origins.into_iter().map(ColumnSource::Record).collect())
    }

    fn metadata<'s>(&self, schema: &'s Schema) -> Result<Vec<(&'s Column, ColumnSource)>> {
        let Some(setting) = self.include_metadata else { return Ok(Vec::new()) };
        let OptionValue::Nested(pairs) = &setting.value else {
            return Err(setting.invalid("a list such as (source = METADATA$FILENAME)"));
        };
        if self.match_by_name.is_none() {
            return Err(Error::compilation(Code::INVALID_VALUE, "INCLUDE_METADATA needs MATCH_BY_COLUMN_NAME")
                .with_hint("A transformation can select METADATA$ columns itself.")
                .at(setting.span));
        }
        let source = |pair: &Setting| {
            let place = schema.position(&pair.name).ok_or_else(|| invalid_identifier(&pair.name, pair.span))?;
            let (column, metadata) = (&schema.columns[place], pair.choice(&Metadata::ALL.map(|m| (m.name(), m)))?);
            let source = firn_query::metadata_source(&self.run.query_context(), metadata, column);
            Ok((column, source.map_err(|error| error.at(pair.span))?))
        };
        pairs.iter().map(source).collect()
    }
}

/// For a column that a load does not fill.
pub(crate) fn left_out(run: &Execution, table: &Object, column: &Column) -> Result<ColumnSource> {
    if let Some(counter) = counter::of(run, table, column) {
        return Ok(ColumnSource::Counter(counter));
    }
    let source = match column.default {
        Some(_) => firn_query::default_source(&run.query_context(), column)?,
        None => ColumnSource::Constant(None),
    };
    if matches!(source, ColumnSource::Constant(None)) && !column.nullable {
        let hint = format!("Add {} to the column list, or give it a DEFAULT.", quote_identifier(&column.name));
        return Err(null_in_required_column().with_hint(hint));
    }
    Ok(source)
}
