//! Snowflake's regular expressions, which are POSIX's with Perl's escapes, in the syntax of the regex crate.

/// There `\d` is any script's digit, `\<` starts a word, and brackets nest and have operators such as `&&`.
pub(super) fn translated(pattern: &str) -> String {
    let (mut out, mut rest) = (String::with_capacity(pattern.len()), pattern);
    // Where the members of the open bracket expression start in `out`.
    let mut members = None;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match (character, members) {
            ('\\', _) => rest = escape(rest, members.is_some(), &mut out),
            ('[', None) => {
                let after = rest.strip_prefix('^');
                out += if after.is_some() { "[^" } else { "[" };
                (rest, members) = (after.unwrap_or(rest), Some(out.len()));
            }
            ('[', Some(_)) if let Some((name, after)) = named_class(rest) => {
                out += &format!("[:{name}:]");
                rest = after;
            }
            (']', Some(start)) if start < out.len() => {
                out.push(']');
                members = None;
            }
            ('-', Some(start)) if start == out.len() || rest.starts_with(']') || out.ends_with(['-', ']']) => {
                out += r"\x2D";
            }
            ('[' | ']' | '&' | '~' | '^', Some(_)) => out.extend(['\\', character]),
            ('{', None) if !is_repetition(rest) => out += r"\{",
            _ => out.push(character),
        }
    }
    out
}

/// Writes what follows a backslash, and gives the rest.
fn escape<'a>(rest: &'a str, is_in_brackets: bool, out: &mut String) -> &'a str {
    let Some(character) = rest.chars().next() else {
        out.push('\\');
        return rest;
    };
    let rest = &rest[character.len_utf8()..];
    match character {
        'd' => *out += "[0-9]",
        'D' => *out += "[^0-9]",
        'w' => *out += "[0-9A-Za-z_]",
        'W' => *out += "[^0-9A-Za-z_]",
        's' => *out += "[[:space:]]",
        'S' => *out += "[^[:space:]]",
        'b' | 'B' if !is_in_brackets => *out += &format!(r"(?-u:\{character})"),
        'p' | 'P' | 'x' if let Some((name, after)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) => {
            *out += &format!(r"\{character}{{{name}}}");
            return after;
        }
        _ if character.is_ascii_alphanumeric() => out.extend(['\\', character]),
        _ => *out += &format!(r"\x{{{:X}}}", u32::from(character)),
    }
    rest
}

/// The name in `:alpha:]`, and what follows that.
fn named_class(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix(':')?;
    let (name, after) = text.split_at(text.find(|letter: char| !letter.is_ascii_lowercase() && letter != '^')?);
    Some((name, after.strip_prefix(":]")?))
}

/// Whether `text`, which follows a brace, starts with `2}`, `2,}` or `2,5}`.
fn is_repetition(text: &str) -> bool {
    let after_count = text.trim_start_matches(|digit: char| digit.is_ascii_digit());
    let after_range = after_count.strip_prefix(',').unwrap_or(after_count);
    after_count.len() < text.len()
        && after_range.trim_start_matches(|digit: char| digit.is_ascii_digit()).starts_with('}')
}
