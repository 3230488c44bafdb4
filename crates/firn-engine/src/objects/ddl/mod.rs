//! GET_DDL: the statements that would make an object again. They leave out keys, passwords, grants and tags' values.

mod options;
mod others;
mod tables;

use std::collections::HashSet;

use firn_catalog::{Definition, Kind, Object};
use firn_syntax::sqlparser::ast::{self, Expr};
use firn_syntax::walk::{each_expression, each_relation};
use firn_syntax::{Body, ObjectKind, ObjectName, parse_expression, quote_identifier, quote_text};
use firn_types::{Error, Result};
use uuid::Uuid;

use super::{column, dynamic, function, view};
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::names::catalog_kind;
use crate::state::privileges::class_of;
use crate::state::rights::is_managed;

/// A schema's objects are made in this order, except that each follows those that it names.
#[rustfmt::skip]
const ORDER: [Kind; 14] = [
    Kind::DatabaseRole, Kind::Schema, Kind::Tag, Kind::Sequence, Kind::FileFormat, Kind::Stage, Kind::Table, Kind::Function,
    Kind::LifecyclePolicy, Kind::Stream, Kind::Procedure, Kind::Pipe, Kind::Task, Kind::Alert,
];

/// The arguments are a kind, a name, and perhaps whether to write names in full.
pub(crate) fn of(run: &Execution, arguments: &[String]) -> Result<String> {
    let typed = arguments[0].to_uppercase().replace('_', " ");
    let kind = ObjectKind::named(&typed).ok_or_else(|| Error::unsupported(format!("GET_DDL of a {typed}")))?;
    let privilege = if kind == ObjectKind::User { Privilege::Monitor } else { Privilege::Describe };
    let object = run.object(catalog_kind(kind), &ObjectName::parse_with_types(kind, &arguments[1])?, privilege)?;
    let is_qualified = arguments.get(2).is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let mut script = Script {
        run,
        root: object.id,
        is_qualified,
        schema: object.parent,
        done: HashSet::new(),
        statements: Vec::new(),
        last: Vec::new(),
    };
    script.add(&object, &[])?;
    Ok([script.statements, script.last].concat().join("\n"))
}

struct Script<'a> {
    run: &'a Execution<'a>,
    /// The object that was asked for.
    root: Uuid,
    is_qualified: bool,
    /// The schema that is current after the statements so far.
    schema: Uuid,
    done: HashSet<Uuid>,
    statements: Vec<String>,
    /// Foreign keys, which may form a circle, and policies, which may read tables.
    last: Vec<String>,
}

