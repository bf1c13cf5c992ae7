//! The plain API, which allocates its results and reads their counts.

use std::time::Instant;

use anyhow::{Result, ensure};
use glam::Vec3;
use itertools::iproduct;
use rand::RngExt;
use serde_json::json;
use voxfeed_benches::Contest;
use voxfeed_ops::{
    Device, Image, Role, Seed,
    analysis::{Connectivity, Labelling, Mesh, SparseMask, isosurface, label},
    pipeline::{Pipeline, steps::GaussianBlur},
};

pub fn components(contest: &mut Contest) -> Result<()> {
    for side in [128, 512].map(|side| scaled(contest, side)) {
        let (field, level) = blobs(&contest.settings.device, side, 2.0)?;
        let voxels =
            Vec::from_iter(field.to_vec::<f32>()?.into_iter().map(|it| u8::from(it > level)));
        let mask = Image::upload(&contest.settings.device, &field.shape(), &voxels)?;
        let run = || label(&mask, Labelling::new(Connectivity::Faces));
        let found = run()?;
        contest.check(json!({"task": "components"}), &mask, |theirs: Vec<u32>| {
            Ok(found.labels().to_vec::<u32>()? == theirs)
        })?;
        let name = format!("{side}³, {} components", found.counts()[0]);
        contest.compare(
            &name,
            5 * voxels.len(),
            &mut [("voxfeed", &mut || Ok(run().map(drop)?))],
        )?;
    }
    Ok(())
}

pub fn sparse_components(contest: &mut Contest) -> Result<()> {
    let side = scaled(contest, 2048) as i32;
    let voxels = shell(side / 2 - 5, side / 2 - 2);
    let build = || SparseMask::from_coordinates(&contest.settings.device, &voxels);
    build()?;
    let (start, mask) = (Instant::now(), build()?);
    contest.report.note("building from coordinates, ms", 1e3 * start.elapsed().as_secs_f64());

    let (grid, active) = (mask.grid(), voxels.len() as f64);
    contest.report.note("active voxels, millions", active / 1e6);
    contest.report.note("grid, bytes per active voxel", grid.bytes() as f64 / active);
    contest
        .report
        .note("scratch, bytes per active voxel", grid.label_scratch_bytes() as f64 / active);
    for (connectivity, neighbours) in [(Connectivity::Faces, 6), (Connectivity::Corners, 26)] {
        let mut run = || {
            ensure!(mask.label(connectivity)?.counts() == [1], "a shell is one component");
            Ok(())
        };
        let name = format!("shell in {side}³, {neighbours} neighbours");
        contest.compare(&name, grid.bytes() + 4 * voxels.len(), &mut [("voxfeed", &mut run)])?;
    }
    Ok(())
}

pub fn marching_cubes(contest: &mut Contest) -> Result<()> {
    let side = scaled(contest, 512);
    let (field, level) = blobs(&contest.settings.device, side, side as f64 / 32.0)?;
    let run = || isosurface(&field, level.into());
    let mesh = run()?;
    let is_close = |theirs: Vec<f64>| Ok((area(&mesh)? / theirs[0] - 1.0).abs() < 0.01);
    contest.check(json!({"task": "mesh", "level": level}), &field, is_close)?;
    let [vertices, triangles] = [&mesh.vertices.positions, &mesh.triangles].map(|it| it.shape()[2]);
    let name = format!("{side}³, {triangles} triangles");
    let bytes = 4 * side.pow(3) + 24 * vertices + 12 * triangles;
    contest.compare(&name, bytes, &mut [("voxfeed", &mut || Ok(run().map(drop)?))])
}

fn scaled(contest: &Contest, side: usize) -> usize {
    if contest.settings.is_tiny { side / 16 } else { side }
}

/// A cube of blurred noise, and the level that a fifth of it is above.
fn blobs(device: &Device, side: usize, sigma: f64) -> Result<(Image, f32)> {
    let noise: Vec<f32> =
        Seed::new(2).rng().random_iter().take(side.pow(3)).map(|it: f32| it - 0.5).collect();
    let noise = Image::upload(device, &[1, 1, side, side, side], &noise)?;
    let blur = Pipeline::new().then(GaussianBlur::new(sigma)).plan(&[Seed::new(0)])?;
    let field = blur.apply_to(noise, Role::Image)?;
    let mut voxels = field.to_vec::<f32>()?;
    let level = *voxels.select_nth_unstable_by(side.pow(3) * 4 / 5, f32::total_cmp).1;
    Ok((field, level))
}

/// The voxels between two radii.
fn shell(inner: i32, outer: i32) -> Vec<[i32; 3]> {
    let row = |(z, y): (i32, i32)| {
        // How many voxels from x = 0 on are nearer than `radius`.
        let within = |radius: i32| {
            (radius * radius - z * z - y * y - 1).checked_isqrt().map_or(0, |x| x + 1)
        };
        let half = within(inner)..within(outer);
        half.clone().filter(|&x| x > 0).map(|x| -x).chain(half).map(move |x| [z, y, x])
    };
    iproduct!(-outer..outer, -outer..outer).flat_map(row).collect()
}

fn area(mesh: &Mesh) -> Result<f64> {
    let (positions, triangles) =
        (mesh.vertices.positions.to_vec::<f32>()?, mesh.triangles.to_vec::<u32>()?);
    let own = |triangle: &[u32; 3]| {
        let [a, b, c] = triangle.map(|vertex| Vec3::from_slice(&positions[3 * vertex as usize..]));
        f64::from((b - a).cross(c - a).length()) / 2.0
    };
    Ok(triangles.as_chunks().0.iter().map(own).sum())
}
