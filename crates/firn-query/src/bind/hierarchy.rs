//! START WITH and CONNECT BY, as a recursion. Each row carries its LEVEL and its other values in hidden columns, which
//! are named by the text that asks for them.

use datafusion::logical_expr::{Expr, JoinType, lit};
use firn_syntax::sqlparser::ast::{self, ConnectByKind, Ident};
use firn_syntax::walk::each_expression;
use firn_types::{Code, Error, Result, SqlType};

use super::from::join_plans;
use super::scope::Reach;
use super::{Binder, Field, Relation, Scope, build, span_of};
use crate::error::refuse;
use crate::functions::{self, text};
use crate::typing::{TEXT, Typed, arithmetic, literal};

const LEVEL: &str = "LEVEL";

/// Whether it is PRIOR, CONNECT_BY_ROOT or SYS_CONNECT_BY_PATH.
pub(super) fn is_carried(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::Prior(_) => true,
        ast::Expr::Prefixed { prefix, .. } => prefix.value == "CONNECT_BY_ROOT",
        ast::Expr::Function(call) => call.name.0.len() == 1 && call.name.to_string() == "SYS_CONNECT_BY_PATH",
        _ => false,
    }
}

pub(super) fn carried(expr: &ast::Expr, scope: &Scope<'_>) -> Result<Typed> {
    let misplaced = |_| Error::compilation(Code::SYNTAX, format!("{expr} needs a CONNECT BY, and cannot stand here"));
    Ok(scope.resolve(&[Ident::with_quote('"', expr.to_string())]).map_err(misplaced)?.at(span_of(expr)))
}

fn add_carried(node: &impl ast::Visit, found: &mut Vec<ast::Expr>) {
    each_expression(node, |expr| {
        if is_carried(expr) && !found.contains(expr) {
            found.push(expr.clone());
        }
    });
}

impl Binder<'_> {
    /// The rows of the FROM of a `select` that has a CONNECT BY.
    pub(super) fn hierarchy(
        &self,
        select: &ast::Select,
        order: &[ast::OrderByExpr],
        outer: &Scope<'_>,
    ) -> Result<Relation> {
        let (mut starts, mut links, mut asked) = (Vec::new(), Vec::new(), Vec::new());
        for clause in &select.connect_by {
            match clause {
                ConnectByKind::StartWith { condition, .. } => starts.push(&**condition),
                ConnectByKind::ConnectBy { nocycle: true, .. } => return Err(Error::unsupported("NOCYCLE")),
                ConnectByKind::ConnectBy { relationships, .. } => links.extend(relationships),
            }
        }
        refuse(&[
            (links.is_empty(), "START WITH without CONNECT BY"),
            (select.from.len() > 1, "CONNECT BY of tables that commas join, and not JOIN ... ON"),
        ])?;
        let clauses = [&select.selection, &select.having, &select.qualify].into_iter().flatten();
        clauses.chain(links.iter().copied()).for_each(|expr| add_carried(expr, &mut asked));
        order.iter().for_each(|key| add_carried(key, &mut asked));
        add_carried(&select.projection, &mut asked);
        add_carried(&select.group_by, &mut asked);
        let all_of = |conditions: &[&ast::Expr], fields: &[Field]| {
            let bound = conditions.iter().map(|own| Ok(self.condition(own, &outer.inner(fields))?.expr));
            Ok::<_, Error>(bound.collect::<Result<Vec<_>>>()?.into_iter().reduce(Expr::and).unwrap_or(lit(true)))
        };

        let Relation { plan, fields: own } = self.from(&select.from, outer)?;
        let is_root = all_of(&starts, &own)?;
        let roots = Relation { plan: build(plan, |plan| plan.filter(is_root))?, fields: own.clone() };
        let anchor = self.with_carried(roots, &asked, &[], outer)?;
        let types: Vec<_> = anchor.fields.iter().map(|field| field.sql_type).collect();

        let (Relation { plan: parents, fields: mut of_parent }, work_name) = self.work_table(&anchor, &types)?;
        let (of_parent, children) = (of_parent.split_off(own.len()), self.from(&select.from, outer)?);
        let has_level = own.iter().any(|field| field.name == LEVEL);
        let level = Field { name: if has_level { "" } else { LEVEL }.to_owned(), ..of_parent[0].clone() };
        let priors = of_parent[2..].iter().zip(&asked).filter(|(_, expr)| matches!(expr, ast::Expr::Prior(_)));
        // In a link, LEVEL is the child's.
        let seen = children
            .fields
            .iter()
            .chain([&Field { name: level.name.clone(), ..of_parent[1].clone() }])
            .cloned()
            .collect::<Vec<_>>();
        let is_child =
            all_of(&links, &seen.into_iter().chain(priors.map(|(field, _)| field.clone())).collect::<Vec<_>>())?;
        let pairs = Relation { plan: join_plans(parents, children.plan, JoinType::Inner, is_child)?, ..children };
        let step = self.with_carried(pairs, &asked, &of_parent, outer)?;

        let Relation { plan, mut fields } = self.recur("CONNECT BY", [anchor, step], &types, &work_name)?;
        fields[own.len()].name = level.name;
        fields[own.len()..].iter_mut().for_each(|field| field.reach = Reach::Hidden);
        fields.iter_mut().zip(own).for_each(|(field, own)| *field = Field { column: field.column.clone(), ..own });
        Ok(Relation { plan, fields })
    }

    /// Adds a row's level, that of its children, and what is `asked`. A root has no such columns `of_parent`.
    fn with_carried(
        &self,
        rows: Relation,
        asked: &[ast::Expr],
        of_parent: &[Field],
        outer: &Scope<'_>,
    ) -> Result<Relation> {
        let (scope, parent) = (outer.inner(&rows.fields), |place: usize| of_parent.get(place).map(Field::value));
        let level = parent(1).unwrap_or_else(|| literal::integer(1));
        let next = arithmetic::apply(&self.caster, arithmetic::Operator::Add, level.clone(), literal::integer(1))?;
        let mut values: Vec<_> = rows.fields.iter().map(|field| (field.name.clone(), field.value())).collect();
        values.extend([level, self.caster.cast(next, SqlType::Integer)?].map(|value| (String::new(), value)));
        for (place, expr) in asked.iter().enumerate() {
            let value = match (expr, parent(2 + place)) {
                (ast::Expr::Prefixed { .. }, Some(root)) => root,
                (ast::Expr::Prefixed { value, .. } | ast::Expr::Prior(value), _) => self.expression(value, &scope)?,
                (ast::Expr::Function(call), path) => {
                    let arguments = self.arguments("SYS_CONNECT_BY_PATH", &call.args, &scope)?;
                    let last = functions::call(&self.caster, "SYS_CONNECT_BY_PATH", arguments)?;
                    self.caster.cast(text::concat(&self.caster, path.into_iter().chain([last]).collect())?, TEXT)?
                }
                _ => return Err(Error::internal("an unknown value of a hierarchy")),
            };
            values.push((expr.to_string(), value));
        }
        self.project(rows.plan, values)
    }
}
