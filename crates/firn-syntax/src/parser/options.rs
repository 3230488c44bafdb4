//! `NAME = value` lists.

use firn_types::{Code, Error, OptionValue, Options, Result, Setting};

use super::Parser;
use crate::lexer::Kind;
use crate::{ObjectKind, nesting};

/// No statement takes more. Adding a setting looks at all the others, so this also bounds the time.
const MAX_SETTINGS: usize = 500;

/// How the options end whose values are names. Any other takes double quotes for those of a string.
#[rustfmt::skip]
const OF_NAMES: [&str; 11] = [
    "CATALOG", "EVENT_TABLE", "FILE_FORMAT", "FINALIZE", "FORMAT_NAME", "INTEGRATION", "NAMESPACE", "RESOURCE_MONITOR",
    "_ROLE", "VOLUME", "WAREHOUSE",
];

/// Whether an option may be given again with the same value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeats {
    Never,
    IfEqual,
}

impl Parser<'_> {
    /// Settings up to the end of the statement.
    pub(super) fn options(&mut self, repeats: Repeats) -> Result<Options> {
        let mut options = Options::default();
        while !self.at_end() {
            self.add_setting(&mut options, repeats, 0)?;
        }
        Ok(options)
    }

    /// Reads settings up to `words`, or to the end of the statement.
    pub(super) fn add_options_until(&mut self, words: &str, options: &mut Options) -> Result<()> {
        while !(self.at_end() || self.at(words)) {
            self.add_setting(options, Repeats::Never, 0)?;
        }
        Ok(())
    }

    /// Reads one setting, and the comma after it if there is one.
    pub(super) fn add_setting(&mut self, options: &mut Options, repeats: Repeats, depth: usize) -> Result<()> {
        let start = self.peek().span;
        let Some(name) = self.option_name(depth) else {
            let end = if depth == 0 { "the end of the statement" } else { "')'" };
            return Err(self.expected(&format!("an option, as NAME = value, or {end}")));
        };
        self.advance();
        let is_bare_comment =
            name == "COMMENT" && (matches!(self.peek().kind, Kind::Text(_)) || self.double_quoted().is_some());
        if name == "HEADER" && depth == 0 && !self.at("=") {
            options.set(Setting { name, value: OptionValue::Word("TRUE".into()), span: Some(start) });
            return Ok(());
        }
        if !is_bare_comment && !self.eat("=") {
            // A key that was typed without quotes would be taken for a name.
            let name = if crate::is_near_secret(self.script, start.start) { "before this" } else { &name };
            let hint = format!("Expected '=' after the option {name}, or ';' before it if it starts a statement.");
            return Err(self.peek().unexpected(self.script, hint));
        }
        let value = self.value(depth, name == "ROLE_RESTRICTION" || OF_NAMES.iter().any(|end| name.ends_with(end)))?;
        let span = Some(self.since(start));
        self.eat(",");
        let fault = match options.get(&name) {
            Some(earlier) if earlier.value != value => format!("conflicting values for option '{name}'"),
            Some(_) if repeats == Repeats::Never => format!("duplicate option '{name}'"),
            None if options.iter().count() == MAX_SETTINGS => format!("more than {MAX_SETTINGS} options"),
            _ => {
                options.set(Setting { name, value, span });
                return Ok(());
            }
        };
        Err(Error::compilation(Code::INVALID_VALUE, fault).at(span))
    }

    /// Inside a list it may be a string, as that of an HTTP header is.
    fn option_name(&self, depth: usize) -> Option<String> {
        match &self.peek().kind {
            Kind::Word(name) => Some(name.clone()),
            Kind::Text(name) if depth > 0 && self.peek_at(1).is("=") => Some(name.as_text()),
            _ => None,
        }
    }

    fn value(&mut self, depth: usize, is_name: bool) -> Result<OptionValue> {
        if self.eat("(") {
            return self.parenthesized_value(depth + 1, is_name);
        }
        if !is_name && self.double_quoted().is_some() {
            return self.any_string().map(OptionValue::Text);
        }
        let sign = self.eat_one(&[("-", "-"), ("+", "")]);
        let value = match (&self.peek().kind, sign) {
            (Kind::Number(digits), _) => OptionValue::Number(format!("{}{digits}", sign.unwrap_or_default())),
            (_, Some(_)) => return Err(self.expected("a number")),
            (Kind::Text(literal), _) => OptionValue::Text(literal.as_option()),
            (Kind::Stage(reference), _) => OptionValue::Text(reference.clone()),
            (Kind::Word(word), _) if self.peek_at(1).is("%") => {
                let word = format!("{word}%");
                self.advance();
                OptionValue::Word(word)
            }
            (Kind::Word(word), _) if !self.peek_at(1).is(".") => OptionValue::Word(word.clone()),
            (Kind::Variable, _) => crate::indirect::value_of(self.script, self.peek(), self.variables)?,
            (Kind::Word(_) | Kind::Quoted(_), _) => {
                return Ok(OptionValue::Word(self.object_name(ObjectKind::FileFormat)?.to_string()));
            }
            _ => return Err(self.expected("a value: a word, a number, a string in single quotes or a list")),
        };
        self.advance();
        Ok(value)
    }

    fn parenthesized_value(&mut self, depth: usize, is_name: bool) -> Result<OptionValue> {
        if depth > nesting::MAX_NESTING {
            return Err(nesting::too_deep().at(self.peek().span));
        }
        if self.eat(")") {
            return Ok(OptionValue::List(Vec::new()));
        }
        if self.peek_at(1).is("=") {
            let mut options = Options::default();
            while !self.eat(")") {
                self.add_setting(&mut options, Repeats::IfEqual, depth)?;
            }
            return Ok(OptionValue::Nested(options));
        }
        let starts_with_word = matches!(self.peek().kind, Kind::Word(_));
        let items = self.separated(|parser| parser.value(depth, is_name))?;
        if starts_with_word && items.len() == 1 && !self.at(")") {
            return Err(self.expected("'=' or ')'"));
        }
        self.close_list()?;
        Ok(OptionValue::List(items))
    }
}
