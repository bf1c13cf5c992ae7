use std::{fmt::Display, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Axes, Block, DataType, GeoKeys, NiftiForms, PhotoPixels, Placement, World};
use crate::{Error, ErrorKind, Result, limits::check_lengths, store::Location};

/// What stored numbers stand for: `stored × scale + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the formula explains the fields")]
pub struct Scaling {
    pub scale: f64,
    pub offset: f64,
}

impl Scaling {
    /// `None` if the pair changes no number.
    pub(crate) fn new(scale: f64, offset: f64) -> Result<Option<Self>> {
        if !(scale.is_finite() && offset.is_finite()) {
            return Err(Error::corrupt(format!(
                "its values have the scale {scale} and the offset {offset}"
            )));
        }
        Ok(((scale, offset) != (1.0, 0.0)).then_some(Self { scale, offset }))
    }
}

/// Where a pyramid's metadata puts a level, taken to the letter.
///
/// A saved loader state knows a level by these numbers, so that it does not depend on how levels are centred.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StatedPlacement {
    /// Where the level's voxels lie among those of level 0.
    pub in_level_0: Placement,
    /// Where the level's voxels lie in physical space.
    pub in_space: Placement,
}

/// What an array's metadata says. Shapes are CZYX, with 1 for an axis that the array lacks.
// What few arrays have is boxed, since a program may open 100,000.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArrayInfo {
    /// The path or URL that the array was opened from.
    pub location: String,
    /// The format's name, such as `"Zarr v3"`.
    pub format: &'static str,
    /// The axes that the array has.
    pub axes: Axes,
    /// The array's shape.
    pub shape: [usize; 4],
    /// The shape of a chunk, tile or strip: the piece that is fetched and decoded as one.
    pub chunk_shape: [usize; 4],
    /// Whether the file has no chunks of its own, as `.npy` and NIfTI have none. The chunk shape then depends on the store.
    pub is_contiguous: bool,
    /// The type of the array's voxels.
    pub data_type: DataType,
    /// The bytes of the voxel that stands outside the array and in absent chunks.
    pub fill: Vec<u8>,
    /// The bytes of the voxel that marks a missing one. A NaN or an infinity is missing anyway.
    pub nodata: Option<Vec<u8>>,
    /// Whether floats near the nodata are missing too, because the file spells it with too few digits.
    pub(crate) is_nodata_rounded: bool,
    /// Whether the file has a mask or a map's alpha channel. Voxels are missing where that is 0.
    pub has_mask: bool,
    /// The alpha channel, if that serves as the mask. Its own voxels are never masked.
    pub alpha: Option<usize>,
    /// What the stored numbers stand for, if the file's own tool scales them.
    pub scaling: Option<Scaling>,
    /// The scaling that [`OpenOptions::stored`](crate::OpenOptions::stored) has turned off, for an output to keep.
    pub(crate) unused_scaling: Option<Box<Scaling>>,
    /// Whether the metadata says that the voxels are ids.
    pub is_labels: bool,
    /// A name for each channel, or none at all.
    pub channel_names: Vec<String>,
    /// The id that the user wants in a label's padding and missing voxels.
    pub fill_id: Option<i64>,
    /// The names of the codecs, in the order of encoding.
    pub codecs: Vec<String>,
    /// How many levels the pyramid lists, this one included.
    pub levels: usize,
    /// Whether the file says that this level's voxels were picked from a finer one, and are no means.
    pub(crate) is_picked: bool,
    /// How many time points the file has, of which this array is one.
    pub time_points: usize,
    /// The time from one time point to the next, and its unit, which is empty if it is unknown.
    pub(crate) time_step: Option<Box<(f64, String)>>,
    /// How many separate images the file has, of which this array is one.
    pub series: usize,
    /// Where the array's voxels lie among those of level 0.
    pub in_level_0: Placement,
    /// Where the array's voxels lie in physical space, if the metadata says.
    pub in_space: Option<Placement>,
    /// What the coordinates of [`in_space`](Self::in_space) mean.
    pub world: World,
    /// Which pixels of a photo this mask follows, if the user has said so.
    pub follows: Option<PhotoPixels>,
    /// Where the metadata puts a level that has no translation, before voxfeed centres it on level 0.
    pub stated: Option<Box<StatedPlacement>>,
    /// The ZYX sides of a voxel that the metadata leaves open. In `in_space` they equal the shortest known side.
    pub unknown_sides: [bool; 3],
    /// The unit of physical space, as the metadata spells it.
    pub unit: Option<String>,
    /// A map's coordinate reference system, such as `"EPSG:32633"`.
    pub crs: Option<String>,
    /// A GeoTIFF's geotransform for this level, in GDAL's order.
    pub geotransform: Option<[f64; 6]>,
    /// The reference system in full, for an output to keep.
    pub(crate) geo_keys: Option<Arc<GeoKeys>>,
    /// A NIfTI file's second affine and its codes, for an output to keep.
    pub(crate) nifti_forms: Option<Box<NiftiForms>>,
    /// The group of the OME-Zarr image that the array is a level of.
    pub(crate) ome_group: Option<Box<Location>>,
}

