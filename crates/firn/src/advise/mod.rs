//! `firn advise`: its flags, and its report as text or JSON. `page` has it as HTML.

mod page;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use firn_archive::Advice;
use firn_archive::costs::{self, Plan, Prices};
use firn_types::{Error, Result};
use indicatif::{DecimalBytes, HumanCount};

use crate::archive::{Policy, Reading};
use crate::arguments::Shared;
use crate::{machine, output, report};

/// A macro, so that the help's heading can be joined with it when compiling.
macro_rules! prices_date {
    () => {
        "2026-12"
    };
}

const PRICES_DATE: &str = prices_date!();
const BAR_WIDTH: f64 = 30.0;
/// The terminal and the page show this many of the largest.
const MOST_COLUMNS: usize = 30;

#[derive(Args)]
// Here --format is the report's.
#[command(mut_arg("input_format", |flag| flag.alias(None)))]
pub struct AdviseArguments {
    /// Files, folders, globs, URLs, or tables of the home
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// How to print the report
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Also write the report to this file, as one page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Price this much warehouse storage, such as 750TB, of data like the sources
    #[arg(long, value_name = "SIZE", value_parser = machine::parse_size)]
    scale_to: Option<u64>,
    /// Which encodings the archive may use
    #[arg(long, value_enum, ignore_case = true, default_value = "compatible")]
    policy: Policy,
    #[command(flatten)]
    prices: PriceArguments,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
#[command(next_help_heading = concat!("Prices in dollars, as of ", prices_date!()))]
struct PriceArguments {
    /// Of a TB for a month in the warehouse
    #[arg(long, value_name = "PRICE", default_value = "23", value_parser = dollars)]
    warehouse_price: f64,
    /// Of a TB for a month in the warehouse's COOL tier
    #[arg(long, value_name = "PRICE", default_value = "4", value_parser = dollars)]
    warehouse_cool_price: f64,
    /// Of reading a TB from there
    #[arg(long, value_name = "PRICE", default_value = "30", value_parser = dollars)]
    warehouse_cool_retrieval_price: f64,
    /// Of a TB for a month in the warehouse's COLD tier
    #[arg(long, value_name = "PRICE", default_value = "1", value_parser = dollars)]
    warehouse_cold_price: f64,
    /// Of reading a TB from there
    #[arg(long, value_name = "PRICE", default_value = "2.50", value_parser = dollars)]
    warehouse_cold_retrieval_price: f64,
    /// Of a TB for a month in standard object storage
    #[arg(long, value_name = "PRICE", default_value = "23", value_parser = dollars)]
    standard_price: f64,
    /// Of a TB for a month in the cold tier
    #[arg(long, value_name = "PRICE", default_value = "4.30", value_parser = dollars)]
    cold_price: f64,
    /// Of reading a TB from the cold tier
    #[arg(long, value_name = "PRICE", default_value = "30", value_parser = dollars)]
    retrieval_price: f64,
    /// Of the compute that exports and archives a TB
    #[arg(long, value_name = "PRICE", default_value = "0", value_parser = dollars)]
    move_price: f64,
    /// How much the data grows in a year
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = share)]
    growth: f64,
    /// How much of the data is read in a year
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = share)]
    retrieved: f64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Html,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let price = text.trim_start_matches('$').parse().ok();
    price.filter(|price| (0.0..=1e6).contains(price)).ok_or("expected dollars from 0 to 1000000, such as 4.30")
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok().filter(|percent| (0.0..=10_000.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage from 0 to 10000, such as 20%")
}

pub fn run(shared: &Shared, arguments: &AdviseArguments) -> Result<ExitCode> {
    let AdviseArguments { sources, format, html, scale_to, policy, prices, reading } = arguments;
    let advice = reading.with_inputs(shared, sources, |inputs, _, progress| {
        firn_archive::advise(&inputs, *policy == Policy::Optimized, shared.limits(), progress)
    })?;
    let prices = Prices {
        warehouse_per_tb_month: prices.warehouse_price,
        warehouse_cool: [prices.warehouse_cool_price, prices.warehouse_cool_retrieval_price],
        warehouse_cold: [prices.warehouse_cold_price, prices.warehouse_cold_retrieval_price],
        standard_per_tb_month: prices.standard_price,
        cold_per_tb_month: prices.cold_price,
        retrieval_per_tb: prices.retrieval_price,
        move_per_tb: prices.move_price,
        yearly_growth: prices.growth,
        yearly_retrieved: prices.retrieved,
    };
    let report = Report { plans: costs::plans(advice.bytes, *scale_to, prices), advice, prices };
    if let Some(path) = html {
        std::fs::write(path, page::of(&report))
            .map_err(|cause| Error::storage(format!("write '{}'", path.display()), cause))?;
    }
    let text = match format {
        Format::Text => report.text(),
        Format::Json => report.json() + "\n",
        Format::Html => page::of(&report),
    };
    output::print_text(&text).map(|()| ExitCode::SUCCESS)
}

struct Report {
    advice: Advice,
    prices: Prices,
    plans: [Plan; 5],
}

struct Chart {
    title: String,
    /// A label, a length, and the words beside it.
    bars: Vec<(String, f64, String)>,
    notes: Vec<String>,
}

impl Report {
    fn json(&self) -> String {
        let mut json = serde_json::json!(self.advice);
        json["prices"] = serde_json::json!(self.prices);
        json["prices"]["defaults_as_of"] = PRICES_DATE.into();
        json["costs"] = serde_json::json!(self.plans);
        json.to_string()
    }

    fn text(&self) -> String {
        let mut lines = Vec::new();
        for chart in self.charts() {
            let width = chart.bars.iter().map(|(label, ..)| label.chars().count()).max().unwrap_or(0).min(40);
            lines.extend([String::new(), chart.title.clone()]);
            lines.extend(chart.shares().map(|(label, share, words)| {
                let bar = "█".repeat((share * BAR_WIDTH).ceil() as usize);
                format!("  {label:width$}  {bar:room$}  {words}", room = BAR_WIDTH as usize)
            }));
            lines.extend(chart.notes.iter().map(|note| format!("  {note}")));
        }
        lines[1..].iter().map(|line| report::harmless(line) + "\n").collect()
    }

    fn charts(&self) -> [Chart; 3] {
        let (Advice { rows, sampled_rows, bytes, order, columns }, prices) = (&self.advice, self.prices);
        let size = |(label, size): (&str, u64)| (label.to_owned(), size as f64, DecimalBytes(size).to_string());
        let sizes = [
            ("As it is", bytes.as_it_is),
            ("Snappy", bytes.snappy),
            ("ZSTD", bytes.zstd),
            ("Sorted, ZSTD", bytes.archive),
        ];
        let mut largest: Vec<_> = columns.iter().collect();
        largest.sort_by_key(|column| std::cmp::Reverse(column.archive));
        let column = |column: &&firn_archive::ColumnSizes| {
            let words = format!("{}, from {} with Snappy", DecimalBytes(column.archive), DecimalBytes(column.snappy));
            (column.name.clone(), column.archive as f64, words)
        };
        let names = ["Warehouse", "Cold Parquet", "firn archive", "Warehouse, COOL", "Warehouse, COLD"];
        let details = |(name, plan): (&str, &Plan)| {
            let parts = format!(
                "{name}: storage {}, growth {}, retrieval {}",
                money(plan.storage),
                money(plan.growth),
                money(plan.retrieval)
            );
            match plan.payback_month {
                _ if name == names[0] => parts + ".",
                Some(month) => format!("{parts}; {} once, paid back in month {month}.", money(plan.one_off)),
                None => format!("{parts}; {} once, never paid back.", money(plan.one_off)),
            }
        };
        let basis = [
            format!(
                "A TB for a month is ${} in the warehouse, ${} in standard storage and ${} in the cold tier; reading one is ${}.",
                prices.warehouse_per_tb_month,
                prices.standard_per_tb_month,
                prices.cold_per_tb_month,
                prices.retrieval_per_tb
            ),
            format!(
                "In the warehouse's COOL and COLD tiers it is ${} and ${}, and reading one ${} and ${}. Rows there must be restored before a query.",
                prices.warehouse_cool[0], prices.warehouse_cold[0], prices.warehouse_cool[1], prices.warehouse_cold[1]
            ),
            format!(
                "The data grows {:.0}% a year, and {:.0}% is read. The default prices are of {PRICES_DATE}.",
                100.0 * prices.yearly_growth,
                100.0 * prices.yearly_retrieved
            ),
        ];
        [
            Chart {
                title: format!("Size of {} rows, from a sample of {}", HumanCount(*rows), HumanCount(*sampled_rows)),
                bars: sizes.map(size).into(),
                notes: vec![format!(
                    "Order: {}",
                    if order.is_empty() { "as it came".to_owned() } else { order.join(", ") }
                )],
            },
            Chart {
                title: "Columns in the archive".to_owned(),
                bars: largest.iter().take(MOST_COLUMNS).map(column).collect(),
                notes: largest
                    .get(MOST_COLUMNS)
                    .map(|_| format!("These are the largest of {}.", columns.len()))
                    .into_iter()
                    .collect(),
            },
            Chart {
                title: format!(
                    "Cost of a year, for {} in the warehouse",
                    DecimalBytes((self.plans[0].terabytes * costs::TERABYTE).round() as u64)
                ),
                bars: names
                    .iter()
                    .zip(&self.plans)
                    .map(|(name, plan)| (name.to_string(), plan.yearly, money(plan.yearly)))
                    .collect(),
                notes: names.into_iter().zip(&self.plans).map(details).chain(basis).collect(),
            },
        ]
    }
}

impl Chart {
    /// The bars, with their lengths as shares of the longest.
    fn shares(&self) -> impl Iterator<Item = (&str, f64, &str)> {
        let longest = self.bars.iter().map(|(_, length, _)| *length).fold(f64::MIN_POSITIVE, f64::max);
        self.bars.iter().map(move |(label, length, words)| (label.as_str(), length / longest, words.as_str()))
    }
}

fn money(dollars: f64) -> String {
    if dollars < 100.0 { format!("${dollars:.2}") } else { format!("${}", HumanCount(dollars.round() as u64)) }
}
