//! `firn upkeep`: does once what a server does all the time.

use std::process::ExitCode;
use std::sync::Arc;

use firn_engine::{Account, check_home_exists};
use firn_types::Result;

use crate::arguments::Shared;
use crate::report;

pub fn run(shared: &Shared) -> Result<ExitCode> {
    let home = shared.home()?;
    check_home_exists(&home)?;
    let failures = Account::at(&home, shared.limits())?.keep_up(&Arc::default())?;
    failures.iter().for_each(report::error);
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
