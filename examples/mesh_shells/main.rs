//! Turns OBJ meshes into a sparse narrow band, labels it, and checks that against a union-find.
//!
//! Each file is a solid, and the band follows the surface of their union. With `--hollow` the
//! voxels that the surface passes through are dropped, which leaves a shell on either side of it.

mod band;
mod check;
mod distance;
mod solid;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use voxfeed::{Device, analysis::Connectivity};

use crate::{band::Band, solid::Solid};

/// Counts the shells in a narrow band around OBJ meshes
#[derive(Parser)]
struct Arguments {
    #[arg(value_name = "MESH.obj", required = true)]
    meshes: Vec<PathBuf>,
    /// The side of a voxel, in the meshes' units
    #[arg(long, default_value_t = 1.0)]
    voxel_size: f64,
    /// How many voxels the band reaches to either side, up to 64
    #[arg(long, default_value_t = 3.0)]
    band_width: f32,
    /// Drop the voxels within √3/2 of the surface
    #[arg(long)]
    hollow: bool,
    /// 6, 18 or 26
    #[arg(long, default_value_t = 6)]
    connectivity: usize,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: Device,
}

fn main() -> Result<()> {
    let sizes = shell_sizes(&Arguments::parse())?;
    println!("components: {}, as the union-find has them", sizes.len());
    (1..).zip(sizes).for_each(|(id, size)| println!("{id}: {size} voxels"));
    Ok(())
}

fn shell_sizes(arguments: &Arguments) -> Result<Vec<usize>> {
    let &Arguments { voxel_size, band_width, hollow, .. } = arguments;
    ensure!(voxel_size > 0.0 && voxel_size.is_finite(), "the voxel size must be above 0");
    ensure!(
        band_width > 0.0 && band_width <= 64.0,
        "the band width must be above 0 and at most 64"
    );
    let connectivity = Connectivity::with_neighbours(arguments.connectivity, 3)?;
    let solids = arguments.meshes.iter().map(|path| Solid::load(path, voxel_size));
    let solids = solids.collect::<Result<Vec<_>>>()?;

    // No two neighbours on opposite sides of the surface are both further from it than this.
    let gap = if hollow { 3f32.sqrt() / 2.0 } else { -1.0 };
    let mask = Band { gap, width: band_width }.around(&solids, &arguments.device)?;
    let components = mask.label(connectivity)?;

    let coordinates = mask.coordinates()?.to_vec::<i32>()?;
    let expected = check::label(coordinates.as_chunks().0, connectivity);
    ensure!(components.labels().to_vec::<u32>()? == expected, "the union-find disagrees");
    Ok(components.regions()?.concat().iter().map(|region| region.size).collect())
}
