use std::io::{BufReader, ErrorKind, Write};

use super::Compression::{Auto, Brotli, Bz2, Deflate, Gzip, RawDeflate, Zstd};
use super::*;

const CODECS: [(Compression, &str); 6] = [
    (Gzip, "a.gz"),
    (Bz2, "a.bz2"),
    (Zstd, "a.zst"),
    (Deflate, "a.deflate"),
    (RawDeflate, "a.raw_deflate"),
    (Brotli, "a.BR"),
];

fn compress(codec: Compression, text: &[u8], level: u32) -> Vec<u8> {
    let (mut out, flate) = (Vec::new(), flate2::Compression::new(level));
    let mut encoder: Box<dyn Write> = match codec {
        Gzip => Box::new(flate2::write::GzEncoder::new(&mut out, flate)),
        Deflate => Box::new(flate2::write::ZlibEncoder::new(&mut out, flate)),
        RawDeflate => Box::new(flate2::write::DeflateEncoder::new(&mut out, flate)),
        Bz2 => Box::new(bzip2::write::BzEncoder::new(&mut out, bzip2::Compression::fast())),
        Brotli => Box::new(brotli::CompressorWriter::new(&mut out, 4096, level, 16)),
        Zstd => {
            let mut encoder = zstd::Encoder::new(&mut out, 1).unwrap();
            encoder.include_checksum(true).unwrap();
            Box::new(encoder.auto_finish())
        }
        Auto | Compression::None => Box::new(&mut out),
    };
    encoder.write_all(text).unwrap();
    drop(encoder);
    out
}

fn rows(count: usize, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).flat_map(|row| format!("{row},item {},ok\n", random.u16(..)).into_bytes()).collect()
}

fn resolve(option: Compression, file: &[u8], name: &str) -> Result<Compression> {
    option.resolve(&file[..file.len().min(Compression::SNIFF_LEN)], name)
}

/// Reads with buffers of `step` bytes on both sides of the decoder.
fn read(codec: Compression, file: &[u8], step: usize) -> io::Result<Vec<u8>> {
    let mut decoder = codec.decoder(BufReader::with_capacity(step, file))?;
    let (mut text, mut buffer) = (Vec::new(), vec![0; step]);
    loop {
        assert_eq!(decoder.read(&mut [])?, 0);
        match decoder.read(&mut buffer)? {
            0 => return Ok(text),
            length => text.extend_from_slice(&buffer[..length]),
        }
    }
}

#[test]
fn every_member_is_read_at_any_buffer_size() {
    let long = rows(5000, 1);
    let parts: [&[u8]; 6] = [b"", b"1,alder\n2,bi", b"rch\n", b"", &long, b""];
    for (codec, name) in CODECS {
        let members = parts.map(|part| compress(codec, part, 5));
        let file = members.concat();
        assert_eq!(resolve(Auto, &file, name), Ok(codec));
        for step in [1, 2, 7, members[0].len(), members[0].len() + members[1].len(), 1 << 20] {
            assert!(read(codec, &file, step).unwrap() == parts.concat(), "{name} by {step}");
        }
    }
}

#[test]
fn a_file_cut_anywhere_but_between_members_is_an_error() {
    for (codec, name) in CODECS {
        let first = compress(codec, &rows(12, 2), 5);
        let file = [first.clone(), compress(codec, &rows(3, 3), 5)].concat();
        for length in (0..file.len()).filter(|length| *length != first.len()) {
            for (option, step) in [(Auto, 1), (codec, 4096)] {
                assert_eq!(resolve(option, &file[..length], name), Ok(codec), "{name} cut at {length}");
                let error = read(codec, &file[..length], step).expect_err(&format!("{name} cut at {length}"));
                assert_eq!(error.kind(), ErrorKind::UnexpectedEof, "{name} cut at {length}: {error}");
            }
        }
    }
}

#[test]
fn damage_never_changes_the_text_of_a_codec_with_a_checksum() {
    let text = rows(12, 4);
    for codec in [Gzip, Bz2, Zstd, Deflate] {
        let file = compress(codec, &text, 5);
        for at in 0..file.len() {
            let mut damaged = file.clone();
            damaged[at] ^= 1 << (at % 8);
            assert!(read(codec, &damaged, 64).ok().is_none_or(|read| read == text), "{codec:?} damaged at {at}");
        }
        let error = read(codec, &[&file[..], b"1,text after the end\n"].concat(), 64).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData, "{codec:?}: {error}");
    }
}

