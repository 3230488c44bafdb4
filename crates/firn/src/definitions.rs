//! `-D name=value`, and the marks in a script that it fills, as SnowSQL, the Snowflake CLI and schemachange write them.

use clap::Args;
use firn_types::{Code, Error, Result};

/// Each opening, and what closes it.
const MARKS: [(&str, &str); 4] = [("<%", "%>"), ("{{", "}}"), ("&{", "}"), ("&", "")];

#[derive(Args)]
pub struct Definitions {
    /// Put VALUE wherever the SQL has &NAME, &{NAME}, <% NAME %> or {{ NAME }}
    #[arg(short = 'D', long = "variable", value_name = "NAME=VALUE", value_parser = definition)]
    all: Vec<(String, String)>,
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn definition(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_name_part));
    pair.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

impl Definitions {
    /// A bare `&` before another word stays, as in 'AT&T'. With no definitions, so does everything.
    pub fn apply(&self, script: String) -> Result<String> {
        if self.all.is_empty() {
            return Ok(script);
        }
        let (mut filled, mut rest) = (String::new(), script.as_str());
        while let Some(first) = rest.chars().next() {
            let mark = MARKS.iter().find_map(|(open, close)| {
                let inside = rest.strip_prefix(open)?;
                let inside = if close.is_empty() { inside } else { inside.trim_start() };
                let (name, after) = inside.split_at(inside.find(|c| !is_name_part(c)).unwrap_or(inside.len()));
                let after = if close.is_empty() { after } else { after.trim_start().strip_prefix(close)? };
                Some((name, after, close.is_empty())).filter(|_| !name.is_empty())
            });
            let value = mark.and_then(|(name, ..)| self.all.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name)));
            rest = match (mark, value) {
                (Some((_, after, _)), Some((_, value))) => {
                    filled.push_str(value);
                    after
                }
                (Some((name, _, false)), None) => {
                    let line = script[..script.len() - rest.len()].matches('\n').count() + 1;
                    return Err(Error::compilation(
                        Code::INVALID_VALUE,
                        format!("Line {line} uses the variable {name}."),
                    )
                    .with_hint(format!("Give it with -D {name}=VALUE.")));
                }
                _ => {
                    filled.push(first);
                    &rest[first.len_utf8()..]
                }
            };
        }
        Ok(filled)
    }
}
