//! HDF5's types of numbers, as ours.

use hdf5_reader::{ByteOrder, Dataset, Datatype};

use crate::{DataType, Error, Result};

/// The type of a dataset's voxels, and whether it is big-endian.
pub(super) fn of_dataset(dataset: &Dataset) -> Result<(DataType, bool)> {
    let unsupported = |what| Error::unsupported(format!("its data type is not supported: {what}"));
    let (data_type, big_endian) =
        of(dataset.dtype()).ok_or_else(|| unsupported("it is no plain number"))?;
    // hdf5-reader gives only a number's size, which does not tell bfloat16 from float16, for example.
    let is_plain = match (dataset.dtype(), dataset.raw_datatype()?.get(8..)) {
        (Datatype::Enum { .. }, _) => true,
        (_, Some([0, 0, precision, 0, rest @ ..]))
            if usize::from(*precision) == 8 * data_type.size() =>
        {
            let exponent_bits = [(DataType::F16, 5), (DataType::F32, 8), (DataType::F64, 11)];
            exponent_bits
                .iter()
                .all(|(float, bits)| *float != data_type || rest.get(1) == Some(bits))
        }
        _ => false,
    };
    if !is_plain {
        return Err(unsupported("its bits are laid out unlike those of any NumPy type"));
    }
    Ok((data_type, big_endian))
}

/// Our type for a type of numbers, and whether it is big-endian.
pub(super) fn of(stored: &Datatype) -> Option<(DataType, bool)> {
    let (kind, size, order) = match stored {
        Datatype::FixedPoint { size, signed, byte_order } => {
            (if *signed { 'i' } else { 'u' }, size, byte_order)
        }
        Datatype::FloatingPoint { size, byte_order } => ('f', size, byte_order),
        Datatype::Enum { base, members } => {
            // h5py stores booleans so.
            let is_bool = members.iter().map(|member| &member.name).eq(["FALSE", "TRUE"]);
            let base = of(base)?;
            return Some(if is_bool && base.0.size() == 1 {
                (DataType::Bool, false)
            } else {
                base
            });
        }
        _ => return None,
    };
    Some((DataType::parse(&format!("{kind}{size}")).ok()?, *order == ByteOrder::BigEndian))
}

pub(super) fn little_endian(number: &[u8], is_big_endian: bool) -> Vec<u8> {
    if is_big_endian { number.iter().rev().copied().collect() } else { number.into() }
}
