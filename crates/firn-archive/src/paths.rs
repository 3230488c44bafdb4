//! Orders the rows that the columns leave tied by what is inside their documents.
//!
//! The heaviest paths become columns for a moment, and the search for an order runs on those. Neither table format can
//! say that rows are sorted by a path, so each run of rows may have its own.

use std::collections::BTreeMap;
use std::convert::Infallible;

use firn_parquet::{CodedColumn, Effort, order};
use firn_types::variant::{Cell, Node, Variant};
use firn_types::{Column, Error, OwnedColumn, Result, SqlType};
use rayon::prelude::*;

use crate::held::Held;

const SAMPLED_DOCUMENTS: usize = 2048;
const MOST_PATHS: usize = 32;
const MOST_DEPTH: usize = 4;
/// With fewer rows than this to a tie, there is little left to order.
const LEAST_TIE: usize = 64;

/// A column's place, and the keys that lead to a value in it.
type Path = (usize, Vec<Vec<u8>>);

/// `rows` are sorted by `keys`, and stay so.
pub(crate) fn refine(
    (held, columns): (&Held, &[Column]),
    keys: &[usize],
    rows: Vec<u32>,
    effort: Effort,
    is_cancelled: &(dyn Fn() -> bool + Sync),
) -> Result<Vec<u32>> {
    let documents: Vec<usize> = (0..columns.len()).filter(|at| columns[*at].is_variant()).collect();
    let is_tied = |a: &u32, b: &u32| keys.iter().all(|key| held.columns[*key].is_same(*a, *b));
    // The search sees only the paths, and so may spoil the other columns.
    let weight: usize = documents.iter().map(|at| held.columns[*at].bytes()).sum();
    if rows.is_empty()
        || weight * 3 < held.columns.iter().map(CodedColumn::bytes).sum::<usize>() * 2
        || rows.chunk_by(is_tied).count() * LEAST_TIE > rows.len()
    {
        return Ok(rows);
    }
    let (mut ties, mut coded) = (OwnedColumn::new(SqlType::Integer), vec![CodedColumn::new(SqlType::Integer)]);
    (0..)
        .zip(rows.chunk_by(is_tied))
        .for_each(|(number, tie)| tie.iter().for_each(|_| ties.push(Cell::Narrow(number))));
    coded[0].push(ties.view());
    let paths = heaviest_paths(held, &documents, &rows);
    coded
        .par_extend(paths.par_iter().map(|((at, path), sql_type)| extract(&held.columns[*at], &rows, path, *sql_type)));
    let free: Vec<usize> = (1..coded.len()).collect();
    let found = order::search(&coded, coded.len(), (&[0], &free), effort, is_cancelled).map_err(Error::internal)?;
    Ok(order::sorted(&coded, &found).into_iter().map(|place| rows[place as usize]).collect())
}

fn each_document(column: &CodedColumn, rows: &[u32], mut take: impl FnMut(Option<Variant<'_>>)) {
    let Ok(()) = column.gather::<Infallible>(rows, |view| {
        view.cells()
            .for_each(|cell| take(if let Cell::Bytes(packed) = cell { Some(Variant::packed(packed)) } else { None }));
        Ok(())
    });
}

/// Each with the type of its first value.
fn heaviest_paths(held: &Held, documents: &[usize], rows: &[u32]) -> Vec<(Path, SqlType)> {
    fn weigh(value: Variant<'_>, path: &mut Path, weights: &mut BTreeMap<Path, (usize, SqlType)>) {
        match value.node() {
            Node::Null => {}
            Node::Object(members) if path.1.len() < MOST_DEPTH => members.iter().for_each(|(key, member)| {
                path.1.push(key.to_vec());
                weigh(member, path, weights);
                path.1.pop();
            }),
            node => {
                let sql_type = if number(node).is_some() { SqlType::Integer } else { SqlType::BINARY };
                weights.entry(path.clone()).or_insert((0, sql_type)).0 += value.value_bytes().len();
            }
        }
    }
    let sample: Vec<u32> = rows.iter().copied().step_by(rows.len().div_ceil(SAMPLED_DOCUMENTS)).collect();
    let mut weights = BTreeMap::new();
    for at in documents {
        let path = &mut (*at, Vec::new());
        each_document(&held.columns[*at], &sample, |value| {
            value.into_iter().for_each(|value| weigh(value, path, &mut weights))
        });
    }
    let mut paths: Vec<_> = weights.into_iter().collect();
    paths.sort_by_key(|(_, (bytes, _))| std::cmp::Reverse(*bytes));
    paths.into_iter().take(MOST_PATHS).map(|(path, (_, sql_type))| (path, sql_type)).collect()
}

/// In millionths, which keeps the order of most numbers.
fn number(node: Node<'_>) -> Option<i64> {
    match node {
        Node::Integer(value) => Some(value.saturating_mul(1_000_000)),
        Node::Decimal { digits, scale } => Some((digits as f64 * 10_f64.powi(6 - i32::from(scale))).round() as i64),
        Node::Double(value) => Some((value * 1e6).round() as i64),
        _ => None,
    }
}

fn extract(column: &CodedColumn, rows: &[u32], path: &[Vec<u8>], sql_type: SqlType) -> CodedColumn {
    let (mut values, mut coded) = (OwnedColumn::new(sql_type), CodedColumn::new(sql_type));
    for rows in rows.chunks(4096) {
        each_document(column, rows, |document| {
            let found = path.iter().fold(document, |value, key| match value?.node() {
                Node::Object(members) => members.get(key),
                _ => None,
            });
            values.push(match found.map(|value| (value, value.node())) {
                Some((_, node)) if sql_type == SqlType::Integer => number(node).map_or(Cell::Null, Cell::Narrow),
                Some((_, Node::Text(text))) => Cell::Bytes(text),
                Some((value, _)) => Cell::Bytes(value.value_bytes()),
                None => Cell::Null,
            });
        });
        coded.push(values.view());
        values.clear();
    }
    coded
}
