use chrono_tz::America::Los_Angeles;
use chrono_tz::Asia::Kolkata;
use chrono_tz::Pacific::Apia;

use super::*;
use crate::{SqlType, display};

const BAD: &str = "Unrecognized";
const RANGE: &str = "OutOfRange";
const MONEY: SqlType = SqlType::Number { precision: 6, scale: 2 };
const WIDEST: SqlType = SqlType::Number { precision: 38, scale: 0 };
const NTZ: SqlType = SqlType::TIMESTAMP_NTZ;
const LTZ: SqlType = SqlType::TIMESTAMP_LTZ;

fn convert(text: &[u8], target: SqlType, formats: &TextFormats) -> Result<String, Reject> {
    Ok(match target {
        SqlType::Integer => integer(text)?.to_string(),
        SqlType::Number { precision, scale } => display::number(number(text, precision, scale)?, scale),
        SqlType::Float => display::float(float(text)?),
        SqlType::Boolean => boolean(text)?.to_string(),
        SqlType::Varchar { length, .. } if fit_text(text, length) < text.len() => return Err(Reject::TooLong),
        SqlType::Varchar { .. } => String::from_utf8_lossy(text).into_owned(),
        SqlType::Binary { .. } => {
            let mut bytes = vec![7];
            formats.binary(text, &mut bytes).inspect_err(|_| assert_eq!(bytes, [7]))?;
            display::binary(&bytes[1..])
        }
        SqlType::Date => display::date(formats.date(text)?),
        SqlType::Time { precision } => display::time(formats.time(text, precision)?),
        SqlType::Timestamp { zone, precision } => {
            display::timestamp(formats.timestamp(text, zone, precision)?.with_offset(None), None)
        }
        SqlType::Variant | SqlType::Object | SqlType::Array => unreachable!("documents are parsed, not converted"),
    })
}

#[track_caller]
fn check(target: SqlType, formats: &TextFormats, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let got = convert(text.as_bytes(), target, formats).unwrap_or_else(|reject| format!("{reject:?}"));
        assert_eq!(got, *expected, "{text:.60} as {target}");
    }
}

#[track_caller]
fn check_auto(target: SqlType, cases: &[(&str, &str)]) {
    check(target, &TextFormats::default(), cases);
}

fn with_format(text: &str) -> TextFormats {
    let format = DateTimeFormat::new(text);
    TextFormats { date: format.clone(), time: format.clone(), timestamp: format, ..TextFormats::default() }
}

#[test]
fn decimals_round_away_from_zero_and_then_meet_their_limit() {
    check_auto(MONEY, &[("4.344", "4.34"), ("4.345", "4.35"), ("-0.125", "-0.13"), ("-0.004", "0.00")]);
    check_auto(MONEY, &[("+15", "15.00"), ("007", "7.00"), (".5", "0.50"), ("5.", "5.00"), (" 5\t", "5.00")]);
    check_auto(MONEY, &[("1.25e2", "125.00"), ("5E-3", "0.01"), ("5e-4", "0.00"), ("0.001e+6", "1000.00")]);
    check_auto(MONEY, &[("9999.994", "9999.99"), ("9999.995", RANGE), ("-10000", RANGE), ("1e4", RANGE)]);
    for text in ["", " ", ".", "-", "e5", "1e", "1e+", "1e5.0", "1,000", "$4", "1 2", "--1", "0x10", "nan", "1.2.3"] {
        check_auto(MONEY, &[(text, BAD)]);
    }
}

#[test]
fn numbers_are_exact_at_the_edges() {
    let (nines, zeros) = ("9".repeat(38), "0".repeat(100_000));
    check_auto(WIDEST, &[(&nines, &nines), (&format!("{nines}.5"), RANGE), (&format!("{nines}9"), RANGE)]);
    check_auto(WIDEST, &[(&format!("{zeros}1"), "1"), (&format!("1{zeros}e-100000"), "1"), ("9e38", RANGE)]);
    check_auto(WIDEST, &[(&format!("0.{zeros}7e100001"), "7"), (&format!("1{zeros}"), RANGE)]);
    check_auto(WIDEST, &[(&format!("1e{nines}"), RANGE), (&format!("0e{nines}"), "0"), (&format!("1e-{nines}"), "0")]);
    check_auto(SqlType::Number { precision: 38, scale: 37 }, &[("-1", &format!("-1.{}", &zeros[..37])), ("10", RANGE)]);
    check_auto(SqlType::Integer, &[("-9223372036854775808", "-9223372036854775808"), ("-2.5", "-3"), ("1e3", "1000")]);
    check_auto(SqlType::Integer, &[("9223372036854775807.4", "9223372036854775807"), ("9223372036854775807.5", RANGE)]);
}

