//! `cargo xtask`: set-up, demo, gallery, tests, packages and the wheel, each in one command.

mod package;
mod setup;
mod shell;
mod wheel;

use std::{env, process::ExitCode};

use shell::{Result, cargo, root, run};

const USAGE: &str = "usage: cargo xtask <command>

  demo            train the fiber tracer on a synthetic scroll
  gallery         time each transform on that scroll, and write docs/gallery.md
  test [FILTER]   run every test and doctest
  package         package the crates, and use them from outside the checkout
  wheel           build the Python package, into wheels/ in the build folder
  setup [--undo]  make sure that CubeCL finds an LLVM (the others do this too)";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => setup::ensure_llvm().and_then(|()| demo()),
        ["gallery"] => setup::ensure_llvm().and_then(|()| gallery()),
        ["test", ref filters @ ..] => setup::ensure_llvm().and_then(|()| test(filters)),
        ["package"] => setup::ensure_llvm().and_then(|()| package::check()),
        ["wheel"] => setup::ensure_llvm().and_then(|()| wheel::build()),
        ["setup"] => setup::ensure_llvm(),
        ["setup", "--undo"] => setup::undo(),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(USAGE.into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn trainer(arguments: &[&str]) -> Result {
    // Naming a package would change the set of features, and build Burn a second time.
    run(cargo(&["run", "--release", "--bin", "fiber_trainer", "--"]).args(arguments))
}

fn gallery() -> Result {
    trainer(&["phantom", "--output", "runs/gallery"])?;
    run(cargo(&["bench", "--workspace", "--bench", "catalogue"])
        .env("VOXFEED_BENCH_VOLUME", root().join("runs/gallery/scroll.zarr"))
        .env("VOXFEED_GALLERY", root().join("docs")))
}

fn demo() -> Result {
    trainer(&["phantom", "--output", "runs/demo"])?;
    let inputs = ["--volume", "runs/demo/scroll.zarr", "--fibers", "runs/demo/fibers.nml"];
    trainer(&[&["train", "--steps", "1000", "--output", "runs/demo"], &inputs[..]].concat())
}

fn test(filters: &[&str]) -> Result {
    let command = || cargo(&["test", "--release", "--workspace"]);
    run(command().arg("--").args(filters))?;
    if env::var_os("VOXFEED_REAL_DATA").is_none() {
        return Ok(());
    }
    // Benchmarks do not take these flags. Only .ci/run installs the real servers and MPI.
    let skipped = ["--skip", "real_servers", "--skip", "several_ranks"];
    run(command().args(["--test", "*", "--", "--ignored"]).args(skipped).args(filters))
}
