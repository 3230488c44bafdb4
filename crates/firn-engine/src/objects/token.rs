//! Programmatic access tokens. A user's definition holds them, each as the hash of its secret.

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{Definition, Kind, Object, PUBLIC, ROOT, Token};
use firn_syntax::{Identifier, ObjectKind, ObjectName, TokenAction};
use firn_types::{Code, Error, Options, Result, Setting};
use uuid::Uuid;

use super::{properties, scope};
use crate::state::credentials::{is_service, new_secret, text};
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

const MOST_TOKENS: usize = 15;
const USUAL_DAYS: u32 = 15;
const MOST_DAYS: u32 = 365;
/// How long the old secret works after ROTATE.
const USUAL_OVERLAP_HOURS: u64 = 24;
/// How long an expired token is still listed.
const LISTED_FOR: TimeDelta = TimeDelta::days(7);

pub(crate) fn alter(session: &Session, user: &ObjectName, name: &Identifier, action: &TokenAction) -> Result<Outcome> {
    let mut outcome = Outcome::executed();
    properties::change(session, Kind::User, user, |user| {
        let now = session.account.now();
        let mut tokens = listed(user, now);
        let place = tokens.iter().position(|token| token.name == name.name);
        let fault = |code, fault| Error::compilation(code, format!("Token '{}' {fault}.", name.name)).at(name.span);
        match (action, place) {
            (TokenAction::Add { if_not_exists: true, .. }, Some(_))
            | (TokenAction::Remove { if_exists: true }, None) => {}
            (TokenAction::Add { .. }, Some(_)) => return Err(fault(Code::ALREADY_EXISTS, "already exists")),
            (TokenAction::Add { options, .. }, None) => {
                let (token, secret) = new(session, user, &name.name, options, now)?;
                outcome = secret_of(&token, &secret).finish();
                tokens.push(token);
            }
            (_, None) => return Err(fault(Code::NOT_FOUND, "does not exist")),
            (TokenAction::Remove { .. }, Some(place)) => drop(tokens.remove(place)),
            (TokenAction::Rotate(_), Some(place)) if tokens[place].rotated_to.is_some() => {
                return Err(fault(Code::INVALID_VALUE, "has been rotated already"));
            }
            (TokenAction::Rotate(options), Some(place)) => {
                let (old, secret) = rotate(user.id, &mut tokens[place], options, now)?;
                outcome = secret_of(&tokens[place], &secret).text("rotated_token_name", |()| &old.name).finish();
                tokens.push(old);
            }
            (TokenAction::Rename(new), Some(_)) if tokens.iter().any(|token| token.name == new.name) => {
                return Err(Error::compilation(Code::ALREADY_EXISTS, format!("Token '{}' already exists.", new.name)));
            }
            (TokenAction::Rename(new), Some(place)) => tokens[place].name.clone_from(&new.name),
            (TokenAction::Set(options), Some(place)) => {
                options.iter().try_for_each(|setting| set(&mut tokens[place], setting))?
            }
            (TokenAction::Unset(names), Some(place)) => {
                names.iter().try_for_each(|name| unset(&mut tokens[place], name))?
            }
        }
        if tokens.iter().filter(|token| now < token.expires_on).count() > MOST_TOKENS {
            let message = format!("A user may have {MOST_TOKENS} tokens that have not expired.");
            return Err(Error::compilation(Code::INVALID_VALUE, message).with_hint("Remove one first."));
        }
        if let Definition::User { tokens: stored, .. } = &mut user.definition {
            *stored = tokens;
        }
        Ok(())
    })?;
    Ok(outcome)
}

fn listed(user: &Object, now: DateTime<Utc>) -> Vec<Token> {
    let Definition::User { tokens, .. } = &user.definition else { return Vec::new() };
    tokens.iter().filter(|token| now < token.expires_on + LISTED_FOR).cloned().collect()
}

fn secret_of(token: &Token, secret: &str) -> Listing<'static, ()> {
    Listing::of(&[()]).text("token_name", |()| &token.name).text("token_secret", |()| secret)
}

