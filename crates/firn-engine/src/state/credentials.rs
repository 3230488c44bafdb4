//! Who a caller is: passwords, programmatic access tokens, and tokens signed with a user's key.

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Utc};
use firn_catalog::{ADMIN, Catalog, Definition, Kind, Object, ROOT};
use firn_types::{Code, Error, OptionValue, Result, Setting};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Account;

/// Two, so that one can be replaced while the other is in use.
pub(crate) const KEYS: [&str; 2] = ["RSA_PUBLIC_KEY", "RSA_PUBLIC_KEY_2"];
const MOST_PASSWORD_CHARACTERS: usize = 256;
const MOST_TOKEN_SECONDS: i64 = 3600;
const CLOCK_SKEW_SECONDS: i64 = 30;
const SECRET_START: &str = "firn_pat_";

/// How a caller has shown who they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Proof {
    /// By opening the home.
    #[default]
    Files,
    Password,
    KeyPair,
    /// A programmatic access token, with its ROLE_RESTRICTION.
    Token {
        role: Option<Uuid>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub id: Uuid,
    pub name: String,
    #[serde(skip)]
    pub proof: Proof,
}

impl User {
    /// Whoever can open the home's files.
    pub fn admin() -> User {
        User { id: ADMIN, name: "ADMIN".into(), proof: Proof::Files }
    }

    /// Who runs the tasks and pipes that have outlived their author.
    pub(crate) fn system() -> User {
        User { id: ROOT, name: "SYSTEM".into(), proof: Proof::Files }
    }

    /// The ROLE_RESTRICTION of the token that it came with.
    pub fn restriction(&self) -> Option<Uuid> {
        if let Proof::Token { role } = self.proof { role } else { None }
    }

    pub(crate) fn of(user: &Object, proof: Proof) -> User {
        User { id: user.id, name: user.name.clone(), proof }
    }
}

/// A programmatic access token's secret, and its hash. It is too long to guess, so a fast hash will do.
pub(crate) fn new_secret(user: Uuid) -> (String, String) {
    let secret = format!("{SECRET_START}{}_{}{}", user.simple(), Uuid::new_v4().simple(), Uuid::new_v4().simple());
    let hash = hex::encode(Sha256::digest(&secret));
    (secret, hash)
}

pub(crate) fn hash(password: &str) -> Result<String> {
    if !(1..=MOST_PASSWORD_CHARACTERS).contains(&password.chars().count()) {
        return Err(Error::compilation(
            Code::INVALID_VALUE,
            format!("a password has 1 to {MOST_PASSWORD_CHARACTERS} characters"),
        ));
    }
    Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string()).map_err(Error::internal)
}

pub(crate) fn is_password(password: &str, hash: &str) -> bool {
    Argon2::default().verify_password(password.as_bytes(), hash).is_ok()
}

pub(crate) struct PublicKey {
    key: DecodingKey,
    pub fingerprint: String,
}

impl PublicKey {
    pub fn of(setting: &Setting) -> Result<PublicKey> {
        let typed = if let OptionValue::Text(text) = &setting.value { text.as_str() } else { "" };
        // The value is not shown, in case it is the private key.
        PublicKey::parse(typed).ok_or_else(|| {
            Error::compilation(Code::INVALID_VALUE, format!("invalid value for parameter '{}'", setting.name))
                .with_hint("It takes an RSA public key, as `openssl rsa -pubout` writes it.")
        })
    }

    pub fn stored(user: &Object, name: &str) -> Option<PublicKey> {
        PublicKey::parse(property(user, name)?)
    }

    fn parse(text: &str) -> Option<PublicKey> {
        const LINES: [&str; 2] = ["-----BEGIN PUBLIC KEY-----", "-----END PUBLIC KEY-----"];
        let body: String = text.replace(LINES[0], "").replace(LINES[1], "").split_whitespace().collect();
        let fingerprint =
            format!("SHA256:{}", BASE64_STANDARD.encode(Sha256::digest(BASE64_STANDARD.decode(&body).ok()?)));
        let key = DecodingKey::from_rsa_pem([LINES[0], &body, LINES[1]].join("\n").as_bytes()).ok()?;
        Some(PublicKey { key, fingerprint })
    }
}

#[derive(Clone, Deserialize)]
struct Claims {
    iss: String,
    sub: String,
    iat: i64,
}

/// A server's view of the users.
pub struct Users(Catalog);

/// The user that a caller claims to be, if there is one that may log in.
pub struct Claimed(Option<Object>);

impl Users {
    pub fn open(account: &Account) -> Result<Users> {
        account.catalog().map(Users)
    }

    /// Gives ADMIN this password, unless it has a password or a key. Returns whether it did.
    pub fn give_first_password(&self, password: &str) -> Result<bool> {
        self.0.write(|catalog| {
            let mut admin = catalog.get(ADMIN)?.ok_or_else(|| Error::internal("the home has no ADMIN"))?;
            let has_key = KEYS.iter().any(|key| property(&admin, key).is_some());
            let (Definition::User { password: stored @ None, .. }, false) = (&mut admin.definition, has_key) else {
                return Ok(false);
            };
            *stored = Some(hash(password)?);
            catalog.update(&admin).map(|()| true)
        })
    }

