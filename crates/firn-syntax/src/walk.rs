//! Walks over sqlparser's trees.
//!
//! sqlparser's own `visit_*` functions compile a walk over every kind of statement for each closure that they are given,
//! which is about half a megabyte of code. These share one.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, ObjectName, Visit, Visitor, visit_expressions_mut};

enum Part<'t> {
    Expression(&'t Expr),
    Relation(&'t ObjectName),
}

struct Walk<'f>(&'f mut dyn FnMut(Part<'_>));

impl Visitor for Walk<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        (self.0)(Part::Expression(expr));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        (self.0)(Part::Relation(name));
        ControlFlow::Continue(())
    }
}

/// Each expression in `tree`, before those inside it.
pub fn each_expression(tree: &impl Visit, mut take: impl FnMut(&Expr)) {
    let _ = tree.visit(&mut Walk(&mut |part| {
        if let Part::Expression(expr) = part {
            take(expr);
        }
    }));
}

pub fn any_expression(tree: &impl Visit, test: impl Fn(&Expr) -> bool) -> bool {
    let mut is_found = false;
    each_expression(tree, |expr| is_found = is_found || test(expr));
    is_found
}

/// Each name that `tree` reads rows from.
pub fn each_relation(tree: &impl Visit, mut take: impl FnMut(&ObjectName)) {
    let _ = tree.visit(&mut Walk(&mut |part| {
        if let Part::Relation(name) = part {
            take(name);
        }
    }));
}

/// Each part of `expr`, after those inside it.
pub fn rewrite_expression(expr: &mut Expr, change: &mut dyn FnMut(&mut Expr)) {
    let _ = visit_expressions_mut(expr, |part| {
        change(part);
        ControlFlow::<()>::Continue(())
    });
}
