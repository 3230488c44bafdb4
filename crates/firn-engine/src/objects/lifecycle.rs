//! Storage lifecycle policies, and which table has which. Upkeep runs them.

use firn_catalog::{Attachment, Catalog, Definition, Kind, Object, Policy};
use firn_functions::functions::{self, Volatility};
use firn_syntax::sqlparser::ast::{Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Value};
use firn_syntax::walk::{each_expression, rewrite_expression};
use firn_syntax::{ObjectName, PolicyUse, archive_name, parse_expression, parse_query, quote_identifier, type_family};
use firn_types::{Code, Error, Result, Schema, Setting, SqlType};

use super::scope::Found;
use super::{dynamic, function, properties, table};
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::names::invalid_identifier;
use crate::state::outcome::Listing;
use crate::state::{Outcome, settings};

pub(crate) const DAYS: &str = "ARCHIVE_FOR_DAYS";
const MOST_DAYS: u64 = 36_500;

fn invalid(message: impl Into<String>) -> Error {
    Error::compilation(Code::INVALID_VALUE, message.into())
}

pub(crate) fn of(object: &Object) -> Option<&Policy> {
    if let Definition::LifecyclePolicy(policy) = &object.definition { Some(policy) } else { None }
}

pub(crate) fn attachment(table: &Object) -> Option<&Attachment> {
    if let Definition::Table { lifecycle, .. } = &table.definition { lifecycle.as_ref() } else { None }
}

pub(crate) fn set_attachment(table: &mut Object, attached: Option<Attachment>) {
    if let Definition::Table { lifecycle, .. } = &mut table.definition {
        *lifecycle = attached;
    }
}

/// A table's archive is known by its name. One that another role has put there is none.
pub(crate) fn archive(catalog: &Catalog, table: &Object) -> Result<Option<Object>> {
    if table.kind() != Kind::Table || table.temporary {
        return Ok(None);
    }
    let found = catalog.find(table.parent, Kind::Table, &archive_name(&table.name))?;
    Ok(found.filter(|own| own.owner == table.owner && own.settings.get(settings::TIER).is_some()))
}

pub(crate) fn set_property(policy: &mut Policy, setting: &Setting) -> Result<()> {
    match setting.name.as_str() {
        settings::TIER => policy.tier = Some(settings::tier(setting)?.to_owned()),
        DAYS => {
            let days = setting.count().ok().filter(|days| (1..=MOST_DAYS).contains(days));
            policy.days = Some(days.ok_or_else(|| setting.invalid(format!("from 1 to {MOST_DAYS} days")))? as u32);
        }
        _ => return Err(setting.unknown()),
    }
    Ok(())
}

/// With only one of the two, it would be unclear whether rows are kept.
pub(crate) fn check_terms(policy: &Policy) -> Result<()> {
    if policy.tier.is_some() == policy.days.is_some() {
        return Ok(());
    }
    Err(invalid(format!("{} and {DAYS} go together", settings::TIER))
        .with_hint("With neither, rows are deleted and not archived."))
}

/// So that the unit in `dateadd(day, ...)` is not taken for an argument that is called DAY.
fn quote_unit(part: &mut Expr) {
    if let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = part {
        let place = match name.to_string().as_str() {
            "DATEADD" | "TIMEADD" | "TIMESTAMPADD" | "DATEDIFF" | "TIMEDIFF" | "TIMESTAMPDIFF" | "DATE_TRUNC"
            | "DATE_PART" => 0,
            "LAST_DAY" => 1,
            _ => return,
        };
        if let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(unit))) = list.args.get_mut(place)
            && let Expr::Identifier(word) = unit
        {
            *unit = Expr::value(Value::SingleQuotedString(word.value.clone()));
        }
    }
}

/// The body, with the SQL of `value` in place of each argument.
fn with_arguments(policy: &Policy, value: impl Fn(usize, SqlType) -> Result<String>) -> Result<String> {
    let values = policy.arguments.iter().enumerate().map(|(place, (_, own))| parse_expression(&value(place, *own)?));
    let (values, mut body) = (values.collect::<Result<Vec<_>>>()?, parse_expression(&policy.body)?);
    rewrite_expression(&mut body, &mut quote_unit);
    rewrite_expression(&mut body, &mut |part| {
        if let Expr::Identifier(name) = part
            && let Some(place) = policy.arguments.iter().position(|(own, _)| *own == name.value)
        {
            *part = Expr::Nested(Box::new(values[place].clone()));
        }
    });
    Ok(format!("({body})"))
}

/// The body must be a condition on its arguments, which gives the same answer each time that one run asks.
pub(crate) fn check_body(run: &Execution, policy: &Policy) -> Result<()> {
    let mut varying = None;
    each_expression(&parse_expression(&policy.body)?, |part| {
        let Expr::Function(call) = part else { return };
        let name = call.name.0.last().and_then(|part| part.as_ident()).map_or("", |part| &part.value);
        let varies = name.starts_with("SYSTEM$")
            || functions::find(name).is_ok_and(|own| own.volatility == Volatility::Volatile);
        if varies {
            varying.get_or_insert_with(|| name.to_owned());
        }
    });
    if let Some(name) = varying {
        return Err(Error::unsupported(format!("{name} in a storage lifecycle policy")));
    }
    let typed = |(place, (_, own)): (usize, &(String, SqlType))| format!("NULL::{own} AS POLICY${place}");
    let columns = policy.arguments.iter().enumerate().map(typed).collect::<Vec<_>>().join(", ");
    let body = with_arguments(policy, |place, _| Ok(format!("POLICY$ROW.POLICY${place}")))?;
    let query = parse_query(&format!("SELECT 1 FROM (SELECT {columns}) AS POLICY$ROW WHERE {body}"))?;
    firn_query::bind_query(&run.query_context(), &query).map(drop).map_err(Error::unplaced)
}

