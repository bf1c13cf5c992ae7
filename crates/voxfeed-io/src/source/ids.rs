//! Labels that are stored as floats or with a scale, turned into `int32` ids while their chunks are decoded.

use std::sync::Arc;

use super::{
    Chunk, ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait,
    masked::{self, in_c_order},
};
use crate::{ArrayInfo, Block, DataType, Error, Result, store::Location};

/// A file without chunks is converted in slabs of about this many voxels, so that a crop need not convert all of it.
const SLAB_VOXELS: usize = 1 << 20;
/// The most slabs of a compressed file and of a plain one. At worst, each slab costs a pass over the whole file.
const MAX_SLABS: [usize; 2] = [16, 1024];
/// The most by which rounding to a scale's steps may have moved an id.
const MAX_ROUNDING: f64 = 0.02;

/// The values of `source` as ids. `stored` describes it, with the user's overrides.
pub(crate) fn of(source: &Arc<dyn Source>, stored: &ArrayInfo) -> Arc<dyn Source> {
    let (source, stored) = match stored.has_mask || stored.is_nodata_rounded {
        true => {
            let masked = masked::with_nodata(source, stored);
            (Arc::clone(&masked), masked.info().clone())
        }
        false => (Arc::clone(source), stored.clone()),
    };
    let mut conversion = Conversion::new(&stored);
    let whole = |voxel: &Vec<u8>| conversion.whole(stored.value_of(voxel));
    // A NaN is to get the fill id that the user has set, which takes a nodata.
    let nodata = stored
        .nodata
        .as_ref()
        .and_then(whole)
        .or(stored.fill_id.map(|id| i32::try_from(id).unwrap_or(i32::MIN)));
    // A file without chunks has no fill value of its own, and its stored 0 may stand for any id.
    let fill = whole(&stored.fill).filter(|_| !stored.is_contiguous).or(nodata).unwrap_or(0);
    conversion.missing = nodata.unwrap_or(fill);
    let info = ArrayInfo {
        data_type: DataType::I32,
        chunk_shape: slab_shape(&stored),
        fill: fill.to_le_bytes().into(),
        nodata: nodata.map(|id| id.to_le_bytes().into()),
        scaling: None,
        unused_scaling: None,
        ..stored
    };
    Arc::new(Ids { source, conversion, info })
}

fn slab_shape(stored: &ArrayInfo) -> [usize; 4] {
    let mut shape = stored.chunk_shape;
    if stored.is_contiguous && shape == stored.shape {
        let axis = if shape[1] > 1 { 1 } else { 2 };
        let most = MAX_SLABS[usize::from(stored.codecs.is_empty())];
        shape[axis] = shape[axis].div_ceil((stored.bounds().voxels() / SLAB_VOXELS).clamp(1, most));
    }
    shape
}

struct Ids {
    source: Arc<dyn Source>,
    conversion: Conversion,
    info: ArrayInfo,
}

#[async_trait]
impl Source for Ids {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, index: ChunkIndex, indices: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let (stored, conversion) = (self.source.info(), self.conversion);
        let slab = Block::cell(index, self.info.chunk_shape).intersect(&self.info.bounds());
        let (slab, index) = (slab.expect("a chunk lies in its array"), self.stored_index(index));
        let mut cell = Block::cell(index, stored.chunk_shape);
        let mut chunk = match self.source.fetch(index, indices).await? {
            Some(chunk) => chunk,
            None if conversion
                .id_of(&stored.fill)
                .is_ok_and(|id| self.info.fill == id.to_le_bytes()) =>
            {
                return Ok(None);
            }
            None => EncodedChunk::constant(&stored.fill, stored),
        };
        if self.has_slabs() && chunk.is_plain() {
            (chunk, cell) = (only(slab, chunk, stored)?, slab);
        }
        let earlier = chunk.after_decoding.take();
        let convert = move |chunk| {
            let chunk = match earlier {
                Some(earlier) => earlier(chunk)?,
                None => chunk,
            };
            let ids = conversion.ids_of(&in_c_order(
                slab,
                conversion.data_type.size(),
                [(cell, chunk)],
            ))?;
            Ok(Chunk { bytes: ids.into(), layout: ChunkLayout::c_order(slab.shape) })
        };
        Ok(Some(EncodedChunk { after_decoding: Some(Box::new(convert)), ..chunk }))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        self.source.chunk_name(self.stored_index(index))
    }

    fn files(&self) -> Option<Box<dyn Iterator<Item = Location> + Send + '_>> {
        self.source.files()
    }

    fn stored_blocks(&self) -> Option<Box<dyn Iterator<Item = Result<Block>> + '_>> {
        self.source.stored_blocks()
    }
}

