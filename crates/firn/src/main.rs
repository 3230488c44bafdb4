//! The `firn` command.
//!
//! `arguments` reads the command line. `sql` runs a script, or hands the prompt to `shell`; results go through
//! `output`, and errors and warnings through `report`. `load`, `parts`, `archive` and `advise` are the commands that take files, and
//! `guesses` has the flags that they share. `serve` starts the server, and `cluster` a worker.
//! `backup`, `upkeep` and `readers` look after the home, `verify` checks a table, and `check` scripts.

mod adopt;
mod advise;
mod archive;
mod arguments;
mod attach;
mod backup;
mod check;
mod cluster;
mod definitions;
mod guesses;
mod interrupt;
mod load;
mod machine;
mod output;
mod parts;
mod progress_bar;
mod readers;
mod report;
mod serve;
mod shell;
mod sql;
mod upkeep;
mod usage;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::arguments::{Arguments, Command};

fn main() -> ExitCode {
    let Arguments { command, shared } = Arguments::try_parse().unwrap_or_else(|error| usage::explained(error).exit());
    let outcome = match command {
        Command::Sql(arguments) => sql::run(&shared, &arguments),
        Command::Check(arguments) => check::run(&shared, &arguments),
        Command::Serve(arguments) => serve::run(&shared, *arguments),
        Command::Worker(arguments) => cluster::work(&shared, arguments),
        Command::Upkeep => upkeep::run(&shared),
        Command::Adopt => adopt::run(&shared),
        Command::Completions { shell } => completions(shell),
        Command::Load(arguments) => load::run(&shared, &arguments),
        Command::Archive(arguments) => archive::run(&shared, &arguments),
        Command::Advise(arguments) => advise::run(&shared, &arguments),
        Command::Backup(arguments) => backup::backup(&shared, &arguments),
        Command::Restore(arguments) => backup::restore(&shared, &arguments),
        Command::Readers(arguments) => readers::run(&shared, &arguments),
        Command::Verify(arguments) => verify::run(&shared, &arguments),
        Command::Split(arguments) => parts::split(&shared, &arguments),
        Command::Merge(arguments) => parts::merge(&shared, &arguments),
    };
    outcome.unwrap_or_else(|error| {
        report::error(&error);
        ExitCode::FAILURE
    })
}

fn completions(shell: clap_complete::Shell) -> firn_types::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "firn", &mut script);
    output::print_text(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}
