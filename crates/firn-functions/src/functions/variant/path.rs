//! Paths as text, such as `a.b[0]['c d']`: what GET_PATH reads and FLATTEN writes.

use std::fmt::Write;

use firn_types::convert::excerpt;
use firn_types::variant::Step;
use firn_types::{Code, Error, Result};

pub fn text(path: &[Step]) -> String {
    let mut text = String::new();
    for step in path {
        match step {
            Step::Key(key) => push_key(&mut text, key),
            Step::Index(index) => push_index(&mut text, *index),
        }
    }
    text
}

pub fn push_key(path: &mut String, key: &str) {
    let is_word = key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte));
    if is_word {
        path.extend([if path.is_empty() { "" } else { "." }, key]);
    } else {
        path.extend(["['", &key.replace('\'', "''"), "']"]);
    }
}

pub fn push_index(path: &mut String, index: usize) {
    let _ = write!(path, "[{index}]");
}

pub fn parse(text: &str) -> Result<Vec<Step>> {
    let (mut path, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (step, after) = first_step(rest, path.is_empty()).ok_or_else(|| invalid(&excerpt(text.as_bytes())))?;
        path.push(step);
        rest = after;
    }
    Ok(path)
}

pub(super) fn invalid(path: &str) -> Error {
    Error::data(Code::new(100073, "22000"), format!("Invalid extraction path '{path}'"))
        .with_hint("A path is made of keys and of indexes from 0, as in a.b[0].\"c d\".")
}

fn first_step(text: &str, starts_path: bool) -> Option<(Step, &str)> {
    if let Some(inside) = text.strip_prefix('[') {
        if let Some((key, rest)) = quoted(inside) {
            return Some((key, rest.strip_prefix(']')?));
        }
        let (index, rest) = inside.split_once(']')?;
        return Some((Step::Index(index.trim().parse().ok()?), rest));
    }
    let text = if starts_path { text } else { text.strip_prefix(['.', ':'])? };
    quoted(text).or_else(|| {
        let (key, rest) = text.split_at(text.find(['.', ':', '[', ']', '"', '\'']).unwrap_or(text.len()));
        (!key.is_empty()).then(|| (Step::Key(key.to_owned()), rest))
    })
}

/// A key in either kind of quotes, in which two stand for one.
fn quoted(text: &str) -> Option<(Step, &str)> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let (mut key, mut rest) = (String::new(), &text[1..]);
    loop {
        let (part, after) = rest.split_once(quote)?;
        key.push_str(part);
        let Some(more) = after.strip_prefix(quote) else { return Some((Step::Key(key), after)) };
        key.push(quote);
        rest = more;
    }
}
