//! The `bindings` and `parameters` of a request, which the drivers' protocol and the SQL API spell alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray,
};
use firn_engine::Binds;
use firn_types::{Code, Error, Options, Result, SqlType, Timestamp, convert};
use serde::Deserialize;
use serde_json::{Map, Value};

const DAY_MILLIS: i64 = 86_400_000;

#[derive(Deserialize)]
pub(crate) struct Binding {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    value: Value,
}

fn text_of(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

pub(crate) fn parameters(given: Option<Map<String, Value>>) -> Options {
    given
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some(firn_engine::parameter_from_client(&name, &text_of(value)?)))
        .collect()
}

pub(crate) fn binds(given: Option<BTreeMap<String, Binding>>) -> Result<Binds> {
    let column = |(name, Binding { kind, value }): (String, Binding)| {
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        Column {
            name,
            kind: kind.to_ascii_uppercase(),
            texts: values.into_iter().map(text_of).collect(),
            is_staged: false,
        }
    };
    of_columns(given.into_iter().flatten().map(column).collect())
}

/// From the files in which a driver has staged its arrays. They are CSV, where only an empty field with no quotes is NULL.
pub(crate) fn staged(files: &[String]) -> Result<Binds> {
    let mut columns: Vec<Column> = Vec::new();
    for file in files {
        let (mut rest, mut place) = (file.as_str(), 0);
        while !rest.is_empty() {
            let mut is_quoted = false;
            let end = rest.find(|c| {
                is_quoted ^= c == '"';
                !is_quoted && matches!(c, ',' | '\n')
            });
            let (field, after) =
                rest.split_at(end.ok_or_else(|| Error::data(Code::INVALID_VALUE, "The staged binds are cut off."))?);
            if place == columns.len() {
                columns.push(Column {
                    name: (place + 1).to_string(),
                    kind: "TEXT".into(),
                    texts: Vec::new(),
                    is_staged: true,
                });
            }
            let unquoted =
                field.strip_prefix('"').and_then(|own| own.strip_suffix('"')).map(|own| own.replace("\"\"", "\""));
            columns[place].texts.push(unquoted.or_else(|| (!field.is_empty()).then(|| field.to_owned())));
            (rest, place) = (&after[1..], if after.starts_with(',') { place + 1 } else { 0 });
        }
    }
    of_columns(columns)
}

fn of_columns(columns: Vec<Column>) -> Result<Binds> {
    let typed = columns.iter().map(|column| Ok((column.name.clone(), column.typed()?)));
    let mut binds = Binds::new(typed.collect::<Result<Vec<_>>>()?)?;
    for mut column in columns {
        for kind in column.lost_kinds() {
            column.kind = kind.into();
            column.typed().into_iter().for_each(|reading| binds.add_reading(&column.name, reading));
        }
    }
    Ok(binds)
}

/// Nanoseconds since 1970. An offset may follow, in minutes, plus a day.
fn time(text: &str, sql_type: SqlType) -> Option<Timestamp> {
    let (nanos, offset) = text.split_once(' ').map_or((text, None), |(nanos, offset)| (nanos, Some(offset)));
    let time = Timestamp::of_nanos(nanos.parse().ok()?).filter(|time| sql_type != SqlType::TIME || time.days() == 0)?;
    // Version 5 of the Python connector sends a TIMESTAMP_TZ in UTC, without its offset.
    let Some(offset) = sql_type.has_offsets().then(|| offset.unwrap_or("1440")) else { return Some(time) };
    let minutes = offset.parse::<i32>().ok().filter(|biased| (0..=2880).contains(biased))? - 1440;
    Some(time.with_offset(Some(minutes * 60)))
}

struct Column {
    name: String,
    kind: String,
    texts: Vec<Option<String>>,
    /// Then no type came with it.
    is_staged: bool,
}

