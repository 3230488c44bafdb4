//! A table function in JavaScript. A kernel gives the rows of each call or partition as an array, which is flattened.

use std::cell::RefCell;

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::AggregateFunction;
use firn_syntax::sqlparser::ast::{WindowSpec, WindowType};
use firn_types::{Error, Result, SqlType};

use super::distinct::group;
use super::from::check_aliases;
use super::lateral::LateralCall;
use super::{Binder, Field, Relation, Scope, build, extend};
use crate::flatten::Options;
use crate::functions::call;
use crate::functions::javascript::{self, Script};
use crate::functions::variant::array_agg;
use crate::typing::{Typed, literal};

impl Binder<'_> {
    /// The rows of `left`, each with those that the function writes for it.
    pub(super) fn script_table(
        &self,
        Relation { plan, fields: left }: Relation,
        written: LateralCall<'_>,
        (script, arguments): (Script, Vec<Typed>),
        scope: &Scope<'_>,
    ) -> Result<Relation> {
        let (columns, mut inputs) = (script.returns.clone(), script.typed(&self.caster, arguments)?);
        let (partition_by, order_by) = match written.over {
            Some(WindowType::WindowSpec(WindowSpec {
                partition_by,
                order_by,
                window_name: None,
                window_frame: None,
            })) => (&partition_by[..], &order_by[..]),
            Some(_) => return Err(Error::unsupported("a frame or a named window for a table function")),
            None => (&[][..], &[][..]),
        };
        let is_partition = written.over.is_some() || script.body.contains("finalize");
        let array = |values| call(&self.caster, "ARRAY_CONSTRUCT", values);
        // Grouping loses the other columns, so they go through the kernel beside the arguments.
        let mut passed: Vec<&Field> = Vec::new();
        let (plan, rows) = if is_partition {
            let (mut keys, mut calculated) = (Vec::<Field>::new(), Vec::new());
            for key in partition_by {
                let key = self.expression(key, scope)?;
                let own = left.iter().find(|field| field.value().expr == key.expr).cloned();
                let field = own.unwrap_or_else(|| {
                    let field = self.field("key", &key);
                    calculated.push(key.expr.alias(&field.column.name));
                    field
                });
                keys.extend(keys.iter().all(|known| known.column != field.column).then_some(field));
            }
            passed.extend(left.iter().filter(|field| keys.iter().all(|key| key.column != field.column)));
            inputs.extend(passed.iter().map(|field| field.value()));
            let order = order_by.iter().map(|key| self.sort_key(self.expression(&key.expr, scope)?, key));
            let order = order.map(|key| key.map(|key| key.sort(key.value.expr.clone()))).collect::<Result<Vec<_>>>()?;
            let (gathered, calls) = (self.names.column("rows"), RefCell::new(Vec::new()));
            let rows = array_agg::call(vec![array(inputs)?], &order, false, &|function, arguments, sql_type| {
                let call = AggregateFunction::new_udf(function, arguments, false, None, Vec::new(), None);
                calls.borrow_mut().push(Expr::AggregateFunction(call).alias(&gathered.name));
                Ok(Typed { expr: Expr::Column(gathered.clone()), sql_type, span: None })
            })?;
            let groups = group(extend(plan, calculated)?, &keys, calls.take())?;
            (build(groups, |plan| plan.filter(Expr::Column(gathered).is_not_null()))?, rows)
        } else {
            (plan, array(vec![array(inputs)?])?)
        };
        let rows = javascript::rows(&self.caster, script, rows, is_partition);
        let Relation { plan, fields: flattened } = self.flattened(plan, rows, Options::elements())?;
        let part = |place: usize, to: Option<SqlType>| {
            let value = call(&self.caster, "GET", vec![flattened[4].value(), literal::integer(place as i64)])?;
            to.map_or(Ok(Typed::null(None)), |to| self.caster.cast(value, to))
        };
        let kept = left.iter().map(|field| match passed.iter().position(|own| own.column == field.column) {
            Some(place) => Ok((field.name.clone(), part(columns.len() + place, field.sql_type)?)),
            None => Ok((field.name.clone(), field.value())),
        });
        let results = columns.iter().enumerate().map(|(place, (name, to))| Ok((name.clone(), part(place, Some(*to))?)));
        let Relation { plan, mut fields } = self.project(plan, kept.chain(results).collect::<Result<Vec<_>>>()?)?;
        let Relation { plan, fields: mut added } =
            Relation { plan, fields: fields.split_off(left.len()) }.named(written.alias, &[])?;
        check_aliases(&left, &added)?;
        added.iter_mut().filter(|_| !left.is_empty()).for_each(|field| field.position = None);
        let left = left.iter().zip(fields).map(|(own, new)| Field { column: new.column, ..own.clone() });
        Ok(Relation { plan, fields: left.chain(added).collect() })
    }
}
