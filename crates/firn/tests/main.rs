//! Every test that runs the `firn` binary, in one program so that the suite links once.
//!
//! `case_runner` runs the loading cases in `cases/*.toml`, `scripts` the SQL in `scripts/*.slt`, `cli` covers the command
//! line, `processes` covers signals and rivals on one home, `schedules` moves the clock of tasks, `simulation` mixes
//! everything with faults, and `fuzzed` replays what the fuzzer found. `binding` covers snapshots and locks, and
//! `layers` the engine's imports. `functions` runs the examples of the function reference.

#![allow(clippy::unwrap_used)]

mod binding;
mod case_runner;
mod cli;
mod functions;
mod fuzzed;
mod layers;
mod processes;
mod sandbox;
mod schedules;
mod scripts;
mod simulation;
