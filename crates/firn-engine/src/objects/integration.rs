//! Storage integrations, which say where the process's own keys may be used, and catalog integrations.

use firn_catalog::{Definition, Object};
use firn_store::Access;
use firn_types::{Code, Error, OptionValue, Options, Result, Setting};

use super::scope::Found;
use crate::state::Outcome;
use crate::state::allow_list::canonical;
use crate::state::outcome::Listing;

/// They say whom to act as.
const PRINCIPALS: [&str; 3] = ["STORAGE_AWS_ROLE_ARN", "STORAGE_AWS_EXTERNAL_ID", "AZURE_TENANT_ID"];
pub(crate) const PROVIDERS: [&str; 7] = ["S3", "S3GOV", "S3CHINA", "S3COMPAT", "GCS", "AZURE", "LOCAL"];

pub(crate) fn one_of<'a>(setting: &Setting, names: &[&'a str]) -> Result<&'a str> {
    setting.choice(&names.iter().map(|name| (*name, *name)).collect::<Vec<_>>())
}

pub(crate) fn required<'a>(options: &'a Options, name: &str) -> Result<&'a Setting> {
    options.get(name).ok_or_else(|| missing(name))
}

pub(crate) fn missing(name: &str) -> Error {
    Error::compilation(Code::new(2029, "42601"), format!("Missing option(s): {name}"))
}

/// An option of a storage integration or of a volume's location that says how to reach the store.
pub(crate) fn check_common(setting: &Setting) -> Result<()> {
    match setting.name.as_str() {
        "STORAGE_PROVIDER" => one_of(setting, &PROVIDERS).map(drop),
        "USE_PRIVATELINK_ENDPOINT" if !setting.boolean()? => Ok(()),
        "USE_PRIVATELINK_ENDPOINT" | "STORAGE_AWS_OBJECT_ACL" | "STORAGE_AWS_ACCESS_POINT_ARN" => {
            Err(setting.unsupported())
        }
        name if PRINCIPALS.contains(&name) => setting.text().map(drop),
        name if Access::OPTIONS.contains(&name) => {
            Access::default().apply(&[setting.clone()].into_iter().collect()).map(drop)
        }
        _ => Err(setting.unknown()),
    }
}

pub(crate) fn check_storage(options: &Options) -> Result<()> {
    for setting in options.iter() {
        match setting.name.as_str() {
            "TYPE" => drop(one_of(setting, &["EXTERNAL_STAGE"])?),
            "ENABLED" => drop(setting.boolean()?),
            "STORAGE_ALLOWED_LOCATIONS" | "STORAGE_BLOCKED_LOCATIONS" => {
                setting
                    .texts()?
                    .iter()
                    .try_for_each(|url| canonical(url).map(drop))
                    .map_err(|error| error.at(setting.span))?;
            }
            _ => check_common(setting)?,
        }
    }
    Access::default().acting_as(options).and(required(options, "STORAGE_ALLOWED_LOCATIONS")).map(drop)
}

fn options(object: &Object) -> Options {
    match &object.definition {
        Definition::StorageIntegration { options }
        | Definition::CatalogIntegration { options }
        | Definition::NotificationIntegration { options } => options.clone(),
        _ => Options::default(),
    }
}

pub(crate) fn show(integrations: &[Found]) -> Outcome {
    let kinds = |found: &Found| match &found.object.definition {
        Definition::StorageIntegration { .. } => ("EXTERNAL_STAGE".to_owned(), "STORAGE"),
        Definition::NotificationIntegration { options } => {
            (options.get("TYPE").and_then(Setting::keyword).unwrap_or_default(), "NOTIFICATION")
        }
        _ => ("CATALOG".to_owned(), "CATALOG"),
    };
    Listing::of(integrations)
        .text("name", |found| &found.object.name)
        .text("type", |found| kinds(found).0)
        .text("category", |found| kinds(found).1)
        .boolean("enabled", |found| super::access::check_enabled("", &options(&found.object)).is_ok())
        .optional_text("comment", |found| found.object.comment.as_ref())
        .instant("created_on", |found| found.object.created_on)
        .finish()
}

/// A setting's type and value for DESCRIBE. Nested lists, where keys are, are never shown.
pub(crate) fn shown(setting: &Setting) -> (&'static str, String) {
    match (&setting.value, setting.boolean()) {
        (_, Ok(flag)) => ("Boolean", flag.to_string()),
        (OptionValue::Nested(inner), _) if setting.name == "REST_CONFIG" => {
            ("String", inner.iter().map(|own| (&own.name, shown(own).1)).collect::<serde_json::Value>().to_string())
        }
        (OptionValue::Nested(_), _) => ("String", "(hidden)".to_owned()),
        // Its path is often a key.
        (OptionValue::Text(url), _) if setting.name == "WEBHOOK_URL" => {
            let origin = url::Url::parse(url).map(|url| url.origin().ascii_serialization());
            ("String", format!("{}/...", origin.unwrap_or_default()))
        }
        (OptionValue::List(_), _) => ("List", setting.texts().unwrap_or_default().join(",")),
        (OptionValue::Word(text) | OptionValue::Text(text) | OptionValue::Number(text), _) => ("String", text.clone()),
    }
}

pub(crate) fn describe(object: &Object) -> Outcome {
    let settings: Vec<Setting> = options(object).iter().cloned().collect();
    Listing::of(&settings)
        .text("property", |setting| &setting.name)
        .text("property_type", |setting| shown(setting).0)
        .text("property_value", |setting| shown(setting).1)
        .fixed("property_default", "")
        .finish()
}
