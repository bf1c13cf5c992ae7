//! Stretching a box of each sample to one shape.

use voxfeed_kernels::warp::Window;

use super::checks::lengths_of;
use crate::pipeline::custom::*;

/// The origin and the size of a box, both ZYX.
pub type Region = [[usize; 3]; 2];

/// Stretches to `shape` the region that `choose` gives for each sample, or else all of the sample.
/// `choose` is given the grid, which has voxels.
pub fn resize(
    step: &mut Recorder,
    shape: &[usize],
    choose: impl FnOnce(&Recorder, ImageSpec) -> Vec<Option<Region>>,
) -> Result<()> {
    let grid = step.grid()?;
    let (input, output) = (grid.lengths(), lengths_of(shape, grid.rank())?);
    if input.contains(&0) {
        let own = &grid.shape()[2..];
        return Err(Error::Invalid(format!("an array of {own:?} has no voxel to resize")));
    }
    let window = |region: Option<Region>| {
        let [origin, size] = region.unwrap_or([[0; 3], input]);
        Window::new(origin, size, output)
    };
    let windows = choose(step, grid).into_iter().map(window).collect();
    step.warp(Motion::resize(windows, [input, output]))
}
