//! A TIFF's directories. The `tiff` crate parses them, through ranged reads.

use std::{collections::HashSet, io};

use tiff::{
    Directory, TiffError, TiffFormatError,
    decoder::{Decoder, IfdDecoder},
    tags::{ByteOrder, Tag},
};

use super::{page::Page, window::Windows};
use crate::store::Location;

const REDUCED: u32 = 1;
const MASK: u32 = 4;

pub(super) struct TiffFile {
    decoder: Decoder<Windows>,
    location: Location,
    /// The images at full resolution. There is at least one.
    pub images: Vec<Directory>,
    /// The images marked as reduced copies, which are a GeoTIFF's overviews.
    pub overviews: Vec<Directory>,
}

pub(super) fn invalid(error: TiffError) -> String {
    match error {
        TiffError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            "the TIFF is cut short".into()
        }
        TiffError::IoError(error) => error.to_string(),
        TiffError::FormatError(TiffFormatError::InconsistentSizesEncountered) => {
            "its tiles or strips do not fit its size: it is damaged, or has volumetric tiles (ImageDepth), which are not supported".into()
        }
        TiffError::FormatError(TiffFormatError::UnknownPredictor(code)) => {
            format!("the predictor {code} is not supported")
        }
        error => format!("cannot read it as TIFF: {error}"),
    }
}

impl TiffFile {
    pub fn open(location: &Location) -> Result<Self, String> {
        let mut decoder = Decoder::new(Windows::new(location)).map_err(invalid)?;
        let (mut images, mut overviews, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut next = decoder.ifd_pointer();
        while let Some(pointer) = next {
            if !seen.insert(pointer.0) {
                return Err("its directories form a loop".into());
            }
            let directory = decoder.read_directory(pointer).map_err(invalid)?;
            next = directory.next();
            let kind =
                decoder.read_directory_tags(&directory).find_tag_unsigned(Tag::NewSubfileType);
            match kind.map_err(invalid)?.unwrap_or(0u32) {
                _ if images.is_empty() => images.push(directory),
                kind if kind & MASK != 0 => {}
                kind if kind & REDUCED != 0 => overviews.push(directory),
                _ => images.push(directory),
            }
        }
        Ok(Self { decoder, location: location.clone(), images, overviews })
    }

    /// The tags of the first image, which describe the whole file.
    pub fn tags(&mut self) -> IfdDecoder<'_> {
        self.decoder.read_directory_tags(&self.images[0])
    }

    /// A text tag of the first image, or nothing if it has none.
    pub fn text(&mut self, tag: Tag) -> Result<String, String> {
        const MAX_TEXT_BYTES: u64 = 256 << 20;
        let mut bytes = vec![
            0;
            self.images[0].get(tag).map_or(0, |entry| entry.count().min(MAX_TEXT_BYTES))
                as usize
        ];
        self.tags().find_tag_bytes(tag, &mut bytes, 0).map_err(invalid)?;
        Ok(String::from_utf8_lossy(&bytes).trim_matches('\0').trim().into())
    }

    fn has_overviews(&self) -> bool {
        self.images.len() == 1 && !self.overviews.is_empty()
    }

    /// The levels are a single image's overviews, or else each image's sub-directories.
    pub fn levels(&self) -> usize {
        let sub_directories =
            self.images[0].get(Tag::SubIfd).map_or(0, |entry| entry.count() as usize);
        1 + if self.has_overviews() { self.overviews.len() } else { sub_directories }
    }

    /// Image `number` at `level`, which is less than [`levels`](Self::levels).
    pub fn page(&mut self, number: usize, level: usize) -> Result<Page, String> {
        let image = self.images.get(number).ok_or_else(|| {
            format!("its metadata needs page {number}, but it has {}; is it cut short, or one of several files?", self.images.len())
        })?;
        let sub_directory;
        let directory = match level {
            0 => image,
            _ if self.has_overviews() => &self.overviews[level - 1],
            _ => {
                let pointers = self
                    .decoder
                    .read_directory_tags(image)
                    .get_tag(Tag::SubIfd)
                    .and_then(|tag| tag.into_ifd_vec());
                let pointer = pointers.map_err(invalid)?.get(level - 1).copied();
                let pointer = pointer.ok_or(format!("page {number} has no level {level}"))?;
                sub_directory = self.decoder.read_directory(pointer).map_err(invalid)?;
                &sub_directory
            }
        };
        let big_endian = self.decoder.byte_order() == ByteOrder::BigEndian;
        Page::new(
            self.location.clone(),
            &mut self.decoder.read_directory_tags(directory),
            big_endian,
        )
    }
}
