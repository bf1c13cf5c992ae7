//! `voxfeed mesh`: an isosurface as a triangle mesh.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use voxfeed_io::MeshWriter;
use voxfeed_ops::{Device, analysis::isosurface};

use crate::{arguments::InputWithNodata, job::Job, load::load_for_threshold};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: InputWithNodata,
    /// The surface encloses the voxels above this value
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    iso: f64,
    /// What to write: .ply or .obj, with vertices as XYZ voxel coordinates
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Give the vertices in the world, in IN's unit, and not in voxels
    #[arg(long)]
    world: bool,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    ensure!(arguments.iso.is_finite(), "--iso must be finite, not {}", arguments.iso);
    let volume = arguments.input.open()?;
    let (info, location) = (volume.info(), &volume.info().location);
    ensure!(info.axes.spatial_rank() == 3, "{location}: a mesh needs a 3D array, not a 2D one");
    ensure!(
        info.shape[0] == 1,
        "{location}: it has {} channels; pick one with --channels",
        info.shape[0]
    );
    let place = || {
        info.in_space
            .with_context(|| format!("{location}: --world needs a voxel size, and it has none"))
    };
    let place = arguments.world.then(place).transpose()?;
    Job::run(|job| {
        let writer = MeshWriter::derived(&arguments.output, &volume)?;
        let mut writer = place.into_iter().fold(writer, MeshWriter::in_world);
        let image = load_for_threshold(&volume, device)?;
        job.check(0.4)?;
        let mesh = isosurface(&image, arguments.iso)?;
        job.check(0.6)?;
        mesh.write(&mut writer)?;
        job.check(1.0)?;
        writer.finish()?;
        let [vertices, triangles] =
            [&mesh.vertices.positions, &mesh.triangles].map(|it| it.shape()[2]);
        Ok(writeln!(io::stdout(), "vertices: {vertices}\ntriangles: {triangles}")?)
    })
}
