//! The Python package: maturin's wheel, and in it the type stubs of the steps.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::shell::{Result, build_folder, in_root, run};

const TOOLS: [&str; 3] = ["maturin==1.17.3", "numpy==2.4.6", "wheel==0.48.0"];
/// Only the compiled module knows the catalogue of steps.
const WRITE_STUBS: &str = "from pathlib import Path; from voxfeed import _catalogue; \
    Path('voxfeed/steps.pyi').write_text(_catalogue.stubs(), 'utf-8')";

pub fn build() -> Result {
    let builds = build_folder()?;
    let (draft, wheels) = (builds.join("wheel-draft"), builds.join("wheels"));
    let python = install_tools(&builds.join("wheel-tools"))?;
    if draft.exists() {
        fs::remove_dir_all(&draft)?;
    }
    run(in_root(python.with_file_name("maturin"))
        .args(["build", "--release", "--locked", "--compression-method", "stored"])
        .args(["--manifest-path", "crates/voxfeed-py/Cargo.toml", "--interpreter"])
        .args([&python, Path::new("--out"), &draft.join("packed")]))?;

    let wheel = |verb: &str, from: &Path, to: &Path| {
        run(in_root(&python).args(["-m", "wheel", verb]).arg(from).arg("--dest").arg(to))
    };
    wheel("unpack", &only_entry(&draft.join("packed"))?, &draft.join("unpacked"))?;
    let files = only_entry(&draft.join("unpacked"))?;
    run(in_root(&python).current_dir(&files).args(["-B", "-c", WRITE_STUBS]))?;
    fs::create_dir_all(&wheels)?;
    wheel("pack", &files, &wheels)?;
    Ok(fs::remove_dir_all(draft)?)
}

/// Gives the Python of a virtual environment in `folder` that has the tools.
fn install_tools(folder: &Path) -> Result<PathBuf> {
    let python = folder.join("bin/python");
    if !python.exists() {
        run(in_root("python3").args(["-m", "venv"]).arg(folder))?;
    }
    let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"];
    run(in_root(&python).args(install).args(TOOLS)).map(|()| python)
}

fn only_entry(folder: &Path) -> Result<PathBuf> {
    let entry = fs::read_dir(folder)?.next();
    Ok(entry.ok_or_else(|| format!("{} is empty", folder.display()))??.path())
}