impl Ids {
    fn has_slabs(&self) -> bool {
        self.info.chunk_shape != self.source.info().chunk_shape
    }

    fn stored_index(&self, index: ChunkIndex) -> ChunkIndex {
        if self.has_slabs() { [0; 4] } else { index }
    }
}

/// The bytes of `slab`, of an uncompressed chunk that is the `whole` array.
fn only(slab: Block, chunk: EncodedChunk, whole: &ArrayInfo) -> Result<EncodedChunk> {
    let (size, layout) = (whole.data_type.size(), ChunkLayout { skip: 0, ..chunk.layout });
    let start = chunk.layout.skip + whole.bounds().index_of(slab.origin, layout.strides) * size;
    let len = layout.len_for(slab.shape, size);
    Ok(EncodedChunk::new(chunk.bytes.slice(start..start + len)?, whole)
        .decoded_len(len..=len)
        .layout(layout))
}

/// How a stored voxel becomes an id.
#[derive(Clone, Copy)]
struct Conversion {
    data_type: DataType,
    scale: f64,
    offset: f64,
    /// How far from a whole number a value may lie.
    tolerance: f64,
    /// The stored nodata, before any scale.
    nodata: Option<f64>,
    /// The id of a missing voxel.
    missing: i32,
}

impl Conversion {
    fn new(stored: &ArrayInfo) -> Self {
        let data_type = stored.data_type;
        let (scale, offset) = stored.scaling.map_or((1.0, 0.0), |it| (it.scale, it.offset));
        // nibabel spreads floats over the whole range of an integer type, so that 1 comes back as 0.99998.
        let tolerance = match stored.scaling {
            Some(_) if data_type.is_float() => 1e-4,
            Some(_) => (scale.abs() / 2.0 + 1e-4).min(MAX_ROUNDING),
            None => 0.0,
        };
        let nodata = stored.nodata.as_ref().map(|voxel| data_type.float_of(voxel));
        Self { data_type, scale, offset, tolerance, nodata, missing: 0 }
    }

    fn whole(&self, value: f64) -> Option<i32> {
        let id = value.round() as i32;
        ((value - f64::from(id)).abs() <= self.tolerance).then_some(id)
    }

    fn id_of(&self, voxel: &[u8]) -> Result<i32> {
        let stored = self.data_type.float_of(voxel);
        if !stored.is_finite() || self.nodata == Some(stored) {
            return Ok(self.missing);
        }
        let value = stored * self.scale + self.offset;
        self.whole(value).ok_or_else(|| {
            // A float32 has no more digits than these to show.
            let shown = match self.data_type {
                DataType::F64 => value.to_string(),
                _ => (value as f32).to_string(),
            };
            match value.abs() > f64::from(i32::MAX) {
                true => Error::over_limit(format!(
                    "it holds the id {shown}, but ids that are stored as floats or with a scale must fit int32; \
                     save it as integers, or give it that value as its nodata"
                )),
                false => Error::invalid_input(format!("labels and masks must be whole numbers, but it holds {shown}")),
            }
        })
    }

    fn ids_of(&self, voxels: &[u8]) -> Result<Vec<u8>> {
        match self.data_type.size() {
            1 => self.ids_of_size::<1>(voxels),
            2 => self.ids_of_size::<2>(voxels),
            4 => self.ids_of_size::<4>(voxels),
            _ => self.ids_of_size::<8>(voxels),
        }
    }

    /// Labels are long runs of one id, so each run is converted once.
    fn ids_of_size<const SIZE: usize>(&self, voxels: &[u8]) -> Result<Vec<u8>> {
        let voxels = voxels.as_chunks::<SIZE>().0;
        let mut ids = Vec::with_capacity(voxels.len());
        for run in voxels.chunk_by(|a, b| a == b) {
            ids.resize(ids.len() + run.len(), self.id_of(&run[0])?.to_le_bytes());
        }
        Ok(ids.into_flattened())
    }
}
