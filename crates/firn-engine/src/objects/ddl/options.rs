//! Stored options as SQL.

use firn_catalog::{FormatChoice, Object};
use firn_syntax::quote_text;
use firn_types::{OptionValue, Options, Result, Setting};

use super::Script;
use crate::objects::{integration, load_defaults};

/// Each after a blank.
pub(super) fn clauses(options: &Options) -> String {
    let is_secret = |setting: &&Setting| match (setting.name.as_str(), &setting.value) {
        ("ENCRYPTION", OptionValue::Nested(inner)) => inner.iter().any(|own| own.name != "TYPE"),
        (name, _) => matches!(name, "CREDENTIALS" | "REST_AUTHENTICATION" | "WEBHOOK_HEADERS"),
    };
    let clause = |setting: &Setting| match setting.name.as_str() {
        "WEBHOOK_URL" => format!(" WEBHOOK_URL = {}", quote_text(&integration::shown(setting).1)),
        name => format!(" {name} = {}", value(&setting.value)),
    };
    options.iter().filter(|setting| !is_secret(setting)).map(clause).collect()
}

fn value(value: &OptionValue) -> String {
    match value {
        OptionValue::Word(word) | OptionValue::Number(word) => word.clone(),
        OptionValue::Text(text) => quote_text(text),
        OptionValue::List(items) => format!("({})", items.iter().map(self::value).collect::<Vec<_>>().join(", ")),
        OptionValue::Nested(options) => format!("({})", clauses(options).trim_start()),
    }
}

impl Script<'_> {
    pub(super) fn file_format(&self, user: &Object, choice: &FormatChoice) -> Result<String> {
        let named = choice.named.as_ref().map(|named| self.reference(user, named.schema, &named.name)).transpose()?;
        let named = named.map(|name| format!("FORMAT_NAME = {name}")).unwrap_or_default();
        Ok(format!("({})", format!("{named}{}", clauses(&choice.options)).trim_start()))
    }

    /// A table's have the prefix `STAGE_`.
    pub(super) fn load_defaults(&self, object: &Object, prefix: &str) -> Result<String> {
        let defaults = load_defaults::of(object);
        let format = defaults.file_format.map(|choice| self.file_format(object, &choice)).transpose()?;
        let copy = (!defaults.copy_options.is_empty()).then(|| value(&OptionValue::Nested(defaults.copy_options)));
        let clause = |(name, value): (&str, Option<String>)| Some(format!(" {prefix}{name} = {}", value?));
        Ok([("FILE_FORMAT", format), ("COPY_OPTIONS", copy)].into_iter().filter_map(clause).collect())
    }
}
