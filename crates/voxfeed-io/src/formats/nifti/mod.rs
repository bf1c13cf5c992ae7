//! NIfTI-1 and NIfTI-2: `.nii`, a `.hdr` with its `.img`, and each of them with `.gz`.

mod affine;
pub(crate) mod extension;
pub(crate) mod header;

use std::{iter, sync::Arc};

use self::{
    extension::{Extension, FLAG_BYTES},
    header::{DATA_TYPES, Field, Header, LABEL_INTENT, TIME_UNITS},
};
use super::{
    dense::{AxisKind, DenseArray, DenseShape, Payload},
    has_extension,
};
use crate::{
    ArrayInfo, Error, ErrorKind, FourthAxis, OpenOptions, Result, Scaling,
    source::Source,
    store::{Location, Span},
};

pub(super) const EXTENSIONS: [&str; 2] = ["nii", "nii.gz"];
pub(super) const PAIR_EXTENSIONS: [&str; 4] = ["hdr", "hdr.gz", "img", "img.gz"];

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let (payload, mut reader) = Payload::whole(location)?;
    let header = Header::read(|bytes| reader.read_header(bytes))?;
    let extension = Extension::read(&header, |bytes| reader.read_header(bytes))?;
    // Some writers leave the offset 0.
    let skip = voxel_offset(&header)?.max((header.bytes.len() + FLAG_BYTES) as u64);
    let (shape, info) = describe(location, &header, &extension, options)?;
    DenseArray::open(location, Payload { skip, ..payload }, shape, info, options)
}

/// Opens a `.hdr` and its `.img`, by the name of either.
pub(super) fn open_pair(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let is_header = has_extension(&location.name(), &PAIR_EXTENSIONS[..2]);
    let header_file = if is_header { location.clone() } else { partner(location, "hdr")? };
    let (_, mut reader) = Payload::whole(&header_file)?;
    let header = Header::read(|bytes| reader.read_header(bytes))?;
    let image_file = if is_header { partner(location, "img")? } else { location.clone() };
    let (mut payload, _) = Payload::whole(&image_file)?;
    // Raw voxels may start with the two bytes that gzip starts with.
    payload.codec = payload.codec.filter(|_| has_extension(&image_file.name(), &["gz"]));
    payload.skip = voxel_offset(&header)?;
    let (shape, info) = describe(location, &header, &Extension::default(), options)?;
    DenseArray::open(&header_file, payload, shape, info, options)
}

/// The other file of a pair, which has `extension` in either letter case, with or without `.gz`.
fn partner(file: &Location, extension: &str) -> Result<Location> {
    let name = file.name();
    let dots = if has_extension(&name, &["gz"]) { 2 } else { 1 };
    let stem = name.rsplitn(dots + 1, '.').last().unwrap_or_default();
    let (folder, upper) =
        (file.parent().expect("a file lies in a folder"), extension.to_uppercase());
    let capital = format!("{}{}", &upper[..1], &extension[1..]);
    let mut missing = Error::not_found(format!("there is no {stem}.{extension} beside it"));
    for (extension, suffix) in
        itertools::iproduct!([extension, &upper, &capital], ["", ".gz", ".GZ"])
    {
        let candidate = folder.join(&format!("{stem}.{extension}{suffix}"));
        match candidate.read(Span::First(1)) {
            Ok(Some(_)) => return Ok(candidate),
            Ok(None) => {}
            // A bucket that cannot be listed answers 403 for a file that is not there.
            Err(error) if error.kind() == ErrorKind::Forbidden && file.is_remote() => {
                missing = error.context(format!("{stem}.{}", extension.to_lowercase()));
            }
            Err(error) => return Err(error.context(candidate.name())),
        }
    }
    Err(missing)
}

fn voxel_offset(header: &Header) -> Result<u64> {
    match header.number(Field::VOX_OFFSET) {
        offset @ 0.0.. => Ok(offset as u64),
        offset => Err(Error::corrupt(format!("its voxels start at byte {offset}"))),
    }
}

fn describe(
    location: &Location,
    header: &Header,
    extension: &Extension,
    options: &OpenOptions,
) -> Result<(DenseShape, ArrayInfo)> {
    let code = header.number(Field::DATATYPE);
    let &(_, data_type, samples) = DATA_TYPES.iter().find(|it| it.0 == code).ok_or_else(|| {
        Error::unsupported(format!(
            "the datatype {code} is not supported, only integers, real floats, RGB and RGBA"
        ))
    })?;
    let dim @ [rank, lengths @ ..] = header.numbers::<8>(Field::DIM);
    let lengths =
        lengths.get(..rank as usize).filter(|all| rank >= 1.0 && all.iter().all(|&len| len >= 0.0));
    let lengths = lengths.ok_or_else(|| Error::corrupt(format!("its dim is {dim:?}")))?;

    // Our own files say which axes they were written from.
    let letters = extension.extra.axes.as_deref();
    let fourth =
        options.fourth_axis.or(letters.filter(|it| it.contains('t')).map(|_| FourthAxis::Time));
    // ITK pads a 2D image of vectors to five axes.
    let is_flat = letters.map_or(matches!(lengths, [_, _, 1.0, 1.0, _]), |it| !it.contains('z'));
    let is_padding = |axis: &(AxisKind, u64)| is_flat && *axis == (AxisKind::Z, 1);
    let axes = AxisKind::in_order()
        .zip(lengths.iter().map(|&len| len as u64))
        .filter(|axis| !is_padding(axis));
    let shape = DenseShape::new(
        iter::once((AxisKind::Channels, samples)).chain(axes),
        data_type,
        header.big_endian,
        fourth,
    )?;

    let mut info = shape.info(location, ["NIfTI-1", "NIfTI-2"][header.version as usize])?;
    header.give_place(&mut info);
    // A slope of 0 or NaN means no scaling, and the standard scales no colours.
    let [slope, intercept] = header.numbers(Field::SCALING);
    if slope != 0.0 && slope.is_finite() && samples == 1 {
        info.scaling = Scaling::new(slope, intercept)?;
    }
    let [.., time_step] = header.numbers::<5>(Field::PIXDIM);
    info.time_step = (rank >= 4.0 && time_step.is_normal() && time_step > 0.0)
        .then(|| Box::new((time_step, header.unit(TIME_UNITS).unwrap_or_default().into())));
    info.is_labels =
        header.number(Field::INTENT_CODE) == LABEL_INTENT && info.check_holds_ids().is_ok();
    extension.describe(header, &mut info);
    Ok((shape, info))
}
