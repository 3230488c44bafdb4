//! The interactive prompt.

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use firn_types::{Error, Result};
use rustyline::completion::Completer;
use rustyline::config::Behavior;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{CompletionType, Config, Context, Editor, Helper};

use crate::report::{self, Script};
use crate::sql::Runner;

const HISTORY_FILE: &str = "shell-history";
const HISTORY_ENTRIES: usize = 2000;
/// Quicker input is not followed by the time it took.
const WORTH_TIMING: Duration = Duration::from_millis(100);
const HELP: &str =
    "End each statement with a semicolon. Tab completes, Ctrl-C cancels, Ctrl-R searches the history, Ctrl-D leaves.";

pub fn run(runner: Runner, home: &Path, server: Option<&str>) -> Result<ExitCode> {
    let failed = |cause: ReadlineError| Error::storage("use the terminal", cause);
    // With results redirected to a file, the prompt still belongs on the terminal.
    let behavior = if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm };
    let config = Config::builder().behavior(behavior).max_history_size(HISTORY_ENTRIES).map_err(failed)?;
    let mut editor = Editor::with_config(config.completion_type(CompletionType::List).build()).map_err(failed)?;
    editor.set_helper(Some(SqlInput { runner: RefCell::new(runner), pending: String::new() }));
    let history = home.join(HISTORY_FILE);
    // A new home has none, and the shell works without.
    let _ = editor.load_history(&history);

    let place = server.map_or_else(|| format!("home {}", home.display()), |url| format!("server {url}"));
    report::note(&format!("firn {}, {place}\n{HELP}", env!("CARGO_PKG_VERSION")));
    loop {
        let line = editor.readline(&editor.helper().map(SqlInput::prompt).unwrap_or_default());
        let Some(SqlInput { runner, pending }) = editor.helper_mut() else { return Ok(ExitCode::SUCCESS) };
        let earlier = std::mem::take(pending);
        let text = match line {
            Ok(line) => earlier + &line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
            Err(ReadlineError::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                report::note("That input is not UTF-8.");
                continue;
            }
            Err(cause) => return Err(failed(cause)),
        };
        match ShellCommand::of(&text) {
            Some(ShellCommand::Quit) => return Ok(ExitCode::SUCCESS),
            Some(ShellCommand::Help) => report::note(HELP),
            None if !firn_syntax::is_complete(&text) => *pending = text + "\n",
            None => {
                run_input(runner.get_mut(), &text);
                // It is one entry, so it is recalled and edited whole.
                if !text.trim().is_empty() && !firn_syntax::may_hold_secret(&text) {
                    let _ = editor.add_history_entry(&text).and_then(|_| editor.append_history(&history));
                }
            }
        }
    }
}

fn run_input(runner: &mut Runner, text: &str) {
    runner.interrupt.reset();
    let started = Instant::now();
    if runner.run_script(Script { text, file: None }) && started.elapsed() >= WORTH_TIMING {
        report::note(&format!("({:.2} s)", started.elapsed().as_secs_f64()));
    }
}

enum ShellCommand {
    Quit,
    Help,
}

impl ShellCommand {
    /// Takes the spellings of SnowSQL and psql too.
    fn of(text: &str) -> Option<ShellCommand> {
        match text.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
            "exit" | "quit" | "!exit" | "!quit" | "\\q" => Some(ShellCommand::Quit),
            "help" | "!help" | "\\?" => Some(ShellCommand::Help),
            _ => None,
        }
    }
}

struct SqlInput {
    runner: RefCell<Runner>,
    /// The lines so far of a statement that has not ended.
    pending: String,
}

impl SqlInput {
    fn prompt(&self) -> String {
        let namespace = report::harmless(&self.runner.borrow().namespace());
        let width = console::measure_text_width(&namespace);
        if self.pending.is_empty() { format!("{namespace}> ") } else { format!("{:>width$}> ", "...") }
    }
}

impl Completer for SqlInput {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let (before, after) = line.split_at(cursor);
        let found = self.runner.borrow_mut().complete(&format!("{}{before}", self.pending), after).unwrap_or_default();
        let choices = found.choices.iter().map(|choice| report::harmless(&choice.text));
        Ok((cursor.saturating_sub(found.typed.len()), choices.collect()))
    }
}

impl Validator for SqlInput {}

impl Hinter for SqlInput {
    type Hint = String;
}

impl Highlighter for SqlInput {}

impl Helper for SqlInput {}