impl Script<'_> {
    /// `all` has whatever else is to be made, of which it may need some first.
    fn add(&mut self, object: &Object, all: &[Object]) -> Result<()> {
        if !self.done.insert(object.id) {
            return Ok(());
        }
        let mut needs = needs(object);
        if object.kind() == Kind::Table && !all.is_empty() {
            let columns = column::described(self.run, object)?.into_iter().flatten();
            let texts = columns.filter_map(|own| own.expression.or(own.column.default));
            texts.filter_map(|text| parse_expression(&text).ok()).for_each(|expr| gather(&expr, &mut needs));
        }
        let is_needed = |other: &&Object| match &object.definition {
            Definition::Stream(stream) => stream.source.table == other.id,
            Definition::Task(_) => {
                other.kind() == Kind::Task && other.parent == object.parent && needs.contains(&other.name)
            }
            _ => {
                matches!(other.kind(), Kind::Table | Kind::Function | Kind::Stream)
                    && needs.contains(function::plain_name(other))
            }
        };
        all.iter().filter(is_needed).try_for_each(|other| self.add(other, all))?;
        let is_in_schema = !matches!(object.kind(), Kind::Schema | Kind::DatabaseRole) && object.id != self.root;
        if is_in_schema && !self.is_qualified && self.schema != object.parent {
            let schema = self.run.session.catalog.get(object.parent)?.map(|schema| schema.name).unwrap_or_default();
            self.statements.push(format!("use schema {};", quote_identifier(&schema)));
            self.schema = object.parent;
        }
        let statement = match object.kind() {
            Kind::Database | Kind::Schema => return self.add_holder(object),
            Kind::Table => self.table(object),
            _ => self.other(object),
        };
        self.statements.push(statement?);
        Ok(())
    }

    fn add_holder(&mut self, holder: &Object) -> Result<()> {
        let (transient, class) =
            (if holder.transient { "transient " } else { "" }, class_of(holder).to_string().to_lowercase());
        let (name, managed) = (self.name(holder)?, if is_managed(holder) { " with managed access" } else { "" });
        self.statements.push(format!(
            "create or replace {transient}{class} {name}{managed}{}{};",
            retention(holder),
            comment(holder)
        ));
        self.schema = holder.id;
        if holder.id != self.root {
            return Ok(());
        }
        let mut all = self.inside(holder)?;
        all.sort_by_key(|own| ORDER.iter().position(|kind| *kind == own.kind()));
        all.iter().try_for_each(|object| self.add(object, &all))
    }

    /// What the session may read the definition of, at any depth.
    fn inside(&self, holder: &Object) -> Result<Vec<Object>> {
        let (session, mut all) = (&*self.run.session, Vec::new());
        let children =
            if session.rights()?.looks_into(holder)? { session.catalog.children(holder.id)? } else { Vec::new() };
        for child in session.visible(children)?.into_iter().filter(|child| !child.temporary) {
            if is_private(&child) && !session.rights()?.owns(&child) {
                self.run.progress.warn(format!("GET_DDL leaves out {}, which only its owner may read.", child.name));
                continue;
            }
            if child.kind() == Kind::Schema {
                all.extend(self.inside(&child)?);
            }
            all.push(child);
        }
        Ok(all)
    }

    /// As the statement that makes it has it.
    fn name(&self, object: &Object) -> Result<String> {
        let name = function::plain_name(object);
        if self.is_qualified { self.run.session.qualified(object.parent, name) } else { Ok(quote_identifier(name)) }
    }

    /// As the definition of `from` has the name of something in `schema`.
    fn reference(&self, from: &Object, schema: Uuid, name: &str) -> Result<String> {
        let catalog = &self.run.session.catalog;
        match (catalog.get(from.parent)?, catalog.get(schema)?) {
            (Some(own), Some(other)) if !self.is_qualified && own.parent == other.parent => {
                Ok(match own.id == other.id {
                    true => quote_identifier(name),
                    false => format!("{}.{}", quote_identifier(&other.name), quote_identifier(name)),
                })
            }
            _ => self.run.session.qualified(schema, name),
        }
    }
}

/// Whether only its owner may read its definition.
fn is_private(object: &Object) -> bool {
    let is_secure = view::of(object).map(|own| own.is_secure).or(dynamic::of(object).map(|own| own.is_secure));
    is_secure.unwrap_or_else(|| function::is_private(object))
}

/// The names, without their schemas, that must exist when it is made.
fn needs(object: &Object) -> HashSet<String> {
    let text = match &object.definition {
        Definition::Task(task) => return task.after.iter().chain(&task.finalizes).cloned().collect(),
        Definition::Function { body, .. } => Some(body),
        _ => view::of(object).map(|own| &own.query).or(dynamic::of(object).map(|own| &own.query)),
    };
    let mut names = HashSet::new();
    match text.and_then(|text| Body::parse(text).ok()) {
        Some(Body::Query(query)) => gather(&query, &mut names),
        Some(Body::Expression(expr)) => gather(&expr, &mut names),
        None => {}
    }
    names
}

fn gather(tree: &impl ast::Visit, names: &mut HashSet<String>) {
    let mut note = |name: &ast::ObjectName| {
        names.extend(name.0.last().and_then(|part| part.as_ident()).map(|part| part.value.clone()));
    };
    each_relation(tree, &mut note);
    each_expression(tree, |expr| {
        if let Expr::Function(call) = expr {
            note(&call.name);
        }
    });
}

fn comment(object: &Object) -> String {
    object.comment.iter().map(|text| format!(" COMMENT={}", quote_text(text))).collect()
}

/// With the other settings that are inherited.
fn retention(object: &Object) -> String {
    let days = object.retention_days.map(|days| format!(" DATA_RETENTION_TIME_IN_DAYS={days}"));
    days.unwrap_or_default() + &options::clauses(&object.settings)
}

/// `clause` after a blank, if `holds`.
fn flag(holds: bool, clause: &str) -> String {
    if holds { format!(" {clause}") } else { String::new() }
}
