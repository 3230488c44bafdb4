//! Expressions: constants, operators, casts, and the functions that have a syntax of their own.

use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use firn_syntax::sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, TrimWhereField, UnaryOperator, Value,
};
use firn_syntax::{byte_span, sql_type};
use firn_types::convert::TextFormats;
use firn_types::{Code, Error, Result, SqlType};

use super::{Binder, Scope, hierarchy, span_of};
use crate::error::{COLUMN_COUNT, INVALID_IDENTIFIER, refuse};
use crate::functions::{self, conditional, text};
use crate::optimize::branches;
use crate::typing::{Typed, arithmetic, cover, invalid_arguments, literal};

impl Binder<'_> {
    pub fn expression(&self, expr: &ast::Expr, scope: &Scope<'_>) -> Result<Typed> {
        use ast::Expr::{
            Between, BinaryOp, Case, Cast, CompoundIdentifier, Exists, Function, ILike, Identifier, InList, InSubquery,
            IsDistinctFrom, IsNotDistinctFrom, IsNotNull, IsNull, Like, Nested, Subquery, TypedString, UnaryOp,
        };
        let bind = |expr: &ast::Expr| self.expression(expr, scope);
        let bound = match expr {
            Identifier(name) => self.named(name, scope),
            _ if hierarchy::is_carried(expr) => hierarchy::carried(expr, scope),
            CompoundIdentifier(parts) => self.dotted(parts, scope),
            ast::Expr::Value(ast::ValueWithSpan { value: Value::Placeholder(name), span }) => {
                Ok(self.variable(name)?.at(byte_span(*span)))
            }
            ast::Expr::Value(value) => constant(value),
            Nested(inner) => bind(inner),
            TypedString(typed) => self.cast(constant(&typed.value)?, &typed.data_type, false),
            Cast {
                kind: kind @ (CastKind::Cast | CastKind::DoubleColon | CastKind::TryCast),
                expr,
                data_type,
                array: false,
                format: None,
            } => self.cast(self.expression(expr, scope)?, data_type, *kind == CastKind::TryCast),
            UnaryOp { op, expr } => self.unary(*op, expr, scope),
            BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let operator = if *op == BinaryOperator::And { Operator::And } else { Operator::Or };
                let operands = operands(expr, op).into_iter().map(|operand| self.condition(operand, scope));
                Ok(connect(operator, &operands.collect::<Result<Vec<_>>>()?))
            }
            BinaryOp { left, op, right } => match (&**left, op, &**right) {
                (moment, BinaryOperator::Plus | BinaryOperator::Minus, ast::Expr::Interval(interval))
                | (ast::Expr::Interval(interval), BinaryOperator::Plus, moment) => {
                    self.shifted(bind(moment)?, interval, *op == BinaryOperator::Minus)
                }
                _ => self.binary(op, bind(left)?, bind(right)?),
            },
            ast::Expr::RLike { negated, expr, pattern, .. } => {
                Ok(negate_if(*negated, functions::call(&self.caster, "RLIKE", vec![bind(expr)?, bind(pattern)?])?))
            }
            IsNull(inner) | IsNotNull(inner) => {
                let value = bind(inner)?;
                Ok(negate_if(matches!(expr, IsNotNull(_)), Typed::boolean(value.expr.is_null()).at(value.span)))
            }
            IsDistinctFrom(left, right) => self.compare(Operator::IsDistinctFrom, bind(left)?, bind(right)?),
            IsNotDistinctFrom(left, right) => self.compare(Operator::IsNotDistinctFrom, bind(left)?, bind(right)?),
            Between { expr, negated, low, high } => {
                let value = bind(expr)?;
                let ends = [
                    self.compare(Operator::GtEq, value.clone(), bind(low)?)?,
                    self.compare(Operator::LtEq, value, bind(high)?)?,
                ];
                Ok(negate_if(*negated, connect(Operator::And, &ends)))
            }
            InList { expr: row, list, negated } if matches!(**row, ast::Expr::Tuple(_)) => {
                Ok(negate_if(*negated, self.in_rows(self.row(row, scope)?, list, scope)?))
            }
            InList { expr, list, negated } => Ok(negate_if(
                *negated,
                self.in_list([&**expr].into_iter().chain(list).map(bind).collect::<Result<_>>()?)?,
            )),
            Like { negated, any, expr: value, pattern, escape_char }
            | ILike { negated, any, expr: value, pattern, escape_char } => {
                let (operator, patterns) = match &**pattern {
                    _ if *any => (Operator::Or, self.row(pattern, scope)?),
                    Function(all) if all.name.to_string() == "ALL" => {
                        (Operator::And, self.arguments("ALL", &all.args, scope)?)
                    }
                    _ => (Operator::And, vec![bind(pattern)?]),
                };
                refuse(&[(
                    patterns.is_empty() || (*negated && patterns.len() > 1),
                    "this form of LIKE ANY or LIKE ALL",
                )])?;
                let (value, escape) = (bind(value)?, escape_char.as_ref().map(constant).transpose()?);
                let like = |pattern| {
                    text::like(&self.caster, value.clone(), pattern, escape.clone(), matches!(expr, ILike { .. }))
                };
                Ok(negate_if(*negated, join(operator, &patterns.into_iter().map(like).collect::<Result<Vec<_>>>()?)))
            }
            ast::Expr::AnyOp { left, compare_op, right, .. } | ast::Expr::AllOp { left, compare_op, right }
                if let (Subquery(query), Some(operator)) = (&**right, comparison(compare_op)) =>
            {
                let opposite = operator.negate().filter(|_| matches!(expr, ast::Expr::AllOp { .. }));
                Ok(negate_if(opposite.is_some(), self.any(left, opposite.unwrap_or(operator), query, scope)?))
            }
            Case { operand, conditions, else_result, case_token, end_token } => {
                let case = self.case(operand.as_deref(), conditions, else_result.as_deref(), scope)?;
                Ok(case.at(cover([case_token, end_token].map(|token| byte_span(token.0.span)))))
            }
            Function(function) => self.call(function, scope),
            ast::Expr::JsonAccess { value, path } => self.path(value, path, scope),
            ast::Expr::Array(array) => self.array(array, scope),
            ast::Expr::Dictionary(members) => self.object(members, scope),
            Subquery(query) => self.scalar_subquery(query, scope),
            Exists { subquery, negated } => Ok(negate_if(*negated, self.exists(subquery, scope)?)),
            InSubquery { expr, subquery, negated } => Ok(negate_if(*negated, self.in_subquery(expr, subquery, scope)?)),
            _ => self.special_call(expr, scope),
        };
        let bound = bound.and_then(|value| super::size::check_expression(&value.expr).map(|()| value));
        bound.map_err(|error| if error.span().is_some() { error } else { error.at(span_of(expr)) })
    }

    /// A column or a select item. In ON, the select list is not bound yet.
    fn named(&self, name: &ast::Ident, scope: &Scope<'_>) -> Result<Typed> {
        scope.resolve(std::slice::from_ref(name)).or_else(|error| {
            if name.value == "CURRENT_USER" {
                return self.session_call(&name.value, Vec::new());
            }
            let mut items = scope.outer.iter().flat_map(|from| from.items);
            let aliased = items.find_map(|item| match item {
                ast::SelectItem::ExprWithAlias { expr, alias } if alias.value == name.value => Some(expr),
                _ => None,
            });
            let Some((expr, from)) = aliased.filter(|_| *error.code() == INVALID_IDENTIFIER).zip(scope.outer) else {
                return Err(error);
            };
            let value = self.expression(expr, &Scope { outer: from.outer, ..*scope })?;
            // It would be another call than the select list's.
            refuse(&[(value.expr.is_volatile(), "an alias of RANDOM, NEXTVAL or the like in FROM")]).map(|()| value)
        })
    }

    /// The values of `(a, b)`, or a single one.
    pub(super) fn row(&self, expr: &ast::Expr, scope: &Scope<'_>) -> Result<Vec<Typed>> {
        let values = if let ast::Expr::Tuple(values) = expr { values } else { std::slice::from_ref(expr) };
        values.iter().map(|value| self.expression(value, scope)).collect()
    }

    fn in_rows(&self, row: Vec<Typed>, list: &[ast::Expr], scope: &Scope<'_>) -> Result<Typed> {
        let equal = |item: &ast::Expr| {
            let other = self.row(item, scope)?;
            if other.len() != row.len() {
                let message = format!("This row must have {} values, but has {}", row.len(), other.len());
                return Err(Error::compilation(COLUMN_COUNT, message).at(span_of(item)));
            }
            let tests = row.iter().zip(other).map(|(value, other)| self.compare(Operator::Eq, value.clone(), other));
            Ok(join(Operator::And, &tests.collect::<Result<Vec<_>>>()?))
        };
        Ok(join(Operator::Or, &list.iter().map(equal).collect::<Result<Vec<_>>>()?))
    }

    /// An expression that must be a Boolean. Numbers and text convert.
    pub(super) fn condition(&self, expr: &ast::Expr, scope: &Scope<'_>) -> Result<Typed> {
        self.caster.cast(self.expression(expr, scope)?, SqlType::Boolean)
    }

    fn cast(&self, value: Typed, data_type: &ast::DataType, lenient: bool) -> Result<Typed> {
        self.caster.written_cast(value, sql_type(data_type, self.context.conventions.timestamps)?, lenient)
    }

    fn unary(&self, operator: UnaryOperator, operand: &ast::Expr, scope: &Scope<'_>) -> Result<Typed> {
        match (operator, operand) {
            (UnaryOperator::Not, _) => Ok(negate_if(true, self.condition(operand, scope)?)),
            // The lowest integer has no positive twin.
            (UnaryOperator::Minus, ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), span })) => {
                Ok(literal::written(&format!("-{digits}"))?.at(byte_span(*span)))
            }
            (UnaryOperator::Minus, _) => arithmetic::negate(&self.caster, self.expression(operand, scope)?),
            (UnaryOperator::Plus, _) => self.caster.number("+", self.expression(operand, scope)?),
            _ => Err(Error::unsupported(format!("operator {operator}"))),
        }
    }

    fn binary(&self, operator: &BinaryOperator, left: Typed, right: Typed) -> Result<Typed> {
        use arithmetic::Operator::{Add, Divide, Modulo, Multiply, Subtract};
        match operator {
            BinaryOperator::Plus => arithmetic::apply(&self.caster, Add, left, right),
            BinaryOperator::Minus => arithmetic::apply(&self.caster, Subtract, left, right),
            BinaryOperator::Multiply => arithmetic::apply(&self.caster, Multiply, left, right),
            BinaryOperator::Divide => arithmetic::apply(&self.caster, Divide, left, right),
            BinaryOperator::Modulo => arithmetic::apply(&self.caster, Modulo, left, right),
            BinaryOperator::StringConcat => text::concat(&self.caster, vec![left, right]),
            _ if let Some(operator) = comparison(operator) => self.compare(operator, left, right),
            _ => Err(invalid_arguments(&operator.to_string(), [&left, &right])),
        }
    }

    pub(super) fn compare(&self, operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
        let span = cover([left.span, right.span]);
        let [left, right] = match operator {
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => self.caster.ordered_pair(left, right)?,
            _ => self.caster.comparable_pair(left, right)?,
        };
        Ok(Typed::boolean(binary_expr(left, operator, right)).at(span))
    }

    /// Whether the first of `values` equals one of the others.
    fn in_list(&self, values: Vec<Typed>) -> Result<Typed> {
        let span = cover(values.iter().map(|value| value.span));
        let kind = |value: &Typed| value.sql_type.as_ref().map(std::mem::discriminant);
        let is_mixed = values[1..].windows(2).any(|pair| kind(&pair[0]) != kind(&pair[1]));
        if is_mixed && values.iter().any(Typed::is_semi_structured) {
            // A variant is read as a number beside a number, and as text beside text.
            let tests = values[1..].iter().map(|item| self.compare(Operator::Eq, values[0].clone(), item.clone()));
            return Ok(connect(Operator::Or, &tests.collect::<Result<Vec<_>>>()?));
        }
        let mut list = self.caster.comparable(values)?;
        let value = list.remove(0);
        // DataFusion takes what a member gives for no rows as its constant value, which a CASE gets wrong.
        let (constants, calculated): (Vec<_>, Vec<_>) = list.into_iter().partition(|member| {
            !(branches(member)
                || member.any_column_refs()
                || member.is_volatile()
                || super::subquery::needs_select(member))
        });
        let listed = (!constants.is_empty()).then(|| value.clone().in_list(constants, false));
        let tests = listed.into_iter().chain(calculated.into_iter().map(|member| value.clone().eq(member)));
        Ok(join(Operator::Or, &tests.map(Typed::boolean).collect::<Vec<_>>()).at(span))
    }

    fn case(
        &self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        scope: &Scope<'_>,
    ) -> Result<Typed> {
        let operand = operand.map(|operand| self.expression(operand, scope)).transpose()?;
        let branch = |branch: &ast::CaseWhen| {
            let condition = match &operand {
                Some(operand) => {
                    self.compare(Operator::Eq, operand.clone(), self.expression(&branch.condition, scope)?)?
                }
                None => self.condition(&branch.condition, scope)?,
            };
            Ok((condition.expr, self.expression(&branch.result, scope)?))
        };
        let branches = branches.iter().map(branch).collect::<Result<_>>()?;
        let otherwise = otherwise.map_or(Ok(Typed::null(None)), |otherwise| self.expression(otherwise, scope))?;
        conditional::choose(&self.caster, branches, otherwise)
    }

    /// The functions that the parser gives nodes of their own. Everything else that is left is refused.
    fn special_call(&self, expr: &ast::Expr, scope: &Scope<'_>) -> Result<Typed> {
        use ast::Expr::{Ceil, Extract, Floor, Position, Substring, Trim};
        let (part, scale, first);
        let (name, arguments): (&str, Vec<&ast::Expr>) = match expr {
            Substring { expr, substring_from, substring_for, .. } => {
                first = ast::Expr::value(Value::Number("1".to_owned(), false));
                let start = substring_from.as_deref().or(substring_for.as_ref().map(|_| &first));
                ("SUBSTR", [&**expr].into_iter().chain(start).chain(substring_for.as_deref()).collect())
            }
            Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "LTRIM",
                    Some(TrimWhereField::Trailing) => "RTRIM",
                    Some(TrimWhereField::Both) | None => "TRIM",
                };
                (
                    name,
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()).collect(),
                )
            }
            ast::Expr::Collate { expr, collation } => {
                let [ast::ObjectNamePart::Identifier(name @ ast::Ident { quote_style: Some('\''), .. })] =
                    &collation.0[..]
                else {
                    return Err(Error::compilation(Code::SYNTAX, "COLLATE takes a string, such as 'en-ci'"));
                };
                part = ast::Expr::Value(Value::SingleQuotedString(name.value.clone()).with_span(name.span));
                ("COLLATE", vec![expr, &part])
            }
            Position { expr, r#in } => ("POSITION", vec![expr, r#in]),
            Ceil { expr: value, field } | Floor { expr: value, field } => {
                scale = match field {
                    CeilFloorKind::Scale(scale) => Some(ast::Expr::Value(scale.clone())),
                    CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => None,
                    CeilFloorKind::DateTimeField(_) => return Err(Error::unsupported(expr)),
                };
                (
                    if matches!(expr, Ceil { .. }) { "CEIL" } else { "FLOOR" },
                    [&**value].into_iter().chain(&scale).collect(),
                )
            }
            Extract { field, expr, .. } => {
                part = ast::Expr::value(Value::SingleQuotedString(field.to_string().replace('\'', "")));
                ("DATE_PART", vec![&part, expr])
            }
            _ => return Err(Error::unsupported(feature_name(expr))),
        };
        let arguments =
            arguments.into_iter().map(|argument| self.expression(argument, scope)).collect::<Result<_>>()?;
        functions::call(&self.caster, name, arguments)
    }
}

