//! MRC and CCP4 maps, as cryo-EM and tomography store them.

use std::{array::from_fn, sync::Arc};

use glam::DVec3;
use itertools::Itertools;
use mrc::{FileEndian, Header};

use super::dense::{AxisKind, DenseArray, DenseShape, Payload};
use crate::{
    DataType, Error, OpenOptions, Result, World, array::XyzPlace, source::Source, store::Location,
};

/// `.st` and `.ali` are IMOD's tilt series, and the EMDB serves its maps as `.map.gz`.
pub(super) const EXTENSIONS: [&str; 9] =
    ["mrc", "rec", "map", "mrcs", "ccp4", "st", "ali", "mrc.gz", "map.gz"];
const HEADER_BYTES: usize = 1024;
/// IMOD's mode for three bytes of colour.
const RGB: i32 = 16;

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let ((payload, mut reader), mut bytes) = (Payload::whole(location)?, [0; HEADER_BYTES]);
    reader.read_header(&mut bytes)?;
    let header = Header::decode_from_bytes(&bytes);
    let (data_type, order) = (data_type(&header)?, axis_order(&header)?);
    let [columns, rows, mut sections, extended] =
        count([header.nx, header.ny, header.nz, header.nsymbt])?;

    let mut volumes = 1;
    if header.is_volume_stack() && header.mz > 0 && header.nz % header.mz == 0 {
        (volumes, sections) = (sections / header.mz as u64, header.mz as u64);
    }
    let kinds = order.map(|axis| [AxisKind::X, AxisKind::Y, AxisKind::Z][axis]);
    let mut axes = vec![(AxisKind::Channels, if header.mode == RGB { 3 } else { 1 })];
    axes.extend(kinds.into_iter().zip([columns, rows, sections]));
    // A single image has no z axis, and a volume of one section has.
    axes.retain(|&axis| header.ispg != 0 || axis != (AxisKind::Z, 1));
    axes.push((AxisKind::Fourth, volumes));
    let big_endian = header.detect_endian() == FileEndian::BigEndian;
    let shape = DenseShape::new(axes, data_type, big_endian, options.fourth_axis)?;

    let mut info = shape.info(location, "MRC")?;
    if let Some((place, is_depth_known)) = place(&header, order) {
        place.give_to(&mut info, World::Plain, Some("angstrom"));
        info.unknown_sides[0] = !is_depth_known && info.axes.spatial_rank() == 3;
    }
    let payload = Payload { skip: HEADER_BYTES as u64 + extended, ..payload };
    DenseArray::open(location, payload, shape, info, options)
}

fn count(numbers: [i32; 4]) -> Result<[u64; 4]> {
    if numbers.iter().any(|&number| number < 0) || numbers[..2].contains(&0) {
        return Err(Error::corrupt("not an MRC file: its header has a negative size, or no rows"));
    }
    Ok(numbers.map(|number| number as u64))
}

fn data_type(header: &Header) -> Result<DataType> {
    Ok(match header.mode {
        // The standard's bytes are signed, and IMOD's only if it says so.
        0 if header.detect_imod().is_some_and(|imod| !imod.bytes_are_signed) => DataType::U8,
        0 => DataType::I8,
        1 => DataType::I16,
        2 => DataType::F32,
        6 => DataType::U16,
        12 => DataType::F16,
        RGB => DataType::U8,
        3 | 4 => {
            return Err(Error::unsupported(
                "its mode is for complex numbers, which are not supported",
            ));
        }
        101 => return Err(Error::unsupported("its mode 101, of 4 bits, is not supported")),
        mode => return Err(Error::corrupt(format!("not an MRC file: there is no mode {mode}"))),
    })
}

/// Which of x, y and z the columns, the rows and the sections run along.
fn axis_order(header: &Header) -> Result<[usize; 3]> {
    // IMOD notes with −2 that the rows run downwards. Like other readers, this takes them as they are stored.
    match [header.mapc, header.mapr, header.maps].map(i32::unsigned_abs) {
        [0, 0, 0] => Ok([0, 1, 2]),
        order if order.into_iter().sorted().eq(1..=3) => Ok(order.map(|axis| axis as usize - 1)),
        order => Err(Error::corrupt(format!("its axis order {order:?} is not one of 1, 2 and 3"))),
    }
}

/// The place in ångströms, if the header has a voxel size, and whether it has one along z too.
fn place(header: &Header, order: [usize; 3]) -> Option<(XyzPlace, bool)> {
    let (cell, intervals) = (header.cell_lengths(), header.sampling());
    let sides = from_fn(|axis| f64::from(cell[axis]) / f64::from(intervals[axis]));
    let [x, y, z] = sides.map(|side: f64| Some(side).filter(|it| it.is_normal() && *it > 0.0));
    let sides = [x?, y?, z.unwrap_or(x?.min(y?))];
    let directions = cell_directions(header.cell_angles());
    let axes: [DVec3; 3] = from_fn(|axis| directions[axis] * sides[axis]);
    // As in ChimeraX, the indices of the first column, row and section count if there is no origin.
    let origin = DVec3::from(header.origin.map(f64::from));
    let start =
        order.iter().zip(header.nstart()).map(|(&axis, first)| axes[axis] * f64::from(first));
    let origin = if origin == DVec3::ZERO || !origin.is_finite() { start.sum() } else { origin };
    Some((XyzPlace { axes, origin }, z.is_some()))
}

/// The edges of a crystal's cell, with a along x and b in the xy plane.
fn cell_directions(angles: [f32; 3]) -> [DVec3; 3] {
    if angles == [90.0; 3] || !angles.iter().all(|&angle| angle > 0.0 && angle < 180.0) {
        return DVec3::AXES;
    }
    let [alpha, beta, gamma] = angles.map(|angle| f64::from(angle).to_radians());
    let (x, y) = (beta.cos(), (alpha.cos() - beta.cos() * gamma.cos()) / gamma.sin());
    [
        DVec3::X,
        DVec3::new(gamma.cos(), gamma.sin(), 0.0),
        DVec3::new(x, y, (1.0 - x * x - y * y).sqrt()),
    ]
}
