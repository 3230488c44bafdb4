//! CALL, anonymous blocks, EXECUTE IMMEDIATE and chains of `->>`.
//!
//! `scripting` runs a block, with its variables in `scopes`, and `javascript` runs the other language. Both send their
//! statements and expressions through `inner`, to the session of the caller, which has the owner's `rights` meanwhile.
//! `file` runs a staged script.

mod file;
mod inner;
mod javascript;
mod rights;
mod scopes;
mod scripting;

use firn_catalog::{Definition, Kind};
use firn_query::BoundValue;
use firn_syntax::sqlparser::ast::Expr;
use firn_syntax::{Call, Header, Parsed, Returns, without_secrets};
use firn_types::{Code, Error, ErrorKind, Result, SqlType};

pub(super) use self::file::bind_file;
use self::inner::{Fetched, Inner, Value, is_null, null, text_of};
use self::rights::Frame;
use self::scripting::Returned;
use super::{BoundStatement, bound, query};
use crate::objects::function::{is_private, plain_name, typed_names};
use crate::objects::scope::{self, Found};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session, transaction};

const UNKNOWN_PROCEDURE: Code = Code::new(2140, "42601");
const WRONG_ARGUMENTS: Code = Code::new(1044, "42P13");
const WRONG_RESULT: Code = Code::new(92228, "P0000");

/// SHOW and DESCRIBE take a function for one too.
struct Procedure {
    found: Found,
    header: Header,
    body: String,
    is_secure: bool,
}

impl Procedure {
    fn of(found: Found) -> Result<Procedure> {
        let (Definition::Procedure { header, body, is_secure } | Definition::Function { header, body, is_secure }) =
            &found.object.definition
        else {
            return Err(Error::internal("not a procedure"));
        };
        Ok(Procedure { header: Header::parse(header)?, body: body.clone(), is_secure: *is_secure, found })
    }

    fn name(&self) -> &str {
        plain_name(&self.found.object)
    }

    fn language(&self) -> &'static str {
        if self.header.is_javascript { "JAVASCRIPT" } else { "SQL" }
    }

    fn returns(&self) -> String {
        match &self.header.returns {
            Returns::Value { sql_type, .. } => crate::state::type_name(*sql_type),
            Returns::Table(columns) => format!("TABLE {}", typed_names(columns.iter().map(|(name, own)| (name, *own)))),
        }
    }

    fn description(&self) -> &str {
        let usual =
            if self.found.object.kind() == Kind::Function { "user-defined function" } else { "user-defined procedure" };
        self.found.object.comment.as_deref().unwrap_or(usual)
    }
}

/// The overload follows from the arguments' values, so it is authorised once they are known.
pub(super) fn bind_call<'s>(run: &Execution, call: &'s Call) -> Result<BoundStatement<'s>> {
    let arguments = bind_values(run, call.arguments.iter().map(|(_, expr)| expr))?;
    let subject = Access::to_holder(run.session, Kind::Procedure, &call.name, Privilege::Usage)?;
    Ok(bound(query::reading(subject), move |run| {
        let given = values(run, arguments)?;
        run_call(run, call, &given)
    }))
}

fn bind_values<'e>(run: &Execution, exprs: impl Iterator<Item = &'e Expr>) -> Result<Vec<BoundValue>> {
    exprs.map(|expr| firn_query::bind_value(&run.query_context(), expr, None)).collect()
}

fn values(run: &Execution, bound: Vec<BoundValue>) -> Result<Vec<Value>> {
    bound.into_iter().map(|value| value.run(&run.query_context())).collect()
}

fn run_call(run: &mut Execution, call: &Call, given: &[Value]) -> Result<Outcome> {
    let (procedure, places) = choose(run, call, given)?;
    run.uses(Access::of(&procedure.found.object, Privilege::Usage))?;
    let mut inner = Inner::of(run)?;
    let frame = Frame::enter(inner.session, &procedure.found, procedure.header.runs_as_caller)?;
    let returned = run_body(&mut inner, &procedure, call, given, places);
    let left = frame.leave(inner.session);
    result(&mut inner, &procedure, returned.and_then(|returned| left.map(|()| returned))?)
}