fn comparison(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        _ => return None,
    })
}

fn constant(constant: &ast::ValueWithSpan) -> Result<Typed> {
    let span = byte_span(constant.span);
    let value = match &constant.value {
        Value::Null => Ok(Typed::null(None)),
        Value::Boolean(value) => Ok(Typed::boolean(lit(*value))),
        Value::Number(digits, _) => literal::written(digits),
        Value::SingleQuotedString(text) => Ok(literal::text(text)),
        Value::HexStringLiteral(digits) => {
            let (formats, mut bytes) = (TextFormats::default(), Vec::new());
            let decoded = formats.binary(digits.as_bytes(), &mut bytes).map(|()| literal::binary(bytes));
            decoded.map_err(|reject| reject.to_error(digits.as_bytes(), SqlType::BINARY, &formats))
        }
        other => Err(Error::unsupported(other)),
    };
    value.map(|value| value.at(span)).map_err(|error| error.at(span))
}

/// The operands of a run of one operator, in order.
fn operands<'a>(mut expr: &'a ast::Expr, operator: &BinaryOperator) -> Vec<&'a ast::Expr> {
    let mut reversed = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        reversed.push(&**right);
        expr = left;
    }
    reversed.push(expr);
    reversed.reverse();
    reversed
}

/// Joins conditions with AND or OR.
fn connect(operator: Operator, conditions: &[Typed]) -> Typed {
    let guarded = |(place, condition)| guarded(operator, &conditions[..place], condition);
    join(operator, &conditions.iter().enumerate().map(guarded).collect::<Vec<_>>())
}

