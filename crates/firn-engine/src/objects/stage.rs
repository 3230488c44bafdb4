//! Stages: named ones, the user's and those of tables.

use firn_catalog::{Definition, FormatChoice, Kind, LoadDefaults, Object};
use firn_formats::{FileFormat, Property};
use firn_load::{CopyOptions, Stage};
use firn_store::Address;
use firn_syntax::{StageKind, StageRef};
use firn_types::{OptionValue, Options, Result, Setting};

use super::scope::Found;
use super::{access, load_defaults};
use crate::state::bound::{Access, Privilege, Securable};
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

pub(crate) struct OpenStage {
    pub stage: Stage,
    pub defaults: LoadDefaults,
    /// The named stage or the table. The user's stage has none.
    pub owner: Option<Object>,
}

pub(crate) fn open(session: &Session, reference: &StageRef) -> Result<OpenStage> {
    let owner = match &reference.kind {
        StageKind::Named(name) => Some(session.object(Kind::Stage, name)?),
        StageKind::Table(name) => Some(session.object(Kind::Table, name)?),
        StageKind::User => None,
    };
    let stage = match &owner {
        Some(owner) => of_object(session, owner).map_err(|error| error.at(reference.span))?,
        None => Stage::internal(session.home.user_stage_folder(session.user.id), ""),
    };
    Ok(OpenStage { stage, defaults: owner.as_ref().map(load_defaults::of).unwrap_or_default(), owner })
}

impl OpenStage {
    pub fn access(&self, privilege: Privilege) -> Access {
        self.owner.as_ref().map_or(Access { on: Securable::UserStage, privilege }, |owner| Access::of(owner, privilege))
    }
}

/// Opens a stage that the statement uses in this way. [`open`] leaves that to its caller.
pub(crate) fn bind(run: &Execution, reference: &StageRef, privilege: Privilege) -> Result<OpenStage> {
    let opened = open(run.session, reference)?;
    run.uses(opened.access(privilege)).map(|()| opened)
}

/// A named stage, or the stage of a table.
pub(crate) fn of_object(session: &Session, owner: &Object) -> Result<Stage> {
    Ok(match &owner.definition {
        Definition::Stage { url: Some(url), access, .. } => access::stage(session, url, access)?,
        Definition::Stage { .. } => Stage::internal(session.home.stage_folder(owner), owner.name.to_lowercase()),
        _ => Stage::internal(session.home.stage_folder(owner), ""),
    })
}

/// Checks a stage's location and the way in to it together, and makes its URL absolute. No request is made.
pub(crate) fn settle(session: &Session, url: &mut Option<String>, access: &Options, typed: &Options) -> Result<()> {
    match (url, access.iter().next()) {
        (Some(url), _) => {
            if typed.iter().any(|setting| setting.name == "URL" || access::is_option(&setting.name)) {
                access::authorise_integration(session, access)?;
            }
            let stage = access::stage(session, url, access)
                .map_err(|error| error.at(typed.get("URL").and_then(|url| url.span)))?;
            stage.url().clone_into(url);
            Ok(())
        }
        (None, Some(setting)) if setting.name == "ENCRYPTION" => {
            Err(setting.invalid("(TYPE = 'SNOWFLAKE_FULL') or (TYPE = 'SNOWFLAKE_SSE') in an internal stage"))
        }
        (None, Some(setting)) => {
            Err(setting.unknown().with_hint(format!("{} is for a stage with a URL.", setting.name)))
        }
        (None, None) => Ok(()),
    }
}

/// The properties that only stages have.
pub(crate) fn set_property(url: &mut Option<String>, access: &mut Options, setting: &Setting) -> Result<()> {
    let only_says = |name: &str, value: &str| match &setting.value {
        OptionValue::Nested(options) => {
            options.iter().all(|inner| inner.name == name && inner.keyword().as_deref() == Some(value))
        }
        _ => false,
    };
    match setting.name.as_str() {
        "URL" => *url = Some(setting.text()?.to_owned()),
        "ENCRYPTION" if only_says("TYPE", "NONE") => drop(access.remove("ENCRYPTION")),
        // They choose whether Snowflake's drivers encrypt. firn's files are as safe as the home's disk.
        "ENCRYPTION"
            if url.is_none() && (only_says("TYPE", "SNOWFLAKE_FULL") || only_says("TYPE", "SNOWFLAKE_SSE")) => {}
        "AWS_ACCESS_POINT_ARN" | "USE_PRIVATELINK_ENDPOINT" => return Err(setting.unsupported()),
        name if access::is_option(name) => {
            // ALTER replaces one way of signing with the other.
            let rival = if name == "CREDENTIALS" { "STORAGE_INTEGRATION" } else { "CREDENTIALS" };
            if matches!(name, "CREDENTIALS" | "STORAGE_INTEGRATION")
                && access.get(rival).is_some_and(|stored| stored.span.is_none())
            {
                access.remove(rival);
            }
            access.set(setting.clone());
        }
        _ => return Err(setting.unknown()),
    }
    Ok(())
}