#[test]
fn decimals_agree_with_integer_arithmetic() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let digits = i128::from(random.i64(..) >> random.u32(0..64));
        let (written, exponent, scale) = (random.u8(0..12), random.i32(-8..8), random.u8(0..10));
        let text = format!("{}e{exponent}", display::number(digits, written));
        let shift = exponent + i32::from(scale) - i32::from(written);
        let unit = 10_i128.pow(shift.unsigned_abs());
        let expected = if shift >= 0 { digits * unit } else { (digits + digits.signum() * unit / 2) / unit };
        assert_eq!(number(text.as_bytes(), 38, scale), Ok(expected), "{text} at scale {scale}");
    }
}

#[test]
fn floats() {
    check_auto(SqlType::Float, &[("2.5e3", "2500"), (" -.25 ", "-0.25"), ("+5.", "5"), ("1e-999", "0")]);
    check_auto(SqlType::Float, &[("1e21", "1e+21"), ("-1.5e-7", "-1.5e-7"), ("1e999", RANGE), ("-1e999", RANGE)]);
    check_auto(SqlType::Float, &[("inf", "inf"), ("-INF", "-inf"), ("Infinity", "inf"), ("nan", "NaN")]);
    check_auto(SqlType::Float, &[("", BAD), (".", BAD), ("1e", BAD), ("1,5", BAD), ("1f", BAD), ("infinite", BAD)]);
    assert_eq!(float(b"-nan").map(f64::to_bits), Ok(f64::NAN.to_bits()));
}

#[test]
fn booleans() {
    for (words, expected) in [("TRUE t Yes y ON 1", "true"), ("false F nO N off 0", "false"), ("2 tr 1.0 00", BAD)] {
        words.split(' ').for_each(|word| check_auto(SqlType::Boolean, &[(word, expected)]));
    }
}

#[test]
fn binary_and_text() {
    let formats = |binary| TextFormats { binary, ..TextFormats::default() };
    check_auto(SqlType::BINARY, &[("00c0FFee", "00C0FFEE"), ("", ""), ("abc", BAD), ("00zz", BAD)]);
    check(SqlType::BINARY, &formats(BinaryFormat::Base64), &[("AQID/w==", "010203FF"), ("AQI", "0102"), ("A*", BAD)]);
    check(SqlType::BINARY, &formats(BinaryFormat::Utf8), &[("C0é", "4330C3A9")]);
    assert_eq!([0, 1, 3, 4, 5, 9].map(|length| fit_text("żóa🙂".as_bytes(), length)), [0, 2, 5, 9, 9, 9]);
}

#[test]
fn auto_dates() {
    check_auto(SqlType::Date, &[("2024-02-29", "2024-02-29"), ("2023-7-9", "2023-07-09"), ("2023-02-29", BAD)]);
    check_auto(SqlType::Date, &[("05-MAR-2021", "2021-03-05"), ("5-march-2021", "2021-03-05"), ("5-Marc-2021", BAD)]);
    check_auto(SqlType::Date, &[("03/04/2022", "2022-03-04"), ("2022/03/04", BAD), ("03-04-2022", BAD)]);
    check_auto(SqlType::Date, &[("0001-01-01", "0001-01-01"), ("9999-12-31", "9999-12-31"), ("0000-01-01", RANGE)]);
    check_auto(SqlType::Date, &[("0000-00-00", BAD), ("10000-01-01", BAD), ("03/04/22", BAD), ("", BAD), ("-", BAD)]);
    check_auto(SqlType::Date, &[("1969-12-31 23:59:59-08:00", "1969-12-31"), ("20240131", "1970-08-23")]);
}

