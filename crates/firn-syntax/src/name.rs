//! Names of objects, stages and file formats, in statements and inside strings.

use std::fmt;

use firn_types::{Code, Error, OptionValue, Options, Result, Setting, Span};

use crate::ObjectKind;
use crate::parser::{Parser, is_reserved};

/// A column or parameter name, folded to upper case unless it was quoted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identifier {
    pub name: String,
    pub span: Span,
}

/// `[database.][schema.]name`, folded. `db..t` has the schema PUBLIC.
///
/// The name of a schema is in `name`, with `database` as its only qualifier. A database has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub name: String,
    pub span: Option<Span>,
}

impl ObjectName {
    /// Reads the name of a table, stage or file format from a string, such as `db.public."My format"`.
    /// The name, or the error, is placed at `span`.
    pub fn parse(text: &str, span: Option<Span>) -> Result<ObjectName> {
        ObjectName::parse_as(ObjectKind::Table, text, span)
    }

    /// The same, where that of a function or a procedure has the types of its arguments.
    pub fn parse_with_types(kind: ObjectKind, text: &str) -> Result<ObjectName> {
        Parser::whole(text, |parser| parser.name_with_types(kind)).map(|name| ObjectName { span: None, ..name })
    }

    /// Like [`ObjectName::parse`], for an object of any kind.
    pub fn parse_as(kind: ObjectKind, text: &str, span: Option<Span>) -> Result<ObjectName> {
        match Parser::whole(text, |parser| parser.object_name(kind)) {
            Ok(name) => Ok(ObjectName { span, ..name }),
            Err(_) => Err(Error::compilation(Code::SYNTAX, format!("invalid object name '{text}'"))
                .with_hint("Write [database.][schema.]name, with double quotes around a part that is not a plain word.")
                .at(span)),
        }
    }
}

/// As it would be typed, which [`ObjectName::parse`] reads back.
impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for qualifier in self.database.iter().chain(&self.schema) {
            write!(f, "{}.", quote_identifier(qualifier))?;
        }
        f.write_str(&quote_identifier(&self.name))
    }
}

/// A stored name as it would be typed: in double quotes unless it is a plain upper-case word.
pub fn quote_identifier(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_' || c == '$');
    if plain && !is_reserved(name) { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// `@stage/path`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StageRef {
    pub kind: StageKind,
    /// What follows the first slash, as typed. It may be empty.
    pub path: String,
    pub span: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StageKind {
    Named(ObjectName),
    /// `@%table`.
    Table(ObjectName),
    /// `@~`.
    User,
}

impl StageRef {
    /// Reads a reference that starts with `@`. The reference, or the error, is placed at `span`.
    pub fn parse(text: &str, span: Option<Span>) -> Result<StageRef> {
        let invalid = || {
            Error::compilation(Code::SYNTAX, format!("invalid stage reference '{text}'"))
                .with_hint("Write @stage, @%table or @~, and then /path if there is one.")
                .at(span)
        };
        let reference = text.strip_prefix('@').ok_or_else(invalid)?;
        let (stage, path) = split_outside_quotes(reference, '/').unwrap_or((reference, ""));
        // The lexer would skip these as comments, and so name another stage.
        if split_outside_quotes(stage, '-').is_some() {
            return Err(invalid());
        }
        let name = |text: &str| ObjectName::parse(text, span).map_err(|_| invalid());
        let kind = match split_outside_quotes(stage, '%') {
            _ if stage == "~" => StageKind::User,
            Some((namespace, table)) if namespace.is_empty() || namespace.ends_with('.') => {
                StageKind::Table(name(&format!("{namespace}{table}"))?)
            }
            // The percent sign may be inside the quotes.
            _ => match name(stage)? {
                own if own.name.starts_with('%') => {
                    StageKind::Table(ObjectName { name: own.name[1..].to_owned(), ..own })
                }
                own => StageKind::Named(own),
            },
        };
        Ok(StageRef { kind, path: path.to_owned(), span })
    }
}

fn split_outside_quotes(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut quoted = false;
    text.split_once(|c| {
        quoted ^= c == '"';
        c == separator && !quoted
    })
}

/// The value of a FILE_FORMAT clause: a named format, options, or a named format with options that override it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FormatSpec {
    pub name: Option<ObjectName>,
    /// Without FORMAT_NAME.
    pub options: Options,
}

impl FormatSpec {
    /// Reads `name`, `'name'`, `(FORMAT_NAME = name ...)` or `(TYPE = ... options)`, typed or stored.
    pub fn from_setting(setting: &Setting) -> Result<FormatSpec> {
        let name_in = |value: &OptionValue, setting: &Setting| match value {
            OptionValue::Word(name) | OptionValue::Text(name) => ObjectName::parse(name, setting.span),
            _ => Err(setting.invalid("the name of a file format, or options such as (TYPE = CSV)")),
        };
        let named = |value| Ok(FormatSpec { name: Some(name_in(value, setting)?), options: Options::default() });
        let mut options = match &setting.value {
            OptionValue::Nested(options) => options.clone(),
            OptionValue::List(items) if items.is_empty() => Options::default(),
            OptionValue::List(items) if items.len() == 1 => return named(&items[0]),
            other => return named(other),
        };
        let name = options.remove("FORMAT_NAME").map(|name| name_in(&name.value, &name)).transpose()?;
        if let (Some(_), Some(format_type)) = (&name, options.get("TYPE")) {
            return Err(Error::compilation(Code::INVALID_VALUE, "FORMAT_NAME and TYPE cannot be used together")
                .with_hint("A named file format already has a type: leave TYPE out.")
                .at(format_type.span));
        }
        Ok(FormatSpec { name, options })
    }
}
