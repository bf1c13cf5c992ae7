//! What the user says of a volume, over and above its metadata.

use std::{fmt::Display, sync::Arc};

use crate::{ArrayInfo, Error, Placement, Result, Volume};

#[derive(Clone, Debug, Default)]
pub(crate) struct Declared {
    nodata: Option<String>,
    fill_id: Option<i64>,
    /// ZYX, at level 0.
    voxel_size: Option<[f64; 3]>,
}

impl Declared {
    fn apply(&self, mut info: ArrayInfo) -> Result<ArrayInfo, String> {
        let data_type = info.data_type;
        if let Some(text) = &self.nodata {
            let nodata = data_type.voxel_of(text.trim());
            info.nodata = Some(nodata.ok_or(format!("{data_type} cannot hold the nodata {text}"))?);
            info.is_nodata_rounded = false;
        }
        if self.fill_id.is_some() && data_type.is_float() {
            return Err(format!("labels must be integers, not {data_type}"));
        }
        info.fill_id = self.fill_id;
        if let Some(size) = self.voxel_size {
            let per_voxel = Placement::upright(size.map(f64::recip), [0.0; 3]);
            info.in_space = Some(info.in_level_0.relative_to(per_voxel));
            (info.unit, info.crs, info.geotransform, info.geo_keys) = Default::default();
            (info.unknown_sides, info.as_stated) = Default::default();
        }
        Ok(info)
    }
}

impl Volume {
    /// The same volume, in which voxels that equal `nodata` are missing. This replaces the file's own nodata.
    ///
    /// ```
    /// # mod voxfeed { pub use voxfeed_io::Volume; }
    /// let heights = voxfeed::Volume::from_vec(&[1, 3], vec![120i16, -9999, 140])?.with_nodata(-9999)?;
    /// assert!(heights.with_nodata(0.5).is_err());
    /// # Ok::<(), voxfeed_io::Error>(())
    /// ```
    pub fn with_nodata(&self, nodata: impl Display) -> Result<Self> {
        self.declare(|declared| declared.nodata = Some(nodata.to_string()))
    }

    /// The same labels, with `id` wherever padding, a constant border or a missing voxel leaves no
    /// label. A loss can then ignore that id. The stored type need not hold it, so −1 serves for bytes too.
    /// Labels of `uint64` stay in that type, where −1 is 2⁶⁴ − 1.
    pub fn with_fill_id(&self, id: i64) -> Result<Self> {
        self.declare(|declared| declared.fill_id = Some(id))
    }

    /// The same volume with voxels of this ZYX or YX size at level 0, in any unit. This replaces the
    /// file's own place.
    pub fn with_voxel_size(&self, size: impl AsRef<[f64]>) -> Result<Self> {
        let (size, rank) = (size.as_ref(), self.info().axes.spatial_rank());
        if size.len() != rank || !size.iter().all(|side| side.is_normal() && *side > 0.0) {
            let reason = format!("a voxel size is {rank} positive numbers, not {size:?}");
            return Err(Error::invalid(&self.info().location, reason));
        }
        let mut zyx = [1.0; 3];
        zyx[3 - rank..].copy_from_slice(size);
        self.declare(|declared| declared.voxel_size = Some(zyx))
    }

    /// The same volume with all that was declared for `other`.
    pub(crate) fn declared_as(self, other: &Self) -> Result<Self> {
        match &other.declared {
            Some(theirs) => self.declare(|declared| declared.clone_from(&theirs.0)),
            None => Ok(self),
        }
    }

    fn declare(&self, change: impl FnOnce(&mut Declared)) -> Result<Self> {
        let mut declared = self.declared.as_ref().map(|it| it.0.clone()).unwrap_or_default();
        change(&mut declared);
        let info = declared.apply(self.source.info().clone());
        let info = info.map_err(|reason| Error::invalid(&self.info().location, reason))?;
        let mut volume = self.clone();
        volume.marked = Arc::default();
        volume.declared = Some(Arc::new((declared, info)));
        Ok(volume)
    }
}
