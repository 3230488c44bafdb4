//! A home and a folder of files that last for one test.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let sandbox = Sandbox(TempDir::new().unwrap());
        fs::create_dir(sandbox.files()).unwrap();
        sandbox
    }

    pub fn home(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("home")
    }

    /// The working directory of every process.
    pub fn files(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("files")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.files().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// How many entries a folder of the home has.
    pub fn count_in_home(&self, folder: &str) -> usize {
        fs::read_dir(self.home().join(folder)).map_or(0, Iterator::count)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_firn"));
        command.args(arguments).env("FIRN_HOME", self.home()).current_dir(self.files());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.run_with_input(arguments, b"")
    }

    pub fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> Finished {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        Finished::of(child)
    }

    /// Starts a script whose results are JSON.
    pub fn start(&self, sql: &str) -> Child {
        self.command(&["sql", "--format", "json", "-q", sql]).spawn().unwrap()
    }

    /// The JSON of the last statement of a script that must succeed.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let finished = Finished::of(self.start(sql));
        assert_eq!(finished.code, Some(0), "{sql}: {}", finished.stderr);
        finished.last_line().to_owned()
    }
}

impl Finished {
    pub fn of(child: Child) -> Finished {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn last_line(&self) -> &str {
        self.stdout.lines().last().unwrap_or_default()
    }
}

/// Whether the last statement of a script has an ORDER BY of its own. Other rows come in any order from several partitions.
pub fn is_ordered(script: &str) -> bool {
    let last = firn_syntax::statements(script).map_while(Result::ok).last();
    last.is_some_and(
        |parsed| matches!(parsed.statement, firn_syntax::Statement::Query(query) if query.order_by.is_some()),
    )
}