#[test]
fn auto_times() {
    check_auto(SqlType::TIME, &[("18:42", "18:42:00"), ("6:7:8", "06:07:08"), ("23:59:58.25+05:30", "23:59:58.25")]);
    check_auto(SqlType::TIME, &[("03:15 PM", "15:15:00"), ("12:30:10 am", "00:30:10"), ("12:00 PM", "12:00:00")]);
    check_auto(SqlType::TIME, &[("24:00", BAD), ("10:60", BAD), ("23:59:60", BAD), ("13:00 PM", BAD), ("1:2:3.", BAD)]);
    check_auto(SqlType::TIME, &[("86461", "00:01:01")]);
    check_auto(SqlType::Time { precision: 1 }, &[("10:00:00.99", "10:00:00.9")]);
}

#[test]
fn auto_timestamps() {
    let cases = [
        ("2023-06-14", "2023-06-14 00:00:00"),
        ("2023-06-14T09", "2023-06-14 09:00:00"),
        (" 2023-06-14  09:10 ", "2023-06-14 09:10:00"),
        ("2023-06-14T09:10:11.123456789999", "2023-06-14 09:10:11.123456789"),
        ("2023-06-14 09:10 +01:00", "2023-06-14 08:10:00"),
        ("2023-06-14T09:10:11Z", "2023-06-14 09:10:11"),
        ("2023-06-14 09:10:11.000 Z", "2023-06-14 09:10:11"),
        ("2023-06-14T09:10+05:30", "2023-06-14 03:40:00"),
        ("2023-06-14 09:10:11-04", "2023-06-14 13:10:11"),
        ("2023-06-14 09:10:11.5 -0030", "2023-06-14 09:40:11.5"),
        ("2023-06-14 09:10:11 +01:00", "2023-06-14 08:10:11"),
        ("6/14/2023 21:00:05", "2023-06-14 21:00:05"),
        ("Wed, 14 Jun 2023 09:10:11 PM", "2023-06-14 21:10:11"),
        ("Wed, 14 Jun 2023 09:10:11.5 +0100", "2023-06-14 08:10:11.5"),
        ("Wed Jun 14 09:10:11 -0100 2023", "2023-06-14 10:10:11"),
        ("1969-12-31 23:59:59.9999999", "1969-12-31 23:59:59.9999999"),
        ("1700000000", "2023-11-14 22:13:20"),
        ("1700000000250", "2023-11-14 22:13:20.25"),
        ("1700000000250125", "2023-11-14 22:13:20.250125"),
        ("1700000000250125000", "2023-11-14 22:13:20.250125"),
        ("31535999999", "2969-05-02 23:59:59"),
        ("31536000000", "1971-01-01 00:00:00"),
        ("-1", "1969-12-31 23:59:59"),
        ("-99999999999", RANGE),
        ("999999999999999999999999999999", RANGE),
        ("9999-12-31 23:59:59-01:00", RANGE),
        ("2023-06-14 09:10:11 UTC", BAD),
        ("2023-06-14 09:10:11 1234", BAD),
        ("2023-06-14 09:10:11+24:00", BAD),
        ("2023-06-14T09:10:11+0530", BAD),
        ("2023-06-14 09:10:11 PM", BAD),
        ("2023-06-14T", BAD),
    ];
    check_auto(LTZ, &cases);
    check_auto(NTZ, &[("2024-01-10T01:30:00+05:30", "2024-01-10 01:30:00")]);
}

#[test]
fn a_time_keeps_the_digits_that_its_precision_has() {
    let fraction = |precision| TextFormats::default().time(b"1:2:3.123456789", precision).unwrap().fraction();
    assert_eq!([0, 3, 6, 7, 9].map(fraction), [0, 123_000_000, 123_456_000, 123_456_700, 123_456_789]);
}

