//! CubeCL compiles kernels with an LLVM that the crate tracel-llvm-bundler downloads at build time.
//! Where that download is impossible, Debian's LLVM stands in for it.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::shell::{Result, cargo, root, run};

const BUNDLER: &str = "tracel-llvm-bundler";
/// The bundler downloads nothing if it finds this file.
const INSTALLED: &str = ".tracel-llvm-installed";
/// Tells our stand-in from a real bundle, which `undo` must leave alone.
const STAND_IN: &str = ".voxfeed-stand-in";
const PACKAGES: [&str; 5] = ["llvm-22-dev", "libpolly-22-dev", "libzstd-dev", "zlib1g-dev", "g++"];
/// Debian's build lists Z3 by a path, which is no library name and which CubeCL does not need.
const LLVM_CONFIG: &str = r#"#!/bin/sh
output=$(/usr/lib/llvm-22/bin/llvm-config "$@") || exit
printf '%s\n' "$output" | sed 's#[^ ]*libz3\.so[^ ]*##g'
"#;

pub fn ensure_llvm() -> Result {
    // Elsewhere there is no stand-in to offer, and the build itself downloads the bundle.
    if !cfg!(target_os = "linux") {
        return Ok(());
    }
    let bundle = bundle_folder()?;
    if bundle.join(STAND_IN).exists() {
        install_packages()?;
    }
    if bundle.join(INSTALLED).exists() {
        return Ok(());
    }

    if !download_fails()? {
        return Ok(());
    }

    eprintln!("LLVM could not be downloaded, so Debian's LLVM 22 will stand in for it.");
    install_packages()?;
    let script = bundle.join("bin/llvm-config");
    fs::create_dir_all(bundle.join("bin"))?;
    fs::write(bundle.join(STAND_IN), "Made by voxfeed's `cargo xtask setup`.\n")?;
    fs::write(&script, LLVM_CONFIG)?;
    run(Command::new("chmod").arg("+x").arg(script))?;
    fs::write(bundle.join(INSTALLED), "")?;
    eprintln!(
        "Made {}, which points to it. Every CubeCL project of this user will use that folder;\n\
         `cargo xtask setup --undo` removes it.",
        bundle.display()
    );
    Ok(())
}

/// Starts the real build, whose own attempt is the one sure test of the download. No work is lost.
fn download_fails() -> Result<bool> {
    let mut build = cargo(&["build", "--release", "--workspace"]).stderr(Stdio::piped()).spawn()?;
    let mut has_failed = false;
    for line in BufReader::new(build.stderr.take().ok_or("cargo has no log")?).lines() {
        let line = line?;
        has_failed |= line.contains(&format!("failed to run custom build command for `{BUNDLER}"));
        if !has_failed {
            eprintln!("{line}");
        }
    }
    if build.wait()?.success() || has_failed {
        Ok(has_failed)
    } else {
        Err("the build failed".into())
    }
}

pub fn undo() -> Result {
    let bundle = bundle_folder()?;
    if bundle.join(STAND_IN).exists() {
        fs::remove_dir_all(&bundle)?;
        eprintln!(
            "Removed {}. These packages stay installed: {}.",
            bundle.display(),
            PACKAGES.join(" ")
        );
    } else {
        eprintln!("Nothing to undo: `cargo xtask setup` did not make {}.", bundle.display());
    }
    Ok(())
}

/// Where the locked version of the bundler looks for LLVM on Linux.
fn bundle_folder() -> Result<PathBuf> {
    let lock = fs::read_to_string(root().join("Cargo.lock"))?;
    let mut entry = lock.lines().skip_while(|line| *line != format!("name = \"{BUNDLER}\""));
    let version = entry
        .nth(1)
        .and_then(|line| line.split('"').nth(1))
        .ok_or(format!("{BUNDLER} is not in Cargo.lock"))?;
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let data = data
        .or_else(|| Some(env::home_dir()?.join(".local/share")))
        .ok_or("there is no home folder")?;
    Ok(data.join(format!("tracel/tracel-llvm-{version}")))
}

fn install_packages() -> Result {
    if !Path::new("/usr/bin/apt-get").exists() {
        return Err(format!("the stand-in needs apt-get, to install {}", PACKAGES.join(" ")).into());
    }
    let is_installed = |package: &&str| {
        let query = Command::new("dpkg-query")
            .args(["--show", "--showformat=${db:Status-Status}", package])
            .output();
        query.is_ok_and(|query| query.stdout == b"installed")
    };
    let missing: Vec<&str> =
        PACKAGES.into_iter().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }

    eprintln!("Installing {}", missing.join(" "));
    let is_root = Command::new("id").arg("-u").output()?.stdout.trim_ascii() == b"0";
    let apt_get = || {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", "--quiet"]);
        command
    };
    run(apt_get().arg("update"))?;
    run(apt_get().args(["install", "--no-install-recommends"]).args(missing))
}
