//! The worlds that places are given in, and places from formats that count XYZ.

use glam::DVec3;
use serde::{Deserialize, Serialize};

use super::{ArrayInfo, Placement};

/// What the coordinates of a place mean. Volumes are lined up through their places only within one world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum World {
    /// The coordinates of a microscope's stage, a tomogram or a map.
    #[default]
    Plain,
    /// A patient's body, as RAS: x grows to the patient's right, y to the front, and z to the head.
    Patient,
    /// The voxel size is known, but not where the scan lies: a NIfTI file with neither an sform nor a
    /// qform, or a NRRD without directions. It is lined up by voxel index.
    Unoriented,
    /// The pixels of a photo as a viewer shows them, after the flip or turn of its EXIF orientation.
    Photo,
}

/// Which pixels a mask follows if its photo has an EXIF orientation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PhotoPixels {
    /// The pixels in the order of the file, as Pillow's `Image.open` gives them.
    Stored,
    /// The pixels as a browser or OpenCV's `imread` shows them, flipped or turned.
    Shown,
}

/// Turns LPS coordinates into RAS. DICOM and ITK count in LPS.
pub(crate) const FROM_LPS: DVec3 = DVec3::new(-1.0, -1.0, 1.0);

/// A place as a format that counts XYZ gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct XyzPlace {
    /// The vector from a voxel to the next, along x, y and z.
    pub axes: [DVec3; 3],
    pub origin: DVec3,
}

impl XyzPlace {
    pub fn of(place: Placement) -> Self {
        let xyz = |[z, y, x]: [f64; 3]| DVec3::new(x, y, z);
        let [z, y, x] = place.axes().map(xyz);
        Self { axes: [x, y, z], origin: xyz(place.offset) }
    }

    pub fn placement(self) -> Placement {
        // Adding 0 turns −0 into 0.
        let zyx = |vector: DVec3| [vector.z, vector.y, vector.x].map(|part| part + 0.0);
        let [x, y, z] = self.axes.map(zyx);
        Placement::new([z, y, x], zyx(self.origin))
    }

    /// This place with each coordinate multiplied by its factor.
    pub fn scaled(self, factors: DVec3) -> Self {
        Self { axes: self.axes.map(|axis| axis * factors), origin: self.origin * factors }
    }

    /// Gives `info` this place. One that is not finite, or that flattens the voxels, is left out with a warning.
    pub fn give_to(self, info: &mut ArrayInfo, world: World, unit: Option<&str>) {
        let [x, y, mut z] = self.axes;
        if info.shape[1] == 1 && z == DVec3::ZERO {
            z = x.cross(y).normalize_or_zero();
        }
        let place = Self { axes: [x, y, z], ..self }.placement();
        if place.determinant().is_normal() && self.origin.is_finite() {
            (info.in_space, info.world, info.unit) = (Some(place), world, unit.map(Into::into));
        } else {
            tracing::warn!("{}: its affine is singular, so it has no place", info.location);
        }
    }
}

/// The two affines of a NIfTI file, where its place alone does not give them. Viewers choose between them
/// in different ways, so a result lies on its scan in all viewers only if it keeps both, with their codes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NiftiForms {
    pub sform_code: u8,
    pub qform_code: u8,
    pub qform: Placement,
}
