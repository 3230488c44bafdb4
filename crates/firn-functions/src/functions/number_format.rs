//! Reads numbers in a format such as `$9,999.99`, for TO_NUMBER and TO_DOUBLE.

use arrow::array::ArrayRef;
use firn_types::convert::excerpt;
use firn_types::{Code, Error, Result};

use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, kernel};

/// What a format lets text hold.
struct NumberFormat {
    /// It has a sign at its end.
    ends_with_sign: bool,
    has_exponent: bool,
    is_hex: bool,
    has_dollar: bool,
    has_groups: bool,
    whole_digits: usize,
    fraction_digits: usize,
}

impl NumberFormat {
    fn new(format: &str) -> Option<NumberFormat> {
        let spelled = format.to_ascii_uppercase().replace('G', ",").replace('D', ".");
        let (spelled, is_hex) = (spelled.replace("MI", "S").replace('X', "9"), spelled.contains('X'));
        let (ends_with_sign, has_exponent) = (spelled.ends_with('S'), spelled.ends_with("EE"));
        let spelled = spelled.trim_start_matches("FM").trim_matches('S').trim_end_matches('E');
        let digits = spelled.strip_prefix('$').unwrap_or(spelled);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let places = whole.replace(',', "");
        let known = !digits.is_empty() && places.bytes().chain(fraction.bytes()).all(|place| b"09".contains(&place));
        known.then(|| NumberFormat {
            ends_with_sign,
            has_exponent,
            is_hex,
            has_dollar: spelled.starts_with('$'),
            has_groups: whole.contains(','),
            whole_digits: places.len(),
            fraction_digits: fraction.len(),
        })
    }

    /// `text` as a plain number.
    fn read(&self, text: &str) -> Option<String> {
        let text = text.trim();
        let (sign, text) = match text.strip_suffix(['-', '+']).filter(|_| self.ends_with_sign) {
            Some(rest) => (&text[rest.len()..], rest),
            None => text.split_at(text.starts_with(['-', '+']).into()),
        };
        if self.is_hex {
            let digits = Some(text).filter(|text| text.len() <= self.whole_digits && !text.starts_with('+'))?;
            return Some(format!("{sign}{}", u128::from_str_radix(digits, 16).ok()?));
        }
        let (text, exponent) = text.split_once(['e', 'E']).filter(|_| self.has_exponent).unwrap_or((text, "0"));
        let exponent: i16 = exponent.parse().ok()?;
        let text = if self.has_dollar { text.strip_prefix('$')? } else { text };
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        // Without this, the decimal comma of `1,5` would pass for a separator.
        let in_threes = whole.split(',').skip(1).all(|group| group.len() == 3);
        let whole = if self.has_groups && in_threes { whole.replace(',', "") } else { whole.to_owned() };
        let fits = whole.len() + fraction.len() > 0
            && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
            && whole.trim_start_matches('0').len() <= self.whole_digits
            && fraction.len() <= self.fraction_digits;
        fits.then(|| format!("{sign}0{whole}.{fraction}0e{exponent}"))
    }
}

/// Text in `format`, as text that a cast reads. Where it does not fit, it is NULL if `lenient` or else an error.
pub(super) fn plain_number(text: Typed, format: &str, lenient: bool) -> Result<Typed> {
    if ["AUTO", "TM", "TM9", "TME"].iter().any(|free| free.eq_ignore_ascii_case(format)) {
        return Ok(text);
    }
    reader(format)?;
    Ok(kernel(Kernel::PlainNumber { format: format.to_owned(), lenient }, [text], TEXT))
}

fn reader(format: &str) -> Result<NumberFormat> {
    NumberFormat::new(format).ok_or_else(|| {
        Error::unsupported(format!("number format '{format}'")).with_hint(
            "A format for reading a number may hold $, 0, 9, a comma or G, a point or D, S, MI and EEEE, or X.",
        )
    })
}

pub(crate) fn run_plain_number(batch: &Batch<'_>, format: String, lenient: bool) -> Result<ArrayRef> {
    let reader = reader(&format)?;
    batch.write_texts(|row, out| match reader.read(row.text(0)) {
        None if !lenient => {
            let text = excerpt(row.text(0).as_bytes());
            let message = format!("Can't parse '{text}' as number with format '{format}'");
            Err(Error::data(Code::new(100140, "22007"), message))
        }
        number => Ok(number.map(|number| out.extend(number.as_bytes())).is_some()),
    })
}
