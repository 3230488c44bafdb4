//! `firn sql`: runs the statements of a script in turn, and prints each result.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use firn_engine::{Completions, Outcome, Session};
use firn_server::Client;
use firn_types::{Error, Progress, Reason, Result, Span};

use crate::arguments::{Shared, SqlArguments};
use crate::interrupt::Interrupt;
use crate::output::{self, Format};
use crate::report::{self, Script};
use crate::{progress_bar, serve, shell};

/// A script is held in memory, so this stops a data file or an endless pipe that is given by mistake.
const MAX_SCRIPT_BYTES: u64 = 256 << 20;

pub fn run(shared: &Shared, arguments: &SqlArguments) -> Result<ExitCode> {
    let (text, file) = match (&arguments.query, &arguments.file) {
        (Some(query), _) => (query.clone(), None),
        (None, Some(path)) => (read_file(path)?, Some(path.display().to_string())),
        (None, None) if io::stdin().is_terminal() => {
            return shell::run(Runner::start(shared, arguments)?, &shared.home()?, arguments.server.as_deref());
        }
        (None, None) => (read_script(io::stdin(), "standard input")?, Some("<stdin>".to_owned())),
    };
    let text = arguments.definitions.apply(text)?;
    let script = Script { text: text.trim_start_matches('\u{feff}'), file: file.as_deref() };
    let succeeded = Runner::start(shared, arguments)?.run_script(script);
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn read_file(path: &Path) -> Result<String> {
    let name = format!("'{}'", path.display());
    read_script(File::open(path).map_err(|cause| Error::storage(format!("read {name}"), cause))?, &name)
}

fn read_script(source: impl Read, name: &str) -> Result<String> {
    let failed = |cause: String| Error::storage(format!("read {name}"), cause);
    let mut bytes = Vec::new();
    source.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| failed(cause.to_string()))?;
    if bytes.len() as u64 > MAX_SCRIPT_BYTES {
        return Err(failed(format!("a script may hold at most {} MiB", MAX_SCRIPT_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|invalid| {
        let valid = &invalid.as_bytes()[..invalid.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        failed(format!("line {line} is not UTF-8")).with_hint("Save the script as UTF-8.")
    })
}

enum Backend {
    Local(Box<Session>),
    Server(Box<Client>),
}

/// A session, and the way its results reach the user.
pub struct Runner {
    backend: Backend,
    pub interrupt: Interrupt,
    format: Format,
    continues: bool,
}

impl Drop for Runner {
    fn drop(&mut self) {
        if matches!(&self.backend, Backend::Local(session) if session.is_in_transaction()) {
            report::warning("The session ended in an open transaction, which was rolled back.");
        }
    }
}

fn password(user: &str) -> Result<String> {
    let missing = |cause| Error::storage("ask for the password", cause).with_hint("Set FIRN_PASSWORD.");
    let (terminal, prompt) = (console::Term::stderr(), format!("Password of {}: ", report::harmless(user)));
    match serve::password_from_environment() {
        Some(password) => Ok(password),
        None if terminal.is_term() => {
            terminal.write_str(&prompt).and_then(|()| terminal.read_secure_line()).map_err(missing)
        }
        None => Err(missing(io::Error::other("there is no terminal"))),
    }
}

impl Runner {
    fn start(
        shared: &Shared,
        SqlArguments { format, server, user, continue_on_error, .. }: &SqlArguments,
    ) -> Result<Runner> {
        let backend = match server {
            Some(url) => Backend::Server(Box::new(Client::connect(url, user, &password(user)?)?)),
            None => Backend::Local(Box::new(Session::open(&shared.home()?, shared.limits())?)),
        };
        Ok(Runner { backend, interrupt: Interrupt::install()?, format: *format, continues: *continue_on_error })
    }

    pub fn namespace(&self) -> String {
        match &self.backend {
            Backend::Local(session) => session.place().namespace(),
            Backend::Server(client) => client.place.namespace(),
        }
    }

    pub fn complete(&mut self, before: &str, after: &str) -> Result<Completions> {
        match &mut self.backend {
            Backend::Local(session) => session.complete(before, after),
            Backend::Server(client) => client.complete(before, after),
        }
    }

    /// Runs statements up to the first error, or past all, and reports those. Returns whether there was none.
    pub fn run_script(&mut self, script: Script) -> bool {
        let (mut statements, mut outlines) = (firn_syntax::statements(script.text), firn_syntax::outlines(script.text));
        let mut is_clean = true;
        loop {
            let (interrupt, format, mut place) = (&self.interrupt, self.format, None);
            let done = match &mut self.backend {
                Backend::Local(session) => session.parse(&mut statements).map(|parsed| {
                    let parsed = parsed.inspect(|parsed| place = Some(parsed.span))?;
                    show(interrupt, format, |progress| {
                        Ok((session.execute(script.text, &parsed, progress)?, session.zone()))
                    })
                }),
                Backend::Server(client) => outlines.next().map(|outline| {
                    let Span { start, end } = *place.insert(outline?.span);
                    let text = &script.text[start..end];
                    show(interrupt, format, |progress| Ok((client.execute(text, progress)?, client.zone)))
                        .map_err(|error| error.moved_by(start))
                }),
            };
            match done {
                None => return is_clean,
                Some(Ok(())) => {}
                Some(Err(error)) => {
                    report::error_in(script, &error, place);
                    is_clean = false;
                    if !self.continues || error.is(Reason::Cancelled) {
                        return false;
                    }
                }
            }
        }
    }
}

/// Runs a statement under a progress bar, and prints its result and warnings. It gives the zone for its instants.
fn show(
    interrupt: &Interrupt,
    format: Format,
    run: impl FnOnce(&Arc<Progress>) -> Result<(Outcome, chrono_tz::Tz)> + Send,
) -> Result<()> {
    let progress = interrupt.begin_statement()?;
    let begun = progress_bar::show_during(&progress, || {
        run(&progress).and_then(|(outcome, zone)| Ok((output::await_first_rows(outcome)?, zone)))
    });
    let printed = begun.and_then(|(outcome, zone)| output::print(outcome, format, zone));
    progress.take_warnings().iter().for_each(|warning| report::warning(warning));
    printed
}
