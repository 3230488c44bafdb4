//! The way in to a bucket: options of a stage or a statement, a storage integration, or an external volume.

use firn_catalog::{Definition, Kind, Object, ROOT};
use firn_load::Stage;
use firn_store::{Access, Identity};
use firn_syntax::{ObjectKind, ObjectName};
use firn_types::{Code, Error, OptionValue, Options, Result, Setting};

use super::overlap;
use crate::state::Session;
use crate::state::allow_list::canonical;
use crate::state::bound::{self, Privilege};

const INTEGRATION: &str = "STORAGE_INTEGRATION";

pub(crate) fn is_option(name: &str) -> bool {
    name == INTEGRATION || Access::OPTIONS.contains(&name)
}

pub(crate) fn name_in(setting: &Setting) -> Result<ObjectName> {
    let (OptionValue::Word(name) | OptionValue::Text(name)) = &setting.value else {
        return Err(setting.invalid("a name"));
    };
    ObjectName::parse_as(ObjectKind::Integration, name, setting.span)
}

/// The integration or volume that a setting of the statement names, which the session must be allowed to use.
pub(crate) fn named(session: &Session, kind: Kind, setting: &Setting) -> Result<Object> {
    let object = session.object(kind, &name_in(setting)?)?;
    session.authorise(&bound::Access::of(&object, Privilege::Usage)).map(|()| object)
}

/// For a statement that chooses where the integration among `options` is used.
pub(crate) fn authorise_integration(session: &Session, options: &Options) -> Result<()> {
    options.get(INTEGRATION).map_or(Ok(()), |setting| named(session, Kind::Integration, setting).map(drop))
}

/// An external stage over `url`.
pub(crate) fn stage(session: &Session, url: &str, options: &Options) -> Result<Stage> {
    let stage = session.external_stage(url, &access(session, options)?)?;
    check_allowed(session, options, &stage, "")?;
    overlap::close_tables(session, stage, "")
}

/// A location in a COPY, which takes its own options out of the statement's.
pub(crate) fn bare_location(session: &Session, url: &str, options: &mut Options) -> Result<(Stage, String)> {
    let names = Access::OPTIONS.into_iter().chain([INTEGRATION]);
    let own: Options = names.filter_map(|name| options.remove(name)).collect();
    authorise_integration(session, &own)?;
    let access = access(session, &own)?;
    let (stage, prefix) = Stage::at_location(url, &access)?;
    let stage = session.confine(stage, &prefix, &access)?;
    check_allowed(session, &own, &stage, &prefix)?;
    overlap::close_tables(session, stage, &prefix).map(|stage| (stage, prefix))
}

/// Fails if a COPY that names a stage has options that belong to the stage.
pub(crate) fn refuse_options(options: &Options) -> Result<()> {
    options.iter().find(|setting| is_option(&setting.name)).map_or(Ok(()), |setting| {
        Err(setting.unknown().with_hint(format!("With a stage, {} goes in CREATE STAGE.", setting.name)))
    })
}

fn access(session: &Session, options: &Options) -> Result<Access> {
    let Some(integration) = integration(session, options)? else { return Access::default().apply(options) };
    if let Some(credentials) = options.get("CREDENTIALS") {
        let message = "CREDENTIALS and STORAGE_INTEGRATION cannot be used together";
        return Err(Error::compilation(Code::INVALID_VALUE, message).at(credentials.span));
    }
    Access::with_identity(Identity::Environment).acting_as(&integration)?.apply(&integration)?.apply(options)
}

/// The options of the storage integration that `options` name, which must be enabled.
fn integration(session: &Session, options: &Options) -> Result<Option<Options>> {
    let Some(setting) = options.get(INTEGRATION) else { return Ok(None) };
    let object = session.stored_child(ROOT, Kind::Integration, &name_in(setting)?.name)?;
    let Definition::StorageIntegration { options } = &object.definition else {
        return Err(setting.invalid("the name of a storage integration"));
    };
    check_enabled(&object.name, options).map(|()| Some(options.clone())).map_err(|error| error.at(setting.span))
}

pub(crate) fn check_enabled(name: &str, options: &Options) -> Result<()> {
    if options.get("ENABLED").map_or(Ok(true), Setting::boolean)? {
        return Ok(());
    }
    Err(Error::compilation(Code::new(3125, "22000"), format!("Integration '{name}' is not enabled.")))
}

/// An integration reaches only what lies wholly inside an allowed location, and holds no blocked one.
fn check_allowed(session: &Session, options: &Options, stage: &Stage, prefix: &str) -> Result<()> {
    let Some(integration) = integration(session, options)?.filter(|_| !session.account.is_scratch()) else {
        return Ok(());
    };
    let wanted = format!("{}{prefix}", canonical(stage.url())?);
    let listed =
        |name| integration.get(name).map_or(Ok(Vec::new()), Setting::texts)?.iter().map(|url| canonical(url)).collect();
    let (allowed, blocked): (Result<Vec<_>>, Result<Vec<_>>) =
        (listed("STORAGE_ALLOWED_LOCATIONS"), listed("STORAGE_BLOCKED_LOCATIONS"));
    let hint = match blocked?.into_iter().find(|url| wanted.starts_with(url) || url.starts_with(&wanted)) {
        Some(url) => format!("It overlaps '{url}', which is among its STORAGE_BLOCKED_LOCATIONS."),
        None if allowed?.iter().any(|url| url == "*" || wanted.starts_with(url)) => return Ok(()),
        None => "It is not among its STORAGE_ALLOWED_LOCATIONS.".to_owned(),
    };
    let message = format!("Location '{}{prefix}' is not allowed by the storage integration.", stage.url());
    Err(Error::compilation(Code::new(3127, "42501"), message).with_hint(hint))
}