/// The policy as a condition on the rows of a table that is called `alias`.
pub(crate) fn condition(policy: &Policy, attached: &Attachment, schema: &Schema, alias: &str) -> Result<String> {
    with_arguments(policy, |place, wanted| {
        let column = schema.columns.iter().find(|column| attached.columns.get(place) == Some(&column.id));
        let column =
            column.ok_or_else(|| invalid("A column that the table's storage lifecycle policy reads was dropped."))?;
        let value = format!("{alias}.{}", quote_identifier(&column.name));
        // A cast within a family could only round.
        Ok(if type_family(column.sql_type) == type_family(wanted) { value } else { format!("{value}::{wanted}") })
    })
}

/// For a table of these columns.
pub(crate) fn attaching(run: &Execution, table: &Object, schema: &Schema, given: &PolicyUse) -> Result<Attachment> {
    dynamic::check_is_ordinary(table)?;
    if table.temporary {
        return Err(Error::unsupported("a storage lifecycle policy on a temporary table"));
    }
    let object = run.object(Kind::LifecyclePolicy, &given.policy, Privilege::Apply)?;
    let arguments = of(&object).map(|policy| &policy.arguments[..]).unwrap_or_default();
    if arguments.len() != given.columns.len() {
        return Err(
            invalid(format!("Policy {} takes {} column(s).", object.name, arguments.len())).at(given.policy.span)
        );
    }
    let id = |(name, (_, wanted)): (&firn_syntax::Identifier, &(String, SqlType))| {
        let column =
            &schema.columns[schema.position(&name.name).ok_or_else(|| invalid_identifier(&name.name, name.span))?];
        let is_moment = |own: SqlType| matches!(own, SqlType::Date | SqlType::Timestamp { .. });
        if type_family(column.sql_type) == type_family(*wanted) || (is_moment(column.sql_type) && is_moment(*wanted)) {
            return Ok(column.id);
        }
        Err(invalid(format!("Column {} is {}, and the policy takes {wanted}.", column.name, column.sql_type))
            .at(name.span))
    };
    let columns = given.columns.iter().zip(arguments).map(id).collect::<Result<_>>()?;
    // The catalog keeps the times of runs in milliseconds.
    Ok(Attachment {
        policy: object.id,
        columns,
        since: chrono::SubsecRound::trunc_subsecs(run.session.account.now(), 3),
    })
}

/// ALTER TABLE ... ADD or DROP STORAGE LIFECYCLE POLICY.
pub(crate) fn attach(run: &Execution, name: &ObjectName, given: Option<&PolicyUse>) -> Result<()> {
    let object = table::writable(run, name)?;
    let schema = table::columns(run, &object)?.unwrap_or_default();
    let attached = given.map(|given| attaching(run, &object, &schema, given)).transpose()?;
    properties::change(run.session, Kind::Table, name, |now| match (attachment(now), &attached) {
        _ if now.id != object.id => Err(firn_table::altered_meanwhile()),
        (Some(_), Some(_)) => {
            Err(invalid(format!("Table {name} has a storage lifecycle policy already.")).with_hint("Drop that first."))
        }
        _ => {
            set_attachment(now, attached);
            Ok(())
        }
    })
}

/// Before a policy is dropped or replaced.
pub(crate) fn check_unused(catalog: &Catalog, policy: &Object) -> Result<()> {
    if of(policy).is_none() || catalog.tables_with_policy(policy.id)?.is_empty() {
        return Ok(());
    }
    let message = format!("Policy {} cannot be dropped or replaced, as a table has it.", policy.name);
    Err(Error::compilation(Code::new(3531, "2BP01"), message)
        .with_hint("Use ALTER TABLE ... DROP STORAGE LIFECYCLE POLICY, or SET BODY."))
}

pub(crate) fn signature(policy: &Policy) -> String {
    function::typed_names(policy.arguments.iter().map(|(name, sql_type)| (name, *sql_type)))
}

pub(crate) fn show(policies: &[Found]) -> Outcome {
    Listing::of(policies)
        .instant("created_on", |found| found.object.created_on)
        .text("name", |found| &found.object.name)
        .text("database_name", |found| &found.database)
        .text("schema_name", |found| &found.schema)
        .fixed("kind", "STORAGE_LIFECYCLE_POLICY")
        .text("owner", |found| &found.owner)
        .text("comment", Found::comment)
        .fixed("owner_role_type", "ROLE")
        .text("options", |found| {
            let terms = of(&found.object).and_then(|policy| policy.tier.as_ref().zip(policy.days));
            terms
                .map(|(tier, days)| serde_json::json!({ "ARCHIVE_TIER": tier, DAYS: days }).to_string())
                .unwrap_or_default()
        })
        .finish()
}

pub(crate) fn describe(object: &Object) -> Outcome {
    Listing::of(of(object).cloned().as_slice())
        .text("name", |_| &object.name)
        .text("signature", signature)
        .fixed("return_type", "BOOLEAN")
        .text("body", |policy| &policy.body)
        .count("archive_for_days", |policy| policy.days.map(u64::from))
        .optional_text("archive_tier", |policy| policy.tier.as_ref())
        .finish()
}
