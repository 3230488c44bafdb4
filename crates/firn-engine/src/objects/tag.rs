//! Tags, and their values on objects and columns. What has no value of its own inherits that of what holds it.

use firn_catalog::{Definition, Kind, Object, Tagged};
use firn_syntax::{Identifier, ObjectKind, ObjectName, Statement, Tagging};
use firn_types::{Code, Column, Error, Result};
use serde_json::Value;

use super::scope::{self, Found};
use super::table;
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::names::{catalog_kind, invalid_identifier};
use crate::state::outcome::Listing;
use crate::state::privileges::class_of;
use crate::state::{Outcome, Session};

const MOST_VALUE_CHARACTERS: usize = 256;
const MOST_ALLOWED_VALUES: usize = 5000;

fn allowed_values(tag: &Object) -> &[String] {
    if let Definition::Tag { allowed_values } = &tag.definition { allowed_values } else { &[] }
}

fn check_length(value: &str) -> Result<()> {
    let error = || {
        Error::compilation(Code::INVALID_VALUE, format!("a tag's value has at most {MOST_VALUE_CHARACTERS} characters"))
    };
    (value.chars().count() <= MOST_VALUE_CHARACTERS).then_some(()).ok_or_else(error)
}

/// ADD or DROP ALLOWED_VALUES. To drop none is to drop all.
pub(crate) fn change_allowed(tag: &mut Object, adds: bool, values: &[String]) -> Result<()> {
    let Definition::Tag { allowed_values } = &mut tag.definition else { return Err(Error::internal("no tag")) };
    if adds && allowed_values.len() + values.len() > MOST_ALLOWED_VALUES {
        return Err(Error::compilation(
            Code::INVALID_VALUE,
            format!("a tag allows at most {MOST_ALLOWED_VALUES} values"),
        ));
    }
    allowed_values.retain(|known| (adds || !values.is_empty()) && !values.contains(known));
    allowed_values.extend(values.iter().filter(|_| adds).cloned());
    values.iter().try_for_each(|value| check_length(value))
}

/// The tag, if it may be set to this value.
pub(crate) fn bind(run: &Execution, Tagging { tag, value, .. }: &Tagging) -> Result<Object> {
    let object = run.object(Kind::Tag, tag, Privilege::Apply)?;
    let (Some(value), allowed) = (value, allowed_values(&object)) else { return Ok(object) };
    if !allowed.is_empty() && !allowed.contains(value) {
        let message = format!("Value '{value}' is not allowed by the ALLOWED_VALUES of tag '{}'.", object.name);
        return Err(Error::compilation(Code::INVALID_VALUE, message).at(tag.span));
    }
    check_length(value).map(|()| object).map_err(|error| error.at(tag.span))
}

fn columns(run: &Execution, object: &Object) -> Result<Vec<Column>> {
    Ok(if object.kind() == Kind::Table { table::columns(run, object)?.unwrap_or_default().columns } else { Vec::new() })
}

pub(crate) fn apply(run: &Execution, object: &Object, taggings: &[Tagging]) -> Result<()> {
    let has_columns = taggings.iter().any(|tagging| tagging.column.is_some());
    let columns = if has_columns { columns(run, object)? } else { Vec::new() };
    let field = |Identifier { name, span }: &Identifier| {
        columns
            .iter()
            .find(|column| column.name == *name)
            .map(|column| column.id)
            .ok_or_else(|| invalid_identifier(name, *span))
    };
    run.session.catalog.write(|catalog| {
        taggings.iter().try_for_each(|tagging| {
            let field = tagging.column.as_ref().map(field).transpose()?;
            catalog.set_tag(object.id, field, bind(run, tagging)?.id, tagging.value.as_deref())
        })
    })
}

/// A tag's value on an object or a column, and the kind of thing that it was set on.
struct Reference {
    tag: Found,
    value: String,
    level: String,
    object: Found,
    column: Option<String>,
}

fn domain_of(object: &Object) -> String {
    if object.kind() == Kind::Table { ObjectKind::Table } else { class_of(object) }.to_string()
}

/// The object and the column that a name and a kind, both in strings, stand for.
fn subject(run: &Execution, name: &str, domain: &str) -> Result<(Object, Option<Column>)> {
    let invalid = || Error::compilation(Code::INVALID_VALUE, format!("invalid object '{name}' of the kind '{domain}'"));
    let is_column = domain.eq_ignore_ascii_case("COLUMN");
    let (domain, (name, column)) =
        if is_column { ("TABLE", name.rsplit_once('.').ok_or_else(invalid)?) } else { (domain, (name, "")) };
    // It is only parsed, since DESCRIBE takes every kind and the name of each.
    let text = format!("DESCRIBE {domain} {name}");
    let parsed = firn_syntax::statements(&text).collect::<Result<Vec<_>>>().map_err(|_| invalid())?;
    let [firn_syntax::Parsed { statement: Statement::Describe { kind, name }, .. }] = &parsed[..] else {
        return Err(invalid());
    };
    let object = run.object(catalog_kind(*kind), name, Privilege::Describe).map_err(Error::unplaced)?;
    if !is_column {
        return Ok((object, None));
    }
    let wanted = ObjectName::parse(column, None)?.name;
    let column = columns(run, &object)?.into_iter().find(|column| column.name == wanted);
    Ok((object, Some(column.ok_or_else(|| invalid_identifier(&wanted, None))?)))
}

