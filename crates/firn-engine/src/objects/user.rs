//! Users. Each may change their own password and defaults.

use firn_catalog::{ADMIN, Definition, Kind, Object, ROOT};
use firn_syntax::{ObjectKind, ObjectName};
use firn_types::{Code, Error, OptionValue, Options, Result, Setting};

use super::scope::Found;
use crate::state::credentials::{self, KEYS, PublicKey, is_disabled, login_name, property, text};
use crate::state::outcome::Listing;
use crate::state::rights::refusal;
use crate::state::{Outcome, Session, parameters};

/// What is kept and shown, and has no other effect.
const LABELS: [&str; 6] = ["DISPLAY_NAME", "FIRST_NAME", "MIDDLE_NAME", "LAST_NAME", "EMAIL", "TYPE"];
const DEFAULTS: [&str; 4] = ["DEFAULT_WAREHOUSE", "DEFAULT_NAMESPACE", "DEFAULT_ROLE", SECONDARY_ROLES];
const SECONDARY_ROLES: &str = "DEFAULT_SECONDARY_ROLES";
const MUST_CHANGE: &str = "MUST_CHANGE_PASSWORD";

pub(crate) fn set_property(password: &mut Option<String>, options: &mut Options, setting: &Setting) -> Result<()> {
    match setting.name.as_str() {
        "PASSWORD" => {
            *password = match &setting.value {
                OptionValue::Text(text) => Some(credentials::hash(text).map_err(|error| error.at(setting.span))?),
                OptionValue::Word(word) if word == "NULL" => None,
                _ => {
                    return Err(
                        Error::compilation(Code::INVALID_VALUE, "a password goes in single quotes").at(setting.span)
                    );
                }
            };
            return Ok(());
        }
        name if KEYS.contains(&name) => PublicKey::of(setting).map(drop)?,
        "DISABLED" | MUST_CHANGE => setting.boolean().map(drop)?,
        SECONDARY_ROLES => {
            let shown = match &setting.texts()?[..] {
                [] => "[]",
                [only] if only.eq_ignore_ascii_case("ALL") => r#"["ALL"]"#,
                _ => return Err(setting.invalid("('ALL') or ()")),
            };
            options.set(Setting::new(SECONDARY_ROLES, OptionValue::Text(shown.into())));
            return Ok(());
        }
        name if (name == "LOGIN_NAME" || DEFAULTS.contains(&name)) && !text(setting).is_empty() => {}
        name if LABELS.contains(&name) => {}
        "DAYS_TO_EXPIRY" | "MINS_TO_UNLOCK" | "MINS_TO_BYPASS_MFA" | "NETWORK_POLICY" => {
            return Err(setting.unsupported());
        }
        name if parameters::is_known(name) => parameters::check_stored(setting)?,
        _ => return Err(setting.unknown()),
    }
    options.set(setting.clone());
    Ok(())
}

pub(crate) fn is_property(name: &str) -> bool {
    LABELS.iter().chain(&KEYS).chain(&["DISABLED", MUST_CHANGE, "LOGIN_NAME"]).any(|known| *known == name)
        || is_default(name)
}

/// Whether a property only says how the user's sessions start.
pub(crate) fn is_default(name: &str) -> bool {
    DEFAULTS.contains(&name) || parameters::is_known(name)
}

/// Users who had to change their password have done so once they set another.
pub(crate) fn note_new_password(session: &Session, user: &mut Object, given: &Options) -> Result<()> {
    let is_due = user.id == session.user.id && credentials::must_change_password(user);
    let (Definition::User { password, options, .. }, Some(new), true) =
        (&mut user.definition, given.get("PASSWORD"), is_due)
    else {
        return Ok(());
    };
    if password.as_ref().is_some_and(|old| credentials::is_password(text(new), old)) {
        return Err(Error::compilation(Code::INVALID_VALUE, "The new password must differ from the old one."));
    }
    options.remove(MUST_CHANGE);
    Ok(())
}

/// No two users log in under one name, and ADMIN is never locked out.
pub(crate) fn check(session: &Session, user: &Object) -> Result<()> {
    if user.id == ADMIN && is_disabled(user) {
        return Err(refusal("ADMIN cannot be disabled."));
    }
    let is_rival = |other: &Object| {
        other.kind() == Kind::User
            && other.id != user.id
            && other.name != user.name
            && login_name(other) == login_name(user)
    };
    match session.catalog.children(ROOT)?.into_iter().find(is_rival) {
        Some(_) => Err(Error::compilation(Code::ALREADY_EXISTS, "Another user has that login name.")),
        None => Ok(()),
    }
}

/// ADMIN stays, whoever asks.
pub(crate) fn spare_admin(kind: ObjectKind, name: &ObjectName, verb: &str) -> Result<()> {
    if kind == ObjectKind::User && name.name == "ADMIN" {
        Err(refusal(&format!("ADMIN cannot be {verb}.")))
    } else {
        Ok(())
    }
}

#[rustfmt::skip]
pub(crate) const SHOWN_PROPERTIES: [&str; 8] = [
    "DISPLAY_NAME", "FIRST_NAME", "LAST_NAME", "EMAIL", "DEFAULT_WAREHOUSE", "DEFAULT_NAMESPACE", "DEFAULT_ROLE", "TYPE",
];

pub(crate) fn has_key(user: &Object) -> bool {
    KEYS.iter().any(|key| property(user, key).is_some())
}

pub(crate) fn has_password(user: &Object) -> bool {
    matches!(user.definition, Definition::User { password: Some(_), .. })
}

pub(crate) fn show(users: &[Found]) -> Outcome {
    let listing = Listing::of(users)
        .text("name", |found| &found.object.name)
        .instant("created_on", |found| found.object.created_on)
        .text("login_name", |found| login_name(&found.object))
        .text("comment", Found::comment)
        .text("disabled", |found| is_disabled(&found.object).to_string());
    SHOWN_PROPERTIES
        .into_iter()
        .fold(listing, |listing, name| {
            listing.optional_text(&name.to_lowercase(), |found| property(&found.object, name))
        })
        .text("owner", |found| &found.owner)
        .optional_text("default_secondary_roles", |found| property(&found.object, SECONDARY_ROLES))
        .text("must_change_password", |found| credentials::must_change_password(&found.object).to_string())
        .text("has_password", |found| has_password(&found.object).to_string())
        .text("has_rsa_public_key", |found| has_key(&found.object).to_string())
        .finish()
}

pub(crate) fn describe(user: &Object) -> Outcome {
    let mut rows = vec![
        ("NAME".to_owned(), Some(user.name.clone())),
        ("COMMENT".to_owned(), user.comment.clone()),
        ("LOGIN_NAME".to_owned(), Some(login_name(user))),
        ("PASSWORD".to_owned(), has_password(user).then(|| "********".to_owned())),
        ("DISABLED".to_owned(), Some(is_disabled(user).to_string())),
        (MUST_CHANGE.to_owned(), Some(credentials::must_change_password(user).to_string())),
    ];
    let plain = LABELS.into_iter().chain(DEFAULTS).chain(KEYS);
    rows.extend(plain.map(|name| (name.to_owned(), property(user, name).map(str::to_owned))));
    rows.extend(KEYS.map(|name| (format!("{name}_FP"), PublicKey::stored(user, name).map(|key| key.fingerprint))));
    Listing::of(&rows).text("property", |(name, _)| name).optional_text("value", |(_, value)| value.as_ref()).finish()
}
