//! The options of the formats whose records are documents: JSON, Avro, ORC, Parquet and XML.

use firn_types::convert::{BinaryFormat, TextFormats};
use firn_types::{Options, Result, Setting};
use serde::{Deserialize, Serialize};

use super::Property;
use super::common::{self, set_date_time_format};
use crate::{Compression, Encoding};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DocumentKind {
    Json,
    Avro,
    Orc,
    Parquet,
    Xml,
}

impl DocumentKind {
    pub const ALL: [DocumentKind; 5] =
        [DocumentKind::Json, DocumentKind::Avro, DocumentKind::Orc, DocumentKind::Parquet, DocumentKind::Xml];

    /// In the order that DESCRIBE shows them.
    pub(super) fn options(self) -> impl Iterator<Item = &'static str> {
        let names = match self {
            DocumentKind::Json => {
                "TYPE FILE_EXTENSION DATE_FORMAT TIME_FORMAT TIMESTAMP_FORMAT BINARY_FORMAT TRIM_SPACE NULL_IF \
                 COMPRESSION MULTI_LINE ENABLE_OCTAL ALLOW_DUPLICATE STRIP_OUTER_ARRAY STRIP_NULL_VALUES \
                 IGNORE_UTF8_ERRORS REPLACE_INVALID_CHARACTERS SKIP_BYTE_ORDER_MARK"
            }
            DocumentKind::Avro => "TYPE TRIM_SPACE NULL_IF COMPRESSION REPLACE_INVALID_CHARACTERS",
            DocumentKind::Orc => "TYPE TRIM_SPACE NULL_IF REPLACE_INVALID_CHARACTERS",
            DocumentKind::Parquet => {
                "TYPE TRIM_SPACE NULL_IF COMPRESSION SNAPPY_COMPRESSION BINARY_AS_TEXT REPLACE_INVALID_CHARACTERS \
                 USE_LOGICAL_TYPE USE_VECTORIZED_SCANNER"
            }
            DocumentKind::Xml => {
                "TYPE COMPRESSION IGNORE_UTF8_ERRORS PRESERVE_SPACE STRIP_OUTER_ELEMENT DISABLE_SNOWFLAKE_DATA \
                 DISABLE_AUTO_CONVERT REPLACE_INVALID_CHARACTERS SKIP_BYTE_ORDER_MARK"
            }
        };
        names.split(' ')
    }

    pub fn name(self) -> &'static str {
        match self {
            DocumentKind::Json => "JSON",
            DocumentKind::Avro => "AVRO",
            DocumentKind::Orc => "ORC",
            DocumentKind::Parquet => "PARQUET",
            DocumentKind::Xml => "XML",
        }
    }

    /// Its files are read from their footers, so they cannot be compressed as a whole.
    pub fn is_columnar(self) -> bool {
        matches!(self, DocumentKind::Orc | DocumentKind::Parquet)
    }
}

/// An option that the kind does not have stays at its default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DocumentFormat {
    pub kind: DocumentKind,
    /// Of the whole file.
    pub compression: Compression,
    /// No option sets it: only `firn load` reads JSON that is not UTF-8.
    pub encoding: Encoding,
    /// No option sets it: the memory of the statement, which one JSON document must fit.
    pub memory: u64,
    pub trim_space: bool,
    pub null_if: Vec<String>,
    pub replace_invalid_characters: bool,
    pub skip_byte_order_mark: bool,
    pub text: TextFormats,
    pub file_extension: Option<String>,

    pub strip_outer_array: bool,
    pub strip_null_values: bool,
    pub allow_duplicate: bool,
    pub multi_line: bool,
    pub enable_octal: bool,

    /// Parquet's COMPRESSION and SNAPPY_COMPRESSION, which are for unloading: a file names its own codecs.
    pub page_compression: String,
    pub snappy_compression: bool,
    pub binary_as_text: bool,
    /// Left out, it differs from FALSE where Snowflake would lose a time's unit or give it a zone.
    pub use_logical_type: Option<bool>,
    pub use_vectorized_scanner: bool,

    pub strip_outer_element: bool,
    pub preserve_space: bool,
    pub disable_auto_convert: bool,
    /// About tags that only Snowflake's own unloads had, and so without effect.
    pub disable_snowflake_data: bool,
}

impl DocumentFormat {
    pub fn new(kind: DocumentKind) -> DocumentFormat {
        DocumentFormat {
            kind,
            compression: Compression::Auto,
            encoding: Encoding::UTF8,
            memory: u64::MAX,
            trim_space: false,
            null_if: vec!["\\N".to_owned()],
            replace_invalid_characters: false,
            skip_byte_order_mark: true,
            text: TextFormats::default(),
            file_extension: None,
            strip_outer_array: false,
            strip_null_values: false,
            allow_duplicate: false,
            multi_line: true,
            enable_octal: false,
            page_compression: "AUTO".to_owned(),
            snappy_compression: true,
            binary_as_text: true,
            use_logical_type: None,
            use_vectorized_scanner: false,
            strip_outer_element: false,
            preserve_space: false,
            disable_auto_convert: false,
            disable_snowflake_data: false,
        }
    }

