//! Snowflake's functions. Only those in the registry exist, so none of DataFusion's answers to a name by accident.
//!
//! To add a function:
//!
//! 1. Give it an entry in its file's `FUNCTIONS`, with a line of docs and an example, which runs as a test.
//! 2. Build it from other functions if you can. Otherwise write a `run_` function and list it in `kernels.rs`.
//! 3. Rewrite docs/functions.md with `FIRN_WRITE_DOCS=1 cargo test functions`.

pub(crate) mod addresses;
pub mod aggregate;
pub(crate) mod bits;
pub mod calendar;
pub(crate) mod characters;
pub mod collated;
pub mod conditional;
pub(crate) mod conversion;
pub(crate) mod digest;
pub(crate) mod encoding;
pub(crate) mod encryption;
pub(crate) mod estimates;
pub mod javascript;
pub mod lambda;
pub(crate) mod like;
pub(crate) mod math;
pub(crate) mod moments;
mod notification;
pub(crate) mod number_format;
pub(crate) mod number_text;
pub(crate) mod numeric;
pub(crate) mod parts;
mod posix;
pub(crate) mod random;
mod reference;
pub(crate) mod regexp;
mod registry;
pub(crate) mod search;
pub mod session;
pub(crate) mod sketches;
pub(crate) mod statistics;
pub(crate) mod substring;
pub mod summaries;
mod table;
pub mod text;
mod time;
pub mod variant;
pub(crate) mod weeks;
pub mod window;
pub(crate) mod words;
pub(crate) mod zones;

use std::ops::RangeInclusive;

use firn_types::{Code, Error, Result, SqlType};
pub use reference::reference;
use registry::Build;
pub use registry::{Family, Function, Kind, Signature, Volatility, all, find};

use crate::error::{NOT_CONSTANT, TOO_FEW_ARGUMENTS, TOO_MANY_ARGUMENTS};
use crate::typing::{Caster, TEXT, Typed, can_convert, cover, invalid_arguments};

const MANY: usize = usize::MAX;

/// One call of a function, with as many arguments as the function takes.
struct Call<'a> {
    caster: &'a Caster,
    name: &'a str,
    arguments: Vec<Typed>,
}

impl<'a> Call<'a> {
    /// Finds the function, and checks the count of its arguments.
    fn of(caster: &'a Caster, name: &'a str, arguments: Vec<Typed>) -> Result<(Call<'a>, Build)> {
        let function = find(name)?;
        check_count(name, &arguments, function.signature.count.clone())?;
        Ok((Call { caster, name, arguments }, function.build))
    }

    /// For a function that is called where only another kind can be.
    fn misplaced(&self, wanted: &str) -> Error {
        Error::compilation(Code::SYNTAX, format!("{} is not {wanted} function", self.name))
    }

    fn argument(&self, index: usize) -> Typed {
        self.arguments[index].clone()
    }

    fn cast(&self, index: usize, to: SqlType) -> Result<Typed> {
        let value = self.argument(index);
        if value.sql_type.is_some_and(|from| !can_convert(from, to)) {
            Err(self.invalid())
        } else {
            self.caster.cast(value, to)
        }
    }

    fn cast_all(&self, to: SqlType) -> Result<Vec<Typed>> {
        (0..self.arguments.len()).map(|index| self.cast(index, to)).collect()
    }

    /// Some arguments, as numbers of one type.
    fn numbers(&self, indexes: std::ops::Range<usize>) -> Result<Vec<Typed>> {
        self.caster
            .unify(indexes.map(|index| self.caster.number(self.name, self.argument(index))).collect::<Result<_>>()?)
    }

    /// Bytes as they are, and anything else as text.
    fn text_or_bytes(&self, index: usize) -> Result<Typed> {
        if text::is_binary(&self.arguments[index]) { Ok(self.argument(index)) } else { self.cast(index, TEXT) }
    }

    /// Adds those of the arguments from `first` on that were left out.
    fn default_to(&mut self, first: usize, defaults: impl IntoIterator<Item = Typed>) {
        let given = self.arguments.len() - first;
        self.arguments.extend(defaults.into_iter().skip(given));
    }

    /// An optional argument that must be a constant in `range`.
    fn constant(&self, index: usize, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        self.arguments.get(index).map(|argument| constant_in(self.name, argument, range)).transpose()
    }

    fn invalid(&self) -> Error {
        invalid_arguments(self.name, &self.arguments)
    }
}

/// Builds a call of a scalar function.
pub fn call(caster: &Caster, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let span = cover(arguments.iter().map(|argument| argument.span));
    match Call::of(caster, name, arguments)? {
        (call, Build::Scalar(build)) => Ok(collated::call(call, find(name)?.family, build)?.at(span)),
        (call, _) => Err(call.misplaced("a scalar")),
    }
}

fn check_count(name: &str, arguments: &[Typed], count: RangeInclusive<usize>) -> Result<()> {
    let (code, fault, expected) = match arguments.len() {
        got if got < *count.start() => (TOO_FEW_ARGUMENTS, "not enough", count.start()),
        got if got > *count.end() => (TOO_MANY_ARGUMENTS, "too many", count.end()),
        _ => return Ok(()),
    };
    let message = format!("{fault} arguments for function [{name}], expected {expected}, got {}", arguments.len());
    Err(Error::compilation(code, message))
}

fn constant_in(function: &str, argument: &Typed, range: RangeInclusive<i64>) -> Result<i64> {
    argument.constant_integer().filter(|value| range.contains(value)).ok_or_else(|| {
        needs_constant(function, argument, &format!("whole number from {} to {}", range.start(), range.end()))
    })
}

pub fn needs_constant(function: &str, argument: &Typed, what: &str) -> Error {
    Error::compilation(NOT_CONSTANT, format!("this argument of {function} must be a constant {what}")).at(argument.span)
}
