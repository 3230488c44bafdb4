//! A Bloom filter of the names in a large receipt, as text. All the bits of one name lie in one page, and each page has
//! its own checksum, so a reader fetches only the page that it needs.

use std::ops::Range;

use twox_hash::XxHash3_128;

const PAGE_BYTES: usize = 512;
const CHECKSUM_BYTES: usize = 8;
/// With [`BITS_SET`], about one absent name in 100,000 looks present.
const NAMES_PER_PAGE: usize = 128;
const BITS_SET: u32 = 8;
const PAGE_DIGITS: usize = 2 * (PAGE_BYTES + CHECKSUM_BYTES);

pub(crate) fn pages_for(names: usize) -> usize {
    names.div_ceil(NAMES_PER_PAGE)
}

/// A name's page, and the numbers of its bits there.
fn place(name: &str, pages: usize) -> (usize, impl Iterator<Item = usize>) {
    let hash = XxHash3_128::oneshot(name.as_bytes());
    let bits = (0..BITS_SET).map(move |number| (hash >> (12 * number)) as usize % (8 * PAGE_BYTES));
    ((hash >> 96) as usize % pages, bits)
}

fn checksum(page: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (XxHash3_128::oneshot(page) as u64).to_le_bytes()
}

pub(crate) fn encode<'a>(names: impl Iterator<Item = &'a str>, pages: usize) -> String {
    let mut all = vec![[0_u8; PAGE_BYTES]; pages];
    for name in names {
        let (page, bits) = place(name, pages);
        bits.for_each(|bit| all[page][bit / 8] |= 1 << (bit % 8));
    }
    all.iter().map(|page| hex::encode(page) + &hex::encode(checksum(page))).collect()
}

/// Where in the text the page of a name is.
pub(crate) fn page_of(name: &str, pages: usize) -> Range<usize> {
    let start = place(name, pages).0 * PAGE_DIGITS;
    start..start + PAGE_DIGITS
}

/// Whether `digits`, which are those at [`page_of`], are whole and show that the name is not in the receipt.
pub(crate) fn rules_out(digits: &[u8], name: &str, pages: usize) -> bool {
    let bytes = hex::decode(digits).unwrap_or_default();
    bytes.split_at_checked(PAGE_BYTES).is_some_and(|(page, stored)| {
        stored == checksum(page) && place(name, pages).1.any(|bit| page[bit / 8] & (1 << (bit % 8)) == 0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_absent_names_are_ruled_out_and_only_by_whole_pages() {
        let names: Vec<String> = (0..2000).map(|number| format!("s3://lake/{number}.csv")).collect();
        let (present, pages) = (&names[..1000], pages_for(1000));
        let text = encode(present.iter().map(String::as_str), pages);
        let is_out = |name: &&String| rules_out(&text.as_bytes()[page_of(name, pages)], name, pages);
        assert!(names.iter().filter(is_out).eq(&names[1000..]));
        assert!(!rules_out(&[b'0'; PAGE_DIGITS], &names[0], pages));
    }
}
