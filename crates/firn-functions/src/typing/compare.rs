//! Puts values in forms that DataFusion compares as Snowflake would compare the values.

use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType};
use datafusion::logical_expr::{Expr, cast};
use firn_types::{Error, Result, SqlType};

use super::coerce::{read_numbers, shape, wider};
use super::decimal::{MAX_DIGITS, Shape};
use super::{Caster, Typed, common_type};
use crate::functions::variant::key;

impl Caster {
    /// The values in a type in which they are equal exactly where they should be.
    pub fn comparable(&self, values: Vec<Typed>) -> Result<Vec<Expr>> {
        self.operands(values, false)
    }

    /// The two sides of `=`.
    pub fn comparable_pair(&self, left: Typed, right: Typed) -> Result<[Expr; 2]> {
        pair(self.operands(vec![left, right], false)?)
    }

    /// The two sides of `<`.
    pub fn ordered_pair(&self, left: Typed, right: Typed) -> Result<[Expr; 2]> {
        pair(self.operands(vec![left, right], true)?)
    }

    fn operands(&self, values: Vec<Typed>, orders: bool) -> Result<Vec<Expr>> {
        if values.iter().any(Typed::is_semi_structured) {
            return self.beside_variants(values, orders);
        }
        let is_list = values.len() > 2;
        let values = read_numbers(values);
        let shapes: Option<Vec<Shape>> = values.iter().filter(|value| value.sql_type.is_some()).map(shape).collect();
        let widest = shapes.into_iter().flatten().reduce(wider);
        if let Some(Shape { scale, .. }) = widest.filter(|shape| shape.whole + shape.scale > MAX_DIGITS) {
            let wide = DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale.cast_signed());
            return values
                .into_iter()
                .map(|value| Ok(cast(self.number_beside(value, None)?.expr, wide.clone())))
                .collect();
        }
        if common_type(&values)?.is_some_and(SqlType::has_offsets) {
            return values.into_iter().map(|value| Ok(self.cast(value, SqlType::TIMESTAMP_LTZ)?.expr)).collect();
        }
        // A comparison knows that the two zeros are equal, but a list becomes a hash set.
        let operand = |value: Typed| if is_list || value.has_other_key() { value.into_key() } else { value }.expr;
        Ok(self.unify(values)?.into_iter().map(operand).collect())
    }

    /// Variants go by their keys among themselves and beside numbers, which no cast would keep exact.
    /// Beside any other type they are cast to it.
    fn beside_variants(&self, values: Vec<Typed>, orders: bool) -> Result<Vec<Expr>> {
        let common = common_type(&values)?.unwrap_or(SqlType::Variant);
        let scalar = common_type(values.iter().filter(|value| !value.is_semi_structured()))?;
        let operand = |value: Typed| match scalar {
            None => Ok(self.cast(value, common)?.into_key()),
            Some(SqlType::Integer | SqlType::Number { .. } | SqlType::Float) => {
                Ok(key::number_key(self, self.cast(value, SqlType::Variant)?, orders))
            }
            Some(SqlType::Boolean) => self.cast(value, SqlType::Boolean),
            Some(_) if common.has_offsets() => self.cast(value, SqlType::TIMESTAMP_LTZ),
            Some(_) => Ok(self.cast(value, common)?.into_key()),
        };
        values.into_iter().map(|value| Ok(operand(value)?.expr)).collect()
    }
}

fn pair(operands: Vec<Expr>) -> Result<[Expr; 2]> {
    operands.try_into().map_err(|_| Error::internal("a comparison lost an operand"))
}
