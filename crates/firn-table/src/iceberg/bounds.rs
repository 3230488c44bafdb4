//! Single values in Iceberg's binary form (appendix D of the specification).

use firn_types::{SqlType, Value};

pub(crate) fn encode(value: &Value) -> Vec<u8> {
    match value {
        Value::Boolean(value) => vec![u8::from(*value)],
        Value::Integer(value) | Value::Time(value) | Value::Timestamp(value) => value.to_le_bytes().to_vec(),
        Value::Precise(time) => time.micros.to_le_bytes().to_vec(),
        Value::Number(digits) => {
            let repeated_sign_bits = if *digits < 0 { digits.leading_ones() } else { digits.leading_zeros() } - 1;
            digits.to_be_bytes()[repeated_sign_bits as usize / 8..].to_vec()
        }
        Value::Float(value) => value.to_le_bytes().to_vec(),
        Value::Text(text) => text.as_bytes().to_vec(),
        Value::Binary(bytes) => bytes.clone(),
        Value::Date(days) => days.to_le_bytes().to_vec(),
    }
}

pub(crate) fn decode(bytes: Vec<u8>, sql_type: SqlType) -> Option<Value> {
    let long = || bytes.as_slice().try_into().ok().map(i64::from_le_bytes);
    Some(match sql_type {
        SqlType::Boolean => Value::Boolean(*bytes.first()? != 0),
        SqlType::Integer => Value::Integer(long()?),
        SqlType::Time { .. } => Value::Time(long()?),
        SqlType::Timestamp { .. } => Value::Timestamp(long()?),
        SqlType::Number { .. } => {
            let sign = if *bytes.first()? < 0x80 { 0 } else { -1 };
            Value::Number(bytes.iter().fold(sign, |digits, byte| (digits << 8) | i128::from(*byte)))
        }
        SqlType::Float => Value::Float(f64::from_bits(long()?.cast_unsigned())),
        SqlType::Varchar { .. } => Value::Text(String::from_utf8(bytes).ok()?),
        SqlType::Binary { .. } => Value::Binary(bytes),
        SqlType::Date => Value::Date(i32::from_le_bytes(bytes.try_into().ok()?)),
        SqlType::Variant | SqlType::Object | SqlType::Array => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_take_the_specified_bytes() {
        let number = SqlType::Number { precision: 38, scale: 0 };
        let cases = [
            (Value::Number(0), number, "00"),
            (Value::Number(127), number, "7f"),
            (Value::Number(128), number, "0080"),
            (Value::Number(-1), number, "ff"),
            (Value::Number(-128), number, "80"),
            (Value::Number(-129), number, "ff7f"),
            (Value::Number(1 - 10_i128.pow(38)), number, "b4c4b357a5793b85f675ddc000000001"),
            (Value::Integer(-2), SqlType::Integer, "feffffffffffffff"),
            (Value::Float(1.0), SqlType::Float, "000000000000f03f"),
            (Value::Boolean(true), SqlType::Boolean, "01"),
            (Value::Text("é".into()), SqlType::VARCHAR, "c3a9"),
            (Value::Binary(vec![]), SqlType::BINARY, ""),
            (Value::Date(258), SqlType::Date, "02010000"),
            (Value::Time(1), SqlType::TIME, "0100000000000000"),
            (Value::Timestamp(256), SqlType::TIMESTAMP_NTZ, "0001000000000000"),
        ];
        for (value, sql_type, bytes) in cases {
            assert_eq!(hex::encode(encode(&value)), bytes);
            assert_eq!(decode(encode(&value), sql_type), Some(value));
        }
    }
}