fn new(session: &Session, user: &Object, name: &str, options: &Options, now: DateTime<Utc>) -> Result<(Token, String)> {
    let ((secret, hash), mut options) = (new_secret(user.id), options.clone());
    let days = options.remove("DAYS_TO_EXPIRY").map_or(Ok(USUAL_DAYS), |setting| {
        let days = setting.count().ok().and_then(|days| u32::try_from(days).ok());
        days.filter(|days| (1..=MOST_DAYS).contains(days)).ok_or_else(|| setting.invalid(format!("1 to {MOST_DAYS}")))
    })?;
    let role = options.remove("ROLE_RESTRICTION").map(|setting| restriction(session, user, &setting)).transpose()?;
    if role.is_none() && is_service(user) {
        return Err(super::integration::missing("ROLE_RESTRICTION").with_hint("A service user's token needs one."));
    }
    let mut token = Token {
        name: name.to_owned(),
        hash,
        role,
        days,
        created_on: now,
        created_by: session.user.name.clone(),
        expires_on: now + TimeDelta::days(days.into()),
        is_disabled: false,
        comment: None,
        rotated_to: None,
    };
    options.iter().try_for_each(|setting| set(&mut token, setting)).map(|()| (token, secret))
}

fn restriction(session: &Session, user: &Object, setting: &Setting) -> Result<Uuid> {
    let name = ObjectName::parse_as(ObjectKind::Role, text(setting), setting.span)?;
    let (role, granted) = (session.catalog.find(ROOT, Kind::Role, &name.name)?, session.catalog.roles_of(user.id)?);
    let role = role.map(|role| role.id).filter(|role| *role == PUBLIC || granted.contains_key(role));
    role.ok_or_else(|| setting.invalid(format!("a role that is granted to {}", user.name)))
}

/// Gives the token a new secret, and returns one that holds the old secret for a while.
fn rotate(user: Uuid, token: &mut Token, options: &Options, now: DateTime<Utc>) -> Result<(Token, String)> {
    let mut hours = USUAL_OVERLAP_HOURS;
    for setting in options.iter() {
        hours =
            if setting.name == "EXPIRE_ROTATED_TOKEN_AFTER_HOURS" { setting.count()? } else { Err(setting.unknown())? };
    }
    let overlap = TimeDelta::hours(hours.min(24 * u64::from(MOST_DAYS)).cast_signed());
    let old = Token {
        name: format!("{}_ROTATED_{}", token.name, now.timestamp_millis()),
        expires_on: token.expires_on.min(now + overlap),
        rotated_to: Some(token.name.clone()),
        ..token.clone()
    };
    let (secret, hash) = new_secret(user);
    (token.hash, token.expires_on) = (hash, now + TimeDelta::days(token.days.into()));
    Ok((old, secret))
}

fn set(token: &mut Token, setting: &Setting) -> Result<()> {
    match setting.name.as_str() {
        "COMMENT" => token.comment = Some(setting.text()?.to_owned()),
        "DISABLED" => token.is_disabled = setting.boolean()?,
        // No token here needs a network policy.
        "MINS_TO_BYPASS_NETWORK_POLICY_REQUIREMENT" => setting.count().map(drop)?,
        _ => return Err(setting.unknown()),
    }
    Ok(())
}

fn unset(token: &mut Token, Identifier { name, span }: &Identifier) -> Result<()> {
    match name.as_str() {
        "COMMENT" => token.comment = None,
        "DISABLED" => token.is_disabled = false,
        _ => return Err(Error::unsupported(format!("UNSET {name}")).at(*span)),
    }
    Ok(())
}

pub(crate) fn show(session: &Session, user: &Object) -> Result<Outcome> {
    let now = session.account.now();
    let with_role = |token: Token| Ok((token.role.map(|role| scope::role_name(session, role)).transpose()?, token));
    Ok(Listing::of(&listed(user, now).into_iter().map(with_role).collect::<Result<Vec<_>>>()?)
        .text("name", |(_, token)| &token.name)
        .text("user_name", |_| &user.name)
        .optional_text("role_restriction", |(role, _)| role.as_ref())
        .instant("expires_at", |(_, token)| token.expires_on)
        .text("status", |(_, token)| match token {
            _ if token.expires_on <= now => "EXPIRED",
            Token { is_disabled: true, .. } => "DISABLED",
            _ => "ACTIVE",
        })
        .optional_text("comment", |(_, token)| token.comment.as_ref())
        .instant("created_on", |(_, token)| token.created_on)
        .text("created_by", |(_, token)| &token.created_by)
        .optional_text("rotated_to", |(_, token)| token.rotated_to.as_ref())
        .finish())
}
