//! CLUSTER BY, and the SYSTEM$CLUSTERING_ functions, in which a data file stands for a micro-partition.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use firn_query::ClusterKeys;
use firn_syntax::sqlparser::ast::{Expr, Ident};
use firn_syntax::walk::rewrite_expression;
use firn_syntax::{Expression, ObjectName, parse_expression};
use firn_types::{Code, ColumnStats, DataFile, Error, Result, Schema, Value};
use serde_json::json;

use super::table;
use crate::state::execution::Execution;
use crate::state::locks::Writing;

/// The keys as a table keeps them.
pub(crate) fn checked(run: &Execution, table: &str, schema: &Schema, keys: &[Expression]) -> Result<Vec<String>> {
    let text = |key: &Expression| {
        // The table's name is left out, since it may change.
        let mut plain = key.expr.clone();
        rewrite_expression(&mut plain, &mut |part| {
            if let Expr::CompoundIdentifier(parts) = part
                && let [.., qualifier, column] = &parts[..]
                && qualifier.value == table
            {
                *part = Expr::Identifier(Ident::new(firn_syntax::quote_identifier(&column.value)));
            }
        });
        let text = if plain == key.expr { key.text.clone() } else { plain.to_string() };
        columns(run, schema, std::slice::from_ref(&text)).map(|_| text).map_err(|error| error.at(key.span))
    };
    keys.iter().map(text).collect()
}

/// The places of the columns that each key uses.
pub(crate) fn columns(run: &Execution, schema: &Schema, keys: &[String]) -> Result<Vec<Vec<usize>>> {
    Ok(ClusterKeys::new(&run.query_context(), schema, keys)?.columns().map(<[_]>::to_vec).collect())
}

/// The keys once the column at `position` is called `name`.
pub(crate) fn renamed(
    run: &Execution,
    schema: &Schema,
    keys: &[String],
    position: usize,
    name: &str,
) -> Result<Vec<String>> {
    let rename = |(key, used): (&String, Vec<usize>)| {
        let mut expr = parse_expression(key)?;
        rewrite_expression(&mut expr, &mut |part| {
            if matches!(part, Expr::Identifier(old) if old.value == schema.columns[position].name) {
                *part = Expr::Identifier(Ident::new(firn_syntax::quote_identifier(name)));
            }
        });
        Ok(if used.contains(&position) { expr.to_string() } else { key.clone() })
    };
    keys.iter().zip(columns(run, schema, keys)?).map(rename).collect()
}

/// ALTER TABLE ... CLUSTER BY. It orders the rows that are written from now on.
pub(crate) fn set(run: &Execution, name: &ObjectName, keys: &[Expression]) -> Result<()> {
    let (_, mut table) = table::open(run, name, Writing::Columns)?;
    let keys = checked(run, &name.name, table.schema(), keys)?;
    table.alter_design(|design| {
        design.cluster_by.clone_from(&keys);
        Ok(())
    })?;
    table::pass_on_warnings(run, &mut table);
    Ok(())
}

/// As SHOW TABLES has them.
pub(crate) fn shown(keys: &[String]) -> String {
    if keys.is_empty() { String::new() } else { format!("LINEAR({})", keys.join(", ")) }
}

/// SYSTEM$CLUSTERING_INFORMATION. `keys` is a list in parentheses, in place of the table's own.
pub(crate) fn information(run: &Execution, name: &str, keys: Option<&String>) -> Result<serde_json::Value> {
    let (object, table) = table::open_to_read(run, &ObjectName::parse(name, None)?)?;
    let keys = match keys.map(|keys| parse_expression(keys)).transpose()? {
        None => table.design().cluster_by,
        Some(Expr::Tuple(keys)) => keys.iter().map(ToString::to_string).collect(),
        Some(Expr::Nested(key)) => vec![key.to_string()],
        Some(key) => vec![key.to_string()],
    };
    if keys.is_empty() {
        let message = format!("Invalid clustering keys or table {} is not clustered", object.name);
        return Err(Error::compilation(Code::new(5, "XX000"), message));
    }
    let ids: Vec<i32> =
        columns(run, table.schema(), &keys)?.concat().iter().map(|at| table.schema().columns[*at].id).collect();
    let ranges = ranks(&table.data_files()?, &ids);
    let (depths, overlaps) = (depths(&ranges), overlaps(&ranges));
    let mut histogram: BTreeMap<String, u64> = (0..=16).map(|depth| (format!("{depth:05}"), 0)).collect();
    for depth in &depths {
        *histogram
            .entry(format!("{:05}", if *depth > 16 { depth.next_power_of_two() } else { *depth }))
            .or_default() += 1;
    }
    let mean =
        |counts: &[usize]| (counts.iter().sum::<usize>() as f64 / counts.len().max(1) as f64 * 1e4).round() / 1e4;
    Ok(json!({
        "cluster_by_keys": shown(&keys),
        "total_partition_count": ranges.len(),
        "total_constant_partition_count": ranges.iter().filter(|[low, high]| low == high).count(),
        "average_overlaps": mean(&overlaps),
        "average_depth": mean(&depths),
        "partition_depth_histogram": histogram,
        "clustering_errors": [],
    }))
}

/// Each file's bounds in these columns, as their ranks among all bounds.
fn ranks(files: &[DataFile], ids: &[i32]) -> Vec<[usize; 2]> {
    let bound = |file: &DataFile, side: fn(&ColumnStats) -> &Option<Value>| -> Vec<Option<Value>> {
        ids.iter().map(|id| side(file.columns.iter().find(|stats| stats.id == *id)?).clone()).collect()
    };
    let bounds: Vec<_> =
        files.iter().map(|file| [bound(file, |stats| &stats.lower), bound(file, |stats| &stats.upper)]).collect();
    let mut points: Vec<_> = bounds.iter().flatten().collect();
    points.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    points.dedup();
    let ranked = bounds.iter().map(|ends| ends.each_ref().map(|end| points.partition_point(|point| *point < end)));
    ranked.map(|[low, high]| [low.min(high), high.max(low)]).collect()
}

/// For each file, the most files that hold any one key of its range. Files that only touch do not overlap.
fn depths(ranges: &[[usize; 2]]) -> Vec<usize> {
    // Even places stand for the bounds, and odd ones for the keys between them.
    let inside = |[low, high]: [usize; 2]| 2 * low + 1..(2 * high).max(2 * low + 1);
    let mut covering = vec![0; 4 * ranges.len()];
    ranges.iter().for_each(|range| covering[inside(*range)].iter_mut().for_each(|count| *count += 1));
    ranges
        .iter()
        .map(|range| covering[inside(*range)].iter().copied().max().unwrap_or(covering[2 * range[0]] + 1))
        .collect()
}

fn overlaps(ranges: &[[usize; 2]]) -> Vec<usize> {
    let others = |[low, high]: &[usize; 2]| {
        ranges.iter().filter(|other| other[0] < *high && *low < other[1]).count() - usize::from(low < high)
    };
    ranges.iter().map(others).collect()
}
