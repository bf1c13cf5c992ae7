//! A picture without tiles, such as a PNG or a JPEG, whose whole file is one chunk.

use std::sync::Arc;

use crate::{
    ArrayInfo, Error, Result,
    codec::{Codec, Codecs},
    limits::MAX_CHUNK_BYTES,
    source::{ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait},
    store::Location,
};

pub(super) struct Picture {
    info: ArrayInfo,
    location: Location,
    file_len: u64,
    codecs: Codecs,
}

impl Picture {
    /// `codec` decodes the whole file to interleaved big-endian samples.
    pub fn open(
        location: &Location,
        file_len: u64,
        mut info: ArrayInfo,
        codec: impl Codec,
    ) -> Result<Arc<dyn Source>> {
        if info.chunk_bytes() > MAX_CHUNK_BYTES {
            return Err(Error::over_limit("the image is larger than the limit of 2 GiB"));
        }
        info.codecs = vec![codec.name().into()];
        let (location, codecs) = (location.clone(), Codecs::from([Arc::new(codec) as _]));
        Ok(Arc::new(Self { info, location, file_len, codecs }))
    }
}

#[async_trait]
impl Source for Picture {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, _: ChunkIndex, _: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let file = self.location.fetch_unchanged(self.file_len).await?;
        let [samples, _, _, width] = self.info.shape;
        let strides = [1, 0, width * samples, samples];
        let layout = ChunkLayout { skip: 0, strides, big_endian: true };
        Ok(Some(EncodedChunk::new(file, &self.info).codecs(self.codecs.clone()).layout(layout)))
    }

    fn chunk_name(&self, _: ChunkIndex) -> String {
        "0".into()
    }
}