#[test]
fn local_times_take_the_offset_from_before_a_clock_change() {
    let formats = |zone| TextFormats { zone, ..TextFormats::default() };
    let cases = [
        ("2024-01-10 12:00", "2024-01-10 20:00:00"),
        ("2024-03-10 02:30", "2024-03-10 10:30:00"),
        ("2024-03-10 03:00", "2024-03-10 10:00:00"),
        ("2024-11-03 01:30", "2024-11-03 08:30:00"),
        ("2024-11-03 02:00", "2024-11-03 10:00:00"),
        ("2099-07-01 12:00", "2099-07-01 19:00:00"),
        ("2100-03-13 12:00", "2100-03-13 20:00:00"),
        ("2100-03-14 12:00", "2100-03-14 19:00:00"),
        ("9000-07-01 12:00", "9000-07-01 19:00:00"),
        ("0", "1970-01-01 00:00:00"),
    ];
    check(LTZ, &formats(Los_Angeles), &cases);
    check(LTZ, &formats(Apia), &[("2011-12-30 23:00", "2011-12-31 09:00:00")]);
    check(NTZ, &formats(Los_Angeles), &[("2024-03-10 02:30", "2024-03-10 02:30:00")]);
}

#[test]
fn explicit_formats_read() {
    let cases = [
        ("DD/MM/YYYY", "9/11/2022", "2022-11-09 00:00:00"),
        ("DD/MM/YYYY", " 9 / 11 / 2022 ", "2022-11-09 00:00:00"),
        ("DD/MM/YYYY", "2022-11-09", BAD),
        ("DD/MM/YYYY", "1700000000", BAD),
        ("DD/MM/YYYY", "09/11/2022 10:00", BAD),
        ("YYYYMMDD\"T\"HH24MISS.FF3", "20221109T000001.075", "2022-11-09 00:00:01.075"),
        ("yyyy-mm-ddThh:mi:ssZ", "2022-11-09T13:00:01Z", "2022-11-09 13:00:01"),
        ("DD-MON-YY", "01-january-69", "2069-01-01 00:00:00"),
        ("DD-MMMM-YY", "01-JAN-70", "1970-01-01 00:00:00"),
        ("DY  MON D, YYYY", "Wednesday Jun 14, 2023", "2023-06-14 00:00:00"),
        ("MON DD", "Jun14", BAD),
        ("YYYY年MM月DD日", "2023年6月14日", "2023-06-14 00:00:00"),
        ("HH12:MI AM", "12:05 AM", "1970-01-01 00:05:00"),
        ("HH12:MIP", "1:05p", "1970-01-01 13:05:00"),
        ("HH12:MI", "13:05", BAD),
        ("HH:MI PM", "01:05 PM", "1970-01-01 13:05:00"),
        ("HH:MI PM", "13:05 PM", "1970-01-01 13:05:00"),
        ("HH:MI PM", "13:05 AM", BAD),
        ("SS.FF3", "01.1234", BAD),
        ("HH:MI TZHTZM", "12:00 0130", "1970-01-01 10:30:00"),
        ("HH:MITZH", "12:0001", BAD),
        ("HH:MITZH:TZM", "12:00Z", "1970-01-01 12:00:00"),
        ("YYYY-MM-DD HH:MM", "2023-06-14 10:06", BAD),
    ];
    for (format, text, expected) in cases {
        check(LTZ, &with_format(format), &[(text, expected)]);
    }
}

#[test]
fn explicit_formats_write() {
    let micros = 1_704_423_845_060_700;
    let cases = [
        ("YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM", None, "2024-01-05 03:04:05.060 Z"),
        ("YYYY-MM-DD\"T\"HH:MI:SS.FFTZH:TZM", Some(Kolkata), "2024-01-05T08:34:05.060700000+05:30"),
        ("DY, D MON YY H12:ME:S PM TZH", Some(Los_Angeles), "Thu, 4 Jan 24 7:4:5 PM -08"),
        ("mmmm mo \"days\" é FF0P", None, "January 1 days é A"),
        ("auto", Some(Kolkata), "2024-01-05 08:34:05.0607+05:30"),
    ];
    for (format, zone, expected) in cases {
        assert_eq!(DateTimeFormat::new(format).format(Timestamp::of_micros(micros), zone), expected);
    }
}

