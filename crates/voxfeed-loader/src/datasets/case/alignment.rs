//! How the volumes of a case lie on its grid.

use std::array::from_fn;

use voxfeed_io::{ArrayInfo, Placement, World, unit_ratio};

use super::worlds;
use crate::{Error, Fingerprint, Result, error::ensure};

/// Metadata is rounded. Positions that miss whole voxels by less than this, in voxels, lie on them.
const ROUNDING: f64 = 1e-4;
/// A scan's affine is often kept in `f32` or in six digits, a metre from the scanner's origin.
const SCAN_ROUNDING: f64 = 1e-2;

/// Where the voxels of a grid lie among those of another volume.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alignment {
    pub placement: Placement,
    /// What stands for the placement in a loader's state, whose format knows neither turns nor
    /// other units.
    in_state: Placement,
}

impl Alignment {
    pub fn given(placement: Placement) -> Self {
        Self { placement, in_state: placement }
    }

    /// Lines `other` up through the world where both have a place in it, and else as levels of one
    /// pyramid.
    pub fn between(grid: &ArrayInfo, other: &ArrayInfo) -> Result<Self> {
        let pair = Pair::new(grid, other);
        let as_levels = pair.relative([grid.in_level_0, other.in_level_0]);
        let in_world = worlds::shared(grid, other)?
            .map(|places| pair.in_world(places, as_levels))
            .filter(|&it| !pair.is_misled_by_print(it) && !pair.is_misled_by_placeholder(it));
        let placement = pair.stretched(in_world.unwrap_or(as_levels));

        // Where the world says nothing of an axis, only the shapes can show that it fits.
        let is_by_shape = |axis: usize| {
            in_world.is_none() || grid.unknown_sides[axis] != other.unknown_sides[axis]
        };
        let fits = (0..3).all(|axis| !is_by_shape(axis) || pair.covers(placement, axis));
        if !fits || in_world.is_some() && !overlap(placement, pair.ours, pair.theirs) {
            let [ours, theirs] = [grid, other].map(|info| info.axes.select(info.shape));
            return Err(Error::Invalid(format!(
                "{} of {theirs:?} does not line up with {} of {ours:?}; \
                 if its voxels have another size, its metadata must say so, or in Rust `Case::scaled`",
                other.location, grid.location
            )));
        }
        ensure(!in_world.is_some_and(|it| pair.is_implausible(it)), || {
            format!(
                "{} has the shape of {}, but its metadata puts it in quite another place; compare the \
                 two with `voxfeed info`, or in Rust line them up by index with `Case::scaled`",
                other.location, grid.location
            )
        })?;
        let rounding = if grid.world == World::Patient { SCAN_ROUNDING } else { ROUNDING };
        Ok(Self {
            placement: snapped(placement, pair.ours, rounding),
            in_state: pair.in_state(in_world.is_some()),
        })
    }

    pub fn is_identity(&self) -> bool {
        // A state's fingerprint tells 0 from −0.
        let is_plain = |offset: f64| offset.is_sign_positive();
        [self.placement, self.in_state] == [Placement::IDENTITY; 2]
            && self.in_state.offset.into_iter().all(is_plain)
    }

    pub fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.floats(self.in_state.offset).floats(self.in_state.step);
    }
}

/// A grid and another volume, with their ZYX lengths.
struct Pair<'a> {
    grid: &'a ArrayInfo,
    other: &'a ArrayInfo,
    ours: [f64; 3],
    theirs: [f64; 3],
}

impl<'a> Pair<'a> {
    fn new(grid: &'a ArrayInfo, other: &'a ArrayInfo) -> Self {
        let (mut ours, theirs) = (lengths(grid), lengths(other));
        if other.axes.spatial_rank() == 2 {
            ours[0] = 1.0;
        }
        Self { grid, other, ours, theirs }
    }

    /// The grid's voxels among the other's, given the places of both.
    fn relative(&self, [from, to]: [Placement; 2]) -> Placement {
        match self.other.axes.spatial_rank() {
            // A patient's slice need not lie in the plane of the world's x and y.
            2 if self.grid.world == World::Patient => from.relative_to(to).flattened(),
            2 => from.in_plane().relative_to(to.in_plane()),
            _ => from.relative_to(to),
        }
    }

    /// The grid's voxels among the other's, given their places in the world. A side that neither
    /// knows counts in voxels of level 0, and one that only one knows is not used.
    fn in_world(&self, [from, to]: [Placement; 2], as_levels: Placement) -> Placement {
        let unknown = |axis: usize| [self.grid, self.other].map(|info| info.unknown_sides[axis]);
        let in_voxels = |place: Placement, info: &ArrayInfo| {
            let step = info.in_level_0.step;
            let counted = Placement::upright(
                step,
                from_fn(|axis| place.offset[axis] / place.step[axis] * step[axis]),
            );
            on_axes(place, counted, |axis| unknown(axis) == [true; 2])
        };
        let placement = self.relative([in_voxels(from, self.grid), in_voxels(to, self.other)]);
        on_axes(placement, as_levels, |axis| unknown(axis)[0] != unknown(axis)[1])
    }

    /// Whether both volumes are equally long along `axis`. Levels round their shapes, by less than
    /// a voxel of the coarser one.
    fn covers(&self, placement: Placement, axis: usize) -> bool {
        (self.ours[axis] * placement.step[axis] - self.theirs[axis]).abs()
            < placement.step[axis].max(1.0)
    }

