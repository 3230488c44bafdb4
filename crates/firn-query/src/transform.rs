//! The expressions of a COPY: its transformation, INCLUDE_METADATA, and the defaults of columns that it leaves out.
//!
//! Whatever a format's decoder can do itself is handed to it: a field, or a path and its cast. So `$1:a::int` reads one
//! Parquet column as integers, and no document is built. The rest become formulas that the load's threads work out.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column as PlanColumn, DFSchema, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{Expr, ExprSchemable};
use firn_formats::{FileFormat, Origin};
use firn_load::{ColumnSource, Input, Metadata};
use firn_syntax::Transformation;
use firn_syntax::sqlparser::ast::{self, CastKind};
use firn_syntax::walk::any_expression;
use firn_types::convert::TextFormats;
use firn_types::variant::Step;
use firn_types::{Column, Error, Result, SqlType, Value};

use crate::Context;
use crate::bind::{Binder, Field, Output, Scope, repeated_calls};
use crate::error::{Explained, invalid_identifier};
use crate::execute::on_deep_stack;
use crate::formula::Expression;
use crate::functions::variant::get::VariantGet;
use crate::insert::{assign, check_count, default, default_failure};
use crate::typing::{TEXT, Typed};
use crate::unnest::is_subquery;
use crate::value::evaluate;

/// Where each of `columns` gets its values. Casts read text as the file format says, but as in Snowflake, its formats do
/// not reach a call of TO_DATE or the like.
pub fn transform(
    context: &Context<'_>,
    transformation: &Transformation,
    format: &FileFormat,
    columns: &[&Column],
) -> Result<Vec<ColumnSource>> {
    check_count(columns.len(), transformation.values.len()).map_err(|error| error.at(transformation.span))?;
    let of_file = Context { formats: format.text_formats().clone(), ..context.clone() };
    let [session_binder, binder] =
        [context, &of_file].map(|context| Binder::for_formulas(context, Some(&transformation.query)));
    let table: Rc<[String]> = transformation.stage_alias.iter().cloned().collect();
    let staged = binder.staged_fields(format);
    let fields: Vec<Field> = staged.iter().map(|(field, _)| Field { table: table.clone(), ..field.clone() }).collect();
    let record = Record::of(staged.into_iter().map(|(field, input)| (field.column.name, input)).collect());
    on_deep_stack(|| {
        let (mut outputs, mut values) = (Vec::new(), Vec::new());
        for ((expr, alias), column) in transformation.values.iter().zip(columns) {
            let scope = Scope { fields: &fields, outputs: &outputs, ..Scope::default() };
            let bind = |expr| if calls_conversion(expr) { &session_binder } else { &binder }.expression(expr, &scope);
            let value = bind(expr).map_err(|error| explain_position(error, format))?;
            let uncast = cast_operand(expr, column, binder.context.conventions.timestamps).map(bind).transpose()?;
            values.push((record.field(&uncast.as_ref().unwrap_or(&value).expr), value.clone()));
            outputs.extend(alias.clone().map(|name| Output { name, value }));
        }
        let record = record.drawing(values.iter().map(|(_, value)| &value.expr));
        let source = |((field, value), column): ((Option<Origin>, Typed), &&Column)| match field {
            Some(field) => Ok(ColumnSource::Record(field)),
            None => record.source(&binder, value, column, ""),
        };
        values.into_iter().zip(columns).map(source).collect()
    })
}

/// VALUE and then `columns`, each with its source, for an external table.
pub(crate) fn external_sources(
    context: &Context<'_>,
    format: &FileFormat,
    columns: &[(Column, ast::Expr)],
) -> Result<Vec<(Column, ColumnSource)>> {
    let of_file = Context { formats: format.text_formats().clone(), ..context.clone() };
    let binder = Binder::for_formulas(&of_file, None).of_stored();
    columns.iter().for_each(|(_, expr)| binder.note_positions(expr));
    let whole = Column::new(0, "VALUE", SqlType::Variant);
    let value = Typed::new(Expr::Column(PlanColumn::new_unqualified(&whole.name)), whole.sql_type);
    let input = if let FileFormat::Csv(_) = format {
        Input::Fields
    } else {
        Input::Record(Origin::Path(Vec::new()), whole.sql_type)
    };
    let mut staged = binder.staged_fields(format);
    staged.push((Field::new(&whole.name, PlanColumn::new_unqualified(&whole.name), &value), input));
    let fields: Vec<Field> = staged.iter().map(|(field, _)| field.clone()).collect();
    let record = Record::of(staged.into_iter().map(|(field, input)| (field.column.name, input)).collect());
    let mut sources = vec![(whole.clone(), record.source(&binder, value, &whole, "")?)];
    for (column, expr) in columns {
        let value = binder.expression(expr, &Scope { fields: &fields, ..Scope::default() })?;
        sources.push((column.clone(), record.source(&binder, value, column, "")?));
    }
    Ok(sources)
}

