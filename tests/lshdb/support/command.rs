//! Runs the `lshdb` command.

use std::process::{Command, Output, Stdio};

use serde_json::Value;

use super::{Folder, assert_mentions, without_cursors};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_lshdb");

impl Folder {
    /// The command, to be run in this folder, with arguments that are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments.split_whitespace()).current_dir(self.root());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::from(self.command(arguments).output().unwrap())
    }
}

#[derive(Debug)]
#[must_use]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// The JSON Lines of a run that must have succeeded.
    #[track_caller]
    pub fn succeeds(&self) -> Vec<Value> {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout.lines().map(|line| without_cursors(serde_json::from_str(line).unwrap())).collect()
    }

    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        assert_eq!((self.status, &*self.stdout), (Some(status), ""), "{self:?}");
        assert_mentions(&self.stderr, words);
    }
}
