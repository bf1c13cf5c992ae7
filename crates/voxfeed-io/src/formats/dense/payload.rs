use std::{
    io::{self, Read},
    path::Path,
};

use crate::{
    Error, Result,
    codec::StreamCodec,
    store::{Location, Windows},
};

/// Where the voxels of a dense array are stored.
#[derive(Clone)]
pub(crate) struct Payload {
    pub file: Location,
    pub file_len: u64,
    /// Where the stream or the raw bytes start in the file.
    pub start: u64,
    pub codec: Option<StreamCodec>,
    /// The bytes from there to the first voxel, counted after inflating.
    pub skip: u64,
}

impl Payload {
    /// The whole of `file`, which is inflated if it is gzip. The second result reads it from its start.
    pub fn whole(file: &Location) -> Result<(Self, PayloadReader)> {
        let mut windows = Windows::new(file);
        let (file_len, codec) = (windows.file_len()?, StreamCodec::gzip_in(&mut windows)?);
        let bytes = match codec {
            Some(codec) => codec.decoder(windows),
            None => Box::new(windows),
        };
        Ok((
            Self { file: file.clone(), file_len, start: 0, codec, skip: 0 },
            PayloadReader { bytes, codec },
        ))
    }

    /// The file that a `header` calls `name`, and a reader of it.
    pub fn detached(header: &Location, name: &str) -> Result<(Location, Windows)> {
        let is_nearby = !name.starts_with('/') && name.split('/').all(|part| part != "..");
        let file = match (header.parent(), header.as_path()) {
            (_, Some(path)) => Location::local(path.with_file_name("").join(Path::new(name))),
            (Some(folder), None) if is_nearby => folder.join(name.trim_start_matches("./")),
            _ => {
                let message = format!("its data file {name} lies outside the header's folder");
                return Err(Error::unsupported(message));
            }
        };
        let mut windows = Windows::new(&file);
        windows.file_len().map_err(|error| error.context(format!("its data file {name}")))?;
        Ok((file, windows))
    }
}

/// Reads a binary header, whether or not its file is compressed.
pub(crate) struct PayloadReader {
    bytes: Box<dyn Read>,
    codec: Option<StreamCodec>,
}

impl PayloadReader {
    pub fn read_header(&mut self, out: &mut [u8]) -> Result<()> {
        self.bytes.read_exact(out).map_err(|error| match self.codec {
            _ if error.kind() == io::ErrorKind::UnexpectedEof => {
                Error::corrupt("it is cut short within its header")
            }
            Some(codec) => codec.error(error),
            None => error.into(),
        })
    }
}