/// `places` has, for each parameter, that of its argument.
fn run_body(
    inner: &mut Inner,
    procedure: &Procedure,
    call: &Call,
    given: &[Value],
    places: Vec<Option<usize>>,
) -> Result<Returned> {
    let (header, mut arguments) = (&procedure.header, Vec::new());
    for (parameter, place) in procedure.header.parameters.iter().zip(places) {
        let value = match place {
            Some(place) => inner.cast(given[place].clone(), parameter.sql_type),
            None => inner.constant(parameter.default.as_deref().unwrap_or("NULL"), parameter.sql_type),
        };
        arguments.push((parameter.name.clone(), value.map_err(|error| error.at(call.name.span))?));
    }
    let returned = with_own_transaction(inner, |inner| match &header.returns {
        _ if header.is_strict && arguments.iter().any(|(_, value)| is_null(value)) => Ok(Returned::Nothing),
        Returns::Value { sql_type, .. } if header.is_javascript => {
            javascript::run(inner, procedure.name(), &procedure.body, &arguments, *sql_type).map(Returned::Value)
        }
        _ => scripting::run(inner, &procedure.body, arguments),
    });
    returned.map_err(Error::unplaced)
}

/// Of the overloads that the arguments fit, the one with the most matching types.
fn choose(run: &Execution, call: &Call, given: &[Value]) -> Result<(Procedure, Vec<Option<usize>>)> {
    let (session, name) = (&*run.session, &call.name);
    let mut named =
        session.catalog.starting_with(session.parent(Kind::Procedure, name)?, Kind::Procedure, &name.name)?;
    named.retain(|object| plain_name(object) == name.name);
    let named = session.visible(named)?;
    named.iter().try_for_each(firn_catalog::Object::check_decrypted)?;
    let names = call.arguments.iter().map(|(name, _)| name.as_ref().map(|name| name.name.as_str()));
    let (arguments, mut fitting) = (names.zip(given.iter().map(|value| Some(value.1))).collect::<Vec<_>>(), Vec::new());
    for object in &named {
        let procedure = Procedure::of(scope::found(session, object.clone())?)?;
        fitting.extend(procedure.header.fit(&arguments).map(|(score, places)| (score, procedure, places)));
    }
    let best = fitting.into_iter().max_by_key(|(score, ..)| *score).map(|(_, procedure, places)| (procedure, places));
    best.ok_or_else(|| {
        if named.is_empty() {
            return Error::compilation(UNKNOWN_PROCEDURE, format!("Unknown procedure {name}")).at(name.span);
        }
        let known: Vec<&str> = named.iter().map(|object| object.name.as_str()).collect();
        Error::compilation(WRONG_ARGUMENTS, format!("Invalid arguments for procedure '{name}'"))
            .with_hint(format!("There is {}.", known.join(" and ")))
            .at(name.span)
    })
}

fn result(inner: &mut Inner, procedure: &Procedure, returned: Returned) -> Result<Outcome> {
    let wrong = |fault: &str| {
        let message = format!("Procedure {} RETURNS {}, but {fault}.", procedure.name(), procedure.returns());
        Err(Error::new(ErrorKind::Statement, WRONG_RESULT, message))
    };
    let (value, nullable) = match (&procedure.header.returns, returned) {
        (Returns::Value { sql_type, nullable }, Returned::Value(value)) => (inner.cast(value, *sql_type)?, *nullable),
        (Returns::Value { sql_type, nullable }, Returned::Nothing) => (null(*sql_type), *nullable),
        (Returns::Value { .. }, Returned::Rows(_)) => return wrong("it returned a table"),
        (Returns::Table(columns), Returned::Rows(rows)) if columns.is_empty() => return Ok(rows.outcome()),
        (Returns::Table(columns), Returned::Rows(rows)) if columns.len() == rows.columns.columns.len() => {
            return Ok(inner.cast_rows(&rows, columns)?.outcome());
        }
        (Returns::Table(_), Returned::Rows(_)) => return wrong("its table has another number of columns"),
        (Returns::Table(_), _) => return wrong("it returned no table"),
    };
    if is_null(&value) && !nullable {
        return wrong("it is NOT NULL and returned NULL");
    }
    Ok(Fetched::of_value(procedure.name(), value)?.outcome())
}