    /// Whether `placement` is not to be trusted. Inches and centimetres come from a resolution for
    /// printing, which each program sets as it likes.
    fn is_misled_by_print(&self, placement: Placement) -> bool {
        let is_printed = |info: &ArrayInfo| {
            let is =
                |unit| info.unit.as_ref().is_some_and(|own| unit_ratio(own, unit) == Some(1.0));
            is("inch") || is("cm")
        };
        let disagrees = |axis: usize| {
            (placement.step[axis].abs() - 1.0).abs() > 1e-9 && !self.covers(placement, axis)
        };
        (is_printed(self.grid) || is_printed(self.other)) && (0..3).any(disagrees)
    }

    /// Whether `placement` is not to be trusted, because one of two volumes of the same shape was
    /// saved without its place.
    fn is_misled_by_placeholder(&self, placement: Placement) -> bool {
        let is_shift = placement.axes() == Placement::IDENTITY.axes();
        let is_unset =
            worlds::is_placeholder(self.other) || worlds::is_placeholder(self.grid) && !is_shift;
        let is_same_size =
            placement.step.iter().all(|step| (step.abs() - 1.0).abs() < SCAN_ROUNDING);
        let apart = off_centre(placement, self.ours, self.theirs);
        // A flip of the same box is real.
        let is_same_box = is_same_size && apart.iter().all(|&by| by < 0.5);
        self.ours == self.theirs && is_unset && !is_same_box
    }

    /// Whether `placement` must be a mistake, such as a wrong unit or LPS taken for RAS: the volumes
    /// have one shape, yet their voxels differ a hundredfold, or two scans lie mostly apart.
    fn is_implausible(&self, placement: Placement) -> bool {
        let is_far_in_size =
            placement.step[1..].iter().all(|step| !(0.01..100.0).contains(&step.abs()));
        let apart = off_centre(placement, self.ours, self.theirs);
        let shared = |axis: usize| (1.0 - apart[axis] / self.theirs[axis]).max(0.0);
        let is_apart = (0..3).map(shared).product::<f64>() < 0.5;
        self.ours == self.theirs
            && (is_far_in_size || self.grid.world == World::Patient && is_apart)
    }

    /// OME-Zarr's labels have length 1 along an axis on which they do not change. That voxel then
    /// spans the grid.
    fn stretched(&self, placement: Placement) -> Placement {
        let level = self.grid.in_level_0;
        let is_constant = |axis: usize| {
            let start = placement.offset[axis]
                - level.offset[axis] / level.step[axis] * placement.step[axis];
            self.theirs[axis] == 1.0 && self.ours[axis] > 1.0 && start.abs() < 0.5
        };
        let (is_ome_label, step) = (
            self.other.is_labels && self.other.format.starts_with("OME-Zarr"),
            self.ours.map(f64::recip),
        );
        let spanning = Placement::upright(step, step.map(|step| (step - 1.0) / 2.0));
        on_axes(placement, spanning, |axis| is_ome_label && is_constant(axis))
    }

    /// What stands for the pair in a loader's state.
    fn in_state(&self, shares_a_world: bool) -> Placement {
        let stated = [self.grid, self.other].map(|info| match info.stated.as_deref() {
            Some(stated) => (stated.in_level_0, Some(stated.in_space)),
            None => (info.in_level_0, info.in_space),
        });
        let as_levels = self.relative(stated.map(|(in_level_0, _)| in_level_0));
        let is_one_unit = self.grid.geotransform.is_some() || self.grid.unit == self.other.unit;
        match stated.map(|(_, in_space)| in_space.filter(Placement::is_upright)) {
            [Some(from), Some(to)] if shares_a_world && is_one_unit => {
                self.in_world([from, to], as_levels)
            }
            _ => as_levels,
        }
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

/// How far the centre of a box of the lengths `ours`, which `placement` places, lies from that of `theirs`.
fn off_centre(placement: Placement, ours: [f64; 3], theirs: [f64; 3]) -> [f64; 3] {
    let centre = placement.position_of(ours.map(|length| (length - 1.0) / 2.0));
    from_fn(|axis| (centre[axis] - (theirs[axis] - 1.0) / 2.0).abs())
}

/// Whether a box of the lengths `ours`, which `placement` places, reaches into one of `theirs`.
pub(in crate::datasets) fn overlap(placement: Placement, ours: [f64; 3], theirs: [f64; 3]) -> bool {
    let (apart, axes) = (off_centre(placement, ours, theirs), placement.axes());
    (0..3).all(|dim| {
        let span: f64 = (0..3).map(|axis| axes[axis][dim].abs() * ours[axis]).sum();
        apart[dim] < (span + theirs[dim]) / 2.0
    })
}

/// Rounds a placement that all but lies on whole voxels. Volumes on one grid are then copied, and
/// not blended by a hair.
fn snapped(placement: Placement, lengths: [f64; 3], rounding: f64) -> Placement {
    let snap = |value: f64, voxels: f64| {
        if (value - value.round()).abs() * voxels < rounding { value.round() } else { value }
    };
    let axes =
        from_fn(|axis| placement.axes()[axis].map(|part| snap(part, lengths[axis].max(1.0))));
    Placement::new(axes, placement.offset.map(|at| snap(at, 1.0)))
}

fn lengths(info: &ArrayInfo) -> [f64; 3] {
    from_fn(|axis| info.shape[1 + axis] as f64)
}
