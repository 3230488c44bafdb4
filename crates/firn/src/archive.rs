//! `firn archive`: packs its sources, says what that saved, and prints the statements that attach the result.

use std::process::ExitCode;

use clap::{Args, ValueEnum, value_parser};
use firn_archive::{ArchiveRequest, Archived};
use firn_engine::Session;
use firn_types::Result;
use indicatif::DecimalBytes;

use crate::arguments::Shared;
use crate::guesses::{Buckets, Dialect, Meaning};
use crate::interrupt::Interrupt;
use crate::load::counted;
use crate::{attach, output, progress_bar, report};

#[derive(Args)]
pub struct ArchiveArguments {
    /// Files, folders, globs, URLs, or tables of the home
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// The archive's folder, on disk or in a bucket
    #[arg(value_name = "DEST")]
    destination: String,
    /// Keep each value of these columns in files of its own
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    partition_by: Vec<String>,
    /// Start the order of rows with these columns
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    order_by: Vec<String>,
    /// ZSTD's level [default: 19 for a small input, else 9]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..=22))]
    level: Option<i32>,
    /// Which encodings may be used [default: the archive's, or compatible]
    #[arg(long, value_enum, ignore_case = true)]
    policy: Option<Policy>,
    /// Of the data files in a bucket, such as GLACIER_IR, Cold or COLDLINE
    #[arg(long, value_name = "CLASS", value_parser = storage_class)]
    storage_class: Option<String>,
    /// Go on where times have digits or offsets that their columns cannot hold
    #[arg(long)]
    accept_loss: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    cluster: crate::cluster::Coordinating,
    /// Wait for this many workers of the warehouse ARCHIVE, which join with archive-token in the home
    #[arg(long, value_name = "N", default_value = "1", requires = "cluster", value_parser = value_parser!(u16).range(1..))]
    workers: u16,
}

#[derive(Args)]
pub struct Reading {
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    meaning: Meaning,
    #[command(flatten)]
    buckets: Buckets,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Policy {
    /// PLAIN and dictionaries, which every reader has
    Compatible,
    /// Also the DELTA encodings
    Optimized,
}

fn storage_class(text: &str) -> Result<String, &'static str> {
    let is_word =
        !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    is_word.then(|| text.to_owned()).ok_or("expected a word such as GLACIER_IR")
}

impl Reading {
    /// Runs `work` under a progress bar, and reports its warnings.
    pub fn with_inputs<T: Send>(
        &self,
        shared: &Shared,
        sources: &[String],
        work: impl FnOnce(firn_archive::Inputs<'_>, &dyn firn_archive::Home, &firn_types::Progress) -> Result<T> + Send,
    ) -> Result<T> {
        let (hints, access) = (self.meaning.add_to(self.dialect.hints()?), self.buckets.access()?);
        let (mut session, progress) =
            (Session::open(&shared.home()?, shared.limits())?, Interrupt::install()?.begin_statement()?);
        let outcome = progress_bar::show_during(&progress, || {
            session.with_inputs(sources, (&hints, &access), &progress, |inputs, home| work(inputs, home, &progress))
        });
        progress.take_warnings().iter().for_each(|warning| report::warning(warning));
        outcome
    }
}

pub fn run(shared: &Shared, arguments: &ArchiveArguments) -> Result<ExitCode> {
    let ArchiveArguments {
        sources, destination, partition_by, order_by, level, policy, storage_class, reading, ..
    } = arguments;
    let cluster = arguments.cluster.start(shared, "archive-token")?;
    let access = reading.buckets.access()?;
    let done = reading.with_inputs(shared, sources, |inputs, home, progress| {
        cluster.iter().try_for_each(|cluster| enlist(cluster, arguments.workers.into(), progress))?;
        let request = ArchiveRequest {
            destination,
            access: &access,
            partition_by,
            order_by,
            level: *level,
            is_optimized: policy.map(|policy| policy == Policy::Optimized),
            storage_class: storage_class.as_deref(),
            accepts_loss: arguments.accept_loss,
        };
        firn_archive::archive(inputs, &request, home, shared.limits(), progress)
    })?;
    let statements = done.table.iter().flat_map(|table| attach::statements(table, storage_class.as_deref()));
    let lines = summary(&done).into_iter().chain(statements);
    output::print_text(&lines.map(|line| report::harmless(&line) + "\n").collect::<String>())
        .map(|()| ExitCode::SUCCESS)
}

fn enlist(cluster: &firn_cluster::Cluster, count: usize, progress: &firn_types::Progress) -> Result<()> {
    use firn_types::fleet::Workforce;
    const WAREHOUSE: &str = "ARCHIVE";
    let nodes = |warehouse: &str| if warehouse == WAREHOUSE { usize::MAX } else { 0 };
    while cluster.workers(&nodes).iter().filter(|worker| worker.state == "ACTIVE").count() < count {
        progress.check_cancelled()?;
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    progress.use_fleet(cluster.fleet(WAREHOUSE, usize::MAX));
    Ok(())
}

fn summary(Archived { table, skipped_files, read, written, order, level, notes }: &Archived) -> Vec<String> {
    if table.is_none() {
        return vec!["There was nothing to archive, so no table was made.".to_owned()];
    }
    let mut lines = notes.clone();
    lines.extend((*skipped_files > 0).then(|| format!("Skipped {} archived before.", counted(*skipped_files, "file"))));
    lines.push(format!("Archived {} from {}.", counted(read.rows, "row"), counted(read.files, "file")));
    if written.files > 0 {
        let (before, after) = (DecimalBytes(read.bytes), DecimalBytes(written.bytes));
        let share = 100.0 * written.bytes as f64 / read.bytes as f64;
        lines.push(format!(
            "Size: {before} became {after} ({share:.1}%) in {}, at ZSTD level {level}.",
            counted(written.files, "file")
        ));
        lines.push(format!("Order: {}", if order.is_empty() { "as it came".to_owned() } else { order.join(", ") }));
        lines.push("Checked: the new files have the sources' row count and checksum.".to_owned());
    }
    lines
}
