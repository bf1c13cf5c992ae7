//! The edge of what a crop may read: its array's, or that of a region.

use std::array::from_fn;

use voxfeed_io::Placement;
use voxfeed_kernels::sample::{Slab, Validity};

use super::{Crop, Values};
use crate::{Interpolation, Result, image::word_of};

/// More than the rounding of positions, so that a voxel which only touches a region is outside it.
const SLACK: f64 = 1e-6;

/// The voxels of a volume that overlap a region.
#[derive(Debug)]
pub(super) struct Edge {
    /// The first and the last voxel of the box around them.
    bounds: [[i64; 3]; 2],
    /// The region's own faces, if it is turned against the volume.
    slabs: Option<[Slab; 3]>,
}

impl Edge {
    /// The region is a box of a grid, and `alignment` places that grid's voxels among the volume's.
    pub fn of_region(alignment: Placement, (origin, shape): ([i64; 3], [usize; 3])) -> Self {
        let half = shape.map(|length| length as f64 / 2.0);
        let middle: [f64; 3] = from_fn(|axis| origin[axis] as f64 - 0.5 + half[axis]);
        let (centre, axes) = (alignment.position_of(middle), alignment.axes());
        let reach =
            |dim: usize| (0..3).map(|axis| axes[axis][dim].abs() * half[axis]).sum::<f64>() - SLACK;
        let bounds =
            [-1.0, 1.0].map(|side| from_fn(|dim| (centre[dim] + side * reach(dim)).round() as i64));

        let on_grid = Placement::IDENTITY.relative_to(alignment);
        let slab = |axis: usize| {
            let normal = on_grid.axes().map(|step| step[axis]);
            let reach = half[axis] + normal.map(f64::abs).iter().sum::<f64>() / 2.0 - SLACK;
            Slab {
                normal,
                limits: [-reach, reach].map(|way| middle[axis] + way - on_grid.offset[axis]),
            }
        };
        let is_oblique =
            axes.iter().any(|axis| axis.iter().filter(|&&part| part != 0.0).count() > 1);
        Self { bounds, slabs: is_oblique.then(|| from_fn(slab)) }
    }
}

impl Crop {
    /// The first and the last voxel of the array.
    pub(crate) fn array_bounds(&self) -> [[i64; 3]; 2] {
        [[0; 3], from_fn(|dim| self.volume.info().shape[1 + dim] as i64 - 1)]
    }

    /// The first and the last voxel that the crop may read.
    pub(crate) fn bounds(&self) -> [[i64; 3]; 2] {
        let array @ [first, last] = self.array_bounds();
        self.edge.as_ref().map_or(array, |edge| {
            let [low, high] = edge.bounds;
            [from_fn(|dim| low[dim].max(first[dim])), from_fn(|dim| high[dim].min(last[dim]))]
        })
    }

    /// For how many of its own voxels an affine crop could go on before it meets its edge: before
    /// its start along each axis, and then after its end.
    pub(crate) fn room(&self) -> Result<[[f64; 3]; 2]> {
        if let Some(grid) = &self.on_grid {
            return Ok(grid.room);
        }
        let Some((origin, axes)) = self.in_voxels()? else { return Ok([[0.0; 3]; 2]) };
        // Within an edge, blends clamp, so the outermost voxels serve up to their own faces.
        let overhang = if self.edge.is_some() { 0.5 - SLACK } else { 0.0 };
        let ([first, last], mut least) = (self.bounds(), [[f64::INFINITY; 3]; 2]);
        for dim in 0..3 {
            let spans =
                (0..3).map(|axis| axes[axis][dim] * self.shape[axis].saturating_sub(1) as f64);
            let [low, high] = [f64::min, f64::max]
                .map(|pick| origin[dim] + spans.clone().map(|span| pick(span, 0.0)).sum::<f64>());
            let room = [low - first[dim] as f64, last[dim] as f64 - high];
            // The axes that run along this dimension share its room.
            let pace: f64 = axes.iter().map(|axis| axis[dim].abs()).sum();
            for (side, axis) in itertools::iproduct!(0..2, 0..3).filter(|it| axes[it.1][dim] != 0.0)
            {
                let room = room[side ^ usize::from(axes[axis][dim] < 0.0)] + overhang;
                least[side][axis] = least[side][axis].min(room.max(0.0) / pace);
            }
        }
        Ok(least)
    }

