//! Writes numbers in a format such as `$9,999.00`, for TO_CHAR.

use arrow::array::ArrayRef;
use firn_types::{Error, Result, SqlType};

use crate::kernels::Kernel;
use crate::typing::decimal::MAX_DIGITS;
use crate::typing::rows::Batch;
use crate::typing::{Caster, TEXT, Typed};

#[derive(Default)]
struct Format {
    /// `0`, `9` and `,`, before the point and after it.
    whole: Vec<u8>,
    fraction: Option<Vec<u8>>,
    has_dollar: bool,
    /// `S` or `M`, for MI, and whether it comes last.
    sign: Option<(u8, bool)>,
    /// FM, and B.
    is_compact: bool,
    hides_zero: bool,
}

impl Format {
    fn parse(text: &str) -> Option<Format> {
        let (mut format, text) = (Format::default(), text.to_ascii_uppercase().replace("MI", "M").replace("FM", "F"));
        for byte in text.bytes() {
            let has_digits = !format.whole.is_empty() || format.fraction.is_some();
            match (byte, &mut format.fraction) {
                _ if format.sign.is_some_and(|(_, is_last)| is_last) => return None,
                (b'0' | b'9', Some(fraction)) => fraction.push(byte),
                (b'0' | b'9', None) => format.whole.push(byte),
                (b',' | b'G', None) if has_digits => format.whole.push(b','),
                (b'.' | b'D', none @ None) => *none = Some(Vec::new()),
                (b'S' | b'M', _) if format.sign.is_none() => format.sign = Some((byte, has_digits)),
                (b'$', _) if !has_digits => format.has_dollar = true,
                (b'F', _) if !has_digits => format.is_compact = true,
                (b'B', _) if !has_digits => format.hides_zero = true,
                _ => return None,
            }
        }
        let scale = format.fraction.as_ref().map_or(0, Vec::len);
        Some(format).filter(|format| format.whole.len() + scale > 0 && scale < MAX_DIGITS.into())
    }

    /// `number` is plain, with as many decimals as the format.
    fn write(&self, number: &str) -> String {
        let (whole, fraction) =
            number.trim_start_matches('-').split_once('.').unwrap_or((number.trim_start_matches('-'), ""));
        let mut digits = whole.trim_start_matches('0').bytes().rev().peekable();
        let overflows = digits.clone().count() > self.whole.iter().filter(|byte| **byte != b',').count();
        // From the first 0 of the format on, zeros are written. So is the units digit.
        let units = self.whole.len().saturating_sub(usize::from(!self.hides_zero));
        let first_kept = self.whole.iter().position(|byte| *byte == b'0').unwrap_or(units).min(units);
        let mut body = Vec::new();
        for (place, byte) in self.whole.iter().enumerate().rev() {
            let is_written = overflows || digits.peek().is_some() || place >= first_kept;
            body.extend(is_written.then(|| match byte {
                b',' => b',',
                _ if overflows => b'#',
                _ => digits.next().unwrap_or(b'0'),
            }));
        }
        let padding = " ".repeat(self.whole.len() - body.len());
        body.reverse();
        if let Some(places) = &self.fraction {
            let kept = fraction
                .trim_end_matches('0')
                .len()
                .max(places.iter().rposition(|byte| *byte == b'0').map_or(0, |last| last + 1));
            body.push(b'.');
            body.extend(fraction.bytes().enumerate().map(|(place, digit)| {
                if overflows {
                    b'#'
                } else if place < kept {
                    digit
                } else {
                    b' '
                }
            }));
        }
        let (kind, is_last) = self.sign.unwrap_or((b'M', false));
        let sign = if number.starts_with('-') {
            "-"
        } else if kind == b'S' {
            "+"
        } else {
            " "
        };
        let ((before, after), dollar) =
            (if is_last { ("", sign) } else { (sign, "") }, if self.has_dollar { "$" } else { "" });
        let text = format!("{padding}{before}{dollar}{}{after}", String::from_utf8_lossy(&body));
        if self.is_compact { text.replace(' ', "") } else { text }
    }
}

fn format_of(text: &str) -> Result<Format> {
    Format::parse(text).ok_or_else(|| {
        Error::unsupported(format!("the number format '{text}'"))
            .with_hint("A format has 0, 9, commas, a point, $, S, MI, B and FM.")
    })
}

pub(super) fn formatted_number(caster: &Caster, number: Typed, text: &str) -> Result<Typed> {
    let scale = format_of(text)?.fraction.as_ref().map_or(0, Vec::len) as u8;
    let plain = caster.cast(caster.cast(number, SqlType::Number { precision: MAX_DIGITS, scale })?, TEXT)?;
    Ok(caster.kernel(Kernel::FormatNumber { format: text.to_owned() }, [plain], TEXT))
}

pub(crate) fn run_format_number(batch: &Batch<'_>, format: String) -> Result<ArrayRef> {
    let format = format_of(&format)?;
    batch.write_texts(|row, out| row.append(out, format.write(row.text(0))).map(|()| true))
}
