//! Encrypts the keys of buckets, and stored SQL that may hold one, on their way into the catalog's file.
//!
//! Each such string of a definition becomes [`MARK`] and, in base64, a nonce and its AES-256-GCM ciphertext, with the
//! object's id as associated data. The key is the SHA-256 of a key file. Without the right one a string stays as it is,
//! so every other object works, and this one can still be renamed, replaced or dropped.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use firn_syntax::may_hold_secret;
use firn_types::{Error, Result};
use serde_json::Value;
use uuid::Uuid;

use crate::{Catalog, Definition, Object};

/// The key file in the home, which is made when it is first needed.
pub const KEY_FILE: &str = "secret.key";
/// Names a key file that is kept elsewhere.
const KEY_VARIABLE: &str = "FIRN_KEY_FILE";
const LEAST_KEY_BYTES: usize = 32;
const MARK: &str = "firn-encrypted:";
const SECRET_OPTIONS: [&str; 5] =
    ["CREDENTIALS", "ENCRYPTION", "REST_AUTHENTICATION", "WEBHOOK_HEADERS", "WEBHOOK_URL"];
const SQL_FIELDS: [&str; 6] = ["header", "body", "condition", "copy", "statement", "query"];

fn read_key(path: &Path) -> Result<RandomizedNonceKey> {
    let failed = |cause: String| Error::storage(format!("read the key file '{}'", path.display()), cause);
    let text = fs::read(path).map_err(|cause| failed(cause.to_string()))?;
    if text.trim_ascii().len() < LEAST_KEY_BYTES {
        return Err(failed(format!("it has fewer than {LEAST_KEY_BYTES} bytes")));
    }
    RandomizedNonceKey::new(&AES_256_GCM, digest(&SHA256, text.trim_ascii()).as_ref()).map_err(Error::internal)
}

/// Of two processes that race, one makes it and both use that.
fn make_key(home: &Path) -> io::Result<()> {
    let mut key = [0; LEAST_KEY_BYTES];
    aws_lc_rs::rand::fill(&mut key).map_err(io::Error::other)?;
    let mut draft = tempfile::Builder::new().prefix(".catalog-").tempfile_in(home)?;
    writeln!(draft, "{}", BASE64_STANDARD.encode(key))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(home.join(KEY_FILE)) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => fs::File::open(home)?.sync_all(),
    }
}

fn outside_key() -> Option<PathBuf> {
    env::var_os(KEY_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The strings of a definition that are, or are to be, encrypted.
fn secrets<'a>(value: &'a mut Value, field: &str, is_inside: bool, found: &mut Vec<&'a mut String>) {
    match value {
        Value::String(text) => {
            let is_secret_sql = SQL_FIELDS.contains(&field) && (text.starts_with(MARK) || may_hold_secret(text));
            found.extend((is_secret_sql || (is_inside && field == "text")).then_some(text));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| secrets(item, field, is_inside, found)),
        Value::Object(fields) => {
            let is_one = fields.get("name").and_then(Value::as_str).is_some_and(|name| SECRET_OPTIONS.contains(&name));
            fields.iter_mut().for_each(|(name, value)| secrets(value, name, is_inside || is_one, found));
        }
        _ => {}
    }
}

impl Object {
    /// Fails if part of it could not be decrypted.
    pub fn check_decrypted(&self) -> Result<()> {
        let mut value = serde_json::to_value(&self.definition).map_err(Error::internal)?;
        let mut found = Vec::new();
        secrets(&mut value, "", false, &mut found);
        if !found.iter().any(|text| text.starts_with(MARK)) {
            return Ok(());
        }
        Err(Error::storage(
            format!("decrypt what is stored with {}", self.name),
            "the key file is missing, or is another",
        )
        .with_hint(format!("Set {KEY_VARIABLE} to the file that it was encrypted with, or define the object again.")))
    }
}

impl Catalog {
    fn own_key(&self) -> PathBuf {
        self.path.with_file_name(KEY_FILE)
    }

    fn key_to_encrypt(&self) -> Result<RandomizedNonceKey> {
        if let Some(path) = outside_key() {
            return read_key(&path);
        }
        if let Some(home) = self.path.parent().filter(|_| !self.own_key().exists()) {
            make_key(home)
                .map_err(|cause| Error::storage(format!("make a key file in '{}'", home.display()), cause))?;
        }
        read_key(&self.own_key())
    }

    /// An object's definition as the file holds it.
    pub(crate) fn encrypted(&self, object: &Object) -> Result<String> {
        let mut value = serde_json::to_value(&object.definition).map_err(Error::internal)?;
        let mut found = Vec::new();
        secrets(&mut value, "", false, &mut found);
        for text in found.into_iter().filter(|text| !text.starts_with(MARK)) {
            let mut bytes = std::mem::take(text).into_bytes();
            let nonce = self.key_to_encrypt()?.seal_in_place_append_tag(Aad::from(object.id.as_bytes()), &mut bytes);
            let nonce = nonce.map_err(Error::internal)?;
            *text = format!("{MARK}{}", BASE64_STANDARD.encode([&nonce.as_ref()[..], &bytes].concat()));
        }
        Ok(value.to_string())
    }

    pub(crate) fn decrypted(&self, id: Uuid, stored: &str) -> serde_json::Result<Definition> {
        if !stored.contains(MARK) {
            return serde_json::from_str(stored);
        }
        let keys: Vec<_> = outside_key().into_iter().chain([self.own_key()]).flat_map(|path| read_key(&path)).collect();
        let open = |key: &RandomizedNonceKey, text: &str| {
            let mut bytes = BASE64_STANDARD.decode(text.strip_prefix(MARK)?).ok()?;
            let (nonce, rest) = bytes.split_at_mut_checked(NONCE_LEN)?;
            let plain =
                key.open_in_place(Nonce::try_assume_unique_for_key(nonce).ok()?, Aad::from(id.as_bytes()), rest);
            String::from_utf8(plain.ok()?.to_vec()).ok()
        };
        let mut value: Value = serde_json::from_str(stored)?;
        let mut found = Vec::new();
        secrets(&mut value, "", false, &mut found);
        for text in found {
            if let Some(plain) = keys.iter().find_map(|key| open(key, text)) {
                *text = plain;
            }
        }
        serde_json::from_value(value)
    }

    /// Finishes an upgrade. Rewriting the file also removes the keys of stages that were dropped before it.
    pub(crate) fn encrypt_plain_keys(&self) -> Result<()> {
        if self.number("SELECT count(*) FROM plain_keys", [])? == 0 {
            return Ok(());
        }
        self.write(|catalog| {
            for object in catalog.select("1", [])? {
                let values = [catalog.encrypted(&object)?, object.id.to_string()];
                catalog.execute("UPDATE objects SET definition = ? WHERE id = ?", values)?;
            }
            Ok(())
        })?;
        let rewritten =
            self.connection.execute_batch("VACUUM; DELETE FROM plain_keys; PRAGMA wal_checkpoint(TRUNCATE)");
        rewritten.map_err(|cause| self.failed("write", cause))
    }
}
