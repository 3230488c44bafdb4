//! MD5 as bytes and numbers, and SHA-1.

use arrow::array::ArrayRef;
use aws_lc_rs::digest::{self, SHA1_FOR_LEGACY_USE_ONLY as SHA1};
use firn_types::convert::excerpt;
use firn_types::{Result, SqlType};
use uuid::Uuid;

use super::text::text_argument;
use super::{Call, Family, Function, call};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::decimal::WHOLE;
use crate::typing::rows::Batch;
use crate::typing::{Typed, kernel, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Hash
        .scalar(&["MD5_BINARY"], "value", 1..=1, |call| md5(&call))
        .docs("The MD5 digest as bytes.")
        .example("select md5_binary('a')", "0CC175B9C0F1B6A831C399E269772661"),
    Family::Hash
        .scalar(&["MD5_NUMBER_UPPER64"], "value", 1..=1, |call| half_of_md5(&call, 0))
        .docs("The first 8 bytes of the MD5 digest, as a number without a sign.")
        .example("select md5_number_upper64('a')", "919145239626757800"),
    Family::Hash
        .scalar(&["MD5_NUMBER_LOWER64"], "value", 1..=1, |call| half_of_md5(&call, 8))
        .docs("The last 8 bytes of the MD5 digest, as a number without a sign.")
        .example("select md5_number_lower64('a')", "3585878926028121697"),
    Family::Hash
        .scalar(&["SHA1", "SHA1_HEX"], "value", 1..=1, |own| {
            call(own.caster, "HEX_ENCODE", vec![sha1(&own)?, literal::integer(0)])
        })
        .docs("The SHA-1 digest as hex digits.")
        .example("select sha1('a')", "86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"),
    Family::Hash
        .scalar(&["SHA1_BINARY"], "value", 1..=1, |call| sha1(&call))
        .docs("The SHA-1 digest as bytes.")
        .example("select length(sha1_binary('a'))", "20"),
];

fn md5(own: &Call<'_>) -> Result<Typed> {
    call(own.caster, "HEX_DECODE_BINARY", vec![call(own.caster, "MD5", own.arguments.clone())?])
}

fn half_of_md5(call: &Call<'_>, start: usize) -> Result<Typed> {
    Ok(kernel(Kernel::EightBytes { start }, [md5(call)?], WHOLE))
}

pub(crate) fn run_eight_bytes(batch: &Batch<'_>, start: usize) -> Result<ArrayRef> {
    batch
        .map_digits(|row| Ok(row.bytes(0).iter().skip(start).take(8).fold(0, |sum, byte| sum << 8 | i128::from(*byte))))
}

fn sha1(call: &Call<'_>) -> Result<Typed> {
    Ok(call.caster.kernel(Kernel::Sha1, [call.text_or_bytes(0)?], SqlType::Binary { length: 20 }))
}

pub(crate) fn run_sha1(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_rows(|row, out| row.append(out, digest::digest(&SHA1, row.bytes(0))).map(|()| true))
}

pub(super) fn named_uuid(call: &Call<'_>) -> Result<Typed> {
    let arguments = [text_argument(call, 0)?, text_argument(call, 1)?];
    Ok(call.caster.kernel(Kernel::NamedUuid, arguments, SqlType::varchar(36)))
}

pub(crate) fn run_named_uuid(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_texts(|row, out| {
        let invalid = |_| invalid_value(format!("'{}' is not a UUID", excerpt(row.bytes(0))));
        let namespace = Uuid::try_parse(row.text(0)).map_err(invalid)?;
        let hash = digest::digest(&SHA1, &[namespace.as_bytes(), row.bytes(1)].concat());
        let uuid = uuid::Builder::from_sha1_bytes(std::array::from_fn(|place| hash.as_ref()[place])).into_uuid();
        row.append(out, uuid.to_string()).map(|()| true)
    })
}
