//! The flags that override what `load`, `split` and `merge` guess about their input. Doc comments are `--help` text.

use clap::{Args, CommandFactory, Parser, ValueEnum};
use firn_formats::{Compression, DocumentKind, Encoding};
use firn_load::discover::{Hints, Kind};
use firn_server::LoadFlags;
use firn_store::{Access, Identity};
use firn_types::convert::{DateOrder, DecimalMark};
use firn_types::{Code, Error, OptionValue, Result, Setting, SqlType};
use serde_json::json;

#[derive(Args)]
#[command(next_help_heading = "How the files are written (guessed unless given)")]
pub struct Dialect {
    /// csv, json, parquet, avro, orc or xml
    #[arg(long, alias = "format", value_name = "TYPE", value_parser = kind)]
    input_format: Option<Kind>,
    /// gzip, zstd, bz2, brotli, deflate, raw_deflate or none
    #[arg(long, value_name = "CODEC", value_parser = codec)]
    input_compression: Option<Compression>,
    /// Such as windows-1252, iso-8859-1 or utf-16le [default: that of the byte order mark, else UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<Encoding>,
    /// What separates fields: some characters, tab, \x01, or none for a file of one column
    #[arg(long, short, alias = "separator", value_name = "TEXT", value_parser = delimiter, allow_hyphen_values = true)]
    delimiter: Option<Sign>,
    /// What encloses fields, or none
    #[arg(long, value_name = "CHAR", value_parser = character)]
    quote: Option<Sign>,
    /// What escapes a separator, a line break or a quote, or none if a backslash is text
    #[arg(long, value_name = "CHAR", value_parser = character)]
    escape: Option<Sign>,
    /// The first row holds names
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first row is data
    #[arg(long)]
    no_header: bool,
    /// How many lines come before the first row
    #[arg(long, value_name = "N")]
    skip_lines: Option<u64>,
    /// How many lines follow the last row, not counting blank ones at the very end
    #[arg(long, value_name = "N")]
    skip_footer: Option<u64>,
    /// Whether spaces around fields are dropped
    #[arg(long, value_name = "BOOL")]
    trim_space: Option<bool>,
    /// An outer JSON array or XML element is one record, not a list of them
    #[arg(long)]
    keep_outer: bool,
    /// The sheet of an .xlsx workbook, by name or number [default: the only one with data]
    #[arg(long, value_name = "SHEET")]
    sheet: Option<String>,
    /// The members of a zip archive, as in '*.csv' [default: all]
    #[arg(long, value_name = "GLOB")]
    member: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "What the values mean (guessed unless given)")]
pub struct Meaning {
    /// Give a column a type, as in zip=varchar or "price=number(10,2)"; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type)]
    types: Vec<(String, SqlType)>,
    /// Make every new column VARCHAR
    #[arg(long)]
    all_text: bool,
    /// Text that is NULL in any column, in place of \N; may be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// The decimal mark; the other may then separate thousands
    #[arg(long, value_enum, value_name = "MARK", ignore_case = true)]
    decimal: Option<Mark>,
    /// Which comes first in a date such as 03/04/2024
    #[arg(long, value_enum, value_name = "ORDER", ignore_case = true)]
    date_order: Option<Order>,
    /// A row that ends early has NULL in its last columns
    #[arg(long)]
    pad_short_rows: bool,
    /// A row with nothing in it is a row of NULLs
    #[arg(long)]
    keep_empty_rows: bool,
    /// Each document goes whole into one VARIANT column
    #[arg(long)]
    variant: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Buckets (keys come from AWS_*, AZURE_* or GOOGLE_* variables, or an AWS profile)")]
pub struct Buckets {
    /// The server of an S3-compatible store, as a host or a URL
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The region of an S3 bucket [default: as S3 says, or AWS_REGION]
    #[arg(long, value_name = "REGION")]
    region: Option<String>,
}

/// Those that the console's Upload page has a control for.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct UploadFlags {
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    meaning: Meaning,
}

pub fn for_console() -> LoadFlags {
    let describe = |flag: &clap::Arg| {
        let takes_value = flag.get_action().takes_values();
        let choices = flag.get_possible_values().into_iter().filter(|_| takes_value);
        json!({
            "name": flag.get_long(),
            "help": flag.get_help().map(ToString::to_string),
            "group": flag.get_help_heading(),
            "placeholder": flag.get_value_names().filter(|_| takes_value).map(|names| names[0].as_str()),
            "choices": choices.map(|choice| choice.get_name().to_owned()).collect::<Vec<_>>(),
            "repeats": matches!(flag.get_action(), clap::ArgAction::Append),
        })
    };
    let parse = |flags: &[String]| {
        let flags = UploadFlags::try_parse_from(flags).map_err(|error| {
            let text = error.to_string();
            let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            Error::new(firn_types::ErrorKind::Statement, Code::INVALID_VALUE, cause)
        })?;
        Ok(flags.meaning.add_to(flags.dialect.hints()?))
    };
    LoadFlags { described: UploadFlags::command().get_arguments().map(describe).collect(), parse }
}

