//! Which SQL may hold a key, and so must stay out of errors and history.

#[rustfmt::skip]
const SECRET_WORDS: [&str; 14] = [
    "REST_AUTHENTICATION", "CLIENT_SECRET", "BEARER_TOKEN", "WEBHOOK_HEADERS", "WEBHOOK_URL",
    "CREDENTIALS", "AWS_KEY_ID", "AWS_SECRET", "AWS_TOKEN", "SAS_TOKEN", "MASTER_KEY", "SIG=", "SIGNATURE=", "FIRN_PAT_",
];

/// Where the first word that may come before a secret ends.
fn first_secret(sql: &str) -> Option<usize> {
    let sql = sql.to_ascii_uppercase();
    let password = sql.contains("USER").then_some("PASSWORD");
    let words = SECRET_WORDS.into_iter().chain(password).filter_map(|word| Some(sql.find(word)? + word.len()));
    // ENCRYPT, DECRYPT and their like, but no name such as ENCRYPTED.
    let is_call = |end: &usize| sql[*end..].trim_start_matches("_RAW").trim_start().starts_with(['(', '"', '/', '-']);
    words.chain(sql.match_indices("CRYPT").map(|(start, word)| start + word.len()).find(is_call)).min()
}

pub fn may_hold_secret(sql: &str) -> bool {
    first_secret(sql).is_some()
}

/// Where the first string starts that follows one of `words`, and so may be the value of a variable.
fn first_assigned_string(sql: &str, words: &[&str], is_wanted: impl Fn(&str) -> bool) -> Option<usize> {
    let sql = sql.to_ascii_uppercase();
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let stands_alone = |(start, word): &(usize, &str)| {
        let touches = sql[..*start].ends_with(is_part) || sql[start + word.len()..].starts_with(is_part);
        (!touches || !word.starts_with(is_part)) && is_wanted(sql[..*start].trim_end())
    };
    let string_after = |(start, _): (usize, &str)| {
        let rest = sql[start..].split(';').next()?;
        Some(start + rest.find(['\'', '"', '`']).into_iter().chain(rest.find("$$")).min()?)
    };
    words.iter().flat_map(|word| sql.match_indices(word)).filter(stands_alone).filter_map(string_after).min()
}

/// The text up to where a secret may start. That may be a variable's value, with the use of the variable still to come.
pub fn without_secrets(sql: &str) -> String {
    const STATEMENT_STARTS: [&str; 13] =
        [";", "'", "\"", "`", "$$", "*/", "->>", "BEGIN", "THEN", "ELSE", "DO", "LOOP", " AS"];
    let starts_statement = |before: &str| {
        let is_comment = before.lines().next_back().is_none_or(|line| line.contains("--") || line.contains("//"));
        // A quoted table's name stands before the SET of an UPDATE.
        let statement = before.rsplit(';').next().unwrap_or_default();
        let is_clause = ["UPDATE", "ALTER"].iter().any(|verb| statement.contains(verb));
        !is_clause && (is_comment || STATEMENT_STARTS.iter().any(|end| before.ends_with(end)))
    };
    let of_session = first_assigned_string(sql, &["SET"], starts_statement);
    let named = first_secret(sql);
    let of_script = named.and_then(|_| first_assigned_string(sql, &[":=", "DEFAULT", "VAR", "LET", "CONST"], |_| true));
    let end = [of_session, named, of_script].into_iter().flatten().min();
    end.map_or_else(|| sql.to_owned(), |end| format!("{} ...", sql[..end].trim_end()))
}

/// Whether the statement or the line around a place in `script` may. It does not rely on the text being well formed.
pub fn is_near_secret(script: &str, place: usize) -> bool {
    let Some((before, rest)) = script.split_at_checked(place) else { return true };
    let start = before.rfind(';').and_then(|end| before[..end].rfind('\n')).unwrap_or(0);
    may_hold_secret(&before[start..]) || may_hold_secret(rest.lines().next().unwrap_or_default())
}
