//! A grid of another spacing or orientation than the case's first volume.

use std::array::from_fn;

use voxfeed_io::{Placement, Volume, World, unit_ratio};

use super::{Case, Orientation, levels::Level, orientation::Way, zyx};
use crate::{Error, Result, error::ensure};

/// A length that misses a whole number of voxels by less than this has that number.
const ROUNDING: f64 = 1e-3;
/// The longest axis of any array.
const MAX_LEN: f64 = (1 << 30) as f64;

/// How a case's grid lies on the stored voxels of its first volume.
#[derive(Clone, Copy, Debug)]
pub(super) struct Regrid {
    pub axes: [GridAxis; 3],
    /// Whether an orientation was chosen, which a later spacing then keeps.
    is_oriented: bool,
}

/// One axis of a grid. Its coordinates count stored voxels, from the array's first face.
#[derive(Clone, Copy, Debug)]
pub(super) struct GridAxis {
    /// The stored axis that it runs along.
    pub along: usize,
    /// The first face of its first voxel.
    pub start: f64,
    /// It is negative if the axis runs backwards.
    pub step: f64,
    pub len: usize,
    /// Whether its start and its end are the faces of a region.
    is_cut: [bool; 2],
}

impl GridAxis {
    /// The axis that covers `stored_len` voxels in steps of `size`. Its last voxel is one whose
    /// centre lies among them.
    fn covering(way: Way, stored_len: usize, size: f64) -> Self {
        let stored_len = stored_len as f64;
        // Metadata is rounded, and a scan that has the spacing already must not be blurred.
        let is_whole = (size / size.round() - 1.0).abs() * stored_len < ROUNDING;
        let size = if is_whole { size.round() } else { size };
        let len = (stored_len / size - 0.5 - ROUNDING).ceil();
        // An axis that is shorter than half a step is one voxel around its middle.
        let before = if len < 1.0 { (stored_len - size) / 2.0 } else { 0.0 };
        let (start, step) =
            if way.is_forward { (before, size) } else { (stored_len - before, -size) };
        Self {
            along: way.axis,
            start,
            step,
            len: len.max(stored_len.min(1.0)) as usize,
            is_cut: [false; 2],
        }
    }

    fn way(&self) -> Way {
        Way { axis: self.along, is_forward: self.step > 0.0 }
    }

    /// The faces of `len` voxels from `first` on, in rising order. An end that holds nothing out
    /// counts as infinitely far.
    fn faces(&self, first: i64, len: usize) -> [f64; 2] {
        let end = first + len as i64;
        let faces = [
            if first == 0 && !self.is_cut[0] { f64::NEG_INFINITY } else { first as f64 },
            if end == self.len as i64 && !self.is_cut[1] { f64::INFINITY } else { end as f64 },
        ];
        rising(faces.map(|face| self.start + face * self.step))
    }

    /// The first of the voxels that lie wholly between `faces`, and their number.
    fn between(&self, faces: [f64; 2]) -> (i64, usize) {
        let [low, high] = rising(faces.map(|face| (face - self.start) / self.step));
        let first = (low - ROUNDING).ceil().max(0.0);
        (first as i64, ((high + ROUNDING).floor().min(self.len as f64) - first).max(0.0) as usize)
    }
}

fn rising([one, other]: [f64; 2]) -> [f64; 2] {
    [one.min(other), one.max(other)]
}

impl Regrid {
    fn stored(shape: [usize; 3]) -> Self {
        let axis = |along| GridAxis {
            along,
            start: 0.0,
            step: 1.0,
            len: shape[along],
            is_cut: [false; 2],
        };
        Self { axes: from_fn(axis), is_oriented: false }
    }

    /// Where the grid's voxels lie among the stored ones.
    pub fn frame(&self) -> Placement {
        let (mut axes, mut offset) = ([[0.0; 3]; 3], [0.0; 3]);
        for (vector, GridAxis { along, start, step, .. }) in axes.iter_mut().zip(self.axes) {
            (vector[along], offset[along]) = (step, start + step / 2.0 - 0.5);
        }
        Placement::new(axes, offset)
    }

    pub fn shape(&self) -> [usize; 3] {
        self.axes.map(|axis| axis.len)
    }

    fn axis_along(&self, stored_axis: usize) -> usize {
        self.axes.iter().position(|axis| axis.along == stored_axis).expect("each axis has one")
    }
}