/// Empty for `none`.
#[derive(Clone)]
struct Sign(Vec<u8>);

#[derive(Clone, Copy, ValueEnum)]
enum Mark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Dmy,
    Mdy,
}

impl Dialect {
    pub fn hints(&self) -> Result<Hints> {
        let single = |sign: &Option<Sign>| sign.as_ref().map(|sign| sign.0.first().copied());
        let (quote, escape) = (single(&self.quote), single(&self.escape));
        let delimiter = self.delimiter.as_ref().map(|sign| Some(sign.0.clone()).filter(|bytes| !bytes.is_empty()));
        let signs = [quote.unwrap_or(Some(b'"')), escape.flatten()];
        if delimiter.iter().flatten().flatten().any(|byte| signs.contains(&Some(*byte))) {
            return Err(Error::compilation(Code::INVALID_VALUE, "--delimiter cannot hold the quote or its escape"));
        }
        let is_csv = self.delimiter.is_some() || self.header || self.no_header || self.skip_lines.is_some();
        Ok(Hints {
            kind: self.input_format.or(is_csv.then_some(Kind::Csv)),
            compression: self.input_compression.unwrap_or_default(),
            encoding: self.encoding,
            delimiter,
            quote,
            escape: escape.map(|escape| escape.filter(|escape| Some(*escape) != signs[0])),
            header: (self.header || self.no_header).then_some(self.header),
            skipped_lines: self.skip_lines,
            skipped_footer: self.skip_footer.unwrap_or(0),
            trims_space: self.trim_space,
            keeps_outer: self.keep_outer,
            sheet: self.sheet.clone(),
            member: self.member.clone(),
            ..Hints::default()
        })
    }
}

impl Meaning {
    pub fn add_to(&self, hints: Hints) -> Hints {
        Hints {
            types: self.types.clone(),
            is_all_text: self.all_text,
            nulls: self.nulls.clone(),
            decimal: self
                .decimal
                .map(|mark| if matches!(mark, Mark::Comma) { DecimalMark::Comma } else { DecimalMark::Point }),
            date_order: self
                .date_order
                .map(|order| if matches!(order, Order::Dmy) { DateOrder::DayFirst } else { DateOrder::MonthFirst }),
            pads_short_rows: self.pad_short_rows,
            keeps_empty_rows: self.keep_empty_rows,
            keeps_documents: self.variant,
            ..hints
        }
    }
}

impl Buckets {
    pub fn access(&self) -> Result<Access> {
        let given = |(name, text): (&str, &Option<String>)| Some(Setting::new(name, OptionValue::Text(text.clone()?)));
        let options = [("ENDPOINT", &self.endpoint), ("REGION", &self.region)].into_iter().filter_map(given);
        Access::with_identity(Identity::Environment).apply(&options.collect())
    }
}

fn kind(text: &str) -> Result<Kind, &'static str> {
    let document =
        DocumentKind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(text)).map(Kind::Document);
    document
        .or(text.eq_ignore_ascii_case("csv").then_some(Kind::Csv))
        .ok_or("expected csv, json, parquet, avro, orc or xml")
}

pub fn codec(text: &str) -> Result<Compression, &'static str> {
    let named = Compression::ALL
        .into_iter()
        .find(|codec| *codec != Compression::Auto && codec.name().eq_ignore_ascii_case(text));
    named.ok_or("expected gzip, zstd, bz2, brotli, deflate, raw_deflate or none")
}

fn encoding(text: &str) -> Result<Encoding, &'static str> {
    Encoding::from_name(text)
        .or_else(|| Encoding::from_label(text))
        .ok_or("expected a name such as utf-8, windows-1252, iso-8859-1 or utf-16le")
}

fn delimiter(text: &str) -> Result<Sign, &'static str> {
    Ok(Sign(match text.to_ascii_lowercase().as_str() {
        "none" => Vec::new(),
        "tab" | "\\t" => b"\t".to_vec(),
        "\\x01" | "\\001" | "\\u0001" => vec![1],
        _ if text.is_empty() || text.contains(['\n', '\r']) => return Err("expected some characters, tab or none"),
        _ => text.into(),
    }))
}

fn character(text: &str) -> Result<Sign, &'static str> {
    match text.as_bytes() {
        _ if text.eq_ignore_ascii_case("none") => Ok(Sign(Vec::new())),
        [sign] if sign.is_ascii_punctuation() && !b",;|".contains(sign) => Ok(Sign(vec![*sign])),
        _ => Err("expected one punctuation mark that is not a separator, or none"),
    }
}

fn column_type(text: &str) -> Result<(String, SqlType), String> {
    let (name, spelling) = text.rsplit_once('=').ok_or("expected COLUMN=TYPE")?;
    let sql_type = firn_syntax::parse_type(spelling)
        .map_err(|error| error.message().lines().last().unwrap_or_default().to_owned())?;
    Ok((name.trim().to_uppercase(), sql_type))
}
