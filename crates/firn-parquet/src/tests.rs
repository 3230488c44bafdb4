//! The `parquet` crate's own reader judges what the encoder writes.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch,
    StringArray,
};
use arrow::compute::concat_batches;
use bytes::Bytes;
use fastrand::Rng;
use firn_types::{ColumnStats, OwnedColumn, Schema, SqlType, Value};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaData;

use crate::{CodedColumn, Effort, FileWriter, WriterOptions, checksums, order};

fn coded(sql_type: SqlType, array: &ArrayRef) -> CodedColumn {
    let mut column = CodedColumn::new(sql_type);
    column.push(OwnedColumn::from_array(array, sql_type).unwrap().view());
    column
}

/// Writes one column in runs of `step` rows, or with an effort in one group, and checks that it reads back the same.
fn round_trip(
    sql_type: SqlType,
    array: ArrayRef,
    options: WriterOptions,
    step: usize,
) -> (ColumnStats, ParquetMetaData) {
    let mut schema = Schema::of([("C", sql_type)]);
    schema.columns[0].nullable = array.null_count() > 0 || step.is_multiple_of(2);
    let is_dense = options.effort.is_some();
    let mut writer = FileWriter::new(Vec::new(), &schema, options).unwrap();
    if is_dense {
        writer.write_group(&[coded(sql_type, &array)], &(0..array.len() as u32).collect::<Vec<_>>()).unwrap();
    } else {
        for start in (0..array.len()).step_by(step) {
            let run = array.slice(start, step.min(array.len() - start));
            writer.write(&[OwnedColumn::from_array(&run, sql_type).unwrap().view()]).unwrap();
        }
    }
    let (bytes, mut summary) = writer.finish().unwrap();
    assert_eq!((summary.size, summary.rows), (bytes.len() as u64, array.len() as u64));
    assert_eq!(summary.columns[0].nulls, array.null_count() as u64);

    let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(bytes.clone())).unwrap();
    let (metadata, read_schema) = (reader.metadata().as_ref().clone(), reader.schema().clone());
    let (mut crcs, mut end) = (Vec::new(), 4);
    for group in metadata.row_groups() {
        let (start, length) = group.column(0).byte_range();
        end = (start + length) as usize;
        crcs.push(checksums::of_chunk(&bytes[start as usize..end]));
    }
    assert_eq!(checksums::in_footer(&metadata), Some(crcs));
    if let Some((index, crc)) = checksums::of_index(&metadata) {
        assert_eq!((index.start as usize, checksums::of_chunk(&bytes[end..index.end as usize])), (end, crc));
        end = index.end as usize;
    }
    assert_eq!(checksums::of_footer(&bytes[end..]), summary.checksum);
    let batches: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
    assert!(concat_batches(&read_schema, &batches).unwrap().column(0) == &array, "{sql_type} differs");
    (summary.columns.remove(0), metadata)
}

/// Stretches of runs, few values, many values, far-apart values and NULLs, so that a chunk changes its ways midway.
fn varied_numbers(rng: &mut Rng) -> Vec<Option<i64>> {
    let mut numbers = Vec::new();
    for _ in 0..rng.usize(1..5) {
        let (spread, nulls) =
            (1i64 << rng.choice([0, 1, 3, 5, 7, 9, 12, 18, 40]).unwrap(), rng.choice([0, 0, 1, 9, 10]));
        let base = rng.choice([0, -1000, i64::MAX - spread, i64::MIN]).unwrap();
        let repeats = rng.choice([1, 1, 4, 300]).unwrap();
        for _ in 0..rng.usize(1..6000) / repeats + 1 {
            let value = (Some(rng.u8(..10)) >= nulls).then(|| base + rng.i64(0..spread));
            numbers.extend(std::iter::repeat_n(value, rng.usize(1..=repeats)));
        }
    }
    numbers
}