impl Case {
    /// Gives the grid voxels of this ZYX or YX size, in the case's [unit](Self::unit). Unless the
    /// case was [oriented](Self::oriented) before, it also gets the [standard
    /// orientation](Orientation::STANDARD), so that the numbers mean the same for every scan.
    ///
    /// This is part of each read, so a crop is resampled just once, with its augmentation. Where
    /// images shrink, they come from the nearest finer level of a pyramid, and are filtered so that
    /// they do not alias. Labels come from the nearest voxel.
    ///
    /// # Errors
    ///
    /// If `spacing` is not a positive number for each axis, no volume has a voxel size, an axis
    /// would have more than 2^30 voxels, the region holds no whole voxel, or a level cannot be
    /// opened.
    pub fn with_spacing(self, spacing: impl AsRef<[f64]>) -> Result<Self> {
        let case = self.oriented_by_default()?;
        let Some(own) = case.voxel_size() else {
            return Err(Error::Invalid(format!(
                "{}: its metadata lacks a voxel size, so it cannot be given a spacing; in Rust, \
                 `Volume::with_voxel_size` declares one",
                case.grid().location
            )));
        };
        case.with_voxels_of(&own, spacing.as_ref())
    }

    /// Gives the grid voxels that are `spacing` of the first volume's stored ones.
    pub(in crate::datasets) fn with_spacing_in_voxels(self, spacing: &[f64]) -> Result<Self> {
        let case = self.oriented_by_default()?;
        let own = case.regrid().axes.map(|axis| axis.step.abs());
        let first = 3 - case.rank();
        case.with_voxels_of(&own[first..], spacing)
    }

    /// Changes the grid's voxel size from `own` to `spacing`.
    pub(in crate::datasets) fn with_voxels_of(self, own: &[f64], spacing: &[f64]) -> Result<Self> {
        let (new, own) =
            (self.with_z("a spacing", spacing, 1.0)?, self.with_z("a size", own, 1.0)?);
        ensure(new.iter().all(|side| side.is_normal() && *side > 0.0), || {
            format!("the spacing {spacing:?} is not positive")
        })?;
        let (mut regrid, stored) = (self.regrid(), zyx(self.grid()));
        for (at, axis) in regrid.axes.iter_mut().enumerate() {
            let size = axis.step.abs() * new[at] / own[at];
            if !(stored[axis.along] as f64 / size <= MAX_LEN && size <= MAX_LEN) {
                return Err(Error::OverLimit(format!(
                    "{}: the spacing {spacing:?} is too far from its own, as an axis has at most 2^30 voxels",
                    self.grid().location
                )));
            }
            *axis = GridAxis::covering(axis.way(), stored[axis.along], size);
        }
        self.on(regrid)
    }

    /// Flips and swaps the grid's axes to run as nearly as they can in `orientation`. No voxel is
    /// blended for that, so an oblique scan stays oblique.
    ///
    /// # Errors
    ///
    /// If `orientation` has letters, but no volume says how the patient lies.
    pub fn oriented(self, orientation: Orientation) -> Result<Self> {
        let (sides, info) = self.stored_sides();
        let (old, stored) = (self.regrid(), zyx(self.grid()));
        let axes = orientation.ways(sides, info)?.map(|way| {
            let size = old.axes[old.axis_along(way.axis)].step.abs();
            GridAxis::covering(way, stored[way.axis], size)
        });
        self.on(Regrid { axes, is_oriented: true })
    }

    pub(in crate::datasets) fn oriented_by_default(self) -> Result<Self> {
        if self.regrid().is_oriented { Ok(self) } else { self.oriented(Orientation::STANDARD) }
    }

    /// The case whose grid is this one's region, stretched to `shape`.
    pub(in crate::datasets) fn resized(mut self, shape: [usize; 3]) -> Result<Self> {
        let (mut regrid, is_whole) = (self.regrid(), self.shape == self.regrid().shape());
        for (at, axis) in regrid.axes.iter_mut().enumerate() {
            axis.is_cut =
                [self.origin[at] > 0, self.origin[at] as usize + self.shape[at] < axis.len];
            axis.start += self.origin[at] as f64 * axis.step;
            axis.step *= self.shape[at] as f64 / shape[at] as f64;
            axis.len = shape[at];
        }
        for member in &mut self.members {
            // A coarse voxel could reach out of a region.
            let level = is_whole.then(|| Level::covering(member, &regrid)).transpose()?;
            member.level = level.flatten().map(Box::new);
        }
        Ok(Self { origin: [0; 3], shape, regrid: Some(Box::new(regrid)), ..self })
    }

