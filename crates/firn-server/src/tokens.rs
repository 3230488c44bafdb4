//! What the server signs. Its key is new at each start, so no token outlives the process.

use std::time::Duration;

use axum::http::StatusCode;
use chrono::Utc;
use firn_types::{Error, Result};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::cells::Form;
use crate::http::Refusal;

/// Drivers renew their session's token when they get this code.
pub(crate) const EXPIRED: i32 = 390112;

/// What a token lets its bearer do.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Claim {
    Session(i64),
    /// Gets new tokens for the session.
    Renewal(i64),
    /// The routes that need no session.
    User {
        id: Uuid,
        proof: firn_engine::Proof,
        role: Option<String>,
    },
    Chunk {
        statement: Uuid,
        number: usize,
        form: Form,
    },
    /// The files of one PUT or GET, or only one of them.
    Transfer {
        session: i64,
        statement: Uuid,
        file: Option<String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
struct Claims {
    claim: Claim,
    until_ms: i64,
}

pub(crate) struct Tokens {
    signing: EncodingKey,
    checking: DecodingKey,
    validation: Validation,
}

pub(crate) enum Invalid {
    Expired,
    Forged,
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Refusal {
        match invalid {
            Invalid::Expired => Refusal::new(StatusCode::UNAUTHORIZED, EXPIRED, "The token has expired."),
            Invalid::Forged => {
                Refusal::new(StatusCode::UNAUTHORIZED, 390104, "The request has no valid token. Log in again.")
            }
        }
    }
}

impl Tokens {
    pub fn new() -> Result<Tokens> {
        let secret = [(); 3].map(|()| Uuid::new_v4().into_bytes()).concat();
        let mut validation = Validation::new(Algorithm::HS256);
        validation.required_spec_claims.clear();
        let signing = EncodingKey::from_secret(&secret).map_err(Error::internal)?;
        Ok(Tokens { signing, checking: DecodingKey::from_secret(&secret).map_err(Error::internal)?, validation })
    }

    pub fn sign(&self, claim: Claim, lifetime: Duration) -> Result<String> {
        let claims = Claims { claim, until_ms: (Utc::now() + lifetime).timestamp_millis() };
        jsonwebtoken::encode(&Header::default(), &claims, &self.signing).map_err(Error::internal)
    }

    pub fn check(&self, token: &str) -> Result<Claim, Invalid> {
        let claims: Claims =
            jsonwebtoken::decode(token, &self.checking, &self.validation).map_err(|_| Invalid::Forged)?.claims;
        if Utc::now().timestamp_millis() < claims.until_ms { Ok(claims.claim) } else { Err(Invalid::Expired) }
    }
}
