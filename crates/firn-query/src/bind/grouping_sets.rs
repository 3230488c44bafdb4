//! ROLLUP, CUBE and GROUPING SETS. Each row is paired with each set, and then has NULL for the keys that the set lacks.

use datafusion::functions_aggregate::expr_fn::{count, min};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, lit};
use firn_syntax::sqlparser::ast;
use firn_types::{Code, Error, Result};

use super::distinct::group;
use super::from::join_plans;
use super::grouping::Grouping;
use super::{Binder, Field, Relation, build, extend};
use crate::error::{Explained, NOT_GROUPED};
use crate::functions::conditional::case;
use crate::typing::{Typed, literal};
use crate::unnest::over_present_rows;

const MOST_SETS: usize = 4096;

/// The sets that the items of GROUP BY stand for. Plain keys are one set.
pub(super) fn sets_of(items: &[ast::Expr]) -> Result<Vec<Vec<&ast::Expr>>> {
    fn product<'a>(sets: Vec<Vec<&'a ast::Expr>>, others: Vec<Vec<&'a ast::Expr>>) -> Result<Vec<Vec<&'a ast::Expr>>> {
        if sets.len() * others.len() > MOST_SETS {
            return Err(Error::compilation(Code::SYNTAX, format!("GROUP BY has more than {MOST_SETS} grouping sets")));
        }
        Ok(sets.iter().flat_map(|set| others.iter().map(move |other| [&set[..], other].concat())).collect())
    }
    items.iter().try_fold(vec![Vec::new()], |sets, item| match item {
        ast::Expr::Cube(parts) => {
            parts.iter().try_fold(sets, |sets, part| product(sets, vec![part.iter().collect(), Vec::new()]))
        }
        ast::Expr::Rollup(parts) => {
            product(sets, (0..=parts.len()).rev().map(|kept| parts[..kept].iter().flatten().collect()).collect())
        }
        ast::Expr::GroupingSets(listed) => product(sets, listed.iter().map(|set| set.iter().collect()).collect()),
        ast::Expr::Tuple(keys) => product(sets, vec![keys.iter().collect()]),
        key => product(sets, vec![vec![key]]),
    })
}

impl Grouping {
    /// The value in each set, if `call` is one of GROUPING.
    pub(super) fn bits(&self, call: &Expr) -> Result<Option<Vec<Typed>>> {
        let arguments = match call {
            Expr::AggregateFunction(call) if call.func.name() == "grouping" => &call.params.args,
            _ => return Ok(None),
        };
        let places = arguments.iter().map(|argument| self.keys().position(|key| key == argument));
        let places: Vec<usize> = places
            .collect::<Option<_>>()
            .ok_or_else(|| Error::compilation(NOT_GROUPED, "the arguments of GROUPING must be keys of GROUP BY"))?;
        let bits = |set: &Vec<usize>| places.iter().fold(0, |bits, place| bits << 1 | i64::from(!set.contains(place)));
        Ok(Some(self.sets.iter().map(bits).map(literal::integer).collect()))
    }

    /// `keys` are the values of the keys in `input`, and `bits` the results of GROUPING.
    pub(super) fn aggregate_sets(
        &self,
        binder: &Binder<'_>,
        input: LogicalPlan,
        (keys, mut calls): (Vec<Expr>, Vec<Expr>),
        bits: Vec<(Field, Vec<Typed>)>,
    ) -> Result<LogicalPlan> {
        let numbers = (0..self.sets.len() as i64).map(literal::integer).collect();
        let (results, bits): (Vec<_>, Vec<_>) = bits.into_iter().unzip();
        let Relation { plan: sets, fields: of_sets } = binder.rows([vec![numbers], bits].concat())?;
        let number = &of_sets[0];
        let is_among = |is_wanted: &dyn Fn(&Vec<usize>) -> bool| {
            let wanted = (0_i64..).zip(&self.sets).filter(|(_, set)| is_wanted(set)).map(|(number, _)| lit(number));
            number.value().expr.in_list(wanted.collect(), false)
        };
        let (mut columns, mut masked) = (Vec::new(), Vec::new());
        for (place, (key, field)) in keys.into_iter().zip(&self.fields).enumerate() {
            let whole = binder.names.column("key");
            columns.push(key.alias(&whole.name));
            let branch = (is_among(&|set| set.contains(&place)), Expr::Column(whole));
            masked.push(case(vec![branch], Typed::null(field.sql_type)).expr.alias(&field.column.name));
        }
        // The empty set has a row even if the input has none.
        let (has_total, rows) = (self.sets.iter().any(Vec::is_empty), binder.names.column("rows"));
        if has_total {
            calls.push(count(lit(1_i64)).alias(&rows.name));
            calls = over_present_rows(&calls, &mut columns, &binder.names).explained()?;
        }
        calls.extend(
            results.iter().zip(&of_sets[1..]).map(|(result, bits)| min(bits.value().expr).alias(&result.column.name)),
        );
        let pairs = join_plans(
            sets,
            extend(input, columns)?,
            if has_total { JoinType::Left } else { JoinType::Inner },
            lit(true),
        )?;
        let groups = group(extend(pairs, masked)?, &[&self.fields[..], &of_sets[..1]].concat(), calls)?;
        if !has_total {
            return Ok(groups);
        }
        build(groups, |groups| groups.filter(Expr::Column(rows).gt(lit(0_i64)).or(is_among(&Vec::is_empty))))
    }
}