    /// Moves the case and its region onto another grid.
    fn on(mut self, mut regrid: Regrid) -> Result<Self> {
        Level::trim(&self.members[0], &mut regrid)?;
        let mut overhang = [0.0f64; 3];
        for member in &mut self.members {
            member.level = Level::covering(member, &regrid)?.map(Box::new);
            let sides = member.level.iter().flat_map(|level| level.stored_sides());
            overhang.iter_mut().zip(sides).for_each(|(most, side)| *most = most.max(side - 1.0));
        }
        let faces = self.region_faces();
        for (at, axis) in regrid.axes.iter().enumerate() {
            // No voxel of a coarse level may reach out of the region.
            let ([low, high], overhang) = (faces[axis.along], overhang[axis.along]);
            (self.origin[at], self.shape[at]) = axis.between([low + overhang, high - overhang]);
            ensure(
                self.shape[at] > 0 && low + overhang < high - overhang || axis.len == 0,
                || {
                    format!(
                        "{}: its region is thinner than a voxel of that spacing",
                        self.grid().location
                    )
                },
            )?;
        }
        self.regrid = Some(Box::new(regrid));
        self.check_slices_stay().map(|()| self)
    }

    /// A 2D volume holds for all slices of a stack, which must therefore remain its slices.
    pub(super) fn check_slices_stay(&self) -> Result<()> {
        let flat = self.volumes().map(Volume::info).find(|info| info.axes.spatial_rank() == 2);
        let Some(flat) = flat.filter(|_| self.regrid().axes[0].along != 0) else { return Ok(()) };
        Err(Error::Invalid(format!(
            "{}: it is 2D, so the slices of {} cannot be turned; keep the stored orientation",
            flat.location,
            self.grid().location
        )))
    }

    /// This case on the stored voxels of its first volume.
    pub(crate) fn as_stored(&self) -> Self {
        let ((origin, shape), mut case) = (self.stored_region(), self.clone());
        case.members.iter_mut().for_each(|member| member.level = None);
        Self { origin, shape, regrid: None, ..case }
    }

    /// The region's faces along each stored axis.
    fn region_faces(&self) -> [[f64; 2]; 3] {
        let regrid = self.regrid();
        from_fn(|along| {
            let at = regrid.axis_along(along);
            regrid.axes[at].faces(self.origin[at], self.shape[at])
        })
    }

    /// The origin and the shape of the first volume's voxels that lie in the region.
    pub(super) fn stored_region(&self) -> ([i64; 3], [usize; 3]) {
        let (axes, faces) = (Regrid::stored(zyx(self.grid())).axes, self.region_faces());
        let spans: [_; 3] = from_fn(|at| axes[at].between(faces[at]));
        (spans.map(|span| span.0), spans.map(|span| span.1))
    }

    pub(super) fn regrid(&self) -> Regrid {
        self.regrid.as_deref().copied().unwrap_or_else(|| Regrid::stored(zyx(self.grid())))
    }

    /// The ZYX or YX size of the grid's voxels in the case's [unit](Self::unit), if a volume has a
    /// voxel size.
    pub fn voxel_size(&self) -> Option<Vec<f64>> {
        let (info, axes) = (self.stored_sides().1, 3 - self.rank()..3);
        let is_known = info.in_space.is_some() && !info.unknown_sides[axes.clone()].contains(&true);
        let own = info.unit.as_deref().zip(self.unit());
        let ratio = own.and_then(|(own, unit)| unit_ratio(own, unit)).unwrap_or(1.0);
        let length = |side: &[f64; 3]| side.iter().map(|part| part * part).sum::<f64>().sqrt();
        is_known.then(|| self.voxel_sides()[axes].iter().map(|it| length(it) * ratio).collect())
    }

    /// The unit of the case's voxel size. It is `"mm"` for a patient's scan, and else the file's
    /// own.
    pub fn unit(&self) -> Option<&str> {
        let info = self.stored_sides().1;
        match info.world {
            World::Patient | World::Unoriented => Some("mm"),
            _ => info.unit.as_deref(),
        }
    }
}
