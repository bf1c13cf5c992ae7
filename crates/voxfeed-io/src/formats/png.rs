//! PNG, which has no tiles, so that the whole file is one chunk.

use std::sync::Arc;

use crate::{
    ArrayInfo, Axes, Error, OpenOptions, Result,
    codec::{Codecs, Png},
    limits::MAX_CHUNK_BYTES,
    source::{ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait},
    store::{Location, Span},
};

struct PngImage {
    info: ArrayInfo,
    location: Location,
    file_len: u64,
    codecs: Codecs,
}

pub(super) fn open(location: &Location, _: &OpenOptions) -> Result<Arc<dyn Source>> {
    let start = location.read_existing(Span::First(Png::HEADER_BYTES))?;
    let png = Png::of_header(&start.bytes)?;
    let axes = if png.samples() == 1 { Axes::Yx } else { Axes::Cyx };
    let shape = [png.samples(), 1, png.height as usize, png.width as usize];
    let mut info = ArrayInfo::new(location, "PNG", axes, shape, shape, png.data_type());
    if info.chunk_bytes() > MAX_CHUNK_BYTES {
        return Err(Error::over_limit("the image is larger than the limit of 2 GiB"));
    }
    info.codecs = vec!["png".into()];
    let (location, codecs) = (location.clone(), Codecs::from([Arc::new(png) as _]));
    Ok(Arc::new(PngImage { info, location, file_len: start.file_len, codecs }))
}

#[async_trait]
impl Source for PngImage {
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
