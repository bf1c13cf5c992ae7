//! The levels of pyramids that serve a coarse grid.

use std::array::from_fn;

use voxfeed_io::{Placement, Volume};

use super::{Member, regrid::Regrid, zyx};
use crate::Result;

/// Overviews of odd lengths have voxels that are a little off a whole factor.
const TOLERANCE: f64 = 1.01;

/// A level of a member's pyramid, which is read in its place.
#[derive(Clone, Debug)]
pub(super) struct Level {
    pub volume: Volume,
    /// Where the stored voxels of the case's first volume lie among the level's.
    pub alignment: Placement,
}

impl Level {
    /// The coarsest level that is no coarser than the grid, and leaves none of the member's voxels
    /// on it out.
    pub fn covering(member: &Member, regrid: &Regrid) -> Result<Option<Self>> {
        let own = Self { volume: member.volume.clone(), alignment: member.alignment().placement };
        let covers = |level: &Self| {
            let pairs = level.covered_ends(regrid).into_iter().zip(own.covered_ends(regrid));
            pairs.flat_map(|(ends, own)| ends.into_iter().zip(own)).all(|(end, own)| end || !own)
        };
        Ok(Self::all_within(member, regrid)?.into_iter().rfind(covers))
    }

    /// Drops a last voxel of the grid that only the best level lacks, as that has rounded its
    /// length down. Reading a finer level for it would cost many times as much.
    pub fn trim(first: &Member, regrid: &mut Regrid) -> Result<()> {
        let Some(best) = Self::all_within(first, regrid)?.pop() else { return Ok(()) };
        let covered = best.covered_ends(regrid);
        for (axis, [has_first, has_last]) in regrid.axes.iter_mut().zip(covered) {
            if has_first != has_last && axis.len > 1 {
                axis.len -= 1;
                axis.start += if has_first { 0.0 } else { axis.step };
            }
        }
        Ok(())
    }

    /// The levels that are coarser than the member and no coarser than the grid, finest first.
    fn all_within(member: &Member, regrid: &Regrid) -> Result<Vec<Self>> {
        let (info, alignment) = (member.volume.info(), member.alignment().placement);
        let axes = alignment.of_frame(regrid.frame()).axes();
        let steps: [f64; 3] =
            from_fn(|dim| axes.iter().map(|axis| axis[dim].powi(2)).sum::<f64>().sqrt().max(1.0));
        // Another program may have averaged the ids of a file that does not say that it holds any.
        let may_invent_ids = member.role.holds_ids() && !info.is_labels;
        let mut levels = Vec::new();
        if may_invent_ids || steps.iter().all(|&step| step < TOLERANCE) {
            return Ok(levels);
        }
        for number in 1..info.levels {
            let volume = member.volume.level(number)?;
            let in_level = info.in_level_0.relative_to(volume.info().in_level_0);
            let sizes = in_level.step.map(f64::recip);
            let would_alias = !member.role.holds_ids() && !volume.holds_means();
            if would_alias || (0..3).any(|dim| sizes[dim] > steps[dim] * TOLERANCE) {
                break;
            }
            if sizes.iter().any(|&size| size > TOLERANCE) {
                levels.push(Self { volume, alignment: in_level.of_frame(alignment) });
            }
        }
        Ok(levels)
    }

    /// For each axis of the grid, whether the level has the centres of the first and the last voxel.
    fn covered_ends(&self, regrid: &Regrid) -> [[bool; 2]; 3] {
        let (placement, info) = (self.alignment.of_frame(regrid.frame()), self.volume.info());
        let (lasts, shape) = (regrid.shape().map(|len| len as f64 - 1.0), zyx(info));
        from_fn(|axis| {
            [0.0, lasts[axis]].map(|end| {
                let at = from_fn(|other| if other == axis { end } else { lasts[other] / 2.0 });
                let at = placement.position_of(at);
                (3 - info.axes.spatial_rank()..3)
                    .all(|dim| (0.0..shape[dim] as f64).contains(&(at[dim] + 0.5)))
            })
        })
    }

    /// How many stored voxels one of the level's spans, along each stored axis.
    pub fn stored_sides(&self) -> [f64; 3] {
        let axes = Placement::IDENTITY.relative_to(self.alignment).axes();
        from_fn(|dim| axes.iter().map(|axis| axis[dim].abs()).sum())
    }
}