    pub(super) fn from_options(kind: DocumentKind, options: &Options, session: &TextFormats) -> Result<DocumentFormat> {
        let text = TextFormats { binary: BinaryFormat::Hex, ..session.clone() };
        let mut format = DocumentFormat { text, ..DocumentFormat::new(kind) };
        options.iter().try_for_each(|setting| format.apply(setting))?;
        Ok(format)
    }

    pub(super) fn describe(kind: DocumentKind, options: &Options) -> Result<Vec<Property>> {
        let mut format = DocumentFormat::from_options(kind, options, &TextFormats::default())?;
        let property = |name| {
            let ((kind, value), (_, default)) = (format.shown(name), DocumentFormat::new(kind).shown(name));
            Property { name, kind, value, default }
        };
        Ok(kind.options().map(property).collect())
    }

    fn apply(&mut self, setting: &Setting) -> Result<()> {
        match setting.name.as_str() {
            name if !self.kind.options().any(|own| own == name) => {
                return Err(super::foreign(setting, self.kind.name()));
            }
            "COMPRESSION" if self.kind == DocumentKind::Parquet => {
                self.page_compression =
                    setting.choice(&["AUTO", "GZIP", "LZO", "SNAPPY", "ZSTD", "NONE"].map(|n| (n, n)))?.to_owned();
            }
            "COMPRESSION" => self.compression = common::compression(setting)?,
            "FILE_EXTENSION" => self.file_extension = common::file_extension(setting)?,
            "NULL_IF" => self.null_if = setting.texts()?,
            "DATE_FORMAT" => set_date_time_format(&mut self.text.date, setting)?,
            "TIME_FORMAT" => set_date_time_format(&mut self.text.time, setting)?,
            "TIMESTAMP_FORMAT" => set_date_time_format(&mut self.text.timestamp, setting)?,
            "BINARY_FORMAT" => self.text.binary = setting.choice(&BinaryFormat::NAMES)?,
            // Two names for one thing, which either turns on.
            "IGNORE_UTF8_ERRORS" | "REPLACE_INVALID_CHARACTERS" => {
                self.replace_invalid_characters |= common::flag(setting)?;
            }
            name => {
                if let Some(flag) = self.flag(name) {
                    *flag = common::flag(setting)?;
                }
            }
        }
        Ok(())
    }

    fn flag(&mut self, name: &str) -> Option<&mut bool> {
        Some(match name {
            "TRIM_SPACE" => &mut self.trim_space,
            "IGNORE_UTF8_ERRORS" | "REPLACE_INVALID_CHARACTERS" => &mut self.replace_invalid_characters,
            "SKIP_BYTE_ORDER_MARK" => &mut self.skip_byte_order_mark,
            "STRIP_OUTER_ARRAY" => &mut self.strip_outer_array,
            "STRIP_NULL_VALUES" => &mut self.strip_null_values,
            "ALLOW_DUPLICATE" => &mut self.allow_duplicate,
            "MULTI_LINE" => &mut self.multi_line,
            "ENABLE_OCTAL" => &mut self.enable_octal,
            "SNAPPY_COMPRESSION" => &mut self.snappy_compression,
            "BINARY_AS_TEXT" => &mut self.binary_as_text,
            "USE_LOGICAL_TYPE" => self.use_logical_type.get_or_insert(false),
            "USE_VECTORIZED_SCANNER" => &mut self.use_vectorized_scanner,
            "STRIP_OUTER_ELEMENT" => &mut self.strip_outer_element,
            "PRESERVE_SPACE" => &mut self.preserve_space,
            "DISABLE_AUTO_CONVERT" => &mut self.disable_auto_convert,
            "DISABLE_SNOWFLAKE_DATA" => &mut self.disable_snowflake_data,
            _ => return None,
        })
    }

    /// An option's kind and value.
    fn shown(&mut self, name: &str) -> (&'static str, String) {
        if let Some(flag) = self.flag(name) {
            return ("Boolean", flag.to_string());
        }
        let text = match name {
            "NULL_IF" => return ("List", common::show_list(&self.null_if)),
            "COMPRESSION" if self.kind == DocumentKind::Parquet => self.page_compression.clone(),
            "COMPRESSION" => self.compression.name().to_owned(),
            "FILE_EXTENSION" => self.file_extension.clone().unwrap_or_default(),
            "DATE_FORMAT" => self.text.date.to_string(),
            "TIME_FORMAT" => self.text.time.to_string(),
            "TIMESTAMP_FORMAT" => self.text.timestamp.to_string(),
            "BINARY_FORMAT" => self.text.binary.name().to_owned(),
            _ => self.kind.name().to_owned(),
        };
        ("String", text)
    }
}
