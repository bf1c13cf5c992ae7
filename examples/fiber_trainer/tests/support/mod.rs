//! Runs the trainer in a folder, on the device that `VOXFEED_TEST_DEVICE` names.

use std::{env, fs, process::Command};

use serde_json::Value;
use tempfile::TempDir;

pub const PHANTOM: &str = "--volume scroll.zarr --fibers fibers.nml";

/// A folder in which the trainer runs.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with_phantom(size: u32) -> Self {
        let folder = Self::new();
        folder.run(&format!("phantom --size {size} --output ."));
        folder
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fiber_trainer"));
        command.current_dir(&self.0).args(line.split_whitespace());
        if !line.contains("--device") {
            command.args(["--device", &env::var("VOXFEED_TEST_DEVICE").unwrap_or("cpu".into())]);
        }
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) {
        assert!(self.command(line).status().unwrap().success(), "{line}");
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && message.contains(cause),
            "{message}"
        );
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn number(&self, name: &str, pointer: &str) -> f64 {
        self.json(name).pointer(pointer).and_then(Value::as_f64).unwrap()
    }
}