#[test]
fn zstd_skips_skippable_frames() {
    let (skippable, frame) = (&b"\x5A\x2A\x4D\x18\x02\0\0\0hi"[..], compress(Zstd, b"1\n", 1));
    let file = [skippable, &frame, skippable, &frame, skippable].concat();
    assert_eq!(resolve(Auto, &file, "a"), Ok(Zstd));
    assert_eq!(read(Zstd, &file, 1).unwrap(), b"1\n1\n");
    assert_eq!(read(Zstd, &file[..file.len() - 1], 1).unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn auto_goes_by_content() {
    for (count, level) in [0, 1, 30, 5000].into_iter().flat_map(|count| [0, 1, 3, 6, 9].map(|level| (count, level))) {
        for codec in [Gzip, Bz2, Zstd, Deflate] {
            assert_eq!(resolve(Auto, &compress(codec, &rows(count, 5), level), "a.csv"), Ok(codec), "{count} {level}");
        }
    }
    assert_eq!(resolve(Auto, &compress(Gzip, b"1\n", 1), "a.br"), Ok(Gzip));
    assert_eq!(resolve(Auto, b"1,already unpacked\n", "a.csv.gz"), Ok(Compression::None));
    assert_eq!(resolve(Gzip, b"", "_SUCCESS"), Ok(Compression::None));
}

#[test]
fn text_that_starts_like_a_signature_is_text() {
    let mut random = fastrand::Rng::with_seed(6);
    let starts: [&[u8]; 11] = [b"x^", b"x\x01", b"H\r", b"8O", b"(S", b"hC", b"XG", b"BZh9", b"PAR1", b"PK", b"P*M"];
    for _ in 0..5000 {
        let start = random.choice(starts).unwrap();
        let latin1 = start[1] != 1 && random.bool();
        let alphabet: &[u8] = if latin1 { b"abcKLMs019 ,\n\xE9\xFC" } else { b"abcKLMs019 ,\n\x01" };
        let length = random.usize(..700) >> random.u32(..8);
        let file = [start, &(0..length).map(|_| *random.choice(alphabet).unwrap()).collect::<Vec<_>>()].concat();
        assert_eq!(resolve(Auto, &file, "a.csv"), Ok(Compression::None), "{}", file.escape_ascii());
    }
}

#[test]
fn other_content_is_named() {
    let tar = [&[b'a'; 257][..], b"ustar\x0000", &[0; 300]].concat();
    let cases: [(Compression, &[u8], &str); 7] = [
        (Auto, b"PK\x03\x04\x14\0", "is a zip archive"),
        (Auto, b"\xFD7zXZ\0\0", "is xz data"),
        (Auto, b"PAR1\x15\x04", "is a Parquet file"),
        (Compression::None, &tar, "is a tar archive"),
        (Gzip, b"1,plain\n", "is not GZIP data, but the file format has COMPRESSION = GZIP"),
        (Zstd, &compress(Gzip, b"1\n", 1), "is GZIP data, but the file format has COMPRESSION = ZSTD"),
        (Compression::None, &compress(Bz2, b"1\n", 1), "is BZ2 data"),
    ];
    for (option, file, expected) in cases {
        let error = resolve(option, file, "a.csv").unwrap_err();
        assert!(error.message().starts_with("File 'a.csv' ") && error.message().contains(expected), "{error}");
    }
    let error = read(Gzip, &compress(Gzip, &tar, 1), 1).unwrap_err();
    assert_eq!(error.to_string(), "the GZIP data holds a tar archive, not text");
}

#[test]
fn a_failing_disk_is_not_blamed_on_the_data() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("disk failed"))
        }
    }
    for (codec, _) in CODECS {
        let file = compress(codec, &rows(12, 7), 5);
        let mut decoder = codec.decoder(BufReader::new(file[..30].chain(Failing))).unwrap();
        assert_eq!(decoder.read_to_end(&mut Vec::new()).unwrap_err().to_string(), "disk failed");
    }
}

/// Text that compresses to about half its size, and the same as `codec` in three streams.
fn in_streams(codec: Compression, length: usize) -> (Vec<u8>, Vec<u8>) {
    use std::io::Write;

    let mut random = fastrand::Rng::with_seed(9);
    let text: Vec<u8> = (0..length).map(|_| random.u8(b'a'..=b'p')).collect();
    let mut packed = Vec::new();
    match codec {
        Compression::Bz2 => text.chunks(length.div_ceil(3)).chain([&[][..]]).for_each(|part| {
            let mut encoder = bzip2::write::BzEncoder::new(&mut packed, bzip2::Compression::new(1));
            encoder.write_all(part).unwrap();
            encoder.finish().unwrap();
        }),
        Compression::Zstd => text.chunks(length / 7).for_each(|part| {
            let mut encoder = zstd::Encoder::new(&mut packed, 1).unwrap();
            encoder.include_checksum(true).unwrap();
            encoder.write_all(part).unwrap();
            encoder.finish().unwrap();
        }),
        // BGZF, and then an ordinary member.
        _ => text.chunks(60_000).for_each(|part| {
            let builder = flate2::GzBuilder::new().extra(if part.len() == 60_000 { *b"BC\x02\0\0\0" } else { [0; 6] });
            let mut encoder = builder.write(Vec::new(), flate2::Compression::fast());
            encoder.write_all(part).unwrap();
            let mut member = encoder.finish().unwrap();
            let size = (member.len() as u16 - 1).to_le_bytes();
            member[16..18].copy_from_slice(&size);
            packed.extend(member);
        }),
    }
    (text, packed)
}

#[test]
fn several_threads_read_what_one_does() {
    let read = |codec: Compression, threads, packed: &[u8]| {
        let mut text = Vec::new();
        codec.decoder_on(threads, packed).unwrap().read_to_end(&mut text).map(|_| text).map_err(|error| error.kind())
    };
    let mut random = fastrand::Rng::with_seed(4);
    for (codec, length) in [(Compression::Bz2, 700_000), (Compression::Zstd, 5_000_000), (Compression::Gzip, 5_000_000)]
    {
        let (text, packed) = in_streams(codec, length);
        assert!(read(codec, 3, &packed) == Ok(text.clone()), "{codec:?}");
        for end in [packed.len() - 1, packed.len() - 9, packed.len() - 17, random.usize(20..packed.len()), 5] {
            assert_eq!(
                read(codec, 3, &packed[..end]).err(),
                read(codec, 1, &packed[..end]).err(),
                "{codec:?} cut at {end}"
            );
        }
        for _ in 0..5 {
            let (mut damaged, at) = (packed.clone(), random.usize(..packed.len()));
            damaged[at] ^= 0x10;
            assert!(read(codec, 3, &damaged).ok().is_none_or(|read| read == text), "{codec:?} damaged at {at}");
        }
        assert!(read(codec, 3, &[&packed[..], b"and more"].concat()).is_err(), "{codec:?}");
    }
}