#[test]
fn every_layout_reads_back_with_true_bounds() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let numbers = varied_numbers(&mut rng);
        let row_group_bytes = rng.choice([20_000, 200_000, 1 << 24]).unwrap();
        let effort = (seed >= 40).then_some(Effort { zstd_level: 3, is_optimized: seed % 3 != 0 });
        let options =
            WriterOptions { row_group_bytes, row_group_rows: rng.usize(2000..20_000), effort, ..Default::default() };
        let step = rng.usize(1..900);
        let check = |sql_type, array: ArrayRef| round_trip(sql_type, array, options.clone(), step).0;
        let each = || numbers.iter().copied();

        let stats = check(SqlType::Integer, Arc::new(each().collect::<Int64Array>()));
        assert_eq!(stats.lower, each().flatten().min().map(Value::Integer));
        assert_eq!(stats.upper, each().flatten().max().map(Value::Integer));

        let padding = rng.usize(..45);
        let texts: Vec<_> = each().map(|n| n.map(|n| format!("{}{}", "x".repeat(padding), n % 100_000))).collect();
        let stats = check(SqlType::VARCHAR, Arc::new(StringArray::from(texts.clone())));
        assert_eq!(stats.lower, texts.iter().flatten().min().cloned().map(Value::Text));
        assert_eq!(stats.upper, texts.iter().flatten().max().cloned().map(Value::Text));

        for precision in [1, 9, 10, 18, 19, 21, 22, 38] {
            let digits =
                each().map(|n| n.map(|n| i128::from(n) * 9_999_999_999_999_999_999 % 10i128.pow(precision.into())));
            let array = digits.clone().collect::<Decimal128Array>().with_precision_and_scale(precision, 1).unwrap();
            let stats = check(SqlType::Number { precision, scale: 1 }, Arc::new(array));
            assert_eq!(stats.upper, digits.flatten().max().map(Value::Number));
        }
        check(SqlType::Float, Arc::new(each().map(|n| n.map(|n| n as f64 / 3.0)).collect::<Float64Array>()));
        check(SqlType::Boolean, Arc::new(each().map(|n| n.map(|n| n % 2 == 0)).collect::<BooleanArray>()));
        check(SqlType::Date, Arc::new(each().map(|n| n.map(|n| n as i32)).collect::<Date32Array>()));
        check(SqlType::BINARY, Arc::new(each().map(|n| n.map(|n| vec![0; n as usize % 40])).collect::<BinaryArray>()));
    }
}

#[test]
fn long_text_bounds_are_shortened_outwards() {
    let a = |count| "a".repeat(count);
    for (value, lower, upper) in [
        (a(64), a(64), Some(a(64))),
        (a(65), a(64), Some(a(63) + "b")),
        (a(63) + "é", a(63), Some(a(62) + "b")),
        (a(61) + "\u{D7FF}z", a(61) + "\u{D7FF}", Some(a(61) + "\u{E000}")),
        (a(60) + "\u{10FFFF}z", a(60) + "\u{10FFFF}", Some(a(59) + "b")),
        ("\u{10FFFF}".repeat(17), "\u{10FFFF}".repeat(16), None),
    ] {
        let (stats, _) = round_trip(SqlType::VARCHAR, Arc::new(StringArray::from(vec![value])), Default::default(), 1);
        assert_eq!((stats.lower, stats.upper), (Some(Value::Text(lower)), upper.map(Value::Text)));
    }
}

#[test]
fn nan_is_counted_and_never_a_bound() {
    let floats = Arc::new(Float64Array::from(vec![f64::NAN, 0.0, -0.0, f64::INFINITY, f64::NAN]));
    let (stats, metadata) = round_trip(SqlType::Float, floats, Default::default(), 5);
    assert!(matches!(stats.lower, Some(Value::Float(zero)) if zero == 0.0 && zero.is_sign_negative()));
    assert_eq!((stats.nans, stats.upper), (2, Some(Value::Float(f64::INFINITY))));
    assert_eq!(metadata.row_group(0).column(0).statistics().unwrap().max_bytes_opt(), None);
}

#[test]
fn a_dictionary_is_kept_only_where_it_pays() {
    let mut rng = Rng::with_seed(1);
    let keys: Vec<i64> = (0..20_000).map(|_| rng.i64(..)).collect();
    let repeated_keys = (0..200_000).map(|_| keys[rng.usize(..keys.len())]).collect::<Vec<_>>();
    for (values, wanted) in [(repeated_keys, true), ((0..200_000).collect(), false)] {
        let (_, metadata) = round_trip(SqlType::Integer, Arc::new(Int64Array::from(values)), Default::default(), 1000);
        assert_eq!(metadata.row_group(0).column(0).dictionary_page_offset().is_some(), wanted);
    }
}

