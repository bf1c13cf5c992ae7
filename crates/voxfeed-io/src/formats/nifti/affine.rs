//! The place that a NIfTI header gives, as nibabel chooses it, and the header that gives a place.

use std::array::from_fn;

use glam::{DMat3, DQuat, DVec3};

use super::header::{Field, Header, SPACE_UNITS};
use crate::{
    ArrayInfo, Placement, World,
    array::{XyzPlace, extra_metadata::StoredPlacement},
    unit_ratio,
};

/// The code of the scanner's own coordinates. ITK prefers an sform that has it.
const SCANNER: f64 = 1.0;
/// A few roundings to `f32`.
const ROUNDING: f64 = 3.0 * f32::EPSILON as f64;

impl Header {
    /// The sform if it has a code, or else the qform. Without either, only the voxel size is known.
    pub(super) fn give_place(&self, info: &mut ArrayInfo) {
        let unit = self.unit(SPACE_UNITS);
        match self.oriented_place() {
            // Many writers leave the unit unset, and all viewers then take millimetres.
            Some(place) => place.give_to(info, World::Patient, unit.or(Some("mm"))),
            None => self.default_place().give_to(info, World::Unoriented, unit),
        }
    }

    fn oriented_place(&self) -> Option<XyzPlace> {
        let has = |code| (1.0..=5.0).contains(&self.number(code));
        (has(Field::SFORM_CODE).then(|| self.sform()))
            .or_else(|| has(Field::QFORM_CODE).then(|| self.qform()))
    }

    fn sform(&self) -> XyzPlace {
        let rows: [f64; 12] = self.numbers(Field::SROW);
        let [x, y, z, origin] = from_fn(|column| from_fn(|row| rows[4 * row + column]).into());
        XyzPlace { axes: [x, y, z], origin }
    }

    fn qform(&self) -> XyzPlace {
        let [b, c, d, x, y, z] = self.numbers(Field::QUATERN);
        // The square root would magnify the rounding in a half turn.
        let a =
            Some(1.0 - (b * b + c * c + d * d)).filter(|&it| it > ROUNDING).map_or(0.0, f64::sqrt);
        let turn = DQuat::from_xyzw(b, c, d, a).normalize();
        let mut sides = self.sides();
        if self.number(Field::PIXDIM) == -1.0 {
            sides.z = -sides.z;
        }
        XyzPlace {
            axes: from_fn(|axis| turn * DVec3::AXES[axis] * sides[axis]),
            origin: DVec3::new(x, y, z),
        }
    }

    /// Analyze's convention: x runs to the left, and the middle of the array is the origin.
    fn default_place(&self) -> XyzPlace {
        let (sides, [rank, lengths @ ..]) = (self.sides(), self.numbers::<4>(Field::DIM));
        let step = DVec3::new(-sides.x, sides.y, if rank < 3.0 { 1.0 } else { sides.z });
        let middle =
            from_fn(|axis| if (axis as f64) < rank { (lengths[axis] - 1.0) / 2.0 } else { 0.0 });
        XyzPlace {
            axes: from_fn(|axis| DVec3::AXES[axis] * step),
            origin: -DVec3::from(middle) * step,
        }
    }

    fn sides(&self) -> DVec3 {
        let [_, sides @ ..] = self.numbers::<4>(Field::PIXDIM);
        sides.map(|side| if side == 0.0 { 1.0 } else { side.abs() }).into()
    }

    /// Sets the voxel size, the sform, and the qform if it can express the place. Gives the code of the unit.
    pub fn set_place(&mut self, place: &StoredPlacement) -> u8 {
        let (xyz @ XyzPlace { axes, origin }, unit) = in_unit_of_nifti(place);
        let sides = axes.map(DVec3::length);
        let [x, y, z] = axes.map(DVec3::normalize);
        let handedness = DMat3::from_cols(x, y, z).determinant().signum();
        self.set(Field::PIXDIM, [handedness].into_iter().chain(sides));
        // Viewers differ in where they put a scan without an orientation, so its results get none either.
        if place.world == World::Unoriented && are_close(xyz, self.default_place()) {
            return unit;
        }
        self.set(Field::SFORM_CODE, [SCANNER]);
        self.set(
            Field::SROW,
            (0..3).flat_map(|row| [axes[0], axes[1], axes[2], origin].map(|it| it[row])),
        );
        let is_sheared = [x.dot(y), y.dot(z), z.dot(x)].iter().any(|cosine| cosine.abs() > 1e-4);
        if !is_sheared {
            let turn = DQuat::from_mat3(&DMat3::from_cols(x, y, z * handedness)).normalize();
            self.set(Field::QFORM_CODE, [SCANNER]);
            // The header leaves out the quaternion's first number, which must not be negative.
            self.set(
                Field::QUATERN,
                [turn.xyz() * turn.w.signum(), origin].into_iter().flat_map(|it| it.to_array()),
            );
        }
        unit
    }

    /// Whether this header still gives `place`. Another tool may have changed it, and kept our extension.
    pub(super) fn gives(&self, place: &StoredPlacement) -> bool {
        are_close(
            in_unit_of_nifti(place).0,
            self.oriented_place().unwrap_or_else(|| self.default_place()),
        )
    }
}

/// The place in a unit that NIfTI has, and the code of that unit, which is 0 if it is unknown.
fn in_unit_of_nifti(place: &StoredPlacement) -> (XyzPlace, u8) {
    let ratio = |name| unit_ratio(place.unit.as_ref()?, name);
    // The largest unit that is no larger than the place's own, or else the smallest.
    let unit = SPACE_UNITS.into_iter().find(|(_, name)| ratio(name) >= Some(1.0));
    let (code, name) = unit.unwrap_or(SPACE_UNITS[2]);
    let scaled = |ratio| XyzPlace::of(Placement::scaled(place.placement(), ratio));
    ratio(name).map_or_else(|| (scaled(1.0), 0), |ratio| (scaled(ratio), code))
}

fn are_close(ours: XyzPlace, theirs: XyzPlace) -> bool {
    let is_close = |a: DVec3, b: DVec3, scale: f64| a.distance(b) <= 1e-5 * scale;
    let reach = ours.origin.length() + ours.axes.iter().map(|axis| axis.length()).sum::<f64>();
    is_close(ours.origin, theirs.origin, reach)
        && ours.axes.iter().zip(theirs.axes).all(|(&a, b)| is_close(a, b, a.length()))
}