/// Those of the tags that the session sees, the nearest of each.
fn inherited(session: &Session, object: &Object, column: Option<&Column>) -> Result<Vec<Reference>> {
    let (rights, mut found) = (session.rights()?, Vec::<Reference>::new());
    let mut level = Some((object.clone(), column.map(|column| column.id)));
    while let Some((holder, field)) = level {
        for Tagged { tag, value, .. } in
            session.catalog.tags_on(holder.id)?.into_iter().filter(|own| own.field == field)
        {
            if let Some(tag) =
                session.catalog.get(tag)?.filter(|tag| found.iter().all(|own| own.tag.object.id != tag.id))
                && rights.reaches(&tag)?
            {
                found.push(Reference {
                    tag: scope::found(session, tag)?,
                    value,
                    level: field.map_or_else(|| domain_of(&holder), |_| "COLUMN".to_owned()),
                    object: scope::found(session, object.clone())?,
                    column: column.map(|column| column.name.clone()),
                });
            }
        }
        level =
            if field.is_some() { Some(holder) } else { session.catalog.get(holder.parent)? }.map(|next| (next, None));
    }
    Ok(found)
}

/// SYSTEM$GET_TAG.
pub(crate) fn value(run: &Execution, tag: &str, name: &str, domain: &str) -> Result<Option<String>> {
    let tag = run.object(Kind::Tag, &ObjectName::parse(tag, None)?, Privilege::Describe)?;
    let (object, column) = subject(run, name, domain)?;
    let mut all = inherited(run.session, &object, column.as_ref())?.into_iter();
    Ok(all.find(|own| own.tag.object.id == tag.id).map(|own| own.value))
}

pub(crate) fn allowed_as_json(tag: &Object) -> Option<String> {
    Some(allowed_values(tag)).filter(|values| !values.is_empty()).map(|values| Value::from(values).to_string())
}

/// TAG_REFERENCES, or with `by_column` TAG_REFERENCES_ALL_COLUMNS.
pub(crate) fn references(run: &Execution, name: &str, domain: &str, by_column: bool) -> Result<Outcome> {
    let (object, column) = subject(run, name, domain)?;
    let wanted = if by_column { columns(run, &object)?.into_iter().map(Some).collect() } else { vec![column] };
    let each = wanted.iter().map(|column| inherited(run.session, &object, column.as_ref()));
    Ok(listing(&each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<_>>()))
}

/// SNOWFLAKE.ACCOUNT_USAGE.TAG_REFERENCES, which has no inherited values.
pub(crate) fn references_in_account(run: &Execution) -> Result<Outcome> {
    let (session, mut found) = (&*run.session, Vec::new());
    let rights = session.rights()?;
    for Tagged { object, field, tag, value } in session.catalog.all_tagged()? {
        let (Some(object), Some(tag)) = (session.catalog.get(object)?, session.catalog.get(tag)?) else { continue };
        if !(rights.audits()? || (rights.reaches(&object)? && rights.reaches(&tag)?)) {
            continue;
        }
        let columns = if field.is_some() { columns(run, &object)? } else { Vec::new() };
        let column = columns.into_iter().find(|column| Some(column.id) == field).map(|column| column.name);
        if column.is_some() == field.is_some() {
            let level = field.map_or_else(|| domain_of(&object), |_| "COLUMN".to_owned());
            found.push(Reference {
                tag: scope::found(session, tag)?,
                value,
                level,
                object: scope::found(session, object)?,
                column,
            });
        }
    }
    Ok(listing(&found))
}

fn listing(references: &[Reference]) -> Outcome {
    Listing::of(references)
        .text("TAG_DATABASE", |own| &own.tag.database)
        .text("TAG_SCHEMA", |own| &own.tag.schema)
        .text("TAG_NAME", |own| &own.tag.object.name)
        .text("TAG_VALUE", |own| &own.value)
        .text("LEVEL", |own| &own.level)
        .optional_text("OBJECT_DATABASE", |own| Some(&own.object.database).filter(|name| !name.is_empty()))
        .optional_text("OBJECT_SCHEMA", |own| Some(&own.object.schema).filter(|name| !name.is_empty()))
        .text("OBJECT_NAME", |own| &own.object.object.name)
        .text("DOMAIN", |own| {
            own.column.as_ref().map_or_else(|| domain_of(&own.object.object), |_| "COLUMN".to_owned())
        })
        .optional_text("COLUMN_NAME", |own| own.column.as_ref())
        .finish()
}

pub(crate) fn show(tags: &[Found]) -> Outcome {
    Listing::of(tags)
        .instant("created_on", |found| found.object.created_on)
        .text("name", |found| &found.object.name)
        .text("database_name", |found| &found.database)
        .text("schema_name", |found| &found.schema)
        .text("owner", |found| &found.owner)
        .text("comment", Found::comment)
        .optional_text("allowed_values", |found| allowed_as_json(&found.object))
        .fixed("owner_role_type", "ROLE")
        .finish()
}