impl ArrayInfo {
    /// Describes an array of one level, with a fill value of zero and no place in the world. A format
    /// then sets the fields for whatever else its metadata says.
    pub fn new(
        location: impl Display,
        format: &'static str,
        axes: Axes,
        shape: [usize; 4],
        chunk_shape: [usize; 4],
        data_type: DataType,
    ) -> Self {
        Self {
            location: location.to_string(),
            format,
            axes,
            shape,
            chunk_shape,
            is_contiguous: false,
            data_type,
            fill: vec![0; data_type.size()],
            nodata: None,
            is_nodata_rounded: false,
            has_mask: false,
            alpha: None,
            unused_scaling: None,
            scaling: None,
            is_labels: false,
            channel_names: Vec::new(),
            fill_id: None,
            codecs: Vec::new(),
            levels: 1,
            is_picked: false,
            time_points: 1,
            time_step: None,
            series: 1,
            in_level_0: Placement::IDENTITY,
            in_space: None,
            world: World::Plain,
            follows: None,
            stated: None,
            unknown_sides: [false; 3],
            unit: None,
            crs: None,
            geotransform: None,
            geo_keys: None,
            nifti_forms: None,
            ome_group: None,
        }
    }

    /// The block that covers the whole array.
    pub const fn bounds(&self) -> Block {
        Block::new([0; 4], self.shape)
    }

    /// Refuses `found` bytes as the voxels of an array that is one chunk, unless they fill it exactly.
    pub(crate) fn check_len(&self, found: u64, kind: ErrorKind) -> Result<()> {
        let (needed, data_type) = (self.chunk_bytes(), self.data_type);
        if found == needed as u64 {
            return Ok(());
        }
        let shape = self.axes.select(self.shape);
        let message = format!(
            "it holds {found} bytes of voxels, but {shape:?} of {data_type} takes {needed}"
        );
        Err(Error::new(kind, message))
    }

    /// The id that stands for "no label here": the one that the user has set, or else the nodata.
    pub fn ignored_id(&self) -> Option<i64> {
        self.fill_id.or_else(|| Some(self.data_type.integer_of(self.nodata.as_ref()?)))
    }

    /// The id of a label's padding and missing voxels: the [ignored one](Self::ignored_id), or else
    /// the fill value. A `uint64` id keeps its bits.
    pub fn padding_id(&self) -> i64 {
        self.ignored_id().unwrap_or_else(|| self.data_type.integer_of(&self.fill))
    }

    /// The value that the stored bytes of a `voxel` stand for, after any scaling.
    pub fn value_of(&self, voxel: &[u8]) -> f64 {
        let stored = self.data_type.float_of(voxel);
        self.scaling.map_or(stored, |Scaling { scale, offset }| stored * scale + offset)
    }

    /// Whether the array's file marks any voxel as missing, by a nodata or a mask.
    pub fn marks_missing(&self) -> bool {
        self.nodata.is_some() || self.has_mask
    }

    /// Refuses an array whose stored numbers cannot be ids.
    ///
    /// # Errors
    ///
    /// If the array holds floats, or has a scale or an offset.
    pub fn check_holds_ids(&self) -> Result<()> {
        let reason = match self.scaling {
            _ if self.data_type.is_float() => {
                format!("labels must be integers, not {}", self.data_type)
            }
            Some(_) => "labels must be integers, but its values have a scale or an offset; \
                        if its stored numbers are the ids, --stored or in Rust `OpenOptions::stored` \
                        gives those, and otherwise save it as integers"
                .into(),
            None => return Ok(()),
        };
        Err(Error::invalid_input(reason).at(&self.location))
    }

    /// The fill value as Zarr spells it: a number, a boolean, `"NaN"`, `"Infinity"` or `"-Infinity"`.
    pub fn fill_value(&self) -> Value {
        self.data_type.json_of(&self.fill)
    }

    /// The nodata, spelt as the [fill value](Self::fill_value) is.
    pub fn nodata_value(&self) -> Option<Value> {
        Some(self.data_type.json_of(self.nodata.as_ref()?))
    }

    /// Refuses a description that contradicts itself. All that reads the array relies on this.
    pub(crate) fn check(&self) -> Result<()> {
        let Self { axes, shape, chunk_shape, data_type, .. } = self;
        check_lengths(&shape.map(|length| length as u64))?;
        axes.check_shape(*shape)?;
        let is_voxel = |bytes: &Vec<u8>| bytes.len() == data_type.size();
        let contradiction = if (0..4).any(|axis| chunk_shape[axis] == 0 && shape[axis] > 0)
            || self.chunk_bytes() > isize::MAX as usize
        {
            format!("chunks of {chunk_shape:?} cannot make the shape {shape:?}")
        } else if !is_voxel(&self.fill) || !self.nodata.iter().all(is_voxel) {
            format!("its fill value or its nodata is no voxel of {data_type}")
        } else if let Some(alpha) = self.alpha.filter(|&alpha| alpha >= shape[0]) {
            format!("its alpha is channel {alpha} of {}", shape[0])
        } else {
            return Ok(());
        };
        Err(Error::corrupt(contradiction))
    }

    /// Makes it a map in the reference system of `keys`. It must have its place already.
    pub(crate) fn locate_on_map(&mut self, keys: Arc<GeoKeys>) {
        self.geotransform = self.geotransform.or(self.in_space.map(Placement::geotransform));
        (self.crs, self.unit) = (keys.crs(), keys.unit().map(Into::into));
        self.geo_keys = Some(keys);
    }

    /// The size of a decoded chunk, saturating at `usize::MAX`.
    pub(crate) fn chunk_bytes(&self) -> usize {
        Block::new([0; 4], self.chunk_shape).voxels().saturating_mul(self.data_type.size())
    }
}