pub(crate) fn block(run: &mut Execution, text: &str) -> Result<Outcome> {
    let start = run.start;
    let returned = with_own_transaction(&mut Inner::of(run)?, |inner| scripting::run(inner, text, Vec::new()));
    let value = match returned.map_err(|error| error.moved_by(start))? {
        Returned::Rows(rows) => return Ok(rows.outcome()),
        Returned::Value(value) => value,
        Returned::Nothing => null(SqlType::VARCHAR),
    };
    Ok(Fetched::of_value("anonymous block", value)?.outcome())
}

pub(super) fn bind_immediate<'s>(run: &Execution, text: &Expr, using: &[Expr]) -> Result<BoundStatement<'s>> {
    let text = firn_query::bind_value(&run.query_context(), text, Some(SqlType::VARCHAR))?;
    let using = bind_values(run, using.iter())?;
    Ok(bound(query::reading(Access::session()), move |run| {
        let text = text_of(&text.run(&run.query_context())?, run.session.zone());
        let using = values(run, using)?;
        Ok(Inner::of(run)?.run_text(&text.unwrap_or_default(), using)?.outcome())
    }))
}

pub(super) fn chain(run: &mut Execution, parts: &[Parsed]) -> Result<Outcome> {
    let script = run.script.to_owned();
    Ok(Inner::of(run)?.run_chain(&script, parts)?.outcome())
}

/// A transaction begins and ends on one side of a call.
fn with_own_transaction<T>(inner: &mut Inner, work: impl FnOnce(&mut Inner) -> Result<T>) -> Result<T> {
    let callers = transaction::id(inner.session);
    let earlier = std::mem::replace(&mut inner.session.callers_transaction, callers);
    let outcome = work(inner);
    inner.session.callers_transaction = earlier;
    if !inner.session.autocommits || transaction::id(inner.session).is_none_or(|open| Some(open) == callers) {
        return outcome;
    }
    outcome.and(Err(roll_back_incomplete(inner.session)))
}

fn roll_back_incomplete(session: &Session) -> Error {
    transaction::roll_back(session);
    let message = "Scoped transaction started in stored procedure is incomplete and it was rolled back.";
    Error::new(ErrorKind::Statement, Code::new(90239, "25000"), message)
}

pub(crate) fn show(found: Vec<Found>) -> Result<Outcome> {
    let all = found.into_iter().map(Procedure::of).collect::<Result<Vec<_>>>()?;
    let required =
        |own: &Procedure| own.header.parameters.iter().filter(|known| known.default.is_none()).count() as u64;
    Ok(Listing::of(&all)
        .instant("created_on", |own| own.found.object.created_on)
        .text("name", Procedure::name)
        .text("schema_name", |own| &own.found.schema)
        .fixed("is_builtin", "N")
        .fixed("is_aggregate", "N")
        .fixed("is_ansi", "N")
        .count("min_num_arguments", required)
        .count("max_num_arguments", |own| own.header.parameters.len() as u64)
        .text("arguments", |own| format!("{} RETURN {}", own.found.object.name, own.returns()))
        .text("description", Procedure::description)
        .text("catalog_name", |own| &own.found.database)
        .flag("is_table_function", |own| matches!(own.header.returns, Returns::Table(_)))
        .flag("is_secure", |own| own.is_secure)
        .text("language", Procedure::language)
        .finish())
}

pub(crate) fn describe(found: Found) -> Result<Outcome> {
    let own = Procedure::of(found)?;
    let Header { parameters, is_strict, runs_as_caller, .. } = &own.header;
    let mut properties = vec![
        ("signature", typed_names(parameters.iter().map(|known| (&known.name, known.sql_type)))),
        ("returns", own.returns()),
        ("language", own.language().into()),
        ("null handling", if *is_strict { "RETURNS NULL ON NULL INPUT" } else { "CALLED ON NULL INPUT" }.into()),
        ("execute as", if *runs_as_caller { "CALLER" } else { "OWNER" }.into()),
        ("body", without_secrets(&own.body)),
    ];
    let is_shown = |name: &str| name != "body" || own.found.is_owned || !is_private(&own.found.object);
    properties.retain(|(name, _)| *name != "execute as" || own.found.object.kind() == Kind::Procedure);
    Ok(Listing::of(&properties)
        .text("property", |(name, _)| name)
        .optional_text("value", |(name, value)| is_shown(name).then_some(value))
        .finish())
}
