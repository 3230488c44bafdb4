use chrono_tz::{America, UTC};
use parquet::variant as reference;

use super::*;
use crate::convert::{Reject, TextFormats};
use crate::{OwnedColumn, SqlType, Timestamp};

fn pack(build: impl FnOnce(&mut Builder)) -> Result<Vec<u8>, Fault> {
    let (mut builder, mut out) = (Builder::default(), Vec::new());
    build(&mut builder);
    builder.finish(&mut out).map(|()| out)
}

fn random(rng: &mut fastrand::Rng, depth: usize) -> serde_json::Value {
    let count = if depth == 0 && rng.u8(..8) == 0 { rng.usize(250..300) } else { rng.usize(..5) };
    match rng.u8(..if depth < 4 { 7 } else { 4 }) {
        0 => serde_json::Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u32(..64)).into(),
        3 => "é\"x\n".repeat(rng.usize(..30)).into(),
        4 => (0..count).map(|_| random(rng, depth + 1)).collect(),
        _ => (0..count).map(|_| (format!("k{}", rng.usize(..count * 20)), random(rng, depth + 1))).collect(),
    }
}

/// Members go in shuffled.
fn build(value: &serde_json::Value, rng: &mut fastrand::Rng, builder: &mut Builder) {
    match value {
        serde_json::Value::Null => builder.scalar(Node::Null),
        serde_json::Value::Bool(value) => builder.scalar(Node::Boolean(*value)),
        serde_json::Value::Number(value) => builder.scalar(Node::Integer(value.as_i64().unwrap())),
        serde_json::Value::String(text) => builder.scalar(Node::Text(text.as_bytes())),
        serde_json::Value::Array(elements) => {
            builder.begin_array();
            elements.iter().for_each(|element| build(element, rng, builder));
            builder.end();
        }
        serde_json::Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            rng.shuffle(&mut members);
            builder.begin_object();
            for (key, value) in members {
                builder.key(key.as_bytes());
                build(value, rng, builder);
            }
            builder.end();
        }
    }
}

#[test]
fn documents_come_back_in_one_form_that_parquet_accepts() {
    let (mut rng, mut builder) = (fastrand::Rng::with_seed(1), Builder::default());
    for _ in 0..300 {
        let document = random(&mut rng, 0);
        let [first, second] = [(); 2].map(|()| {
            let mut out = Vec::new();
            build(&document, &mut rng, &mut builder);
            builder.finish(&mut out).unwrap();
            out
        });
        assert_eq!(first, second);
        let variant = Variant::packed(&first);
        assert_eq!([variant.metadata.bytes(), variant.value_bytes()].concat(), first);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&variant.to_json(UTC)).unwrap(), document);
        reference::Variant::try_new(variant.metadata.bytes(), variant.value_bytes()).unwrap();
        for (key, value) in document.as_object().into_iter().flatten() {
            let found = variant.at(&[Step::Key(key.clone())]).unwrap().to_json(UTC);
            assert_eq!(serde_json::from_str::<serde_json::Value>(&found).unwrap(), *value);
        }
    }
}

#[test]
fn scalars_have_the_least_type_that_holds_them() {
    let decimal = |digits, scale| Node::Decimal { digits, scale };
    for (node, expected) in [
        (Node::Integer(-128), reference::Variant::Int8(-128)),
        (Node::Integer(128), reference::Variant::Int16(128)),
        (Node::Integer(-32769), reference::Variant::Int32(-32769)),
        (Node::Integer(1 << 31), reference::Variant::Int64(1 << 31)),
        (decimal(7000, 3), reference::Variant::Int8(7)),
        (decimal(-150, 2), reference::VariantDecimal4::try_new(-15, 1).unwrap().into()),
        (decimal(1, 10), reference::VariantDecimal8::try_new(1, 10).unwrap().into()),
        (decimal(1 << 70, 0), reference::VariantDecimal16::try_new(1 << 70, 0).unwrap().into()),
        (Node::Double(0.5), reference::Variant::Double(0.5)),
        (Node::Binary(b"ab"), reference::Variant::Binary(b"ab")),
        (Node::Date(1), reference::Variant::Date("1970-01-02".parse().unwrap())),
        (Node::Time(Timestamp::of_micros(1)), reference::Variant::Time("00:00:00.000001".parse().unwrap())),
    ] {
        let packed = pack(|builder| builder.scalar(node)).unwrap();
        assert_eq!(reference::Variant::try_new(&EMPTY_METADATA, &packed[3..]).unwrap(), expected);
        assert_eq!(pack(|builder| builder.append(Variant::packed(&packed))).unwrap(), packed);
    }
}

