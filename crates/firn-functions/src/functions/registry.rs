//! The one list of functions. Binding, "did you mean", SHOW FUNCTIONS and the reference all read it.

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

pub use datafusion::logical_expr::Volatility;
use firn_types::{Error, Result};

use super::{
    Call, addresses, aggregate, bits, calendar, characters, collated, conditional, conversion, digest, encoding,
    encryption, estimates, lambda, math, moments, numeric, parts, random, regexp, search, session, sketches,
    statistics, substring, summaries, table, text, time, variant, weeks, window, words, zones,
};
use crate::error::UNKNOWN_FUNCTION;
use crate::typing::Typed;

const TABLES: &[&[Function]] = &[
    aggregate::FUNCTIONS,
    statistics::FUNCTIONS,
    summaries::FUNCTIONS,
    window::FUNCTIONS,
    conditional::FUNCTIONS,
    conversion::FUNCTIONS,
    numeric::FUNCTIONS,
    math::FUNCTIONS,
    bits::FUNCTIONS,
    random::FUNCTIONS,
    text::FUNCTIONS,
    substring::FUNCTIONS,
    characters::FUNCTIONS,
    collated::FUNCTIONS,
    words::FUNCTIONS,
    addresses::FUNCTIONS,
    regexp::FUNCTIONS,
    digest::FUNCTIONS,
    encoding::FUNCTIONS,
    encryption::FUNCTIONS,
    sketches::FUNCTIONS,
    estimates::FUNCTIONS,
    search::FUNCTIONS,
    variant::hash::FUNCTIONS,
    time::FUNCTIONS,
    calendar::FUNCTIONS,
    zones::FUNCTIONS,
    parts::FUNCTIONS,
    moments::FUNCTIONS,
    weeks::FUNCTIONS,
    variant::json::FUNCTIONS,
    variant::xml::FUNCTIONS,
    variant::construct::FUNCTIONS,
    variant::extract::FUNCTIONS,
    variant::inspect::FUNCTIONS,
    variant::kinds::FUNCTIONS,
    variant::arrays::FUNCTIONS,
    variant::sets::FUNCTIONS,
    variant::objects::FUNCTIONS,
    lambda::FUNCTIONS,
    session::FUNCTIONS,
    super::notification::FUNCTIONS,
    table::FUNCTIONS,
];

static BY_NAME: LazyLock<HashMap<&str, &Function>> =
    LazyLock::new(|| all().flat_map(|function| function.names.iter().map(move |name| (*name, function))).collect());

#[derive(Debug)]
pub struct Function {
    /// In upper case. All mean the same.
    pub names: &'static [&'static str],
    pub kind: Kind,
    pub signature: Signature,
    /// `Stable` is one value for the statement, and `Volatile` one for each row.
    pub volatility: Volatility,
    pub family: Family,
    pub docs: &'static str,
    /// A SELECT statement that gives one value.
    pub example: &'static str,
    /// That value as `firn sql` prints it. `None` where it varies, or needs objects that a new home lacks.
    pub result: Option<&'static str>,
    pub(super) build: Build,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Aggregate,
    Window,
    Table,
    /// A scalar function whose last argument is a lambda.
    Lambda,
    /// A scalar function that the session answers.
    Session,
}

#[derive(Debug)]
pub struct Signature {
    /// What goes between the parentheses, as in `text, start [, length]`.
    pub text: &'static str,
    /// How many arguments there may be. With no limit it ends at `usize::MAX`.
    pub count: RangeInclusive<usize>,
}

/// A section of the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Aggregate,
    Window,
    Conditional,
    Conversion,
    Numeric,
    Bits,
    Generation,
    Text,
    Pattern,
    Hash,
    Encryption,
    Time,
    Variant,
    Session,
    Table,
}

/// What turns a call into an expression.
#[derive(Clone, Copy, Debug)]
pub(super) enum Build {
    Scalar(fn(Call<'_>) -> Result<Typed>),
    Aggregate(fn(Call<'_>, &aggregate::Calculate<'_>) -> Result<Typed>),
    /// One that needs the binder's WITHIN GROUP.
    OrderedAggregate,
    Lambda,
    Window(fn(Call<'_>, &window::Calculate<'_>) -> Result<Typed>),
    Session(fn(Call<'_>, &dyn session::Session) -> Result<Typed>),
    Table,
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    TABLES.iter().copied().flatten()
}

/// The function with this name, which is in upper case unless it was quoted.
pub fn find(name: &str) -> Result<&'static Function> {
    BY_NAME.get(name).copied().ok_or_else(|| {
        let names = all().flat_map(|function| function.names).copied();
        let suggestion =
            crate::error::nearest(name, names).map(|known| format!("Did you mean {known}? ")).unwrap_or_default();
        Error::compilation(UNKNOWN_FUNCTION, format!("Unknown function {name}"))
            .with_hint(format!("{suggestion}firn has only some of Snowflake's functions. SHOW FUNCTIONS lists them."))
    })
}

impl Family {
    /// An entry that still needs [`Function::docs`] and an example.
    pub(super) const fn function(
        self,
        names: &'static [&'static str],
        text: &'static str,
        count: RangeInclusive<usize>,
        build: Build,
    ) -> Function {
        let kind = match build {
            Build::Scalar(_) => Kind::Scalar,
            Build::Aggregate(_) | Build::OrderedAggregate => Kind::Aggregate,
            Build::Window(_) => Kind::Window,
            Build::Session(_) => Kind::Session,
            Build::Table => Kind::Table,
            Build::Lambda => Kind::Lambda,
        };
        let (signature, volatility) = (Signature { text, count }, Volatility::Immutable);
        Function { names, kind, signature, volatility, family: self, docs: "", example: "", result: None, build }
    }

    pub(super) const fn aggregate(
        self,
        names: &'static [&'static str],
        text: &'static str,
        count: RangeInclusive<usize>,
        build: fn(Call<'_>, &aggregate::Calculate<'_>) -> Result<Typed>,
    ) -> Function {
        self.function(names, text, count, Build::Aggregate(build))
    }

    pub(super) const fn scalar(
        self,
        names: &'static [&'static str],
        text: &'static str,
        count: RangeInclusive<usize>,
        build: fn(Call<'_>) -> Result<Typed>,
    ) -> Function {
        self.function(names, text, count, Build::Scalar(build))
    }
}

impl Function {
    pub(super) const fn docs(self, docs: &'static str) -> Function {
        Function { docs, ..self }
    }

    pub(super) const fn example(self, example: &'static str, result: &'static str) -> Function {
        Function { example, result: Some(result), ..self }
    }

    pub(super) const fn varying_example(self, example: &'static str) -> Function {
        Function { example, ..self }
    }

    pub(super) const fn stable(self) -> Function {
        Function { volatility: Volatility::Stable, ..self }
    }

    pub(super) const fn volatile(self) -> Function {
        Function { volatility: Volatility::Volatile, ..self }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.text)
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Family::Aggregate => "Aggregates",
            Family::Window => "Window functions",
            Family::Conditional => "Conditional",
            Family::Conversion => "Conversion",
            Family::Numeric => "Numbers",
            Family::Bits => "Bits",
            Family::Generation => "Random and generated values",
            Family::Text => "Text",
            Family::Pattern => "Regular expressions",
            Family::Hash => "Hashes and encodings",
            Family::Encryption => "Encryption",
            Family::Time => "Dates and times",
            Family::Variant => "Semi-structured data",
            Family::Session => "Session and system",
            Family::Table => "Table functions",
        })
    }
}
