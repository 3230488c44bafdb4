//! The command line. Doc comments here are the `--help` text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, value_parser};
use firn_formats::Compression;
use firn_types::{Error, Limits, Result};

use crate::guesses::{self, Buckets, Dialect, Meaning};
use crate::machine;
use crate::output::Format;

/// Runs Snowflake's loading SQL on your own machine, into tables that Delta and Iceberg readers open
#[derive(Parser)]
#[command(name = "firn", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run SQL from -q, a file or standard input, or start a shell
    Sql(SqlArguments),
    /// Report what in some scripts firn lacks, without running them
    Check(crate::check::CheckArguments),
    /// Load files into a table, working out their format and columns
    Load(Box<LoadArguments>),
    /// Cut a CSV or JSON file into parts that each load alone
    Split(Box<SplitArguments>),
    /// Join CSV or JSON files, or a stream, into parts of a good size
    Merge(Box<MergeArguments>),
    /// Pack exports or a table into the smallest table that Delta and Iceberg readers open
    Archive(Box<crate::archive::ArchiveArguments>),
    /// Report what archiving would save, in bytes and money
    Advise(Box<crate::advise::AdviseArguments>),
    /// Add a consistent copy of the running home to a folder or a bucket
    Backup(crate::backup::BackupArguments),
    /// Make a new home from a backup
    Restore(crate::backup::RestoreArguments),
    /// Show or set which accounts of this machine may read the home's tables
    Readers(crate::readers::ReadersArguments),
    /// Check a whole table for damage: its log, its data files and its Iceberg metadata
    Verify(crate::verify::VerifyArguments),
    /// Serve Snowflake's drivers and tools, and an Iceberg catalog
    Serve(Box<crate::serve::ServeArguments>),
    /// Lend this machine to a warehouse of a server that runs with --cluster
    Worker(crate::cluster::WorkerArguments),
    /// Do once the upkeep that a server does: join, pack and expire files, run policies and publish tables
    Upkeep,
    /// Make a copied or restored home the owner of its tables in volumes and at LOCATIONs
    Adopt,
    /// Print a script that completes firn's commands and flags in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct LoadArguments {
    /// Files, folders, globs or URLs; - is standard input
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<String>,
    /// The table to create or append to
    pub table: String,
    /// Print the Snowflake statements that load the same rows, and load nothing
    #[arg(long)]
    pub print_sql: bool,
    /// Also load the files that were loaded before
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub dialect: Dialect,
    #[command(flatten)]
    pub meaning: Meaning,
    #[command(flatten)]
    pub buckets: Buckets,
}

#[derive(Args)]
pub struct SplitArguments {
    /// A file or a URL; - is standard input
    pub file: String,
    /// Where the parts go: a folder, or one in a bucket
    #[arg(value_name = "DIR")]
    pub folder: String,
    /// The size of each part as stored [default: 150MB]
    #[arg(long, group = "measure", value_parser = machine::parse_size)]
    pub size: Option<u64>,
    /// Make this many parts
    #[arg(long, group = "measure", value_name = "N", value_parser = value_parser!(u64).range(1..=1_000_000))]
    pub parts: Option<u64>,
    /// Make as many parts as fill a warehouse of this size, from x-small to 6x-large
    #[arg(long, group = "measure", value_name = "SIZE", value_parser = warehouse_threads)]
    pub warehouse: Option<u64>,
    /// Of the parts: gzip, zstd, bz2, brotli, deflate, raw_deflate or none
    #[arg(long, value_name = "CODEC", default_value = "gzip", value_parser = guesses::codec)]
    pub compression: Compression,
    #[command(flatten)]
    pub dialect: Dialect,
    #[command(flatten)]
    pub buckets: Buckets,
}

#[derive(Args)]
pub struct MergeArguments {
    /// Files, folders, globs or URLs; - alone collects from standard input
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<String>,
    /// Where the parts go: a folder, or one in a bucket
    #[arg(value_name = "DIR")]
    pub folder: String,
    /// The size of each part as stored [default: 150MB]
    #[arg(long, value_parser = machine::parse_size)]
    pub size: Option<u64>,
    /// Keep collecting what is added to the files and folders, until Ctrl-C
    #[arg(long, alias = "watch")]
    pub follow: bool,
    /// From a pipe or with --follow, end a part this long after its first record, as in 500ms, 60s or 5m
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    pub interval: Duration,
    /// Of the parts: gzip, zstd, bz2, brotli, deflate, raw_deflate or none
    #[arg(long, value_name = "CODEC", default_value = "gzip", value_parser = guesses::codec)]
    pub compression: Compression,
    #[command(flatten)]
    pub dialect: Dialect,
    #[command(flatten)]
    pub buckets: Buckets,
}

/// 8 at X-Small, doubling with each size.
fn warehouse_threads(size: &str) -> Result<u64, &'static str> {
    firn_engine::warehouse_nodes(size)
        .map(|nodes| 8 * u64::from(nodes))
        .ok_or("expected x-small, small, medium, large, x-large, or 2x-large to 6x-large")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const MOST_SECONDS: f64 = 7.0 * 86_400.0;
    let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let units = [("ms", 0.001), ("", 1.0), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0)];
    let seconds = number.trim().parse::<f64>().ok().zip(units.iter().find(|(name, _)| *name == unit));
    let seconds =
        seconds.map(|(number, (_, scale))| number * scale).filter(|seconds| *seconds > 0.0 && *seconds <= MOST_SECONDS);
    seconds.map(Duration::from_secs_f64).ok_or("expected a time such as 500ms, 60s or 5m, of up to a week")
}

#[derive(Args)]
pub struct SqlArguments {
    /// Run these statements, stopping at the first error
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true, conflicts_with = "file")]
    pub query: Option<String>,
    /// Run the statements in this file, stopping at the first error
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// Go on after a statement that fails, and exit with 1 at the end
    #[arg(long)]
    pub continue_on_error: bool,
    #[command(flatten)]
    pub definitions: crate::definitions::Definitions,
    /// How to print results
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    pub format: Format,
    /// Run them on this firn server, with the password in $FIRN_PASSWORD or from a prompt
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    /// The user on the server
    #[arg(long, value_name = "NAME", default_value = "ADMIN", requires = "server")]
    pub user: String,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Shared {
    /// The folder of the catalog and tables, made on first use [default: $FIRN_HOME, else ~/.firn]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// The most threads to work with [default: every core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The most memory to work with, such as 2GB [default: 80% of the machine's or container's]
    #[arg(long, global = true, value_name = "SIZE", value_parser = machine::parse_memory)]
    memory_limit: Option<u64>,
}

impl Shared {
    pub fn home(&self) -> Result<PathBuf> {
        let variable = std::env::var_os("FIRN_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let home = self.home.clone().or(variable).or_else(|| Some(std::env::home_dir()?.join(".firn")));
        home.ok_or_else(|| {
            Error::storage("choose a home", "this user has no home folder").with_hint("Use --home, or set FIRN_HOME.")
        })
    }

    pub fn limits(&self) -> Limits {
        Limits {
            threads: self.threads.map_or_else(machine::default_threads, usize::from),
            memory: self.memory_limit.unwrap_or_else(machine::default_memory),
        }
    }
}
