//! Compressed files. [`Compression::resolve`] settles a file's codec, and [`Compression::decoder`] reads it.
//!
//! `signature` tells formats apart by their first bytes. `members` joins the streams of codecs whose libraries stop
//! after one, and `checked` words the errors. `blocks` (bzip2) and `frames` (ZSTD, BGZF) decompress on several threads.
//! `pack` writes compressed files.

mod blocks;
mod checked;
mod frames;
mod members;
mod pack;
mod signature;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, Read};

use firn_types::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use blocks::Blocks;
use checked::{Checked, Source};
use frames::Frames;
use members::{Brotli, Inflate, Members};
pub use pack::{Joiner, Packed};
pub use signature::container_type;

const WRONG_FORMAT: Code = Code::new(100076, "22000");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    #[default]
    Auto,
    Gzip,
    Bz2,
    Brotli,
    Zstd,
    /// With the zlib header and checksum (RFC 1950).
    Deflate,
    /// With neither (RFC 1951).
    RawDeflate,
    None,
}

impl Compression {
    /// How much of a file's start [`Compression::resolve`] wants.
    pub const SNIFF_LEN: usize = 512;

    pub const ALL: [Compression; 8] = [
        Compression::Auto,
        Compression::Gzip,
        Compression::Bz2,
        Compression::Brotli,
        Compression::Zstd,
        Compression::Deflate,
        Compression::RawDeflate,
        Compression::None,
    ];

    /// The value of the COMPRESSION option.
    pub fn name(self) -> &'static str {
        match self {
            Compression::Auto => "AUTO",
            Compression::Gzip => "GZIP",
            Compression::Bz2 => "BZ2",
            Compression::Brotli => "BROTLI",
            Compression::Zstd => "ZSTD",
            Compression::Deflate => "DEFLATE",
            Compression::RawDeflate => "RAW_DEFLATE",
            Compression::None => "NONE",
        }
    }

    /// The codec of the file called `name`, whose first [`Compression::SNIFF_LEN`] bytes (or all) are `head`.
    /// It is never `Auto`. Content that is not text in a codec firn has, or not in the codec named, is an error.
    pub fn resolve(self, head: &[u8], name: &str) -> Result<Compression> {
        if head.is_empty() && Compression::of_suffix(name).is_none() {
            // Such as the `_SUCCESS` marker beside compressed files.
            return Ok(Compression::None);
        }
        if self.lacks_signature() {
            return Ok(self);
        }
        if let Some(kind) = signature::foreign(head) {
            let error = Error::data(WRONG_FORMAT, format!("File '{name}' is {kind}, not text"));
            return Err(error.with_hint(match signature::container_type(head) {
                Some(kind) => format!("Set TYPE = {kind}, or leave it out with PATTERN or FILES."),
                None => "Unpack or convert it first, or leave it out with PATTERN or FILES.".to_owned(),
            }));
        }
        if self == Compression::Auto {
            return Ok(Compression::detect(head, name));
        }
        let actual = match signature::codec(head, Some(self)).unwrap_or(Compression::None) {
            found if found == self => return Ok(self),
            Compression::None => format!("is not {} data", self.name()),
            found => format!("is {} data", found.name()),
        };
        let message = format!("File '{name}' {actual}, but the file format has COMPRESSION = {}", self.name());
        Err(Error::data(WRONG_FORMAT, message).with_hint("COMPRESSION = AUTO goes by each file's content."))
    }

    /// What AUTO takes a file for, whatever it holds: its signature decides, and failing that the suffix of a codec
    /// that has no signature.
    pub fn detect(head: &[u8], name: &str) -> Compression {
        let by_name = Compression::of_suffix(name);
        signature::codec(head, by_name).or(by_name.filter(|codec| codec.lacks_signature())).unwrap_or(Compression::None)
    }

    /// Reads all the members of `input`, straight into the caller's buffer. Data that is cut off gives
    /// `UnexpectedEof`, and damaged data `InvalidData`. Errors from `input` itself come through unchanged.
    pub fn decoder<'a>(self, input: impl BufRead + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        let decoder: Box<dyn Read + Send + 'a> = match self {
            Compression::None => return Ok(Box::new(input)),
            Compression::Auto => return Err(io::Error::other("COMPRESSION = AUTO must be resolved before decoding")),
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(Source(input))),
            Compression::Bz2 => Box::new(bzip2::bufread::MultiBzDecoder::new(Source(input))),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(Source(input))?),
            Compression::Brotli => Box::new(Members::new(Source(input), Brotli::new())),
            Compression::Deflate => Box::new(Members::new(Source(input), Inflate::new(true))),
            Compression::RawDeflate => Box::new(Members::new(Source(input), Inflate::new(false))),
        };
        Ok(Box::new(Checked::new(decoder, self)))
    }

    /// The same, with so many `threads` at work where the data has parts that stand alone.
    pub fn decoder_on<'a>(
        self,
        threads: usize,
        input: impl BufRead + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Compression::Bz2 if threads > 1 => Box::new(Checked::new(Blocks::new(Source(input), threads), self)),
            // These are fast enough for one thread to keep another busy.
            Compression::Gzip | Compression::Zstd if threads > 2 => {
                Box::new(Checked::new(Frames::new(self, Source(input), threads), self))
            }
            _ => self.decoder(input)?,
        })
    }

    fn lacks_signature(self) -> bool {
        matches!(self, Compression::Brotli | Compression::RawDeflate)
    }

    /// With its dot, if there is one.
    pub fn suffix(self) -> &'static str {
        match self {
            Compression::Gzip => ".gz",
            Compression::Bz2 => ".bz2",
            Compression::Brotli => ".br",
            Compression::Zstd => ".zst",
            Compression::Deflate => ".deflate",
            Compression::RawDeflate => ".raw_deflate",
            Compression::Auto | Compression::None => "",
        }
    }

    pub fn of_suffix(name: &str) -> Option<Compression> {
        let suffix = &name[name.rfind('.')?..];
        Compression::ALL.into_iter().find(|codec| codec.suffix().eq_ignore_ascii_case(suffix))
    }
}
