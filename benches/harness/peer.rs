use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A Python script that answers each line of JSON with another. It times its own work.
pub struct Peer {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Peer {
    /// Starts the program whose text is `script`.
    pub fn start(python: &Path, script: &str, arguments: &[&str]) -> Result<Self> {
        let mut process = Command::new(python)
            .args(["-u", "-c", script])
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", python.display()))?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { process, answers })
    }

    /// Sends `message`, and waits for the answer.
    pub fn ask<T: DeserializeOwned>(&mut self, message: Value) -> Result<T> {
        let input = self.process.stdin.as_mut().expect("it is piped");
        input.write_all(format!("{message}\n").as_bytes())?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        serde_json::from_str(&answer).context("the peer has failed")
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.process.wait();
    }
}
