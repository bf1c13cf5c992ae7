//! A volume's mask, turned into a nodata while its chunks are decoded.
//!
//! Kernels then know one way for a voxel to be missing. Integers that use every value of their
//! type come in the next wider one.

use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};

use crate::{
    ArrayInfo, Block, DataType, Volume,
    chunk::{Canvas, Chunk, Layout},
    codec::Encoded,
    source::{ChunkIndex, Source},
};

impl Volume {
    /// This volume with a nodata in every voxel that its mask leaves out. Without a mask it is itself.
    ///
    /// The nodata is the volume's own, or else NaN, or else a value of the next wider integer type.
    pub fn with_mask_as_nodata(&self) -> &Self {
        if !self.info().has_mask && !self.info().is_nodata_rounded {
            return self;
        }
        self.marked.get_or_init(|| {
            let (data_type, nodata) = marker(self.info());
            let fill = if self.info().has_mask { &nodata } else { &self.info().fill };
            let info = ArrayInfo {
                data_type,
                fill: fill.clone(),
                nodata: Some(nodata),
                is_nodata_rounded: false,
                has_mask: false,
                alpha: None,
                ..self.info().clone()
            };
            let marked = Marked {
                source: Arc::clone(&self.source),
                mask: self.source.mask(),
                infos: Arc::new([self.info().clone(), info]),
            };
            Self::new(Arc::new(marked), self.origin.clone())
        })
    }
}

/// The type of the marked voxels, and their nodata.
fn marker(info: &ArrayInfo) -> (DataType, Vec<u8>) {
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

struct Marked {
    source: Arc<dyn Source>,
    mask: Option<Arc<dyn Source>>,
    /// Before and after marking.
    infos: Arc<[ArrayInfo; 2]>,
}

/// What is done to a chunk once it is decoded.
pub(crate) struct Marking {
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
    Beside(usize, Vec<(Block, Encoded)>),
}

impl Marked {
    async fn fetch_mask(&self, cell: Block) -> Result<Mask, String> {
        let Some(mask) = &self.mask else { return Ok(Mask::None) };
        if self.infos[0].alpha.is_some() && cell.shape[0] == self.infos[0].shape[0] {
            return Ok(Mask::Inside);
        }
        let ArrayInfo { chunk_shape, data_type, .. } = *mask.info();
        let fetch = async |index| {
            let chunk = mask.fetch(index).await.map_err(|reason| format!("its mask: {reason}"))?;
            Ok::<_, String>(chunk.map(|chunk| (Block::cell(index, chunk_shape), chunk)))
        };
        let chunks = try_join_all(first_channel(cell).cells(chunk_shape).map(fetch)).await?;
        Ok(Mask::Beside(data_type.size(), chunks.into_iter().flatten().collect()))
    }
}

impl Source for Marked {
    fn info(&self) -> &ArrayInfo {
        &self.infos[1]
    }

    fn fetch(&self, index: ChunkIndex) -> BoxFuture<'_, Result<Option<Encoded>, String>> {
        Box::pin(async move {
            let stored = &self.infos[0];
            let cell = Block::cell(index, stored.chunk_shape).intersect(&stored.bounds());
            let cell = cell.expect("a chunk lies in its array");
            let (chunk, mask) =
                futures::try_join!(self.source.fetch(index), self.fetch_mask(cell))?;
            let chunk = chunk.unwrap_or_else(|| Encoded::of(Chunk::constant(&stored.fill)));
            let marking = Marking { infos: Arc::clone(&self.infos), cell, mask };
            Ok(Some(Encoded { marking: Some(Box::new(marking)), ..chunk }))
        })
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        self.source.chunk_name(index)
    }
}

impl Marking {
    pub fn apply(self, chunk: Chunk) -> Result<Chunk, String> {
        let (cell, [stored, marked]) = (self.cell, &*self.infos);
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
                let decode = |(cell, chunk): (Block, Encoded)| Ok((cell, chunk.decode()?));
                let chunks = chunks.into_iter().map(decode).collect::<Result<Vec<_>, String>>();
                let chunks = chunks.map_err(|reason| format!("its mask: {reason}"))?;
                in_c_order(first_channel(cell), size, chunks).chunks(size).map(is_set).collect()
            }
        };

        let nodata = marked.nodata.as_deref().expect("a marked array has one");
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
        let layout = Layout { skip: 0, strides: cell.strides(), big_endian: false };
        Ok(Chunk { bytes: bytes.into(), layout })
    }
}

fn first_channel(mut block: Block) -> Block {
    (block.origin[0], block.shape[0]) = (0, 1);
    block
}

/// The voxels of `block`, which are 0 where none of `chunks` lies.
fn in_c_order(
    block: Block,
    voxel_size: usize,
    chunks: impl IntoIterator<Item = (Block, Chunk)>,
) -> Vec<u8> {
    let mut voxels = vec![0; block.voxels() * voxel_size];
    let mut canvas = Canvas::new(block, voxel_size, &mut voxels);
    for (cell, chunk) in chunks {
        canvas.whole().iter_mut().for_each(|all| all.copy(&chunk.bytes, chunk.layout, &cell));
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
