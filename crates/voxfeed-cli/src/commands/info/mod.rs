//! `voxfeed info`: an array's shape, type and storage, or a table of many cases.

mod array;
mod cases;
mod orientation;

use anyhow::Result;

use crate::arguments::Cases;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Cases,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    match arguments.input.one_array()? {
        Some(volume) => array::print(volume.info(), arguments.json),
        None => cases::print(&arguments.input.open()?, arguments.json),
    }
}
