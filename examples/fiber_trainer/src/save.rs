//! Files that appear whole or not at all.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde::Serialize;
use voxfeed::io::OutputFile;

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| path.display().to_string())
}

pub fn save_with(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut file = OutputFile::create(path)?;
    file.append(write)?;
    Ok(file.finish()?)
}

pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(OutputFile::save(path, bytes)?)
}

pub fn save_json(path: &Path, value: &impl Serialize) -> Result<()> {
    save_with(path, |file| Ok(serde_json::to_writer_pretty(file, value)?))
}
