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
        Some(format).filter(|format| format.whole.len() + format.scale() > 0 && format.scale() < MAX_DIGITS.into())
    }

    fn whole_digits(&self) -> usize {
        self.whole.iter().filter(|byte| **byte != b',').count()
    }

    fn scale(&self) -> usize {
        self.fraction.as_ref().map_or(0, Vec::len)
    }

    /// `number` is plain, with as many decimals as the format.
    fn write(&self, number: &str) -> String {
        let (whole, fraction) =
            number.trim_start_matches('-').split_once('.').unwrap_or((number.trim_start_matches('-'), ""));
        let mut digits = whole.trim_start_matches('0').bytes().rev().peekable();
        let overflows = digits.clone().count() > self.whole_digits();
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

/// How a number is spelled.
enum Model {
    Fixed(Format),
    /// With so many `E`s.
    Scientific(Format, usize),
    /// TM and TM9, or TME.
    Minimal {
        is_scientific: bool,
    },
    Hex {
        places: Vec<u8>,
        is_signed: bool,
        is_compact: bool,
    },
}

impl Model {
    fn parse(text: &str) -> Option<Model> {
        let upper = text.to_ascii_uppercase();
        let mantissa = upper.trim_end_matches('E');
        Some(match (upper.trim_start_matches("FM"), upper.len() - mantissa.len()) {
            ("TM" | "TM9", _) => Model::Minimal { is_scientific: false },
            ("TME", _) => Model::Minimal { is_scientific: true },
            (rest, _) if rest.contains('X') => {
                let places = text.as_bytes()[text.len() - rest.strip_prefix('S').unwrap_or(rest).len()..].to_vec();
                (places.len() < 32 && places.iter().all(|place| b"0Xx".contains(place))).then_some(())?;
                Model::Hex { places, is_signed: rest.starts_with('S'), is_compact: upper.starts_with("FM") }
            }
            (_, 0) => Model::Fixed(Format::parse(text)?),
            (_, letters @ 2..=5) => {
                let fits = |format: &Format| format.whole_digits() + format.scale() < MAX_DIGITS.into();
                Model::Scientific(Format::parse(mantissa).filter(fits)?, letters)
            }
            _ => return None,
        })
    }

    /// `number` is what a cast to text gives.
    fn write(&self, number: &str) -> String {
        let sign = if number.starts_with('-') { "-" } else { "" };
        match (self, significant(number)) {
            (Model::Fixed(format), _) => format.write(number),
            (Model::Hex { places, is_signed, is_compact }, _) => {
                let hex = hex(number.parse().unwrap_or_default(), places, *is_signed);
                if *is_compact { hex.replace(' ', "") } else { hex }
            }
            (Model::Minimal { is_scientific: false }, _) | (_, None) => number.to_owned(),
            (Model::Minimal { .. }, Some((digits, exponent))) => {
                let (first, rest) = digits.split_at(1);
                format!("{sign}{first}{}{rest}E{exponent}", if rest.is_empty() { "" } else { "." })
            }
            (Model::Scientific(format, letters), Some((digits, exponent))) => {
                let (whole, scale) = (format.whole_digits(), format.scale());
                let longer: u128 = format!("{digits:0<0$.0$}", whole + scale + 1).parse().unwrap_or_default();
                let rounded = format!("{:01$}", (longer + 5) / 10, whole + scale);
                let carried = (rounded.len() - whole - scale) as i32;
                let exponent = if longer == 0 { 0 } else { exponent + carried + 1 - whole as i32 };
                let mantissa = format.write(&format!("{sign}{}.{}", &rounded[..whole], &rounded[whole..][..scale]));
                match format!("{exponent:+0width$}", width = letters - 1) {
                    _ if *letters == 2 => format!("{mantissa}E{exponent}"),
                    shown if shown.len() >= *letters => format!("{mantissa}E{}", "#".repeat(letters - 1)),
                    shown => format!("{mantissa}E{shown}"),
                }
            }
        }
    }
}

/// A finite number's digits without zeros at either end, and the power of ten of the first.
fn significant(number: &str) -> Option<(String, i32)> {
    let (plain, exponent) =
        number.trim_start_matches('-').split_once('e').unwrap_or((number.trim_start_matches('-'), "0"));
    let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
    let digits = Some([whole, fraction].concat()).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    let Some(zeros) = digits.find(|digit| digit != '0') else { return Some(("0".to_owned(), 0)) };
    Some((digits.trim_matches('0').to_owned(), exponent.parse::<i32>().ok()? + whole.len() as i32 - zeros as i32 - 1))
}

/// Without a sign, a negative number is its two's complement.
fn hex(number: i128, places: &[u8], is_signed: bool) -> String {
    let limit = 1_u128 << (4 * places.len());
    let value = if is_signed { number.unsigned_abs() } else { number.cast_unsigned() % limit };
    let kept = places.len() - places.iter().position(|place| *place == b'0').unwrap_or(places.len() - 1);
    let digits = match number.unsigned_abs() < limit {
        true if places.contains(&b'x') => format!("{value:0kept$x}"),
        true => format!("{value:0kept$X}"),
        false => "#".repeat(places.len()),
    };
    let sign =
        [("-", number < 0), ("+", true)].into_iter().find(|(_, holds)| is_signed && *holds).map_or("", |own| own.0);
    format!("{:>1$}", format!("{sign}{digits}"), places.len() + sign.len())
}

/// The model, and the quoted texts before and after it.
fn format_of(text: &str) -> Result<(&str, Model, &str)> {
    let (before, rest) = text.strip_prefix('"').and_then(|rest| rest.split_once('"')).unwrap_or(("", text));
    let (rest, after) = rest.strip_suffix('"').and_then(|rest| rest.rsplit_once('"')).unwrap_or((rest, ""));
    Model::parse(rest).map(|model| (before, model, after)).ok_or_else(|| {
        Error::unsupported(format!("the number format '{text}'"))
            .with_hint("A format has 0, 9, commas, a point, $, S, MI, B, FM and EEEE, or X, or TM9 or TME. Quoted text may stand around it.")
    })
}

pub(super) fn formatted_number(caster: &Caster, number: Typed, text: &str) -> Result<Typed> {
    let rounded =
        |scale: usize| caster.cast(number.clone(), SqlType::Number { precision: MAX_DIGITS, scale: scale as u8 });
    let number = match format_of(text)?.1 {
        Model::Fixed(format) => rounded(format.scale())?,
        Model::Hex { .. } => rounded(0)?,
        Model::Scientific(..) | Model::Minimal { .. } => number,
    };
    Ok(caster.kernel(Kernel::FormatNumber { format: text.to_owned() }, [caster.cast(number, TEXT)?], TEXT))
}

pub(crate) fn run_format_number(batch: &Batch<'_>, format: String) -> Result<ArrayRef> {
    let (before, model, after) = format_of(&format)?;
    batch.write_texts(|row, out| row.append(out, [before, &model.write(row.text(0)), after].concat()).map(|()| true))
}
