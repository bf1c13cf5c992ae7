use std::sync::Arc;

use super::{DenseShape, Payload};
use crate::{
    ArrayInfo, Error, OpenOptions, Result,
    codec::Codecs,
    formats::RawArray,
    source::{ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait},
    store::{Location, Stream},
};

/// One time point of a dense array.
pub(crate) struct DenseArray {
    file: Arc<DenseFile>,
    voxels: Voxels,
}

/// What all time points share.
struct DenseFile {
    header: Location,
    payload: Payload,
    shape: DenseShape,
    stream: Option<(Arc<Stream>, Codecs)>,
}

enum Voxels {
    Raw(RawArray),
    /// The whole array is one chunk, with this layout in the inflated stream.
    Streamed(ArrayInfo, ChunkLayout, Arc<Stream>),
}

impl DenseArray {
    /// The array that `header` describes. Bytes that follow its voxels are ignored.
    pub fn open(
        header: &Location,
        payload: Payload,
        shape: DenseShape,
        mut info: ArrayInfo,
        options: &OpenOptions,
    ) -> Result<Arc<dyn Source>> {
        let stored_len = payload.file_len.saturating_sub(payload.start);
        let needed = shape.bytes().saturating_add(payload.skip);
        let stream = match payload.codec {
            _ if needed > isize::MAX as u64 => {
                return Err(Error::corrupt(format!(
                    "no file can hold its shape {:?}",
                    shape.lengths
                )));
            }
            Some(codec) => {
                let codecs = Codecs::from([Arc::new(codec.compression()) as _]);
                info.codecs = vec![codecs[0].name().into()];
                Some((Arc::new(Stream::new(codec, stored_len, needed)?), codecs))
            }
            None if needed > stored_len || payload.start > payload.file_len => {
                let (found, data_type) = (stored_len.saturating_sub(payload.skip), info.data_type);
                return Err(Error::corrupt(format!(
                    "it is cut short: {} holds {found} bytes of voxels, but {:?} of {data_type} takes {}",
                    payload.file.name(),
                    shape.lengths,
                    shape.bytes()
                )));
            }
            None => None,
        };
        let time = options.time_of(info.time_points)?;
        Ok(Self::at(
            Arc::new(DenseFile { header: header.clone(), payload, shape, stream }),
            info,
            time,
        ))
    }

    fn at(file: Arc<DenseFile>, mut info: ArrayInfo, time: usize) -> Arc<dyn Source> {
        let DenseFile { payload, shape, stream, .. } = &*file;
        let voxels = if let Some((stream, _)) = stream {
            (info.chunk_shape, info.is_contiguous) = (info.shape, true);
            Voxels::Streamed(info, shape.layout(payload.skip, time), Arc::clone(stream))
        } else {
            let layout = shape.layout(payload.start + payload.skip, time);
            Voxels::Raw(RawArray::within(&payload.file, payload.file_len, info, layout))
        };
        Arc::new(Self { file, voxels })
    }

    async fn fetch_stream(
        &self,
        stream: &Arc<Stream>,
        layout: ChunkLayout,
    ) -> Result<EncodedChunk> {
        let payload = &self.file.payload;
        let chunk = match stream.inflated()? {
            Some(inflated) => EncodedChunk::new(inflated, self.info()),
            None => {
                let file = payload.file.fetch_unchanged(payload.file_len).await?;
                let stored = file.slice(
                    payload.start.min(payload.file_len) as usize..payload.file_len as usize,
                )?;
                EncodedChunk {
                    stream: Some(Arc::clone(stream)),
                    ..EncodedChunk::new(stored, self.info())
                }
            }
        };
        Ok(chunk.decoded_len(stream.len()..=stream.len()).layout(layout))
    }
}

#[async_trait]
impl Source for DenseArray {
    fn info(&self) -> &ArrayInfo {
        match &self.voxels {
            Voxels::Raw(raw) => raw.info(),
            Voxels::Streamed(info, ..) => info,
        }
    }

    async fn fetch(&self, index: ChunkIndex, indices: Indices<'_>) -> Result<Option<EncodedChunk>> {
        match &self.voxels {
            Voxels::Raw(raw) => raw.fetch(index, indices).await,
            Voxels::Streamed(_, layout, stream) => {
                self.fetch_stream(stream, *layout).await.map(Some)
            }
        }
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        match &self.voxels {
            Voxels::Raw(raw) => raw.chunk_name(index),
            Voxels::Streamed(..) => "0".into(),
        }
    }

    fn encoding(&self) -> Option<(&Codecs, usize)> {
        self.file.stream.as_ref().map(|(stream, codecs)| (codecs, stream.len()))
    }

    fn files(&self) -> Option<Box<dyn Iterator<Item = Location> + Send + '_>> {
        Some(Box::new([&self.file.header, &self.file.payload.file].into_iter().cloned()))
    }

    fn at_time(&self, time: usize) -> Option<Result<Arc<dyn Source>>> {
        let time = OpenOptions::default().time(time).time_of(self.info().time_points);
        Some(time.map(|time| Self::at(Arc::clone(&self.file), self.info().clone(), time)))
    }
}
