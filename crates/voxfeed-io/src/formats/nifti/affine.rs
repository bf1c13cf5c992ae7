//! The place that a NIfTI header gives, as nibabel chooses it, and the header that gives a place.

use std::array::from_fn;

use glam::{DMat3, DQuat, DVec3};

use super::header::{Field, Header, SPACE_UNITS};
use crate::{
    ArrayInfo, World,
    array::{NiftiForms, XyzPlace, extra_metadata::StoredPlacement},
    unit_ratio,
};

/// The code of the scanner's own coordinates. ITK prefers an sform that has it.
const SCANNER: u8 = 1;
/// The first of the codes that name an atlas, such as MNI's.
const TALAIRACH: u8 = 3;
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
        info.nifti_forms = self.forms();
    }

    /// The code of the sform or the qform, if that form is set.
    fn code(&self, field: Field) -> Option<u8> {
        Some(self.number(field)).filter(|code| (1.0..=5.0).contains(code)).map(|code| code as u8)
    }

    fn oriented_place(&self) -> Option<XyzPlace> {
        let sform = self.code(Field::SFORM_CODE).map(|_| self.sform());
        sform.or_else(|| self.code(Field::QFORM_CODE).map(|_| self.qform()))
    }

    /// `None` if two equal forms in the scanner's coordinates say as much.
    fn forms(&self) -> Option<Box<NiftiForms>> {
        let (sform_code, sform) = (self.code(Field::SFORM_CODE)?, self.sform());
        let qform = self.code(Field::QFORM_CODE).map(|code| (code, self.qform()));
        let qform = qform.filter(|(_, qform)| {
            qform.placement().determinant().is_normal() && qform.origin.is_finite()
        });
        let (qform_code, qform) = qform.unwrap_or((sform_code, sform));
        (sform_code >= TALAIRACH || !are_close(sform, qform))
            .then(|| Box::new(NiftiForms { sform_code, qform_code, qform: qform.placement() }))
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

    /// Sets the voxel size, the sform and the qform. Gives the code of the unit.
    pub fn set_place(&mut self, place: &StoredPlacement) -> u8 {
        let (sform @ XyzPlace { axes: [x, y, z], origin }, unit) = in_unit_of_nifti(place);
        let forms = place.nifti_forms.as_deref();
        self.set_qform(forms.map_or(sform, |forms| XyzPlace::of(forms.qform)));
        // Viewers differ in where they put a scan without an orientation, so its results get none either.
        if place.world != World::Unoriented || !are_close(sform, self.default_place()) {
            self.set(Field::SROW, (0..3).flat_map(|row| [x, y, z, origin].map(|it| it[row])));
            self.set(Field::SFORM_CODE, [forms.map_or(SCANNER, |forms| forms.sform_code).into()]);
            self.set(Field::QFORM_CODE, [forms.map_or(SCANNER, |forms| forms.qform_code).into()]);
        }
        unit
    }

    /// A qform cannot shear, and so gets the nearest rotation. ITK opens a sheared scan only by that.
    fn set_qform(&mut self, XyzPlace { axes, origin }: XyzPlace) {
        let [x, y, z] = axes.map(DVec3::normalize);
        let handedness = DMat3::from_cols(x, y, z).determinant().signum();
        self.set(Field::PIXDIM, [handedness].into_iter().chain(axes.map(DVec3::length)));
        // Newton's iteration for the polar decomposition.
        let step = |turn: DMat3, _| (turn + turn.inverse().transpose()) / 2.0;
        let turn = DQuat::from_mat3(&(0..32).fold(DMat3::from_cols(x, y, z * handedness), step));
        // The header leaves out the quaternion's first number, which must not be negative.
        let numbers = [turn.xyz() * turn.w.signum(), origin];
        self.set(Field::QUATERN, numbers.into_iter().flat_map(|it| it.to_array()));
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
    let scaled = |ratio| XyzPlace::of(place.placement().scaled(ratio));
    ratio(name).map_or_else(|| (scaled(1.0), 0), |ratio| (scaled(ratio), code))
}

fn are_close(ours: XyzPlace, theirs: XyzPlace) -> bool {
    let is_close = |a: DVec3, b: DVec3, scale: f64| a.distance(b) <= 1e-5 * scale;
    let reach = ours.origin.length() + ours.axes.iter().map(|axis| axis.length()).sum::<f64>();
    is_close(ours.origin, theirs.origin, reach)
        && ours.axes.iter().zip(theirs.axes).all(|(&a, b)| is_close(a, b, a.length()))
}