/// For INCLUDE_METADATA.
pub fn metadata_source(context: &Context<'_>, metadata: Metadata, column: &Column) -> Result<ColumnSource> {
    let value = Typed::new(Expr::Column(PlanColumn::new_unqualified(metadata.name())), metadata.sql_type());
    let record = Record::of(HashMap::from([(metadata.name().to_owned(), Input::Metadata(metadata))]));
    on_deep_stack(|| record.source(&Binder::for_formulas(context, None), value, column, ""))
}

/// For a column that a COPY does not load: its DEFAULT, or NULL.
pub fn default_source(context: &Context<'_>, column: &Column) -> Result<ColumnSource> {
    let (binder, failure) = (Binder::for_formulas(context, None), default_failure(column));
    let value = on_deep_stack(|| default(&binder, column, &[]))?;
    if value.expr.is_volatile() {
        return on_deep_stack(|| {
            Record::default().drawing([&value.expr].into_iter()).source(&binder, value, column, &failure)
        });
    }
    Ok(ColumnSource::Constant(match on_deep_stack(|| evaluate(&binder, assign(&binder, value, column, &failure)?))? {
        ScalarValue::Boolean(value) => value.map(Value::Boolean),
        ScalarValue::Int64(value) => value.map(Value::Integer),
        ScalarValue::Decimal128(packed, ..) if column.sql_type.is_time() => {
            packed.map(|packed| Value::Precise(firn_types::Timestamp::unpack(packed)))
        }
        ScalarValue::Decimal128(digits, ..) => digits.map(Value::Number),
        ScalarValue::Float64(value) => value.map(Value::Float),
        ScalarValue::Utf8(text) => text.map(Value::Text),
        ScalarValue::Binary(bytes) => bytes.map(Value::Binary),
        ScalarValue::Date32(days) => days.map(Value::Date),

        other => return Err(Error::internal(format!("a default of type {}", other.data_type()))),
    }))
}

fn calls_conversion(expr: &ast::Expr) -> bool {
    let is_conversion = |name: &str| {
        let name = name.trim_start_matches("TRY_");
        name.starts_with("TO_TIME") || matches!(name, "TO_DATE" | "DATE" | "TIME" | "TO_BINARY")
    };
    any_expression(expr, |expr| matches!(expr, ast::Expr::Function(call) if is_conversion(&call.name.to_string())))
}

/// The `x` of `x::type`, if that is the column's type.
fn cast_operand<'e>(expr: &'e ast::Expr, column: &Column, timestamps: firn_types::Zone) -> Option<&'e ast::Expr> {
    let ast::Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, .. } = expr else {
        return None;
    };
    // A cast of text to VARIANT gives a string, where a load would parse it.
    (firn_syntax::sql_type(data_type, timestamps) == Ok(column.sql_type) && !column.sql_type.is_semi_structured())
        .then_some(expr)
}

fn explain_position(error: Error, format: &FileFormat) -> Error {
    match format {
        FileFormat::Document(format)
            if error.message().starts_with(invalid_identifier("$").message().trim_end_matches('\'')) =>
        {
            error.with_hint(format!(
                "A {} record is all in $1. Reach its parts with paths: $1:name.",
                format.kind.name()
            ))
        }
        _ => error,
    }
}

/// What the columns in a bound expression stand for, by name.
#[derive(Default)]
struct Record {
    inputs: HashMap<String, Input>,
    /// The calls of RANDOM and the like that stand more than once, and are to have one value in a row.
    draws: Vec<Expr>,
}

impl Record {
    fn of(inputs: HashMap<String, Input>) -> Record {
        Record { inputs, draws: Vec::new() }
    }