impl Column {
    /// Version 4 of the Python connector calls an array TEXT if it has a NULL, but still sends dates and times as counts.
    /// These are the types that the numbers give away. Read as text, those before 1971 would be taken for seconds.
    fn lost_kinds(&self) -> Vec<&'static str> {
        const NANOS_IN_1971: i128 = 31_536_000_000_000_000;
        let numbers = self.texts.iter().flatten().map(|text| text.split(' ').next()?.parse::<i128>().ok());
        let is_suspect = self.kind == "TEXT" && (self.is_staged || self.texts.contains(&None));
        let Some(numbers) = is_suspect.then(|| numbers.collect::<Option<Vec<_>>>()).flatten() else {
            return Vec::new();
        };
        let are_multiples = |unit: i64| numbers.iter().all(|number| number % i128::from(unit) == 0);
        let are_nanos = |least: i128| are_multiples(1000) && numbers.iter().any(|number| !(0..least).contains(number));
        let has_offsets = self.texts.iter().flatten().any(|text| text.contains(' '));
        let kinds = [
            ("DATE", are_multiples(DAY_MILLIS)),
            ("TIME", are_nanos(86_400)),
            ("TIMESTAMP_TZ", has_offsets),
            ("TIMESTAMP_NTZ", are_nanos(NANOS_IN_1971)),
            ("TIMESTAMP_LTZ", are_nanos(NANOS_IN_1971)),
        ];
        kinds.into_iter().filter_map(|(kind, is_likely)| is_likely.then_some(kind)).collect()
    }

    fn typed(&self) -> Result<(ArrayRef, SqlType)> {
        let texts = || self.texts.iter().map(Option::as_deref).collect::<StringArray>();
        let times = |sql_type: SqlType| {
            let array: Decimal128Array = self.parsed(|text| time(text, sql_type).map(Timestamp::pack))?;
            Ok::<_, Error>((Arc::new(array.with_data_type(sql_type.arrow_type())) as ArrayRef, sql_type))
        };
        Ok(match self.kind.as_str() {
            "TEXT" | "ANY" => (Arc::new(texts()), SqlType::VARCHAR),
            "FIXED" => self.number()?,
            "REAL" => (Arc::new(self.parsed::<_, Float64Array>(|text| text.parse::<f64>().ok())?), SqlType::Float),
            "BOOLEAN" => {
                let truth =
                    |text: &str| text.to_lowercase().parse().ok().or(text.parse::<u8>().ok().map(|digit| digit != 0));
                (Arc::new(self.parsed::<bool, BooleanArray>(truth)?), SqlType::Boolean)
            }
            "BINARY" => (Arc::new(self.parsed::<_, BinaryArray>(|text| hex::decode(text).ok())?), SqlType::BINARY),
            "DATE" => {
                let days = |text: &str| i32::try_from(text.parse::<i64>().ok()?.div_euclid(DAY_MILLIS)).ok();
                (Arc::new(self.parsed::<_, Date32Array>(days)?), SqlType::Date)
            }
            "TIME" => times(SqlType::TIME)?,
            "TIMESTAMP_NTZ" => times(SqlType::TIMESTAMP_NTZ)?,
            "TIMESTAMP_LTZ" => times(SqlType::TIMESTAMP_LTZ)?,
            "TIMESTAMP_TZ" => times(SqlType::TIMESTAMP_TZ)?,
            "VARIANT" | "OBJECT" | "ARRAY" => (firn_formats::json::parse_stored(&texts())?, SqlType::Variant),
            other => return Err(Error::unsupported(format!("a bound value of type {other}"))),
        })
    }

    /// It takes the most decimals that any value has, so none is rounded.
    fn number(&self) -> Result<(ArrayRef, SqlType)> {
        if let Ok(integers) = self.parsed::<_, Int64Array>(|text| text.parse::<i64>().ok()) {
            return Ok((Arc::new(integers), SqlType::Integer));
        }
        let decimals = |text: &str| {
            let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let count = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64)
                - i64::from(exponent.parse::<i32>().ok()?);
            u8::try_from(count.max(0)).ok().filter(|scale| *scale < 38)
        };
        let scale = self.parsed::<_, Vec<_>>(decimals)?.into_iter().flatten().max().unwrap_or(0);
        let array: Decimal128Array = self.parsed(|text| convert::number(text.as_bytes(), 38, scale).ok())?;
        let widest = array.iter().flatten().filter_map(|digits| digits.unsigned_abs().checked_ilog10()).max();
        let sql_type = SqlType::Number { precision: (1 + widest.unwrap_or(0) as u8).max(scale + 1), scale };
        Ok((Arc::new(array.with_data_type(sql_type.arrow_type())), sql_type))
    }

    fn parsed<T, A: FromIterator<Option<T>>>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<A> {
        let value = |text: &String| {
            parse(text).ok_or_else(|| {
                let shown: String = text.chars().take(100).collect();
                Error::data(
                    Code::INVALID_VALUE,
                    format!("Bound value '{shown}' of :{} is not a valid {}.", self.name, self.kind),
                )
            })
        };
        self.texts.iter().map(|text| text.as_ref().map(value).transpose()).collect()
    }
}
