//! A volume's mask, turned into a nodata while its chunks are decoded.
//!
//! Kernels then know one way for a voxel to be missing. Integers that use every value of their
//! type come in the next wider one.

use std::sync::Arc;

use futures::future::try_join_all;

use super::{
    Chunk, ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait, output::OutputBlock,
};
use crate::{ArrayInfo, Block, DataType, Error, Result};

/// `source` with a nodata in every voxel that its mask leaves out. `stored` describes it, with the user's overrides.
pub(crate) fn with_nodata(source: &Arc<dyn Source>, stored: &ArrayInfo) -> Arc<dyn Source> {
    let (data_type, nodata) = nodata_for(stored);
    let masked = ArrayInfo {
        data_type,
        fill: if stored.has_mask { &nodata } else { &stored.fill }.clone(),
        nodata: Some(nodata),
        is_nodata_rounded: false,
        has_mask: false,
        alpha: None,
        ..stored.clone()
    };
    let infos = Arc::new([stored.clone(), masked]);
    Arc::new(Masked { source: Arc::clone(source), mask: source.mask(), infos })
}

/// The type of the masked voxels, and their nodata.
fn nodata_for(info: &ArrayInfo) -> (DataType, Vec<u8>) {
    use DataType::{Bool, I8, I16, I32, I64, U8, U16, U32, U64};

    let (data_type, nodata) = match info.data_type {
        own if let Some(nodata) = &info.nodata => return (own, nodata.clone()),
        own if own.is_float() => return (own, own.voxel_of("NaN").expect("floats have a NaN")),
        Bool => (U8, i64::from(u8::MAX)),
        U8 => (U16, u16::MAX.into()),
        I8 => (I16, i16::MIN.into()),
        U16 => (U32, u32::MAX.into()),
        I16 => (I32, i32::MIN.into()),
        U64 => (U64, -1),
        _ => (I64, i64::MIN),
    };
    (data_type, nodata.to_le_bytes()[..data_type.size()].into())
}

struct Masked {
    source: Arc<dyn Source>,
    mask: Option<Arc<dyn Source>>,
    /// Before and after masking.
    infos: Arc<[ArrayInfo; 2]>,
}

/// What is done to a chunk once it is decoded.
struct Masking {
    infos: Arc<[ArrayInfo; 2]>,
    /// The part of the chunk that lies in the array.
    cell: Block,
    mask: Mask,
}

enum Mask {
    None,
    /// The chunk's own alpha channel.
    Inside,
    /// The size of a mask's voxel, and its chunks that exist.
    Beside(usize, Vec<(Block, EncodedChunk)>),
}

impl Masked {
    async fn fetch_mask(&self, cell: Block, indices: Indices<'_>) -> Result<Mask> {
        let Some(mask) = &self.mask else { return Ok(Mask::None) };
        if self.infos[0].alpha.is_some() && cell.shape[0] == self.infos[0].shape[0] {
            return Ok(Mask::Inside);
        }
        let ArrayInfo { chunk_shape, data_type, .. } = *mask.info();
        let fetch = async |index| {
            let chunk = mask.fetch(index, indices.of_mask()).await.map_err(of_mask)?;
            Ok::<_, Error>(chunk.map(|chunk| (Block::cell(index, chunk_shape), chunk)))
        };
        let chunks = try_join_all(first_channel(cell).cells(chunk_shape).map(fetch)).await?;
        Ok(Mask::Beside(data_type.size(), chunks.into_iter().flatten().collect()))
    }
}

#[async_trait]
impl Source for Masked {
    fn info(&self) -> &ArrayInfo {
        &self.infos[1]
    }

    async fn fetch(&self, index: ChunkIndex, indices: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let stored = &self.infos[0];
        let cell = Block::cell(index, stored.chunk_shape).intersect(&stored.bounds());
        let cell = cell.expect("a chunk lies in its array");
        let (chunk, mask) =
            futures::try_join!(self.source.fetch(index, indices), self.fetch_mask(cell, indices))?;
        let chunk = chunk.unwrap_or_else(|| EncodedChunk::constant(&stored.fill, stored));
        let masking = Masking { infos: Arc::clone(&self.infos), cell, mask };
        Ok(Some(EncodedChunk { after_decoding: Some(Box::new(|it| masking.apply(it))), ..chunk }))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        self.source.chunk_name(index)
    }
}

impl Masking {
    fn apply(self, chunk: Chunk) -> Result<Chunk> {
        let (cell, [stored, masked]) = (self.cell, &*self.infos);
        let size = stored.data_type.size();
        let voxels = in_c_order(cell, size, [(cell, chunk)]);
        let pixels = first_channel(cell).voxels();
        let is_set = |voxel: &[u8]| voxel.iter().any(|&byte| byte != 0);
        let is_kept = match self.mask {
            Mask::None => vec![true; pixels],
            Mask::Inside => {
                let alpha = voxels.chunks(size).skip(stored.alpha.unwrap_or(0) * pixels);
                alpha.take(pixels).map(is_set).collect()
            }
            Mask::Beside(size, chunks) => {
                let decode = |(cell, chunk): (Block, EncodedChunk)| Ok((cell, chunk.decode()?));
                let chunks = chunks.into_iter().map(decode).collect::<Result<Vec<_>>>();
                let chunks = chunks.map_err(of_mask)?;
                in_c_order(first_channel(cell), size, chunks).chunks(size).map(is_set).collect()
            }
        };

        let nodata = masked.nodata.as_deref().expect("a masked array has one");
        let mut bytes = widened(voxels, stored.data_type, nodata.len());
        for (channel, plane) in
            (cell.origin[0] as usize..).zip(bytes.chunks_mut(pixels * nodata.len()))
        {
            let is_alpha = stored.alpha == Some(channel);
            for (voxel, &is_kept) in plane.chunks_mut(nodata.len()).zip(&is_kept) {
                if !is_kept && !is_alpha || stored.is_nodata_rounded && is_near(voxel, nodata) {
                    voxel.copy_from_slice(nodata);
                }
            }
        }
        Ok(Chunk { bytes: bytes.into(), layout: ChunkLayout::c_order(cell.shape) })
    }
}

fn of_mask(error: Error) -> Error {
    error.context("its mask")
}

fn first_channel(mut block: Block) -> Block {
    (block.origin[0], block.shape[0]) = (0, 1);
    block
}

/// The voxels of `block`, which are 0 where none of `chunks` lies.
pub(super) fn in_c_order(
    block: Block,
    voxel_size: usize,
    chunks: impl IntoIterator<Item = (Block, Chunk)>,
) -> Vec<u8> {
    let mut voxels = vec![0; block.voxels() * voxel_size];
    let mut output = OutputBlock::new(block, voxel_size, &mut voxels);
    for (cell, chunk) in chunks {
        output.whole().iter_mut().for_each(|all| all.copy(&chunk.bytes, chunk.layout, &cell));
    }
    voxels
}

fn widened(voxels: Vec<u8>, data_type: DataType, size: usize) -> Vec<u8> {
    if size == data_type.size() {
        return voxels;
    }
    let wide = |voxel| data_type.integer_of(voxel).to_le_bytes().into_iter().take(size);
    voxels.chunks(data_type.size()).flat_map(wide).collect()
}

/// GDAL's test for `f32`. Its sum overflows near the type's ends, where it then passes all of that sign.
fn is_near(voxel: &[u8], nodata: &[u8]) -> bool {
    let [value, nodata] = [voxel, nodata].map(bytemuck::pod_read_unaligned::<f32>);
    (value - nodata).abs() < 2.0 * f32::EPSILON * (value + nodata).abs()
}