#[test]
fn long_text_that_repeats_far_apart_packs_well_among_hundreds_of_empty_columns() {
    let mut rng = Rng::with_seed(8);
    let messages: Vec<String> = (0..2000).map(|_| (0..300).map(|_| rng.lowercase()).collect()).collect();
    let lines = (0..40_000).map(|row| format!("{} {row}", messages[rng.usize(..messages.len())]));
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(lines));
    let names: Vec<String> = (0..300).map(|number| format!("C{number}")).collect();
    let schema = Schema::of(names.iter().map(|name| (name.as_str(), SqlType::VARCHAR)));
    let mut writer = FileWriter::new(Vec::new(), &schema, WriterOptions::default()).unwrap();
    let nulls = OwnedColumn::from_array(&(Arc::new(StringArray::new_null(500)) as ArrayRef), SqlType::VARCHAR).unwrap();
    for start in (0..texts.len()).step_by(500) {
        let run = OwnedColumn::from_array(&texts.slice(start, 500), SqlType::VARCHAR).unwrap();
        let mut columns = vec![nulls.view(); names.len()];
        columns[0] = run.view();
        writer.write(&columns).unwrap();
    }
    let bytes = Bytes::from(writer.finish().unwrap().0);
    // Each line would take 180 bytes alone.
    assert!(bytes.len() < 70 * texts.len(), "{}", bytes.len());
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap();
    let first = parquet::arrow::ProjectionMask::leaves(reader.parquet_schema(), [0]);
    let read = reader.with_projection(first).with_batch_size(texts.len()).build().unwrap().next().unwrap().unwrap();
    assert!(read.column(0) == &texts);
}

#[test]
fn only_the_optimized_policy_has_delta_and_split_encodings() {
    let mut rng = Rng::with_seed(1);
    let steps: Vec<i64> = (0..50_000).map(|n| n * 1000 + rng.i64(0..900)).collect();
    let wrapping = (0..50_000).map(|n: i32| n.wrapping_mul(1_234_567_891));
    let paths = steps.iter().map(|n| format!("a/long/shared/folder/{n:012}"));
    let cases: [(SqlType, ArrayRef, Encoding); 4] = [
        (SqlType::Integer, Arc::new(Int64Array::from(steps.clone())), Encoding::DELTA_BINARY_PACKED),
        (SqlType::Date, Arc::new(Date32Array::from_iter_values(wrapping)), Encoding::DELTA_BINARY_PACKED),
        (SqlType::VARCHAR, Arc::new(StringArray::from_iter_values(paths)), Encoding::DELTA_BYTE_ARRAY),
        (SqlType::Float, Arc::new(steps.iter().map(|_| rng.f64()).collect::<Float64Array>()), Encoding::PLAIN),
    ];
    for (sql_type, array, best) in cases {
        for (is_optimized, wanted) in [(false, Encoding::PLAIN), (true, best)] {
            let options = WriterOptions { effort: Some(Effort { zstd_level: 3, is_optimized }), ..Default::default() };
            let (_, metadata) = round_trip(sql_type, array.clone(), options, 1);
            let used: Vec<_> =
                metadata.row_group(0).column(0).encodings().filter(|used| *used != Encoding::RLE).collect();
            assert_eq!(used, [wanted], "{sql_type}");
        }
    }
}

fn integers(values: impl Iterator<Item = i64>) -> CodedColumn {
    coded(SqlType::Integer, &(Arc::new(Int64Array::from_iter_values(values)) as ArrayRef))
}

fn best_order(columns: &[CodedColumn], leading: &[usize]) -> Vec<usize> {
    let (free, effort) = ((0..columns.len()).collect::<Vec<_>>(), Effort { zstd_level: 3, is_optimized: false });
    order::search(columns, columns.len(), (leading, &free), effort, &|| false).unwrap()
}

