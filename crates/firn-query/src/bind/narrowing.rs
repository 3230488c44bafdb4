//! What a query's WHERE says about the names that it wants of a built-in view, so that the view need not list all.

use firn_syntax::sqlparser::ast::{BinaryOperator, Expr, Select, TableFactor, Value};

use super::identifier_parts;

/// Each column's value is one of the texts, or is like one. Rows that pass may still fail the query's own condition.
#[derive(Default)]
pub struct Narrowing(pub Vec<NameTest>);

pub struct NameTest {
    pub column: String,
    pub texts: Vec<String>,
    /// Whether the texts are patterns of LIKE or ILIKE.
    pub is_like: bool,
}

impl Narrowing {
    /// Empty unless the query reads one table, under the names of its own columns.
    pub(super) fn of(select: &Select) -> Narrowing {
        let mut narrowing = Narrowing::default();
        if let [only] = &select.from[..]
            && let TableFactor::Table { alias, args: None, sample: None, .. } = &only.relation
            && only.joins.is_empty()
            && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
        {
            select
                .selection
                .iter()
                .for_each(|condition| narrowing.add(condition, alias.as_ref().map(|own| &own.name.value)));
        }
        narrowing
    }

    fn add(&mut self, mut condition: &Expr, alias: Option<&String>) {
        let (column, values, is_like): (&Expr, Vec<&Expr>, _) = loop {
            condition = match condition {
                Expr::Nested(inner) => inner,
                Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                    self.add(right, alias);
                    left
                }
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => break (left, vec![right], false),
                Expr::InList { expr, list, negated: false } => break (expr, list.iter().collect(), false),
                Expr::Like { negated: false, any: false, expr, pattern, escape_char: None }
                | Expr::ILike { negated: false, any: false, expr, pattern, escape_char: None } => {
                    break (expr, vec![pattern], true);
                }
                _ => return,
            }
        };
        let text = |value: &Expr| match value {
            Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => {
                Some(text.clone()).filter(|text| !(is_like && text.contains('\\')))
            }
            _ => None,
        };
        // Another qualifier may be that of an outer query.
        let name = match identifier_parts(column) {
            Some([name]) => name,
            Some([table, name]) if Some(&table.value) == alias => name,
            _ => return,
        };
        let texts = values.into_iter().map(text).collect::<Option<_>>();
        self.0.extend(texts.map(|texts| NameTest { column: name.value.clone(), texts, is_like }));
    }
}
