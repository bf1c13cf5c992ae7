//! NRRD: `.nrrd` with its voxels attached, `.nhdr` with them in another file, and 3D Slicer's `.seg.nrrd`.

mod space;

use std::{
    io::{BufRead, Seek},
    sync::Arc,
};

use self::space::Space;
use super::{
    dense::{DenseArray, DenseShape, Payload, TextHeader},
    has_extension,
};
use crate::{
    DataType, Error, OpenOptions, Result, codec::StreamCodec, source::Source, store::Location,
};

pub(super) const EXTENSIONS: [&str; 2] = ["nrrd", "nhdr"];
/// More lines than any header of another format has.
const MAX_LINE_SKIP: u32 = 1 << 16;

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let (header, is_segmentation) = read_header(location)?;
    let (lengths, data_type) = (header.lengths("sizes", "dimension")?, data_type(&header)?);
    let big_endian = data_type.size() > 1
        && match header.word("endian")?.as_str() {
            "big" => true,
            "little" => false,
            _ => return Err(header.invalid("endian", "little or big")),
        };
    let space = Space::of(&header, lengths.len())?;
    let axes = space.kinds.iter().copied().zip(lengths);
    // The list in a segmentation is its layers, and never time.
    let fourth = options.fourth_axis.filter(|_| !is_segmentation);
    let shape = DenseShape::new(axes, data_type, big_endian, fourth)?;

    let mut info = shape.info(location, "NRRD")?;
    space.give_to(&mut info);
    info.is_labels = is_segmentation && !data_type.is_float();
    let payload = payload(location, header, shape.bytes())?;
    DenseArray::open(location, payload, shape, info, options)
}

/// The header's fields, and whether 3D Slicer has written it for a segmentation.
fn read_header(location: &Location) -> Result<(TextHeader, bool)> {
    let (mut header, mut is_segmentation) = (TextHeader::new(location), false);
    if !header.next_line()?.is_some_and(|magic| magic.to_uppercase().starts_with("NRRD")) {
        return Err(Error::corrupt("not a NRRD file: it does not start with NRRD"));
    }
    while let Some(line) = header.next_line()? {
        // An empty line ends the header, unless this file is nothing but a header.
        if line.is_empty() && !has_extension(&location.name(), &["nhdr"]) {
            break;
        }
        match line.split_once(':').filter(|_| !line.starts_with('#')) {
            Some((key, value)) if value.starts_with('=') => {
                is_segmentation |= key.starts_with("Segmentation_") || key == "Segment0_ID";
            }
            Some((key, value)) => header.insert(key, value),
            None => {}
        }
    }
    Ok((header, is_segmentation))
}

fn data_type(header: &TextHeader) -> Result<DataType> {
    let name =
        header.word("type")?.replace("unsigned ", "u").replace("signed ", "").replace(' ', "");
    Ok(match name.trim_end_matches("_t") {
        "uchar" | "uint8" => DataType::U8,
        "char" | "int8" => DataType::I8,
        "ushort" | "ushortint" | "uint16" => DataType::U16,
        "short" | "shortint" | "int16" => DataType::I16,
        "uint" | "uint32" => DataType::U32,
        "int" | "int32" => DataType::I32,
        "ulonglong" | "ulonglongint" | "uint64" => DataType::U64,
        "longlong" | "longlongint" | "int64" => DataType::I64,
        "float" => DataType::F32,
        "double" => DataType::F64,
        "block" => return Err(Error::unsupported("the type block is not supported")),
        _ => return Err(header.invalid("type", "a type of NRRD")),
    })
}

fn payload(location: &Location, header: TextHeader, voxel_bytes: u64) -> Result<Payload> {
    let codec = match header.word("encoding")?.as_str() {
        "raw" => None,
        "gzip" | "gz" => Some(StreamCodec::Gzip),
        "bzip2" | "bz2" => Some(StreamCodec::Bzip2),
        other @ ("ascii" | "text" | "txt" | "hex" | "zrl") => {
            let message =
                format!("the encoding {other} is not supported, only raw, gzip and bzip2");
            return Err(Error::unsupported(message));
        }
        _ => return Err(header.invalid("encoding", "an encoding of NRRD")),
    };
    let line_skip: u32 = header.number("line skip")?.unwrap_or(0);
    if line_skip > MAX_LINE_SKIP {
        return Err(Error::over_limit(format!(
            "its line skip is past the limit of {MAX_LINE_SKIP}"
        )));
    }
    let byte_skip = match header.number::<i64>("byte skip")?.unwrap_or(0) {
        -1 if codec.is_none() => None,
        -1 => return Err(Error::unsupported("a byte skip of -1 is supported only for raw voxels")),
        skip => Some(u64::try_from(skip).map_err(|_| header.invalid("byte skip", "-1 or more"))?),
    };
    let (file, mut windows) = match header.data_file("data file")? {
        Some(name) => Payload::detached(location, name)?,
        None => (location.clone(), header.file),
    };
    for _ in 0..line_skip {
        windows.skip_until(b'\n')?;
    }
    let (start, file_len) = (windows.stream_position()?, windows.file_len()?);
    let stored_len = file_len.saturating_sub(start);
    // A server may have undone the gzip of a detached file on the way.
    let is_unpacked = codec == Some(StreamCodec::Gzip)
        && file.is_remote()
        && stored_len == voxel_bytes.saturating_add(byte_skip.unwrap_or(0))
        && StreamCodec::gzip_in(&mut windows)?.is_none();
    // With a byte skip of -1, the voxels are the file's last bytes.
    let skip = byte_skip.unwrap_or(stored_len.saturating_sub(voxel_bytes));
    Ok(Payload { file, file_len, start, codec: codec.filter(|_| !is_unpacked), skip })
}
