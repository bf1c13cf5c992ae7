//! What the user declares of a volume, over and above its metadata.

use std::{
    fmt::Display,
    sync::{Arc, OnceLock},
};

use super::{Volume, VolumeDescription};
use crate::{ArrayInfo, Error, PhotoPixels, Placement, Result};

#[derive(Clone, Debug, Default)]
pub(super) struct Overrides {
    nodata: Option<String>,
    fill_id: Option<i64>,
    /// ZYX, at level 0.
    voxel_size: Option<[f64; 3]>,
    follows: Option<PhotoPixels>,
}

impl Overrides {
    fn apply(&self, mut info: ArrayInfo) -> Result<ArrayInfo> {
        let data_type = info.data_type;
        if let Some(text) = &self.nodata {
            let unfit =
                || Error::invalid_input(format!("{data_type} cannot hold the nodata {text}"));
            info.nodata = Some(data_type.voxel_of(text.trim()).ok_or_else(unfit)?);
            info.is_nodata_rounded = false;
        }
        (info.fill_id, info.follows) = (self.fill_id, self.follows);
        if let Some(size) = self.voxel_size {
            let per_voxel = Placement::upright(size.map(f64::recip), [0.0; 3]);
            info.in_space = Some(info.in_level_0.relative_to(per_voxel));
            (info.unit, info.crs, info.geotransform, info.geo_keys) = Default::default();
            (info.unknown_sides, info.stated, info.world, info.nifti_forms) = Default::default();
        }
        Ok(info)
    }
}

impl Volume {
    /// This volume, with the voxels that equal `nodata` counted as missing. This replaces the file's own nodata.
    ///
    /// ```
    /// # mod voxfeed { pub use voxfeed_io::Volume; }
    /// let heights = voxfeed::Volume::from_vec(&[1, 3], vec![120i16, -9999, 140])?.with_nodata(-9999)?;
    /// assert!(heights.with_nodata(0.5).is_err());
    /// # Ok::<(), voxfeed_io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the volume's type cannot hold `nodata`.
    pub fn with_nodata(&self, nodata: impl Display) -> Result<Self> {
        self.overridden(|overrides| overrides.nodata = Some(nodata.to_string()))
    }

    /// These labels, with `id` wherever padding, a constant border or a missing voxel leaves no
    /// label. A loss can then ignore that id. The stored type need not hold it, so −1 serves for bytes too.
    /// Labels of `uint64` stay in that type, where −1 is 2⁶⁴ − 1. Floats [become ids](Self::as_ids).
    ///
    /// # Errors
    ///
    /// Never, since any volume can have any fill id.
    pub fn with_fill_id(&self, id: i64) -> Result<Self> {
        Ok(self.overridden(|overrides| overrides.fill_id = Some(id))?.as_ids())
    }

    /// This volume, with voxels of this ZYX or YX size at level 0, in any unit. This replaces the
    /// file's own place.
    ///
    /// # Errors
    ///
    /// If `size` is not one positive number for each spatial axis.
    pub fn with_voxel_size(&self, size: impl AsRef<[f64]>) -> Result<Self> {
        let (size, rank) = (size.as_ref(), self.info().axes.spatial_rank());
        if size.len() != rank || !size.iter().all(|side| side.is_normal() && *side > 0.0) {
            let message = format!("a voxel size is {rank} positive numbers, not {size:?}");
            return Err(Error::invalid_input(message).at(&self.info().location));
        }
        let mut zyx = [1.0; 3];
        zyx[3 - rank..].copy_from_slice(size);
        self.overridden(|overrides| overrides.voxel_size = Some(zyx))
    }

    /// This mask, declared to follow the stored or the shown `pixels` of its photo.
    ///
    /// The two differ if the photo has an EXIF orientation, and a case then needs to be told which it is.
    /// Beside any other image, this changes nothing.
    #[must_use]
    pub fn following(&self, pixels: PhotoPixels) -> Self {
        let declared = self.overridden(|overrides| overrides.follows = Some(pixels));
        declared.expect("the other overrides were accepted before")
    }

    /// Whether [`with_nodata`](Self::with_nodata) has given this volume another nodata than its file's.
    pub fn has_declared_nodata(&self) -> bool {
        let stored = self.0.converted_from.as_ref().unwrap_or(self);
        stored.info().nodata != stored.0.source.info().nodata
    }

    /// Whether this level of a pyramid holds the means of finer voxels that are not missing, as far
    /// as its file and its options tell. A pyramid knows nothing of a declared nodata.
    pub fn holds_means(&self) -> bool {
        let is_strided = self.origin().is_some_and(|origin| origin.options.strided_levels);
        !(is_strided || self.info().is_picked || self.has_declared_nodata())
    }

    /// This volume, with all that was declared for `other`.
    pub(super) fn with_overrides_of(self, other: &Self) -> Result<Self> {
        if let Some(stored) = &other.0.converted_from {
            return Ok(self.with_overrides_of(stored)?.as_ids());
        }
        match &other.0.overrides {
            Some(theirs) => self.overridden(|overrides| overrides.clone_from(&theirs.0)),
            None => Ok(self),
        }
    }

    /// The result keeps this volume's id, since its stored voxels are the same.
    fn overridden(&self, change: impl FnOnce(&mut Overrides)) -> Result<Self> {
        if let Some(stored) = &self.0.converted_from {
            return Ok(stored.overridden(change)?.as_ids());
        }
        let VolumeDescription { id, opened, source, chunk_shape, origin, overrides, .. } = &*self.0;
        let mut overrides = overrides.as_ref().map(|it| it.0.clone()).unwrap_or_default();
        change(&mut overrides);
        let info = overrides.apply(source.info().clone());
        let info = info.map_err(|error| error.at(&self.info().location))?;
        Ok(Self(Arc::new(VolumeDescription {
            id: *id,
            opened: *opened,
            source: Arc::clone(source),
            chunk_shape: *chunk_shape,
            origin: origin.clone(),
            overrides: Some(Box::new((overrides, info))),
            converted_from: None,
            masked: OnceLock::new(),
        })))
    }
}