#[test]
fn shown_timestamps_read_back() {
    let mut random = fastrand::Rng::with_seed(2);
    for formats in [TextFormats::default(), with_format("DY DD MMMM YYYY HH12:MI:SS.FF9 AM TZH:TZM")] {
        for _ in 0..5000 {
            let micros = random.i64(-2_000_000_000_000_000..253_000_000_000_000_000);
            let instant = Timestamp::of_nanos(i128::from(micros) * 1000 + random.i128(0..1000)).unwrap();
            let offset = random.bool().then(|| random.i32(-1439..1440) * 60);
            let text = formats.timestamp.format(instant.with_offset(offset), Some(Los_Angeles));
            let kept = instant.with_offset(offset).cast(true, SqlType::TIMESTAMP_TZ, Los_Angeles);
            assert_eq!(formats.timestamp(text.as_bytes(), Zone::Tz, 9), Ok(kept), "{text}");
            assert_eq!(formats.timestamp(text.as_bytes(), Zone::Ltz, 9), Ok(instant), "{text}");
        }
    }
}

#[test]
fn any_stored_value_can_be_shown() {
    assert_eq!(display::timestamp(Timestamp::of_micros(i64::MAX), Some(Tz::UTC)), "294247-01-10 04:00:54.775807+00:00");
    assert_eq!(display::timestamp(Timestamp::of_micros(i64::MIN), None), "-290308-12-21 19:59:05.224192");
    assert_eq!(
        display::timestamp(Timestamp::of_micros(-5_000_000_000_000_000), Some(Los_Angeles)),
        "1811-07-23 07:13:42-07:52:58"
    );
    assert_eq!(display::date(i32::MAX), "5881580-07-11");
    assert_eq!(display::number(i128::MIN, 1), "-17014118346046923173168730371588410572.8");
}

fn explain(text: &str, target: SqlType, formats: &TextFormats) -> (String, Option<String>) {
    let reject = convert(text.as_bytes(), target, formats).unwrap_err();
    let error = reject.to_error(text.as_bytes(), target, formats);
    (error.to_string(), reject.file_option_hint(text.as_bytes(), target, formats))
}

