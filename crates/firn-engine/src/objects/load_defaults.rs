//! The file format and copy options that a stage or a table lends to COPY.

use firn_catalog::{Definition, LoadDefaults, Object};
use firn_load::CopyOptions;
use firn_syntax::FormatSpec;
use firn_types::{OptionValue, Options, Result, Setting};

use super::file_format;
use crate::state::Session;

pub(crate) fn of(object: &Object) -> LoadDefaults {
    match &object.definition {
        Definition::Table { defaults, .. } | Definition::Stage { defaults, .. } => defaults.clone(),
        _ => LoadDefaults::default(),
    }
}

pub(crate) fn set_file_format(session: &Session, defaults: &mut LoadDefaults, setting: &Setting) -> Result<()> {
    let choice = file_format::resolve(session, &FormatSpec::from_setting(setting)?)?;
    file_format::choose(session, None, Some(&choice))?;
    defaults.file_format = Some(choice);
    Ok(())
}

pub(crate) fn set_copy_options(defaults: &mut LoadDefaults, setting: &Setting) -> Result<()> {
    defaults.copy_options = match &setting.value {
        OptionValue::Nested(options) => options.clone(),
        OptionValue::List(items) if items.is_empty() => Options::default(),
        _ => return Err(setting.invalid("copy options in parentheses, such as (ON_ERROR = CONTINUE)")),
    };
    CopyOptions::from_options(&defaults.copy_options).map(drop)
}
