//! The `voxfeed` command line. It is a library so that the Python package can bring it too.

mod arguments;
mod commands;
mod job;
mod load;

use std::{
    ffi::OsString,
    io::{self, Write},
};

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    layer::SubscriberExt,
};
use voxfeed_ops::Device;

use crate::commands::{apply, convert, doctor, feed, info, label, mesh, ops, preview, read, stats};

/// Reads, samples, augments and converts images too large for memory
#[derive(Parser)]
#[command(name = "voxfeed", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Where kernels run: auto, cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "auto")]
    device: String,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices, and check a kernel on each
    Doctor,
    /// Show an array's shape, type and storage, or a table of many cases
    Info(info::Arguments),
    /// Measure the values, spacings and shapes of many cases
    #[command(after_help = "Example: voxfeed stats 'images/*.nii.gz' --mask 'labels/*.nii.gz'")]
    Stats(stats::Arguments),
    /// Copy an array or a box of it, or sample an affine frame or a curved surface
    #[command(
        after_help = "Example: voxfeed read scan.zarr -o box.npy --origin 100,200,300 --shape 64,64,64"
    )]
    Read(read::Arguments),
    /// Stream an array into sharded OME-Zarr with a pyramid
    #[command(after_help = "Example: voxfeed convert slices/ scan.zarr")]
    Convert(convert::Arguments),
    /// Run a recipe on one array of any size
    #[command(after_help = "Example: voxfeed apply mild.toml crop.tif -o augmented.tif --seed 7")]
    Apply(apply::Arguments),
    /// Draw slices of an array beside several random draws of a recipe
    #[command(after_help = "Example: voxfeed preview mild.toml scan.zarr -o sheet.png")]
    Preview(preview::Arguments),
    /// List the operations that a recipe may name
    Ops(ops::Arguments),
    /// Number the connected components of the voxels above a threshold
    #[command(
        after_help = "Example: voxfeed label mask.zarr -o ids.zarr --min-size 100 --stats ids.csv"
    )]
    Label(label::Arguments),
    /// Extract an isosurface as a triangle mesh
    #[command(after_help = "Example: voxfeed mesh mask.zarr --iso 127.5 -o surface.ply")]
    Mesh(mesh::Arguments),
    /// Run the loader over random crops, and report its rates
    #[command(
        after_help = "Example: voxfeed feed scan.zarr --shape 128,128,128 --recipe mild.toml"
    )]
    Feed(Box<feed::Arguments>),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell that will source it
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

/// Keeps compiled kernels between runs, and prints voxfeed's warnings on standard error.
pub fn set_up() {
    voxfeed_ops::keep_compiled_kernels();
    let own_messages = Targets::new().with_target("voxfeed", LevelFilter::INFO);
    let to_stderr = tracing_subscriber::fmt::layer()
        .without_time()
        .with_target(false)
        .with_ansi(false)
        .with_writer(io::stderr);
    let subscriber = tracing_subscriber::registry().with(to_stderr).with(own_messages);
    // This fails only if an earlier call has done it.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// Runs the command in `words`, of which the first is the program's name, and gives its exit status.
/// A command that is mistyped, or only asks for help, ends the process.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    set_up();
    match run(&Arguments::parse_from(words)) {
        Ok(()) => 0,
        // Whoever reads our output has seen enough, as in `voxfeed info scan.zarr | head -1`.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            eprintln!("error: {}", voxfeed_io::full_message(&*error));
            1
        }
    }
}

fn run(arguments: &Arguments) -> anyhow::Result<()> {
    // Looking for a GPU loads its driver, so `auto` waits until a command needs a device.
    let is_auto = arguments.device.eq_ignore_ascii_case("auto");
    let named: Option<Device> = (!is_auto).then(|| arguments.device.parse()).transpose()?;
    match &arguments.command {
        Command::Doctor => doctor::run(named),
        Command::Info(arguments) => info::run(arguments),
        Command::Stats(arguments) => stats::run(arguments, named),
        Command::Read(arguments) => read::run(arguments, named),
        Command::Apply(arguments) => apply::run(arguments, named),
        Command::Preview(arguments) => preview::run(arguments, named),
        Command::Ops(arguments) => ops::run(arguments),
        Command::Label(arguments) => label::run(arguments, named),
        Command::Mesh(arguments) => mesh::run(arguments, named),
        Command::Feed(arguments) => feed::run(arguments, named),
        Command::Convert(arguments) => convert::run(arguments, named),
        Command::Completions { shell } => print_completions(*shell),
    }
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // `generate` panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "voxfeed", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
