//! A format of one's own: a stack of masks, each run-length encoded. It only finds its slices and
//! names their codec, and so gets the caches, remote stores and the loader for free.

use std::{fs, iter, sync::Arc};

use itertools::Itertools;
use voxfeed::io::{
    ArrayInfo, Axes, DataType, Error, OpenOptions, Result,
    codec::{Bytes, Codec, Codecs},
    conformance,
    formats::Format,
    source::{ChunkIndex, EncodedChunk, Indices, Source, async_trait},
    store::{Location, Span},
};
use voxfeed::prelude::*;

/// Pairs of a count and a value.
#[derive(Debug)]
struct RunLength;

impl Codec for RunLength {
    fn name(&self) -> &str {
        "run-length"
    }

    fn decode(&self, runs: Bytes, max_len: usize) -> Result<Bytes> {
        let voxels =
            runs.iter().tuples().flat_map(|(&count, &value)| iter::repeat_n(value, count.into()));
        // With one voxel too many, voxfeed reports the chunk as corrupt.
        Ok(voxels.take(max_len + 1).collect())
    }
}

/// The file starts with its depth, height and width, and then the offsets that bound its slices.
struct MaskStack {
    info: ArrayInfo,
    file: Location,
    offsets: Vec<u64>,
}

fn open(file: &Location, _: &OpenOptions) -> Result<Arc<dyn Source>> {
    let numbers = |count: u64| -> Result<Vec<u64>> {
        let header = file.read_existing(Span::First(4 * count))?.bytes;
        let numbers =
            header.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it).into()).collect_vec();
        (numbers.len() as u64 == count)
            .then_some(numbers)
            .ok_or_else(|| Error::corrupt("its header is cut short"))
    };
    let sides = numbers(3)?;
    let offsets = numbers(4 + sides[0])?.split_off(3);
    let [z, y, x] = [0, 1, 2].map(|axis| sides[axis] as usize);
    let info =
        ArrayInfo::new(file, "mask stack", Axes::Zyx, [1, z, y, x], [1, 1, y, x], DataType::U8);
    Ok(Arc::new(MaskStack { info, file: file.clone(), offsets }))
}

#[async_trait]
impl Source for MaskStack {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, [_, z, ..]: ChunkIndex, _: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let (start, end) = (self.offsets[z as usize], self.offsets[z as usize + 1]);
        let runs = self.file.fetch_exact(start, end.saturating_sub(start)).await?;
        let codecs = Codecs::from([Arc::new(RunLength) as _]);
        Ok(Some(EncodedChunk::new(runs, &self.info).codecs(codecs)))
    }
}

fn main() -> Result<(), BoxError> {
    Format::file(&["masks"], open).register();

    // Three slices of 4 × 8, whose upper halves hold their number.
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("stack.masks");
    let header = [3u32, 4, 8, 28, 32, 36, 40].map(u32::to_le_bytes).concat();
    fs::write(&path, [header, vec![16, 1, 16, 0, 16, 2, 16, 0, 16, 3, 16, 0]].concat())?;
    conformance::check_file(&path, [1u8, 0, 2, 0, 3, 0].map(|id| [id; 16]).as_flattened());

    let crops = RandomCrops::new([Case::new("mask", Volume::open(&path)?)], [3, 4, 2], 8)?;
    let device = voxfeed::burn_device(&voxfeed::Device::best()?);
    for batch in DataLoader::builder(crops).batch_size(4).build(&device)?.iter() {
        let sum: f32 = batch?.tensor::<5>("mask")?.sum().into_scalar();
        assert_eq!(sum, 4.0 * 4.0 * (1.0 + 2.0 + 3.0));
    }
    Ok(())
}
