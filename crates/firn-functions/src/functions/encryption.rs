//! AES, with a key or a passphrase. No message of an error holds a key or a value.

use std::collections::HashMap;
use std::num::NonZeroU32;

use arrow::array::ArrayRef;
use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::cipher::{
    self, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, PaddedBlockDecryptingKey,
    PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::{pbkdf2, rand};
use firn_types::variant::{Builder, Node};
use firn_types::{Code, Error, Result, SqlType};
use serde::{Deserialize, Serialize};

use super::text::is_binary;
use super::variant::finish;
use super::{Call, Family, Function, needs_constant};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::rows::{Batch, Row};
use crate::typing::{BYTES, TEXT, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Encryption
        .scalar(&["ENCRYPT"], "value, passphrase [, data [, method]]", 2..=4, with_passphrase)
        .volatile()
        .docs("The value's bytes, encrypted with a new random IV. `data` is authenticated along with them.")
        .example("select length(encrypt('a', 'secret'))", "29"),
    Family::Encryption
        .scalar(&["DECRYPT"], "bytes, passphrase [, data [, method]]", 2..=4, with_passphrase)
        .docs("The bytes that ENCRYPT was given.")
        .example("select decrypt(encrypt('Jo', 'secret'), 'secret')", "4A6F"),
    Family::Encryption
        .scalar(&["TRY_DECRYPT"], "bytes, passphrase [, data [, method]]", 2..=4, with_passphrase)
        .docs("Like DECRYPT, but NULL for a bad value.")
        .example("select try_decrypt(to_binary('00'), 'secret') is null", "true"),
    Family::Encryption
        .scalar(&["ENCRYPT_RAW"], "bytes, key, iv [, data [, method]]", 3..=5, with_key)
        .volatile()
        .docs("An OBJECT of `ciphertext`, `iv` and `tag`. The key has 16, 24 or 32 bytes, and an IV of NULL is drawn at random.")
        .example("select length(encrypt_raw(to_binary('4A'), md5_binary('k'), null):tag::binary)", "16"),
    Family::Encryption
        .scalar(&["DECRYPT_RAW"], "bytes, key, iv [, data [, method [, tag]]]", 3..=6, with_key)
        .docs("The bytes that ENCRYPT_RAW was given.")
        .example(
            "select decrypt_raw(as_binary(get(encrypt_raw(to_binary('4A'), md5_binary('k'), md5_binary('i'), null, 'AES-CTR'), 'ciphertext')), md5_binary('k'), md5_binary('i'), null, 'AES-CTR')",
            "4A",
        ),
    Family::Encryption
        .scalar(&["TRY_DECRYPT_RAW"], "bytes, key, iv [, data [, method [, tag]]]", 3..=6, with_key)
        .docs("Like DECRYPT_RAW, but NULL for a bad value.")
        .example("select try_decrypt_raw(to_binary('00'), md5_binary('k'), md5_binary('i')) is null", "true"),
];

/// Stored values depend on these two. The salt is fixed so that a key is derived once for a batch, and not for each row.
const SALT: &[u8] = b"firn ENCRYPT";
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
const TAG_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mode {
    Gcm,
    Cbc { pads: bool },
    Ecb { pads: bool },
    Ctr,
    Cfb,
    Ofb,
}

impl Mode {
    fn of(call: &Call<'_>, index: usize) -> Result<Mode> {
        let Some(method) = call.arguments.get(index).filter(|own| own.sql_type.is_some()) else { return Ok(Mode::Gcm) };
        let text = method.constant_text().unwrap_or_default().to_ascii_uppercase();
        let (name, padding) = text.split_once("/PAD:").unwrap_or((&text, "PKCS"));
        let pads = padding == "PKCS";
        Ok(match if pads || padding == "NONE" { name } else { "" } {
            "AES-GCM" => Mode::Gcm,
            "AES-CBC" => Mode::Cbc { pads },
            "AES-ECB" => Mode::Ecb { pads },
            "AES-CTR" => Mode::Ctr,
            "AES-CFB" => Mode::Cfb,
            "AES-OFB" => Mode::Ofb,
            "AES-CCM" => return Err(Error::unsupported("AES-CCM").at(method.span)),
            _ => return Err(needs_constant(call.name, method, "method, such as 'AES-GCM' or 'AES-CBC/pad:pkcs'")),
        })
    }

    fn iv_bytes(self) -> usize {
        match self {
            Mode::Gcm => aead::NONCE_LEN,
            Mode::Ecb { .. } => 0,
            _ => cipher::AES_CBC_IV_LEN,
        }
    }

    fn new_iv(self) -> Result<Vec<u8>> {
        let mut iv = vec![0; self.iv_bytes()];
        rand::fill(&mut iv).map_err(Error::internal).map(|()| iv)
    }
}

fn with_passphrase(mut call: Call<'_>) -> Result<Typed> {
    let (mode, decrypts) = (Mode::of(&call, 3)?, call.name != "ENCRYPT");
    call.arguments.resize(3, Typed::null(None));
    let value = if decrypts { bytes(&call, 0)? } else { call.text_or_bytes(0)? };
    let arguments = [value, call.cast(1, TEXT)?, call.text_or_bytes(2)?];
    let lenient = call.name.starts_with("TRY_");
    let kernel = if decrypts { Kernel::Decrypt { mode, lenient } } else { Kernel::Encrypt { mode } };
    Ok(call.caster.kernel(kernel, arguments, BYTES))
}

fn with_key(mut call: Call<'_>) -> Result<Typed> {
    let mode = Mode::of(&call, 4)?;
    call.arguments.resize(6, Typed::null(None));
    let arguments = [0, 1, 2, 3, 5].into_iter().map(|index| bytes(&call, index)).collect::<Result<Vec<_>>>()?;
    Ok(match call.name {
        "ENCRYPT_RAW" => call.caster.kernel(Kernel::EncryptRaw { mode }, arguments, SqlType::Variant),
        name => call.caster.kernel(Kernel::DecryptRaw { mode, lenient: name.starts_with("TRY_") }, arguments, BYTES),
    })
}

/// Text is refused, since the error of a cast would show it.
fn bytes(call: &Call<'_>, index: usize) -> Result<Typed> {
    let value = &call.arguments[index];
    if value.sql_type.is_none() || is_binary(value) { call.cast(index, BYTES) } else { Err(call.invalid()) }
}

struct Cipher<'a> {
    mode: Mode,
    key: &'a [u8],
    iv: &'a [u8],
    data: &'a [u8],
}

