//! The layers of `voxfeed::nn` beside PyTorch's: one by one, and in whole models.

mod bench;
mod layers;
mod models;
mod noise;
mod unet;
mod update;

use anyhow::{Result, ensure};
use voxfeed_benches::{Report, Settings};

use crate::bench::Bench;

type Group = fn(&mut Bench) -> Result<()>;

fn main() -> Result<()> {
    let settings = Settings::read()?;
    // The models come first, so that their first passes find none of the layers' kernels compiled.
    let groups: [(_, _, Group); 4] = [
        ("training-top", settings.selects("top") || settings.names("burn"), models::top),
        ("training-unet", settings.selects("unet"), models::unet),
        ("training-layers", layers::any_selected(&settings), layers::measure),
        ("training-update", settings.selects("update"), update::measure),
    ];
    if !groups.iter().any(|&(_, is_selected, _)| is_selected) {
        return Ok(());
    }
    let mut bench = Bench::new(&settings)?;
    for (name, is_selected, measure) in groups {
        if is_selected {
            bench.report = Report::new(name, &settings);
            measure(&mut bench)?;
            bench.save()?;
        }
    }
    ensure!(bench.disagreements.is_empty(), "PyTorch disagrees on {:?}", bench.disagreements);
    Ok(())
}
