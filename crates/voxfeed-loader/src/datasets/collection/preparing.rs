//! One spacing, orientation and normalisation for all cases.

use super::Collection;
use crate::{
    Error, Result,
    datasets::{Case, Intensities, Orientation},
};

impl Collection {
    /// Gives each case voxels of this ZYX or YX size, as [`Case::with_spacing`] does.
    ///
    /// The unit is the first case's, and millimetres for patients' scans. If no case has a voxel
    /// size, `spacing` counts in stored voxels.
    ///
    /// # Errors
    ///
    /// If only some cases have a voxel size, their units cannot be converted, and where
    /// [`Case::with_spacing`] fails.
    pub fn with_spacing(self, spacing: impl AsRef<[f64]>) -> Result<Self> {
        let spacing = spacing.as_ref();
        let Some(first) = self.iter().find(|case| case.voxel_size().is_some()).cloned() else {
            tracing::warn!("no case has a voxel size, so the spacing counts in stored voxels");
            return self.try_map(|case| case.with_spacing_in_voxels(spacing));
        };
        self.try_map(|case| {
            let case = case.oriented_by_default()?;
            if let Some(own) = case.voxel_size_in(first.unit()) {
                return case.with_voxels_of(&own, spacing);
            }
            let described = |case: &Case| match (case.voxel_size(), case.unit()) {
                (None, _) => format!("{} has no voxel size", case.grid().location),
                (_, unit) => format!(
                    "{} has a voxel size in {}",
                    case.grid().location,
                    unit.unwrap_or("no unit")
                ),
            };
            let (odd, usual) = (described(&case), described(&first));
            Err(Error::Invalid(format!("{odd}, but {usual}, so they cannot have one spacing")))
        })
    }

    /// Flips and swaps each case's axes, as [`Case::oriented`] does.
    ///
    /// # Errors
    ///
    /// If `orientation` has letters, but a case does not say how its patient lies.
    pub fn oriented(self, orientation: Orientation) -> Result<Self> {
        self.try_map(|case| case.oriented(orientation))
    }

    /// Normalises each case's image as it is read, as [`Case::normalized`] does.
    ///
    /// # Errors
    ///
    /// If `intensities` has numbers for another count of channels than a case's image.
    pub fn normalized(self, intensities: Intensities) -> Result<Self> {
        self.try_map(|case| case.normalized(intensities.clone()))
    }
}
