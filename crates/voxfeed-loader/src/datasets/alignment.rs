//! How the volumes of a case lie on its grid.

use std::array::from_fn;

use voxfeed_io::{ArrayInfo, Placement, unit_ratio};

use crate::{Error, Fingerprint, Result, error::ensure};

/// Metadata is rounded. Positions that miss whole voxels by less than this, in voxels, lie on them.
const ROUNDING: f64 = 1e-4;

/// Where the voxels of a grid lie among those of another volume.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alignment {
    pub placement: Placement,
    /// What stands for it in a loader's state, whose format knows neither turns nor other units.
    in_state: Placement,
}

impl Alignment {
    pub fn given(placement: Placement) -> Self {
        Self { placement, in_state: placement }
    }

    /// Lines `other` up through the world where both have a place in it, and else as levels of one pyramid.
    pub fn between(grid: &ArrayInfo, other: &ArrayInfo) -> Result<Self> {
        if let (Some(ours), Some(theirs)) = (&grid.crs, &other.crs) {
            ensure(ours == theirs, || {
                format!(
                    "{} is in {theirs}, but {} is in {ours}; reproject one of them",
                    other.location, grid.location
                )
            })?;
        }
        let relative = |(from, to): (Placement, Placement)| match other.axes.spatial_rank() {
            2 => from.in_plane().relative_to(to.in_plane()),
            _ => from.relative_to(to),
        };
        let (mut ours, theirs) = (lengths(grid), lengths(other));
        if other.axes.spatial_rank() == 2 {
            ours[0] = 1.0;
        }
        // Levels round their shapes, by less than a voxel of the coarser one.
        let is_level = |placement: Placement| {
            (0..3).all(|axis| {
                (ours[axis] * placement.step[axis] - theirs[axis]).abs()
                    < placement.step[axis].max(1.0)
            })
        };
        // Inches come from a resolution for printing, which each program sets as it likes.
        let is_printed = [grid, other].iter().any(|info| info.unit.as_deref() == Some("inch"));
        let in_world =
            in_one_unit(grid, other).filter(|&places| !is_printed || is_level(relative(places)));
        let as_levels = relative((grid.in_level_0, other.in_level_0));
        let is_unknown = |axis: usize| grid.unknown_sides[axis] || other.unknown_sides[axis];
        let mut placement =
            in_world.map_or(as_levels, |places| on_axes(relative(places), as_levels, is_unknown));
        if other.is_labels {
            // OME-Zarr's labels have length 1 along an axis on which they do not change.
            let is_constant = |axis: usize| {
                theirs[axis] == 1.0 && ours[axis] > 1.0 && placement.offset[axis].abs() < 0.5
            };
            let step = ours.map(f64::recip);
            placement = on_axes(
                placement,
                Placement::upright(step, step.map(|step| (step - 1.0) / 2.0)),
                is_constant,
            );
        }
        if !in_world.map_or(is_level(placement), |_| overlap(placement, ours, theirs)) {
            let [ours, theirs] = [grid, other].map(|info| info.axes.select(info.shape));
            return Err(Error::Invalid(format!(
                "{} of {theirs:?} does not line up with {} of {ours:?}; \
                 if its voxels have another size, its metadata must say so, or in Rust `Case::scaled`",
                other.location, grid.location
            )));
        }
        let is_upright =
            |&(from, to): &(Placement, Placement)| from.is_upright() && to.is_upright();
        let is_one_unit = grid.geotransform.is_some() || grid.unit == other.unit;
        let stated = [grid, other].map(|info| match info.as_stated.as_deref() {
            Some(&[in_level_0, in_space]) => (in_level_0, Some(in_space)),
            None => (info.in_level_0, info.in_space),
        });
        let as_levels = relative((stated[0].0, stated[1].0));
        let in_state = stated[0]
            .1
            .zip(stated[1].1)
            .filter(|it| in_world.is_some() && is_one_unit && is_upright(it));
        Ok(Self {
            placement: snapped(placement, ours),
            in_state: in_state
                .map_or(as_levels, |places| on_axes(relative(places), as_levels, is_unknown)),
        })
    }

    pub fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.floats(self.in_state.offset).floats(self.in_state.step);
    }
}

/// `placement`, but `other` along the axes that are `chosen`. A turned one stays as it is.
fn on_axes(placement: Placement, other: Placement, chosen: impl Fn(usize) -> bool) -> Placement {
    let own = |axis| if chosen(axis) { other } else { placement };
    match placement.is_upright() {
        true => Placement::upright(
            from_fn(|axis| own(axis).step[axis]),
            from_fn(|axis| own(axis).offset[axis]),
        ),
        false => placement,
    }
}

/// Both places in one unit, if they share a world. A map shares one only with another map.
fn in_one_unit(grid: &ArrayInfo, other: &ArrayInfo) -> Option<(Placement, Placement)> {
    let ratio =
        grid.unit.as_ref().zip(other.unit.as_ref()).and_then(|(from, to)| unit_ratio(from, to));
    let ratio = match (grid.geotransform, other.geotransform) {
        (Some(_), Some(_)) => ratio.unwrap_or(1.0),
        // Unitless scales are often mere defaults, and so are not trusted across files.
        (None, None) => ratio?,
        _ => return None,
    };
    Some((grid.in_space?.scaled(ratio), other.in_space?))
}

/// Whether a box of the lengths `ours`, which `placement` places, reaches into one of `theirs`.
pub(super) fn overlap(placement: Placement, ours: [f64; 3], theirs: [f64; 3]) -> bool {
    let (centre, axes) =
        (placement.position_of(ours.map(|length| (length - 1.0) / 2.0)), placement.axes());
    (0..3).all(|dim| {
        let span: f64 = (0..3).map(|axis| axes[axis][dim].abs() * ours[axis]).sum();
        (centre[dim] - (theirs[dim] - 1.0) / 2.0).abs() < (span + theirs[dim]) / 2.0
    })
}

/// Volumes on one grid are then copied, and not blended by a hair.
fn snapped(placement: Placement, lengths: [f64; 3]) -> Placement {
    let snap = |value: f64, voxels: f64| {
        if (value - value.round()).abs() * voxels < ROUNDING { value.round() } else { value }
    };
    let axes =
        from_fn(|axis| placement.axes()[axis].map(|part| snap(part, lengths[axis].max(1.0))));
    Placement::new(axes, placement.offset.map(|at| snap(at, 1.0)))
}

fn lengths(info: &ArrayInfo) -> [f64; 3] {
    from_fn(|axis| info.shape[1 + axis] as f64)
}
