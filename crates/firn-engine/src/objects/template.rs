//! CREATE TABLE ... USING TEMPLATE, whose query describes the columns in an array of objects.

use arrow::array::{Array, AsArray};
use firn_query::BoundQuery;
use firn_syntax::sqlparser::ast::{Query, Spanned};
use firn_syntax::{byte_span, parse_type};
use firn_types::variant::{Node, Variant};
use firn_types::{Code, Column, Error, Result, Schema};

use crate::state::execution::Execution;

/// A column that comes from a query, and its EXPRESSION if a template gives one.
pub(crate) type DerivedColumn = (Column, Option<String>);

pub(crate) fn schema_of(columns: &[DerivedColumn]) -> Schema {
    Schema { columns: columns.iter().map(|(column, _)| column.clone()).collect() }
}

/// `bound` is `query`.
pub(crate) fn items(run: &Execution, query: &Query, bound: BoundQuery) -> Result<Vec<DerivedColumn>> {
    let read = || {
        let value = only_value(run, bound)?;
        let Node::Array(items) = Variant::packed(&value).node() else { return Err(invalid("it is not an array")) };
        if items.is_empty() {
            return Err(no_columns());
        }
        (1..).zip(items.iter()).map(|(id, item)| column(id, item)).collect::<Result<_>>()
    };
    read().map_err(|error| error.at(byte_span(query.span())))
}

fn only_value(run: &Execution, query: BoundQuery) -> Result<Vec<u8>> {
    let rows = query.run(&run.query_context())?;
    if !matches!(&rows.columns().columns[..], [column] if column.sql_type.is_semi_structured()) {
        return Err(invalid("its query does not give one column of type ARRAY"));
    }
    let mut value = None;
    for batch in rows {
        let batch = batch?;
        if value.is_some() || batch.num_rows() > 1 {
            return Err(invalid("its query gives more than one row"));
        }
        let values = batch.column(0).as_binary::<i32>();
        value = Some(values.is_valid(0).then(|| values.value(0).to_vec()));
    }
    value.flatten().ok_or_else(no_columns)
}

fn column(id: i32, item: Variant<'_>) -> Result<DerivedColumn> {
    let Node::Object(members) = item.node() else { return Err(invalid(&format!("item {id} is not an object"))) };
    let member = |key: &str| members.get(key.as_bytes()).map(Variant::node);
    let text = |key: &str| match member(key) {
        Some(Node::Text(text)) => Some(String::from_utf8_lossy(text).into_owned()),
        _ => None,
    };
    let lacks = |what: &str| invalid(&format!("item {id} has no {what}"));
    let name = text("COLUMN_NAME").ok_or_else(|| lacks("text for COLUMN_NAME"))?;
    let spelling = text("TYPE").ok_or_else(|| lacks("text for TYPE"))?;
    // The parser's place is within the spelling, and would point at the wrong part of the statement.
    let sql_type = parse_type(&spelling).map_err(|error| {
        let message = format!("invalid template: column '{name}' has the TYPE '{spelling}'");
        Error::compilation(Code::INVALID_VALUE, message).with_hint(error.message().lines().last().unwrap_or_default())
    })?;
    let Some(Node::Boolean(nullable)) = member("NULLABLE") else { return Err(lacks("boolean for NULLABLE")) };
    Ok((Column { nullable, comment: text("DESCRIPTION"), ..Column::new(id, name, sql_type) }, text("EXPRESSION")))
}

fn invalid(cause: &str) -> Error {
    Error::compilation(Code::INVALID_VALUE, format!("invalid template: {cause}")).with_hint(
        "A template is one array of objects with COLUMN_NAME, TYPE and NULLABLE, as from \
         SELECT ARRAY_AGG(OBJECT_CONSTRUCT(*)) FROM TABLE(INFER_SCHEMA(...)).",
    )
}

fn no_columns() -> Error {
    Error::compilation(Code::INVALID_VALUE, "invalid template: it has no columns")
        .with_hint("INFER_SCHEMA finds none if its LOCATION holds no files, or only empty ones. LIST shows them.")
}
