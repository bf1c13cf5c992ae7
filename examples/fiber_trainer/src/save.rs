use std::{fs, path::Path};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Writes a file that appears whole or not at all.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let folder = TempDir::new_in(path.parent().unwrap_or(Path::new(".")))?;
        let draft = folder.path().join("draft");
        fs::write(&draft, bytes)?;
        fs::rename(draft, path)
    };
    write().with_context(|| path.display().to_string())
}