impl Cipher<'_> {
    fn check(&self) -> Result<()> {
        let wanted = self.mode.iv_bytes();
        Err(invalid_value(match (self.key.len(), self.iv.len()) {
            (size, _) if ![16, 24, 32].contains(&size) => format!("A key has 16, 24 or 32 bytes, and not {size}"),
            (_, size) if wanted > 0 && size != wanted => format!("This mode's IV has {wanted} bytes, and not {size}"),
            _ if !self.data.is_empty() && self.mode != Mode::Gcm => "Only AES-GCM authenticates data".to_owned(),
            _ => return Ok(()),
        }))
    }

    fn by_key_size<T>(&self, [short, middle, long]: [T; 3]) -> T {
        match self.key.len() {
            16 => short,
            24 => middle,
            _ => long,
        }
    }

    fn gcm(&self) -> Result<(LessSafeKey, Nonce), Unspecified> {
        let algorithm = self.by_key_size([&aead::AES_128_GCM, &aead::AES_192_GCM, &aead::AES_256_GCM]);
        Ok((LessSafeKey::new(UnboundKey::new(algorithm, self.key)?), Nonce::try_assume_unique_for_key(self.iv)?))
    }

    fn aes(&self) -> Result<(UnboundCipherKey, EncryptionContext), Unspecified> {
        let key =
            UnboundCipherKey::new(self.by_key_size([&cipher::AES_128, &cipher::AES_192, &cipher::AES_256]), self.key)?;
        let is_ecb = matches!(self.mode, Mode::Ecb { .. });
        Ok((key, if is_ecb { EncryptionContext::None } else { EncryptionContext::Iv128(self.iv.try_into()?) }))
    }

    /// With the tag at its end, if the mode has one.
    fn encrypt(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = plain.to_vec();
        let mut run = || -> Result<(), Unspecified> {
            if self.mode == Mode::Gcm {
                let (key, nonce) = self.gcm()?;
                return key.seal_in_place_append_tag(nonce, Aad::from(self.data), &mut bytes);
            }
            let (key, context) = self.aes()?;
            let key = match self.mode {
                Mode::Cbc { pads: true } => {
                    return PaddedBlockEncryptingKey::cbc_pkcs7(key)?.less_safe_encrypt(&mut bytes, context).map(drop);
                }
                Mode::Ecb { pads: true } => {
                    return PaddedBlockEncryptingKey::ecb_pkcs7(key)?.less_safe_encrypt(&mut bytes, context).map(drop);
                }
                Mode::Cbc { .. } => EncryptingKey::cbc(key),
                Mode::Ecb { .. } => EncryptingKey::ecb(key),
                Mode::Cfb => EncryptingKey::cfb128(key),
                Mode::Ofb => EncryptingKey::ofb(key),
                Mode::Ctr | Mode::Gcm => EncryptingKey::ctr(key),
            };
            key?.less_safe_encrypt(&mut bytes, context).map(drop)
        };
        self.check()?;
        run().map_err(|_| invalid_value("Without padding, this mode takes only whole blocks of 16 bytes"))?;
        Ok(bytes)
    }

    fn decrypt(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let mut run = || -> Result<usize, Unspecified> {
            if self.mode == Mode::Gcm {
                let (key, nonce) = self.gcm()?;
                return Ok(key.open_in_place(nonce, Aad::from(self.data), &mut bytes)?.len());
            }
            let (key, context) = self.aes()?;
            let context = DecryptionContext::from(context);
            let plain = match self.mode {
                Mode::Cbc { pads: true } => PaddedBlockDecryptingKey::cbc_pkcs7(key)?.decrypt(&mut bytes, context),
                Mode::Ecb { pads: true } => PaddedBlockDecryptingKey::ecb_pkcs7(key)?.decrypt(&mut bytes, context),
                Mode::Cbc { .. } => DecryptingKey::cbc(key)?.decrypt(&mut bytes, context),
                Mode::Ecb { .. } => DecryptingKey::ecb(key)?.decrypt(&mut bytes, context),
                Mode::Cfb => DecryptingKey::cfb128(key)?.decrypt(&mut bytes, context),
                Mode::Ofb => DecryptingKey::ofb(key)?.decrypt(&mut bytes, context),
                Mode::Ctr | Mode::Gcm => DecryptingKey::ctr(key)?.decrypt(&mut bytes, context),
            };
            Ok(plain?.len())
        };
        self.check()?;
        let length = run().map_err(|_| undecryptable())?;
        bytes.truncate(length);
        Ok(bytes)
    }
}

