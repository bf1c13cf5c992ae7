//! A user's format, whose chunks the device decodes.

use std::{fs, sync::Arc};

use voxfeed::{
    DataType, Decode, Values,
    io::{
        ArrayInfo, Axes, OpenOptions, Result,
        codec::{Codecs, Compression},
        formats::Format,
        source::{ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait},
    },
    prelude::*,
};

use crate::support::*;

/// Each row is a chunk, with one byte before its voxels and two after them.
struct Rows(ArrayInfo, Codecs);

#[async_trait]
impl Source for Rows {
    fn info(&self) -> &ArrayInfo {
        &self.0
    }

    async fn fetch(
        &self,
        [_, _, y, _]: ChunkIndex,
        _: Indices<'_>,
    ) -> Result<Option<EncodedChunk>> {
        let voxels = [1000 + y as u16, 2000 + y as u16];
        let stored =
            lz4_flex::compress_prepend_size(&[&[9], bytemuck::bytes_of(&voxels), &[9, 9]].concat());
        let layout = ChunkLayout { skip: 1, ..ChunkLayout::c_order(self.0.chunk_shape) };
        Ok(Some(
            EncodedChunk::new(stored, &self.0)
                .codecs(self.1.clone())
                .decoded_len(7..=7)
                .layout(layout),
        ))
    }

    fn encoding(&self) -> Option<(&Codecs, usize)> {
        Some((&self.1, 7))
    }
}

#[test]
fn voxels_that_start_at_an_odd_byte_are_the_same_on_the_device() {
    Format::file(&["rows"], |file, _| {
        let info =
            ArrayInfo::new(file, "rows", Axes::Yx, [1, 1, 3, 2], [1, 1, 1, 2], DataType::U16);
        Ok(Arc::new(Rows(info, Codecs::from([Arc::new(Compression::Lz4) as _]))))
    })
    .register();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.rows");
    fs::write(&path, "").unwrap();
    for decode in [Decode::Host, Decode::Device] {
        let volume = OpenOptions::default().decode(decode).open(&path).unwrap();
        assert_eq!(volume.decodes_on_device(), decode == Decode::Device);
        let image =
            sampler(ROOMY_CACHE).sample(&[Crop::aligned(&volume, [0; 2], [3, 2])], Values::Stored);
        assert_eq!(image.unwrap().to_vec::<u16>().unwrap(), [1000, 2000, 1001, 2001, 1002, 2002]);
    }
}
