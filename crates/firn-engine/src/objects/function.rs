//! Users' functions. One is kept as text, and read again at each use.

use firn_catalog::{Definition, Kind, Object};
use firn_query::{Owner, Secrecy, StoredFunction};
use firn_syntax::{Header, ObjectName, quote_identifier, type_family};
use firn_types::{ErrorKind, Result, SqlType};

use super::scope::{self, Found};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;

/// Without the types that the name of a function or a procedure has in the catalog.
pub(crate) fn plain_name(object: &Object) -> &str {
    let has_types = matches!(object.kind(), Kind::Function | Kind::Procedure);
    object.name.rsplit_once('(').filter(|_| has_types).map_or(&object.name, |(name, _)| name)
}

/// Whether only its owner may read its body. As in Snowflake, that holds for a procedure with its owner's rights.
pub(crate) fn is_private(object: &Object) -> bool {
    match &object.definition {
        Definition::Function { is_secure, .. } => *is_secure,
        Definition::Procedure { is_secure, header, .. } => {
            *is_secure || !Header::parse(header).is_ok_and(|own| own.runs_as_caller)
        }
        _ => false,
    }
}

/// `(A NUMBER, B VARCHAR)`.
pub(crate) fn typed_names<'a>(names: impl Iterator<Item = (&'a String, SqlType)>) -> String {
    let typed = names.map(|(name, sql_type)| format!("{} {}", quote_identifier(name), type_family(sql_type)));
    format!("({})", typed.collect::<Vec<_>>().join(", "))
}

/// ALTER PROCEDURE ... EXECUTE AS. Of several in a header, the last holds.
pub(crate) fn run_as(procedure: &mut Object, is_caller: bool) {
    if let Definition::Procedure { header, .. } = &mut procedure.definition {
        let plain = header.trim_end_matches("\nEXECUTE AS CALLER").trim_end_matches("\nEXECUTE AS OWNER");
        *header = format!("{plain}\nEXECUTE AS {}", if is_caller { "CALLER" } else { "OWNER" });
    }
}

pub(crate) fn check(run: &Execution, name: &ObjectName, header: &str, body: &str) -> Result<()> {
    let (database, schema) = (name.database.as_deref(), name.schema.as_deref());
    let function = StoredFunction {
        name: name.name.clone(),
        header: Header::parse(header)?,
        body: body.to_owned(),
        database: run.session.database_or_current(database)?.name,
        schema: run.session.schema_or_current(database, schema)?.name,
        owner: Owner(run.session.rights()?.creator()?.as_u128()),
        secrecy: Secrecy::Plain,
    };
    firn_query::check_function(&run.query_context(), &function).map_err(|error| error.at(name.span))
}

/// All overloads. A schema that does not exist has none.
pub(crate) fn find(run: &Execution, name: &ObjectName) -> Result<Vec<StoredFunction>> {
    let parent = match run.session.parent(Kind::Function, name) {
        Err(error) if error.kind() == ErrorKind::Statement => return Ok(Vec::new()),
        parent => parent?,
    };
    let mut named = run.session.catalog.starting_with(parent, Kind::Function, &name.name)?;
    named.retain(|object| plain_name(object) == name.name);
    let mut named = run.session.visible(named)?;
    let is_usable = |object: &Object| run.session.may(&Access::of(object, Privilege::Usage)) == Ok(true);
    if named.iter().any(is_usable) {
        named.retain(is_usable);
    }
    // Of two that fit alike the last is taken, and a temporary one hides a permanent one.
    named.sort_by_key(|object| object.temporary);
    let mut functions = Vec::new();
    for object in named {
        run.uses(Access::of(&object, Privilege::Usage))?;
        let Found { object, database, schema, .. } = scope::found(run.session, object)?;
        if let Definition::Function { header, body, is_secure } = &object.definition {
            functions.push(StoredFunction {
                name: name.name.clone(),
                header: Header::parse(header)?,
                body: body.clone(),
                database,
                schema,
                owner: Owner(object.owner.as_u128()),
                secrecy: super::view::secrecy(run, &object, *is_secure)?,
            });
        }
    }
    Ok(functions)
}
