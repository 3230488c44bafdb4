//! File formats: what the options of `CREATE FILE FORMAT` and `FILE_FORMAT = (...)` mean.
//!
//! Start at [`FileFormat::from_options`]. `csv` reads and checks the CSV options, `document` those of every other
//! type, and `characters` decodes the ones whose values are characters.

mod characters;
mod common;
mod csv;
mod document;
#[cfg(test)]
mod tests;

use firn_types::convert::TextFormats;
use firn_types::{Error, Options, Result, Setting};
use serde::{Deserialize, Serialize};

pub use csv::{CsvFormat, RecordDelimiter};
pub use document::{DocumentFormat, DocumentKind};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    Csv(CsvFormat),
    Document(DocumentFormat),
}

/// One row of DESCRIBE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Property {
    pub name: &'static str,
    /// `String`, `Integer`, `Boolean` or `List`.
    pub kind: &'static str,
    pub value: String,
    pub default: String,
}

impl FileFormat {
    /// Has a JSON document refused if loading it would take more than this many bytes.
    pub fn fit_memory(&mut self, memory: u64) {
        if let FileFormat::Document(format) = self {
            format.memory = memory;
        }
    }

    /// Checks every option. `session` supplies the time zone, and the date and time formats that are left at AUTO.
    pub fn from_options(options: &Options, session: &TextFormats) -> Result<FileFormat> {
        match document_kind(options)? {
            Some(kind) => DocumentFormat::from_options(kind, options, session).map(FileFormat::Document),
            None => CsvFormat::from_options(options, session).map(FileFormat::Csv),
        }
    }

    /// Every option of the format's type, set or not, in Snowflake's order.
    pub fn describe(options: &Options) -> Result<Vec<Property>> {
        match document_kind(options)? {
            Some(kind) => DocumentFormat::describe(kind, options),
            None => CsvFormat::describe(options),
        }
    }

    /// Just the given options, which are laid over a format whose type is not at hand.
    pub fn describe_overrides(options: &Options) -> Result<Vec<Property>> {
        let as_any_type = |error| {
            DocumentKind::ALL.iter().find_map(|kind| DocumentFormat::describe(*kind, options).ok()).ok_or(error)
        };
        let mut properties = FileFormat::describe(options).or_else(as_any_type)?;
        properties.retain(|property| options.get(property.name).is_some());
        Ok(properties)
    }

    /// The TYPE that `options` ask for.
    pub fn type_name(options: &Options) -> Result<&'static str> {
        Ok(document_kind(options)?.map_or("CSV", DocumentKind::name))
    }
}

impl Default for FileFormat {
    fn default() -> FileFormat {
        FileFormat::Csv(CsvFormat::default())
    }
}

/// `None` for CSV.
fn document_kind(options: &Options) -> Result<Option<DocumentKind>> {
    let documents = DocumentKind::ALL.map(|kind| (kind.name(), Some(kind)));
    options.get("TYPE").map_or(Ok(None), |setting| setting.choice(&[&[("CSV", None)], &documents[..]].concat()))
}

/// The error for an option that the format's type does not have.
fn foreign(setting: &Setting, type_name: &str) -> Error {
    let name = setting.name.as_str();
    let documents = DocumentKind::ALL.into_iter().filter(|kind| kind.options().any(|option| option == name));
    let csv = CsvFormat::has_option(name).then_some("CSV");
    let owners = csv.into_iter().chain(documents.map(DocumentKind::name)).collect::<Vec<_>>().join(", ");
    if owners.is_empty() {
        return setting.unknown();
    }
    setting.unknown().with_hint(format!("{name} does not apply to TYPE = {type_name}, only to {owners}."))
}