    pub fn claim(&self, typed: &str) -> Result<Claimed> {
        let wanted = typed.to_uppercase();
        let is_meant = |user: &Object| user.kind() == Kind::User && login_name(user) == wanted;
        Ok(Claimed(self.0.children(ROOT)?.into_iter().find(is_meant).filter(|user| !is_disabled(user))))
    }

    /// `None` once the user is dropped or disabled.
    pub fn active(&self, id: Uuid, proof: Proof) -> Result<Option<User>> {
        Ok(self.0.get(id)?.filter(|user| !is_disabled(user)).map(|user| User::of(&user, proof)))
    }

    pub fn is_secret(text: &str) -> bool {
        text.starts_with(SECRET_START)
    }

    /// The login name of the user whom a programmatic access token says it is of, which has not been checked.
    pub fn named_in_secret(&self, secret: &str) -> Result<Option<String>> {
        let id = secret.strip_prefix(SECRET_START).and_then(|rest| Uuid::try_parse(rest.split('_').next()?).ok());
        let user = id.map_or(Ok(None), |id| self.0.get(id))?;
        Ok(user.filter(|user| user.kind() == Kind::User).as_ref().map(login_name))
    }

    /// The login name in a key-pair token, which has not been checked.
    pub fn named_in(token: &str) -> Option<String> {
        let subject = jsonwebtoken::dangerous::insecure_decode::<Claims>(token).ok()?.claims.sub;
        Some(subject.split_once('.')?.1.to_owned())
    }
}

impl Claimed {
    pub fn id(&self) -> Option<Uuid> {
        self.0.as_ref().map(|user| user.id)
    }

    pub fn with_secret(&self, secret: &str, now: DateTime<Utc>) -> Option<User> {
        let (user, hash) = (self.0.as_ref()?, hex::encode(Sha256::digest(secret)));
        let Definition::User { tokens, .. } = &user.definition else { return None };
        let token = tokens.iter().find(|token| token.hash == hash && !token.is_disabled && now < token.expires_on)?;
        Some(User::of(user, Proof::Token { role: token.role }))
    }

    /// It takes as long whether or not there is such a user.
    pub fn with_password(&self, password: &str) -> Option<User> {
        match self.0.as_ref().filter(|user| !is_service(user)) {
            Some(user @ Object { definition: Definition::User { password: Some(hash), .. }, .. }) => {
                is_password(password, hash).then(|| User::of(user, Proof::Password))
            }
            _ => hash("unused").ok().and(None),
        }
    }

    /// Whatever its `exp`, a token lasts an hour from when it was issued.
    pub fn with_token(&self, token: &str) -> Option<User> {
        let (user, mut validation) = (self.0.as_ref()?, Validation::new(Algorithm::RS256));
        (validation.leeway, validation.validate_aud) = (0, false);
        let has_signed = |key: PublicKey| {
            jsonwebtoken::decode::<Claims>(token, &key.key, &validation).is_ok_and(|decoded| {
                let Claims { iss, sub, iat } = decoded.claims;
                let age = chrono::Utc::now().timestamp().saturating_sub(iat);
                iss == format!("{sub}.{}", key.fingerprint) && (-CLOCK_SKEW_SECONDS..=MOST_TOKEN_SECONDS).contains(&age)
            })
        };
        KEYS.iter()
            .filter_map(|name| PublicKey::stored(user, name))
            .any(has_signed)
            .then(|| User::of(user, Proof::KeyPair))
    }
}

pub(crate) fn text(setting: &Setting) -> &str {
    if let OptionValue::Text(text) | OptionValue::Word(text) = &setting.value { text } else { "" }
}

pub(crate) fn property<'a>(user: &'a Object, name: &str) -> Option<&'a str> {
    if let Definition::User { options, .. } = &user.definition { options.get(name).map(text) } else { None }
}

fn says(user: &Object, name: &str, word: &str) -> bool {
    property(user, name).is_some_and(|value| value.eq_ignore_ascii_case(word))
}

pub(crate) fn is_disabled(user: &Object) -> bool {
    says(user, "DISABLED", "TRUE")
}

pub(crate) fn is_service(user: &Object) -> bool {
    says(user, "TYPE", "SERVICE")
}

pub(crate) fn must_change_password(user: &Object) -> bool {
    says(user, "MUST_CHANGE_PASSWORD", "TRUE")
}

pub(crate) fn has_all_secondary_roles(user: &Object) -> bool {
    says(user, "DEFAULT_SECONDARY_ROLES", "[\"ALL\"]")
}

pub(crate) fn login_name(user: &Object) -> String {
    property(user, "LOGIN_NAME").unwrap_or(&user.name).to_uppercase()
}