#[test]
fn the_search_finds_the_key_that_other_columns_follow_among_hundreds() {
    let mut rng = Rng::with_seed(2);
    let customers: Vec<u64> = (0..30_000).map(|_| rng.u64(..3000)).collect();
    let mut columns: Vec<_> = (0..300).map(|_| integers(customers.iter().map(|_| rng.i64(0..2)))).collect();
    let fact =
        |number: u64| integers(customers.iter().map(|customer| Rng::with_seed(customer * 100 + number).i64(0..9)));
    columns.extend((0..8).map(fact));
    columns.push(integers(customers.iter().map(|&customer| customer as i64)));
    let order = best_order(&columns, &[]);
    let rows = order::sorted(&columns, &order);
    let runs = rows.chunk_by(|a, b| columns[308].is_same(*a, *b)).count();
    assert!(runs < 3100, "{order:?} leaves the customers in {runs} runs");
    assert_eq!(best_order(&columns, &[5])[0], 5);
}

#[test]
fn the_order_of_arrival_stays_if_no_sort_helps() {
    let mut rng = Rng::with_seed(3);
    let mut stretches = || {
        let values: Vec<i64> = (0..2000).flat_map(|_| std::iter::repeat_n(rng.i64(0..50), rng.usize(50..90))).collect();
        integers(values.into_iter().take(100_000))
    };
    let columns: Vec<_> = (0..12).map(|_| stretches()).collect();
    assert_eq!(best_order(&columns, &[]), [0; 0]);
}

#[test]
fn keys_too_wide_for_one_integer_still_sort_with_nulls_last() {
    let mut rng = Rng::with_seed(4);
    let row = |_| [(); 9].map(|()| (rng.u8(..9) > 0).then(|| if rng.u8(..9) > 0 { 0 } else { rng.i64(..) }));
    let rows: Vec<[Option<i64>; 9]> = (0..20_000).map(row).collect();
    let column =
        |at: usize| coded(SqlType::Integer, &(Arc::new(rows.iter().map(|row| row[at]).collect::<Int64Array>()) as _));
    let mut expected: Vec<u32> = (0..rows.len() as u32).collect();
    expected.sort_by_key(|row| rows[*row as usize].map(|value| (value.is_none(), value)));
    assert_eq!(order::sorted(&(0..9).map(column).collect::<Vec<_>>(), &(0..9).collect::<Vec<_>>()), expected);
}

#[test]
fn a_companion_starts_with_the_first_row_that_needs_it() {
    use firn_types::companion::{self, Rests};
    use firn_types::{Timestamp, variant::Cell};

    let schema = Schema::of([("T", SqlType::TIMESTAMP_TZ)]);
    let offsets_from = |first: usize| {
        let mut column = OwnedColumn::new(SqlType::TIMESTAMP_TZ);
        for row in 0..30_000 {
            let time = Timestamp::new(row as i64, if row >= first + 9000 { 1 } else { 0 });
            let time = time.with_offset(Some(if (first..first + 10).contains(&row) { 3600 } else { 0 }));
            column.push(if row % 7 == 0 { Cell::Null } else { time.into() });
        }
        column.view().to_array(SqlType::TIMESTAMP_TZ).unwrap()
    };
    for first in [0, 1500, 17_000, 29_999, 30_000] {
        let (array, options) = (offsets_from(first), WriterOptions { row_group_rows: 8000, ..Default::default() });
        let mut writer = FileWriter::new(Vec::new(), &schema, options).unwrap();
        for start in (0..array.len()).step_by(1000) {
            let run = OwnedColumn::from_array(&array.slice(start, 1000), SqlType::TIMESTAMP_TZ).unwrap();
            writer.write(&[run.view()]).unwrap();
        }
        let (bytes, summary) = writer.finish().unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(bytes.clone())).unwrap();
        let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
        let crc = |(start, length)| checksums::of_chunk(&bytes[start as usize..][..length as usize]);
        assert_eq!(
            checksums::in_footer(reader.metadata()),
            Some(chunks.map(|chunk| crc(chunk.byte_range())).collect())
        );
        let read = reader.with_batch_size(array.len()).build().unwrap().next().unwrap().unwrap();
        assert_eq!(
            (read.num_columns(), summary.columns[0].has_nanos),
            (1 + usize::from(first < 30_000), first < 21_000)
        );
        assert_eq!(&companion::join(read.column(0), Rests::new(read.columns().get(1), true)).unwrap(), &array);
    }
}
