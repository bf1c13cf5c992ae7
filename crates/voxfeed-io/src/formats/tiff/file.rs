//! A TIFF's directories. The `tiff` crate parses them, through ranged reads.

use std::{
    collections::HashSet,
    io::{self, Read, Seek, SeekFrom},
    sync::Arc,
};

use tiff::{
    Directory,
    decoder::{Decoder, IfdDecoder, ifd::Entry},
    tags::{ByteOrder, IfdPointer, Tag, Type},
};

use super::{
    codecs::Dialect,
    page::Page,
    tags::{invalid, list, text, value},
};
use crate::{
    Error, Result,
    store::{Location, Windows},
};

const REDUCED: u64 = 1;
const MASK: u64 = 4;
const GEO_TAGS: [Tag; 3] =
    [Tag::GeoKeyDirectoryTag, Tag::ModelTiepointTag, Tag::ModelTransformationTag];

pub(super) struct TiffFile {
    decoder: Decoder<Windows>,
    pub location: Location,
    pub chain: Arc<Chain>,
}

/// The directories of the main chain, by their kind.
#[derive(Default)]
pub(super) struct Chain {
    /// The images at full resolution. There is at least one.
    pub images: Vec<Ifd>,
    /// The images that are marked as reduced copies, which are a GeoTIFF's overviews.
    pub overviews: Vec<Ifd>,
    pub masks: Vec<Ifd>,
}

/// An image file directory: the tags of one page, overview or mask.
#[derive(Clone)]
pub(super) struct Ifd {
    pub directory: Arc<Directory>,
    pointer: IfdPointer,
    pub shape: [u64; 2],
    /// The number of samples, their width and their format.
    pub pixel: [u64; 3],
}

impl TiffFile {
    pub fn open(location: &Location) -> Result<Self> {
        let mut file = Self::with_chain(location, Arc::default())?;
        let (mut chain, mut seen) = (Chain::default(), HashSet::new());
        let mut next = file.decoder.ifd_pointer();
        while let Some(pointer) = next {
            if !seen.insert(pointer.0) {
                return Err(Error::corrupt("its directories form a loop"));
            }
            let image = file.read_image(pointer)?;
            next = image.directory.next();
            match value(&mut file.tags(&image), Tag::NewSubfileType, 0)? {
                kind if kind & MASK != 0 => chain.masks.push(image),
                kind if kind & REDUCED != 0 => chain.overviews.push(image),
                _ => chain.images.push(image),
            }
        }
        // An overview or a mask that was saved alone keeps its mark.
        if chain.images.is_empty() {
            let marked =
                if chain.overviews.is_empty() { &mut chain.masks } else { &mut chain.overviews };
            chain.images.push(marked.remove(0));
        }
        Ok(Self { chain: Arc::new(chain), ..file })
    }

    /// Opens a file whose directories have been read before.
    pub fn with_chain(location: &Location, chain: Arc<Chain>) -> Result<Self> {
        let decoder = Decoder::new(Windows::new(location)).map_err(invalid)?;
        Ok(Self { decoder, location: location.clone(), chain })
    }

    fn read_image(&mut self, pointer: IfdPointer) -> Result<Ifd> {
        let directory = self.decoder.read_directory(pointer).map_err(invalid)?;
        let tags = &mut self.decoder.read_directory_tags(&directory);
        let mut first = |tag| Ok::<_, Error>(list(tags, tag)?.first().copied().unwrap_or(1));
        let shape = [first(Tag::ImageLength)?, first(Tag::ImageWidth)?];
        let pixel =
            [first(Tag::SamplesPerPixel)?, first(Tag::BitsPerSample)?, first(Tag::SampleFormat)?];
        Ok(Ifd { directory: Arc::new(directory), pointer, shape, pixel })
    }

    pub fn tags<'a>(&'a mut self, image: &'a Ifd) -> IfdDecoder<'a> {
        self.decoder.read_directory_tags(&image.directory)
    }

