//! Which SQL may hold a key, and so must stay out of errors and history.

#[rustfmt::skip]
const SECRET_WORDS: [&str; 8] = [
    "CREDENTIALS", "AWS_KEY_ID", "AWS_SECRET", "AWS_TOKEN", "SAS_TOKEN", "MASTER_KEY", "SIG=", "SIGNATURE=",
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

/// The text up to where a secret may start.
pub fn without_secrets(sql: &str) -> String {
    first_secret(sql).map_or_else(|| sql.to_owned(), |end| format!("{} ...", &sql[..end]))
}

/// Whether the statement or the line around a place in `script` may. It does not rely on the text being well formed.
pub fn is_near_secret(script: &str, place: usize) -> bool {
    let Some((before, rest)) = script.split_at_checked(place) else { return true };
    let start = before.rfind(';').and_then(|end| before[..end].rfind('\n')).unwrap_or(0);
    may_hold_secret(&before[start..]) || may_hold_secret(rest.lines().next().unwrap_or_default())
}