fn undecryptable() -> Error {
    Error::data(Code::new(100311, "22023"), "Decryption failed. Check the bytes, the key, the data and the method.")
}

fn optional(row: Row<'_>, argument: usize) -> &[u8] {
    if row.is_null(argument) { &[] } else { row.bytes(argument) }
}

/// What `convert` makes of each row in which none of the first `needed` arguments is NULL.
fn write_converted<'a>(
    batch: &'a Batch<'_>,
    needed: usize,
    lenient: bool,
    mut convert: impl FnMut(Row<'a>) -> Result<Vec<u8>>,
) -> Result<ArrayRef> {
    batch.write_all_rows(|row, out| {
        batch.check_cancelled()?;
        match (0..needed).all(|argument| !row.is_null(argument)).then(|| convert(row)) {
            None => Ok(false),
            Some(Err(_)) if lenient => Ok(false),
            Some(bytes) => row.append(out, bytes?).map(|()| true),
        }
    })
}

fn derived<'a>(keys: &mut HashMap<&'a [u8], [u8; 32]>, passphrase: &'a [u8]) -> [u8; 32] {
    *keys.entry(passphrase).or_insert_with(|| {
        let mut key = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, SALT, passphrase, &mut key);
        key
    })
}

pub(crate) fn run_encrypt(batch: &Batch<'_>, mode: Mode) -> Result<ArrayRef> {
    let mut keys = HashMap::new();
    write_converted(batch, 2, false, |row| {
        let (key, iv) = (derived(&mut keys, row.bytes(1)), mode.new_iv()?);
        let sealed = Cipher { mode, key: &key, iv: &iv, data: optional(row, 2) }.encrypt(row.bytes(0))?;
        Ok([iv, sealed].concat())
    })
}

pub(crate) fn run_decrypt(batch: &Batch<'_>, mode: Mode, lenient: bool) -> Result<ArrayRef> {
    let mut keys = HashMap::new();
    write_converted(batch, 2, lenient, |row| {
        let (iv, sealed) = row.bytes(0).split_at_checked(mode.iv_bytes()).ok_or_else(undecryptable)?;
        Cipher { mode, key: &derived(&mut keys, row.bytes(1)), iv, data: optional(row, 2) }.decrypt(sealed.to_vec())
    })
}

pub(crate) fn run_encrypt_raw(batch: &Batch<'_>, mode: Mode) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    write_converted(batch, 2, false, |row| {
        let iv = if row.is_null(2) { mode.new_iv()? } else { row.bytes(2).to_vec() };
        let sealed = Cipher { mode, key: row.bytes(1), iv: &iv, data: optional(row, 3) }.encrypt(row.bytes(0))?;
        let (text, tag) = sealed.split_at(sealed.len() - if mode == Mode::Gcm { TAG_BYTES } else { 0 });
        builder.begin_object();
        for (name, bytes) in [("ciphertext", text), ("iv", &iv), ("tag", tag)] {
            if name == "ciphertext" || !bytes.is_empty() {
                builder.key(name.as_bytes());
                builder.node(Node::Binary(bytes));
            }
        }
        builder.end();
        let mut packed = Vec::new();
        finish(&mut builder, &mut packed).map(|_| packed)
    })
}

pub(crate) fn run_decrypt_raw(batch: &Batch<'_>, mode: Mode, lenient: bool) -> Result<ArrayRef> {
    write_converted(batch, if mode.iv_bytes() > 0 { 3 } else { 2 }, lenient, |row| {
        let tag = optional(row, 4);
        if tag.len() != if mode == Mode::Gcm { TAG_BYTES } else { 0 } {
            return Err(invalid_value("AES-GCM needs its tag of 16 bytes, and the other modes have none"));
        }
        let cipher = Cipher { mode, key: row.bytes(1), iv: optional(row, 2), data: optional(row, 3) };
        cipher.decrypt([row.bytes(0), tag].concat())
    })
}
