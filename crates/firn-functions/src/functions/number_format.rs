//! Reads numbers in a format such as `$9,999.99`, for TO_NUMBER and TO_DOUBLE.

use arrow::array::ArrayRef;
use firn_types::convert::excerpt;
use firn_types::{Code, Error, Result};

use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, kernel};

/// What a format lets text hold.
struct NumberFormat {
    has_dollar: bool,
    has_groups: bool,
    whole_digits: usize,
    fraction_digits: usize,
}

impl NumberFormat {
    fn new(format: &str) -> Option<NumberFormat> {
        let spelled = format.to_ascii_uppercase().replace('G', ",").replace('D', ".");
        let digits = spelled.strip_prefix('$').unwrap_or(&spelled);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let places = whole.replace(',', "");
        let known = !digits.is_empty() && places.bytes().chain(fraction.bytes()).all(|place| b"09".contains(&place));
        known.then(|| NumberFormat {
            has_dollar: spelled.starts_with('$'),
            has_groups: whole.contains(','),
            whole_digits: places.len(),
            fraction_digits: fraction.len(),
        })
    }

    /// `text` as a plain number.
    fn read(&self, text: &str) -> Option<String> {
        let text = text.trim();
        let (sign, text) = text.split_at(text.starts_with(['-', '+']).into());
        let text = if self.has_dollar { text.strip_prefix('$')? } else { text };
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        // Without this, the decimal comma of `1,5` would pass for a separator.
        let in_threes = whole.split(',').skip(1).all(|group| group.len() == 3);
        let whole = if self.has_groups && in_threes { whole.replace(',', "") } else { whole.to_owned() };
        let fits = whole.len() + fraction.len() > 0
            && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
            && whole.trim_start_matches('0').len() <= self.whole_digits
            && fraction.len() <= self.fraction_digits;
        fits.then(|| format!("{sign}0{whole}.{fraction}0"))
    }
}

/// Text in `format`, as text that a cast reads. Where it does not fit, it is NULL if `lenient` or else an error.
pub(super) fn plain_number(text: Typed, format: &str, lenient: bool) -> Result<Typed> {
    reader(format)?;
    Ok(kernel(Kernel::PlainNumber { format: format.to_owned(), lenient }, [text], TEXT))
}

fn reader(format: &str) -> Result<NumberFormat> {
    NumberFormat::new(format).ok_or_else(|| {
        Error::unsupported(format!("number format '{format}'"))
            .with_hint("A format for reading a number may hold a leading $, then 0, 9, a comma or G, and a point or D.")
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