    /// What a kernel must check when it reads the box of `voxels`, or if that is unknown anywhere.
    /// Most reads need no check, as bricks beyond the array hold its fill value.
    ///
    /// This is for the first channel, and [`in_channel`](Self::in_channel) gives the others'.
    pub(crate) fn validity(
        &self,
        values: Values,
        voxels: Option<[[i64; 3]; 2]>,
        has_holes: bool,
    ) -> Option<Validity> {
        let (info, bounds) = (self.source(values).info(), self.bounds());
        let (data_type, bits) = (info.data_type, |value: f64| value.to_bits().cast_signed());
        let stored = |voxel: &Vec<u8>| word_of(data_type, voxel);
        let nodata = info.nodata.as_ref().map(stored);
        let (rescaling, tent) = (self.rescaling(values, 0), self.tent(values));
        let scaling = info.scaling.filter(|_| values.are_real() && rescaling.is_none());
        let (beyond, missing, has_marks, pads_with_fill) = match values {
            Values::Stored if self.edge.is_none() => return None,
            Values::Stored => {
                (stored(&info.fill), nodata.unwrap_or(stored(&info.fill)), false, true)
            }
            Values::Label => {
                let id = self.metadata(values).fill_id;
                (id, id, nodata.is_some_and(|nodata| nodata != id), id == stored(&info.fill))
            }
            _ if nodata.is_some() => (bits(f64::NAN), bits(f64::NAN), true, false),
            _ if rescaling.is_some() => {
                let is_missing = data_type.any_not_finite(&info.fill);
                (bits(if is_missing { f64::NAN } else { 0.0 }), bits(f64::NAN), true, false)
            }
            _ => (
                bits(info.value_of(&info.fill)),
                bits(HOLE.into()),
                has_holes || scaling.is_some() || tent.is_some(),
                true,
            ),
        };
        let slabs = self.edge.as_ref().and_then(|edge| edge.slabs);
        let stays_inside = slabs.is_none() && voxels.is_some_and(|voxels| encloses(bounds, voxels));
        if stays_inside && !has_marks {
            return None;
        }
        // Between centres, the outermost voxels must not fade into what lies beyond them.
        let lattice = self.lattice(Interpolation::Linear).ok().flatten();
        let clamps = self.edge.is_some() && lattice.is_none_or(|lattice| lattice.blends());
        let is_plain =
            pads_with_fill && !clamps && slabs.is_none() && bounds == self.array_bounds();
        (has_marks || !is_plain).then_some(Validity {
            bounds,
            slabs,
            clamps,
            nodata,
            scaling: scaling.map(|it| [it.scale, it.offset]),
            rescaling,
            tent,
            beyond,
            missing,
        })
    }

    pub(crate) fn in_channel(
        &self,
        validity: Option<Validity>,
        values: Values,
        channel: usize,
    ) -> Option<Validity> {
        Some(Validity { rescaling: self.rescaling(values, channel), ..validity? })
    }
}

/// The float in a surface's holes. It counts as missing, yet can be told from the volume's own
/// NaNs.
pub(crate) const HOLE: f32 = f32::NEG_INFINITY;

/// Whether the first box holds the second. Each is given by its first and its last voxel.
pub(crate) fn encloses([first, last]: [[i64; 3]; 2], [low, high]: [[i64; 3]; 2]) -> bool {
    (0..3).all(|dim| first[dim] <= low[dim] && high[dim] <= last[dim])
}