#[test]
fn messages() {
    let cases = [
        ("1,000", MONEY, "AUTO", "100038 (22018): Numeric value '1,000' is not recognized"),
        (
            "123456",
            MONEY,
            "AUTO",
            "is out of range\n  NUMBER(6,2) holds 4 digits before the point. This value needs NUMBER(8,2)",
        ),
        ("1e19", SqlType::Integer, "AUTO", "NUMBER(38,0)"),
        ("2", SqlType::Boolean, "AUTO", "100037 (22018): Boolean value '2' is not recognized"),
        ("abc", SqlType::varchar(2), "AUTO", "User character length limit (2) exceeded by string 'abc'"),
        ("x", SqlType::BINARY, "AUTO", "not a legal hex-encoded value: 'x'"),
        ("x", SqlType::Date, "AUTO", "100040 (22007): Date 'x' is not recognized"),
        ("x", SqlType::Date, "DD/MM", "Can't parse 'x' as date with format 'DD/MM'"),
        ("10:10", NTZ, "MM HH:MM", "has the month twice"),
        ("0000-01-01", NTZ, "AUTO", "Timestamp '0000-01-01' is not recognized\n  Years run from 1 to 9999."),
    ];
    for (text, target, format, expected) in cases {
        let (message, _) = explain(text, target, &with_format(format));
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(excerpt(b"a\xFF\x1B\tb"), "a0xFF0x1B\tb");
    assert_eq!(excerpt("🙂".repeat(100).as_bytes()), "🙂".repeat(100));
    assert_eq!(excerpt("🙂".repeat(500).as_bytes()), "🙂".repeat(100) + "...");
}

#[test]
fn hints_name_the_option_and_its_value() {
    let cases = [
        ("", MONEY, "NULL_IF = ('')"),
        ("NA", MONEY, "NULL_IF = ('NA')."),
        (" null", NTZ, "NULL_IF = ('null') and TRIM_SPACE = TRUE"),
        ("\\N", MONEY, r"NULL_IF = ('\\N')"),
        ("0000-00-00", SqlType::Date, "NULL_IF = ('0000-00-00')"),
        ("  ", MONEY, "TRIM_SPACE = TRUE"),
        (" true", SqlType::Boolean, "TRIM_SPACE = TRUE"),
        ("\"2\"", MONEY, "FIELD_OPTIONALLY_ENCLOSED_BY = '\"'."),
        (" '2'", MONEY, "FIELD_OPTIONALLY_ENCLOSED_BY = '''' and TRIM_SPACE = TRUE"),
        ("\u{FEFF}1", MONEY, "SKIP_BYTE_ORDER_MARK = TRUE"),
        ("AQID/w==", SqlType::BINARY, "BINARY_FORMAT = BASE64"),
        ("hello!", SqlType::BINARY, "BINARY_FORMAT = UTF8"),
        ("abc", SqlType::varchar(2), "TRUNCATECOLUMNS = TRUE"),
        ("2022/03/04", SqlType::Date, "DATE_FORMAT = 'YYYY/MM/DD' reads"),
        ("31/01/2022", SqlType::Date, "DATE_FORMAT = 'DD/MM/YYYY' reads"),
        ("03.04.2022", SqlType::Date, "DATE_FORMAT = 'DD.MM.YYYY' or 'MM.DD.YYYY'"),
        ("12/31/99", SqlType::Date, "DATE_FORMAT = 'MM/DD/YY' reads"),
        ("March 4, 2022", SqlType::Date, "DATE_FORMAT = 'MON DD, YYYY'"),
        ("07.45.09", SqlType::TIME, "TIME_FORMAT = 'HH24.MI.SS'"),
        ("12/31/2022 9:05 PM", NTZ, "TIMESTAMP_FORMAT = 'MM/DD/YYYY HH12:MI AM'"),
        ("2022-03-04T10:00:00+0530", LTZ, "'YYYY-MM-DD\"T\"HH24:MI:SSTZHTZM'"),
        ("2022-03-04 10:00:00.5 UTC", LTZ, "'YYYY-MM-DD HH24:MI:SS.FF \"UTC\"'"),
        ("20220304T101112", NTZ, "'YYYYMMDD\"T\"HH24MISS'"),
    ];
    for (text, target, expected) in cases {
        let (_, hint) = explain(text, target, &TextFormats::default());
        assert!(hint.as_ref().is_some_and(|hint| hint.contains(expected)), "{text}: {hint:?}");
    }
    for (text, target) in [("ten", MONEY), ("1e9", MONEY), ("2023-02-30", NTZ), ("2023-02-03 25:00", NTZ)] {
        assert_eq!(explain(text, target, &TextFormats::default()).1, None, "{text}");
    }
    let pacific = TextFormats { zone: Los_Angeles, ..TextFormats::default() };
    assert_eq!(explain("2022-03-04 10:00:00 UTC", LTZ, &pacific).1, None);
    assert_eq!(
        explain("1700000000", NTZ, &with_format("DD/MM")).1.unwrap(),
        "TIMESTAMP_FORMAT = AUTO reads this value."
    );
}

#[test]
fn damaged_text_converts_or_is_explained() {
    let mut random = fastrand::Rng::with_seed(3);
    let seeds = ["9999-12-31T23:59:59.5-01:00", "Wed, 14 Jun 2023 09:10:11 PM", "-1.5e10", "1700000000250", "1/2/2003"];
    let targets = [MONEY, SqlType::Integer, SqlType::Float, SqlType::BINARY, SqlType::Date, SqlType::TIME, LTZ];
    let all_formats = [TextFormats { zone: Apia, ..TextFormats::default() }, with_format("YYYY-MM-DDTHH:MI:SS.FFTZH")];
    for _ in 0..5000 {
        let mut text = random.choice(seeds).unwrap().as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            let pieces: [&[u8]; 8] = [b"", b"0", b"9999999999", b"-", b" ", b".", b"e", b"\xFF"];
            text.splice(at..=at, random.choice(pieces).unwrap().iter().copied());
        }
        let (target, formats) = (random.choice(targets).unwrap(), &all_formats[random.usize(..2)]);
        if let Err(reject) = convert(&text, target, formats) {
            assert!(reject.to_error(&text, target, formats).message().contains(&excerpt(&text)));
            assert_ne!(reject.file_option_hint(&text, target, formats).as_deref(), Some(""));
        }
    }
}
