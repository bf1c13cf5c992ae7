//! The `voxfeed` program.

use std::{env, process::ExitCode};

fn main() -> ExitCode {
    voxfeed_cli::main(env::args_os()).into()
}
