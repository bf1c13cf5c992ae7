//! Where the levels of an OME-Zarr image lie.

use std::array::from_fn;

use serde_json::Value;

use crate::{Error, Placement, Result, array::axes::StoredAxes};

/// The place of level `number` of `image`, as its metadata states it.
pub(super) fn stated(image: &Value, number: usize, stored: &StoredAxes) -> Result<Placement> {
    let level = &image["datasets"][number];
    if number > 0 && !has(level, "scale") {
        return Err(Error::unsupported(format!(
            "level {number} states no scale; OME-Zarr before 0.4 is not supported"
        )));
    }
    placement([level, image], stored)
}

/// Whether nothing says how level `number` is shifted against level 0.
pub(super) fn lacks_translation(image: &Value, number: usize) -> bool {
    number > 0 && [0, number].iter().all(|&level| !has(&image["datasets"][level], "translation"))
}

/// `level` moved so that it starts at the corner of `finest`. An axis of one voxel was not shrunk, and stays.
pub(super) fn covering(
    level: Placement,
    finest: Placement,
    finest_shape: Option<[usize; 3]>,
) -> Placement {
    let is_flat = |axis: usize| finest_shape.is_some_and(|shape| shape[axis] == 1);
    let shift = |axis: usize| {
        if is_flat(axis) { 0.0 } else { (level.step[axis] - finest.step[axis]) / 2.0 }
    };
    Placement::upright(level.step, from_fn(|axis| level.offset[axis] + shift(axis)))
}

/// Refuses a level whose voxels, which are `step` of level 0's, cannot give it its `shape`.
pub(super) fn check_shape(
    number: usize,
    step: [f64; 3],
    shape: [usize; 3],
    finest: [usize; 3],
) -> Result<()> {
    for axis in 0..3 {
        let expected = finest[axis] as f64 / step[axis].abs();
        // Each halving rounds the shape, and metadata rounds the scale.
        let slack = if step[axis] == 1.0 { 1.0 } else { 2.0 + 0.02 * expected };
        if (shape[axis] as f64 - expected).abs() >= slack {
            return Err(Error::corrupt(format!(
                "the scale of level {number} contradicts its shape along the {} axis: it has {} voxels where \
                 level 0 has {}, but says that they are {} times as long",
                ["z", "y", "x"][axis],
                shape[axis],
                finest[axis],
                step[axis]
            )));
        }
    }
    Ok(())
}

/// The time from one time point to the next, in the unit of the time axis.
pub(super) fn time_step(image: &Value, axis: usize) -> f64 {
    let steps = [&image["datasets"][0], image].into_iter().flat_map(transformations);
    steps.filter_map(|step| step["scale"][axis].as_f64()).product()
}

fn has(level: &Value, kind: &str) -> bool {
    transformations(level).any(|step| step["type"] == kind)
}

fn transformations(owner: &Value) -> impl Iterator<Item = &Value> {
    owner["coordinateTransformations"].as_array().into_iter().flatten()
}

/// Applies the transformations of a level, and then those of its image.
fn placement(owners: [&Value; 2], stored: &StoredAxes) -> Result<Placement> {
    let mut placement = Placement::IDENTITY;
    for step in owners.into_iter().flat_map(transformations) {
        let unsupported =
            || Error::unsupported(format!("the coordinate transformation {step} is not supported"));
        let vector = |kind: &str, missing: f64| {
            let values: Vec<f64> = serde_json::from_value(step[kind].clone()).ok()?;
            let [_, zyx @ ..] = stored.to_czyx(&values, missing);
            (values.len() == stored.rank()).then_some(zyx)
        };
        match step["type"].as_str() {
            Some("identity") => {}
            Some("scale") => {
                let scale = vector("scale", 1.0)
                    .filter(|scale| !scale.contains(&0.0))
                    .ok_or_else(unsupported)?;
                placement.step = from_fn(|axis| placement.step[axis] * scale[axis]);
                placement.offset = from_fn(|axis| placement.offset[axis] * scale[axis]);
            }
            Some("translation") => {
                let shift = vector("translation", 0.0).ok_or_else(unsupported)?;
                placement.offset = from_fn(|axis| placement.offset[axis] + shift[axis]);
            }
            _ => return Err(unsupported()),
        }
    }
    Ok(placement)
}