    fn drawing<'e>(self, exprs: impl Iterator<Item = &'e Expr> + Clone) -> Record {
        let (repeated, mut draws) = (repeated_calls(exprs.clone()), Vec::new());
        let mut note = |part: &Expr| {
            let is_repeated = matches!(part, Expr::ScalarFunction(call) if repeated.contains(&call.func));
            draws.extend((is_repeated && !draws.contains(part)).then(|| part.clone()));
            Ok(TreeNodeRecursion::Continue)
        };
        exprs.for_each(|expr| drop(expr.apply(&mut note)));
        Record { draws, ..self }
    }

    fn input(&self, expr: &Expr) -> Option<&Input> {
        self.inputs.get(&expr.try_as_col()?.name)
    }

    /// The CSV field that `expr` is.
    fn field(&self, expr: &Expr) -> Option<Origin> {
        match self.input(expr)? {
            Input::Record(field @ Origin::Field(_), _) => Some(field.clone()),
            _ => None,
        }
    }

    /// The messages of values that fail start with `failure`.
    fn source(&self, binder: &Binder<'_>, value: Typed, column: &Column, failure: &str) -> Result<ColumnSource> {
        // The load checks the length of text, since TRUNCATECOLUMNS may have it cut.
        let sql_type = if matches!(column.sql_type, SqlType::Varchar { .. }) { TEXT } else { column.sql_type };
        let Typed { expr, span, .. } = assign(binder, value, &Column { sql_type, ..column.clone() }, failure)?;
        if expr.exists(|part| Ok(is_subquery(part))).explained()? {
            return Err(Error::unsupported("a subquery in a transformation").at(span));
        }
        let mut inputs = Vec::new();
        let expr = self.extract(expr, true, &binder.context.formats, &mut inputs).explained()?.data;
        Ok(match (&expr, &inputs[..]) {
            (Expr::Column(_), [Input::Record(origin, read)]) if *read == sql_type => {
                ColumnSource::Record(origin.clone())
            }
            _ => {
                let formula = Expression::new(expr, inputs, &self.draws).explained().map_err(|error| error.at(span))?;
                ColumnSource::Formula(Arc::new(formula))
            }
        })
    }

    /// Puts a numbered column in place of each thing that a decoder can read. A cast that may fail goes with its path
    /// only where it `is_certain` to be worked out for every row.
    fn extract(
        &self,
        expr: Expr,
        is_certain: bool,
        formats: &TextFormats,
        inputs: &mut Vec<Input>,
    ) -> PlanResult<Transformed<Expr>> {
        let mut column = |input: Input| {
            let place = inputs.iter().position(|known| *known == input).unwrap_or(inputs.len());
            inputs.extend((place == inputs.len()).then_some(input));
            Expr::Column(PlanColumn::new_unqualified(place.to_string()))
        };
        if let Some(input) = self.input(&expr) {
            return Ok(Transformed::yes(column(input.clone())));
        }
        if let Some(call) = self.draws.iter().position(|drawn| *drawn == expr) {
            let is_text = expr.get_type(&DFSchema::empty())? == TEXT.arrow_type();
            return Ok(Transformed::yes(column(Input::Drawn(call, if is_text { TEXT } else { SqlType::Integer }))));
        }
        let get = VariantGet::of(&expr).and_then(|(get, document)| Some((get, self.input(document)?)));
        if let Some((get, Input::Fields)) = get {
            let is_plain = get.target == TEXT || (is_certain && !get.is_try && *get.formats == *formats);
            if let Some(field) = field_number(&get.path).filter(|_| is_plain && !get.target.is_semi_structured()) {
                return Ok(Transformed::yes(column(Input::Record(Origin::Field(field), get.target))));
            }
        } else if let Some((get, _)) = get {
            let mut read = |sql_type| column(Input::Record(Origin::Path(get.path.clone()), sql_type));
            return Ok(Transformed::yes(match get.target {
                // The column's own length is checked all the same.
                TEXT | SqlType::VARCHAR => read(TEXT),
                SqlType::Varchar { .. } => get.with_path(Vec::new()).call(read(SqlType::Variant)),
                target if is_certain && !get.is_try && *get.formats == *formats => read(target),
                _ => get.with_path(Vec::new()).call(read(SqlType::Variant)),
            }));
        }
        let is_certain = is_certain && !expr.short_circuits();
        expr.map_children(|child| self.extract(child, is_certain, formats, inputs))
    }
}

/// The field that a path such as `c3` names in an external table's VALUE, from 0.
fn field_number(path: &[Step]) -> Option<usize> {
    let [Step::Key(key)] = path else { return None };
    let number: u16 = key.strip_prefix('c').filter(|digits| !digits.starts_with(['0', '+']))?.parse().ok()?;
    Some(usize::from(number) - 1)
}