pub(crate) fn url(stage: &Object) -> Option<&str> {
    match &stage.definition {
        Definition::Stage { url, .. } => url.as_deref(),
        _ => None,
    }
}

/// One of the options that say how its bucket is reached, as it may be shown.
pub(crate) fn shown(stage: &Object, name: &str) -> Option<String> {
    let Definition::Stage { access, .. } = &stage.definition else { return None };
    access.get(name).map(|setting| super::integration::shown(setting).1)
}

pub(crate) fn show(stages: &[Found]) -> Outcome {
    Listing::of(stages)
        .instant("created_on", |found| found.object.created_on)
        .text("name", |found| &found.object.name)
        .text("database_name", |found| &found.database)
        .text("schema_name", |found| &found.schema)
        .text("url", |found| url(&found.object).unwrap_or_default())
        .flag("has_credentials", |found| shown(&found.object, "CREDENTIALS").is_some())
        .fixed("has_encryption_key", "N")
        .text("owner", |found| &found.owner)
        .text("comment", Found::comment)
        .optional_text("region", |found| shown(&found.object, "REGION"))
        .text("type", |found| {
            let place = if url(&found.object).is_some() { "EXTERNAL" } else { "INTERNAL" };
            format!("{place}{}", if found.object.temporary { " TEMPORARY" } else { "" })
        })
        .optional_text("cloud", |found| Some(Address::parse(url(&found.object)?).ok()??.cloud()))
        .fixed("notification_channel", None)
        .optional_text("storage_integration", |found| shown(&found.object, "STORAGE_INTEGRATION"))
        .optional_text("endpoint", |found| shown(&found.object, "ENDPOINT"))
        .fixed("owner_role_type", "ROLE")
        .flag("directory_enabled", |found| super::directory::of(&found.object).is_some())
        .finish()
}

pub(crate) fn describe(session: &Session, stage: &Object) -> Result<Outcome> {
    let defaults = load_defaults::of(stage);
    let text = |name, value| Property { name, kind: "String", value, default: String::new() };
    let format = match defaults.file_format {
        // What the named format says is that format's to describe, and it may be gone.
        Some(FormatChoice { named: Some(named), options }) => {
            let mut overrides = FileFormat::describe_overrides(&options)?;
            overrides.insert(0, text("FORMAT_NAME", session.qualified(named.schema, &named.name)?));
            overrides
        }
        unnamed => FileFormat::describe(&unnamed.map(|choice| choice.options).unwrap_or_default())?,
    };
    let location = url(stage).map(|url| serde_json::json!([url]).to_string()).unwrap_or_default();
    let given =
        |names: &[&'static str]| names.iter().filter_map(|name| Some(text(*name, shown(stage, name)?))).collect();
    let groups = [
        ("STAGE_FILE_FORMAT", format),
        ("STAGE_COPY_OPTIONS", CopyOptions::describe(&defaults.copy_options)?),
        ("STAGE_LOCATION", vec![text("URL", location)]),
        ("STAGE_LOCATION", given(&["ENDPOINT", "REGION"])),
        ("STAGE_INTEGRATION", given(&["STORAGE_INTEGRATION"])),
    ];
    let rows: Vec<_> = groups.iter().flat_map(|(group, rows)| rows.iter().map(move |row| (*group, row))).collect();
    Ok(Listing::of(&rows)
        .text("parent_property", |(group, _)| group)
        .text("property", |(_, property)| property.name)
        .text("property_type", |(_, property)| property.kind)
        .text("property_value", |(_, property)| &property.value)
        .text("property_default", |(_, property)| &property.default)
        .finish())
}