/// Makes a balanced tree, so that thousands of conditions are not deep.
fn join(operator: Operator, conditions: &[Typed]) -> Typed {
    if let [only] = conditions {
        return only.clone();
    }
    let (left, right) = conditions.split_at(conditions.len().div_ceil(2));
    let (left, right) = (join(operator, left), join(operator, right));
    Typed::boolean(binary_expr(left.expr, operator, right.expr)).at(cover([left.span, right.span]))
}

/// Works `condition` out only for the rows that `earlier` ones on the same document leave open, so that
/// `IS_INTEGER(v:a) AND v:a::int > 5` cannot fail. Other conditions stay free to become join keys and scan filters.
fn guarded(operator: Operator, earlier: &[Typed], condition: &Typed) -> Typed {
    const MOST_GUARDS: usize = 8;
    let columns = condition.expr.column_refs();
    let is_guard = |guard: &&Typed| guard.expr.column_refs() == columns && !guard.expr.is_volatile();
    if columns.len() != 1 || !functions::variant::may_fail(&condition.expr) {
        return condition.clone();
    }
    let guards: Vec<Typed> = earlier.iter().take(MOST_GUARDS).filter(is_guard).cloned().collect();
    if guards.is_empty() {
        return condition.clone();
    }
    let guard = join(operator, &guards).expr;
    let is_open = if operator == Operator::And { guard.is_not_false() } else { guard.is_not_true() };
    conditional::case(vec![(is_open, condition.expr.clone())], Typed::null(Some(SqlType::Boolean))).at(condition.span)
}

fn negate_if(negated: bool, condition: Typed) -> Typed {
    if negated { Typed { expr: Expr::Not(Box::new(condition.expr)), ..condition } } else { condition }
}

fn feature_name(expr: &ast::Expr) -> String {
    use ast::Expr::*;
    let name = match expr {
        Interval(_) => "INTERVAL other than after + or -",
        AnyOp { .. } | AllOp { .. } => "ANY or ALL of anything but a subquery",
        Lambda(_) => "a lambda outside FILTER, TRANSFORM and REDUCE",

        Tuple(_) => "a row of values in parentheses",
        OuterJoin(_) => "(+)",
        CompoundFieldAccess { .. } => "a path that starts with '.' and not with ':'",
        _ => return firn_types::convert::excerpt(expr.to_string().as_bytes()),
    };
    name.to_owned()
}