#[test]
fn refuses_duplicates_and_deep_nesting() {
    let twice = |builder: &mut Builder| {
        builder.begin_object();
        builder.key(b"a");
        build(&serde_json::json!({"gone": 1}), &mut fastrand::Rng::with_seed(0), builder);
        builder.key(b"a");
        builder.scalar(Node::Null);
        builder.end();
    };
    assert_eq!(pack(twice), Err(Fault::DuplicateKey("a".into())));
    let kept = pack(|builder| {
        builder.keeps_last_duplicate = true;
        twice(builder);
    });
    assert_eq!(kept, pack(|b| build(&serde_json::json!({"a": null}), &mut fastrand::Rng::with_seed(0), b)));

    let nested = |depth| {
        pack(|builder| {
            (0..depth).for_each(|_| builder.begin_array());
            (0..depth).for_each(|_| builder.end());
        })
    };
    assert_eq!(Variant::packed(&nested(MAX_DEPTH).unwrap()).to_json(UTC).len(), 2 * MAX_DEPTH);
    assert_eq!(nested(MAX_DEPTH + 1), Err(Fault::TooDeep));
}

#[test]
fn own_types_leave_a_standard_value_and_come_back_by_their_marks() {
    let (time, whole) = (Timestamp::new(86_399, 999_999_999), Timestamp::new(5, 0));
    let zoned = |time| Node::Timestamp { time, is_zoned: true };
    let nodes = [Node::Null, Node::Undefined, Node::Time(time), zoned(whole), zoned(time.with_offset(Some(-28_800)))];
    let document = pack(|builder| {
        builder.begin_array();
        nodes.into_iter().for_each(|node| builder.scalar(node));
        builder.end();
    });
    let (document, mut plain, mut marks) = (document.unwrap(), Vec::new(), Vec::new());
    split(Variant::packed(&document), &mut Builder::default(), &mut plain, &mut marks).unwrap();
    assert!(Variant::has_own_types(&document) && !Variant::has_own_types(&plain));
    let standard = Variant::packed(&plain);
    reference::Variant::try_new(standard.metadata.bytes(), standard.value_bytes()).unwrap();
    assert_eq!(pack(|builder| rejoin(standard, &marks, builder)).unwrap(), document);
}

#[test]
fn casts_follow_snowflake() {
    let (decimal, number) =
        (|digits, scale| Node::Decimal { digits, scale }, |precision, scale| SqlType::Number { precision, scale });
    let instant = Node::Timestamp { time: Timestamp::new(1_700_000_000, 123_456_789), is_zoned: true };
    for (node, target, expected) in [
        (decimal(-25, 1), SqlType::Integer, Ok("-3")),
        (decimal(12345, 3), number(4, 2), Ok("12.35")),
        (decimal(99995, 3), number(4, 2), Err(Reject::OutOfRange)),
        (decimal(1 << 70, 0), SqlType::Integer, Err(Reject::OutOfRange)),
        (decimal(3, 1), SqlType::Float, Ok("0.3")),
        (Node::Double(2.5e3), number(38, 1), Ok("2500.0")),
        (Node::Double(f64::NAN), SqlType::Integer, Err(Reject::Unrecognized)),
        (Node::Boolean(true), SqlType::Integer, Ok("1")),
        (Node::Integer(2), SqlType::Boolean, Err(Reject::Unrecognized)),
        (Node::Text(b"12"), SqlType::Integer, Ok("12")),
        (Node::Integer(123), SqlType::varchar(2), Err(Reject::TooLong)),
        (Node::Null, SqlType::VARCHAR, Ok("")),
        (Node::Integer(1), SqlType::Object, Err(Reject::Unrecognized)),
        (Node::Integer(20240131), SqlType::Date, Err(Reject::Unrecognized)),
        (Node::Integer(1_700_000_000_123), SqlType::TIMESTAMP_NTZ, Ok("2023-11-14 22:13:20.123")),
        (decimal(17_000_000_005, 1), SqlType::TIMESTAMP_NTZ, Ok("2023-11-14 22:13:20.5")),
        (instant, SqlType::TIMESTAMP_NTZ, Ok("2023-11-14 17:13:20.123456789")),
        (instant, SqlType::Time { precision: 3 }, Ok("17:13:20.123")),
        (
            Node::Timestamp { time: Timestamp::of_micros(i64::MAX), is_zoned: false },
            SqlType::Date,
            Err(Reject::OutOfRange),
        ),
    ] {
        let mut with = Cast::new(TextFormats { zone: America::New_York, ..TextFormats::default() }, false);
        let shown = cast_node(node, target, &mut with).map(|cell| {
            let mut column = OwnedColumn::new(target);
            column.push(cell);
            let array = column.view().to_array(target).unwrap();
            crate::display::Cell::at(&array, 0, target, America::New_York).into_text().unwrap_or_default()
        });
        assert_eq!(shown, expected.map(String::from), "{node:?} to {target}");
    }
}