    /// All of an image's descriptions. Micro-Manager and tifffile may write two, of which a directory keeps one.
    pub fn descriptions(&mut self, image: &Ifd) -> Result<Vec<String>> {
        if !image.directory.contains(Tag::ImageDescription) {
            return Ok(Vec::new());
        }
        let entries =
            self.description_entries(image.pointer).map_err(|error| invalid(error.into()))?;
        let read = |entry| {
            let alone = Directory::from_iter([(Tag::ImageDescription, entry)]);
            text(&mut self.decoder.read_directory_tags(&alone), Tag::ImageDescription)
        };
        entries.into_iter().map(read).collect()
    }

    fn description_entries(&mut self, directory: IfdPointer) -> io::Result<Vec<Entry>> {
        let big_endian = self.decoder.byte_order() == ByteOrder::BigEndian;
        let number = |bytes: &[u8]| {
            let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
            if big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
        };
        let (file, mut entry) = (self.decoder.inner(), [0; 20]);
        file.rewind().and_then(|()| file.read_exact(&mut entry[..4]))?;
        // BigTIFF has wider counts and offsets.
        let (count_bytes, field_bytes) = if number(&entry[2..4]) == 43 { (8, 8) } else { (2, 4) };
        file.seek(SeekFrom::Start(directory.0))?;
        file.read_exact(&mut entry[..count_bytes])?;
        let mut entries = Vec::new();
        for _ in 0..number(&entry[..count_bytes]) {
            file.read_exact(&mut entry[..4 + 2 * field_bytes])?;
            if number(&entry[..2]) == u64::from(Tag::ImageDescription.to_u16()) && entries.len() < 2
            {
                let offset = std::array::from_fn(|byte| entry[4 + field_bytes + byte]);
                entries.push(Entry::new_u64(
                    Type::BYTE,
                    number(&entry[4..][..field_bytes]),
                    offset,
                ));
            }
        }
        Ok(entries)
    }

    /// Sub-directory `number` of `image`, if it has so many.
    pub fn sub_image(&mut self, image: &Ifd, number: usize) -> Result<Option<Ifd>> {
        let Some(pointers) = self.tags(image).find_tag(Tag::SubIfd).map_err(invalid)? else {
            return Ok(None);
        };
        // Bio-Formats types these as plain numbers.
        let pointers = pointers.clone().into_ifd_vec().or_else(|_| {
            pointers.into_u64_vec().map(|offsets| offsets.into_iter().map(IfdPointer).collect())
        });
        pointers.map_err(invalid)?.get(number).map(|&pointer| self.read_image(pointer)).transpose()
    }

    pub fn page(&mut self, image: &Ifd) -> Result<Page> {
        let big_endian = self.decoder.byte_order() == ByteOrder::BigEndian;
        // Overviews have no place of their own.
        let first = &self.chain.image(0)?.directory;
        let is_geotiff = GEO_TAGS.into_iter().any(|tag| first.contains(tag));
        Page::new(self.location.clone(), &mut self.tags(image), Dialect { big_endian, is_geotiff })
    }
}

impl Chain {
    pub fn image(&self, number: usize) -> Result<&Ifd> {
        self.images.get(number).ok_or_else(|| {
            let pages = self.images.len();
            Error::corrupt(format!("its metadata needs page {number}, but it has {pages}; is it cut short, or one of several files?"))
        })
    }
}

impl Ifd {
    /// Whether it can be a level of `finest`: smaller by one factor, up to rounding, and with the same pixels.
    pub fn is_reduced_from(&self, finest: &Self) -> bool {
        let ([height, width], [rows, columns]) =
            (finest.shape.map(|it| it as f64), self.shape.map(|it| it as f64));
        let is_similar = (rows * width - columns * height).abs() <= 2.0 * height.max(width);
        self.pixel == finest.pixel && rows * columns < height * width && is_similar
    }
}
