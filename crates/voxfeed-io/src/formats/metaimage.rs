//! ITK's MetaImage: `.mha` with its voxels attached, and `.mhd` with them in another file.

use std::{array::from_fn, io::Seek, iter, sync::Arc};

use glam::DVec3;

use super::dense::{AxisKind, DenseArray, DenseShape, Payload, TextHeader};
use crate::{
    DataType, Error, OpenOptions, Result, World,
    array::{FROM_LPS, XyzPlace},
    codec::StreamCodec,
    source::Source,
    store::Location,
};

pub(super) const EXTENSIONS: [&str; 2] = ["mha", "mhd"];
/// The header's last key.
const DATA_FILE: &str = "ElementDataFile";

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let header = read_header(location)?;
    let lengths = header.lengths("DimSize", "NDims")?;
    let channels = header.number("ElementNumberOfChannels")?.unwrap_or(1);
    let axes =
        iter::once((AxisKind::Channels, channels)).chain(AxisKind::in_order().zip(lengths.clone()));
    let big_endian =
        flag(&header, &["BinaryDataByteOrderMSB", "ElementByteOrderMSB"])? == Some(true);
    let shape = DenseShape::new(axes, data_type(&header)?, big_endian, options.fourth_axis)?;

    let mut info = shape.info(location, "MetaImage")?;
    let unit = header.text("DistanceUnits").filter(|unit| *unit != "?").unwrap_or("mm");
    place(&header, lengths.len())?.scaled(FROM_LPS).give_to(&mut info, World::Patient, Some(unit));
    let payload = payload(location, header, shape.bytes())?;
    DenseArray::open(location, payload, shape, info, options)
}

fn read_header(location: &Location) -> Result<TextHeader> {
    let mut header = TextHeader::new(location);
    while header.text(DATA_FILE).is_none() {
        let Some(line) = header.next_line()? else {
            return Err(Error::corrupt(format!(
                "not a MetaImage, or cut short: it has no {DATA_FILE}"
            )));
        };
        if let Some((key, value)) = line.split_once(['=', ':']) {
            header.insert(key, value);
        }
    }
    Ok(header)
}

/// The value of the first of `keys` that the header has.
fn flag(header: &TextHeader, keys: &[&str]) -> Result<Option<bool>> {
    let Some(key) = keys.iter().find(|key| header.text(key).is_some()) else { return Ok(None) };
    match header.word(key)?.as_str() {
        "true" | "t" | "1" => Ok(Some(true)),
        "false" | "f" | "0" => Ok(Some(false)),
        _ => Err(header.invalid(key, "True or False")),
    }
}

fn data_type(header: &TextHeader) -> Result<DataType> {
    Ok(match header.word("ElementType")?.trim_end_matches("_array") {
        "met_uchar" => DataType::U8,
        "met_char" => DataType::I8,
        "met_ushort" => DataType::U16,
        "met_short" => DataType::I16,
        // The format's long has 32 bits on every system.
        "met_uint" | "met_ulong" => DataType::U32,
        "met_int" | "met_long" => DataType::I32,
        "met_ulong_long" => DataType::U64,
        "met_long_long" => DataType::I64,
        "met_float" => DataType::F32,
        "met_double" => DataType::F64,
        _ => return Err(header.invalid("ElementType", "a type of numbers")),
    })
}

/// The place in LPS. Several keys have more than one name.
fn place(header: &TextHeader, rank: usize) -> Result<XyzPlace> {
    let first = |keys: &[&str], count| {
        keys.iter().find_map(|key| header.numbers::<f64>(key, count).transpose()).transpose()
    };
    let spacing = first(&["ElementSpacing", "ElementSize"], rank)?;
    let origin = first(&["Offset", "Position", "Origin"], rank)?;
    let directions = first(&["TransformMatrix", "Rotation", "Orientation"], rank * rank)?;
    let vector = |parts: &[f64]| DVec3::from(from_fn(|dim| parts.get(dim).copied().unwrap_or(0.0)));
    let axes = from_fn(|axis| {
        let direction = directions.as_ref().and_then(|all| all.chunks(rank).nth(axis));
        let side = spacing.as_ref().and_then(|sides| sides.get(axis));
        direction.map_or(DVec3::AXES[axis], vector) * side.unwrap_or(&1.0)
    });
    Ok(XyzPlace { axes, origin: vector(&origin.unwrap_or_default()) })
}

fn payload(location: &Location, header: TextHeader, voxel_bytes: u64) -> Result<Payload> {
    if flag(&header, &["BinaryData"])? == Some(false) {
        return Err(Error::unsupported("its voxels are text, which is not supported"));
    }
    let is_compressed = flag(&header, &["CompressedData"])? == Some(true);
    let header_size = header.number::<i64>("HeaderSize")?.unwrap_or(0);
    let (file, mut windows) = match header.data_file(DATA_FILE)? {
        Some(name) if !name.eq_ignore_ascii_case("local") => Payload::detached(location, name)?,
        _ => (location.clone(), header.file),
    };
    let file_len = windows.file_len()?;
    let start = match header_size {
        // The voxels are the file's last bytes.
        -1 if !is_compressed => {
            file_len.saturating_sub(voxel_bytes).max(windows.stream_position()?)
        }
        1.. => windows.seek(std::io::SeekFrom::Start(header_size as u64))?,
        _ => windows.stream_position()?,
    };
    let codec = match is_compressed {
        true => StreamCodec::gzip_in(&mut windows)?.or(Some(StreamCodec::Zlib)),
        false => None,
    };
    Ok(Payload { file, file_len, start, codec, skip: 0 })
}
