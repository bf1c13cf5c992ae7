//! The header of NIfTI-1 and NIfTI-2, which have the same fields at other offsets and in other types.

use crate::{
    DataType::{self, F32, F64, I16, I32, I64, U8},
    Error, Result,
};

/// The offset and the type of a field's first number, in each version.
#[derive(Clone, Copy)]
pub(crate) struct Field([(usize, DataType); 2]);

impl Field {
    const SIZEOF_HDR: Self = Self([(0, I32), (0, I32)]);
    /// The number of axes, and then seven lengths.
    pub const DIM: Self = Self([(40, I16), (16, I64)]);
    pub const INTENT_CODE: Self = Self([(68, I16), (504, I32)]);
    pub const DATATYPE: Self = Self([(70, I16), (12, I16)]);
    pub const BITPIX: Self = Self([(72, I16), (14, I16)]);
    /// The qform's handedness, and then seven steps.
    pub const PIXDIM: Self = Self([(76, F32), (104, F64)]);
    pub const VOX_OFFSET: Self = Self([(108, F32), (168, I64)]);
    /// `scl_slope` and `scl_inter`.
    pub const SCALING: Self = Self([(112, F32), (176, F64)]);
    pub const XYZT_UNITS: Self = Self([(123, U8), (500, I32)]);
    pub const QFORM_CODE: Self = Self([(252, I16), (344, I32)]);
    pub const SFORM_CODE: Self = Self([(254, I16), (348, I32)]);
    /// The quaternion's b, c and d, and then the qform's offset.
    pub const QUATERN: Self = Self([(256, F32), (352, F64)]);
    /// The three rows of the sform.
    pub const SROW: Self = Self([(280, F32), (400, F64)]);
}

/// The `intent_code` of ids.
pub(crate) const LABEL_INTENT: f64 = 1002.0;
/// Each `datatype`, its type, and the samples of a voxel.
pub(crate) const DATA_TYPES: [(f64, DataType, u64); 12] = [
    (2.0, U8, 1),
    (4.0, I16, 1),
    (8.0, I32, 1),
    (16.0, F32, 1),
    (64.0, F64, 1),
    (256.0, DataType::I8, 1),
    (512.0, DataType::U16, 1),
    (768.0, DataType::U32, 1),
    (1024.0, I64, 1),
    (1280.0, DataType::U64, 1),
    (128.0, U8, 3),
    (2304.0, U8, 4),
];
/// The units in the low three bits of `xyzt_units`.
pub(crate) const SPACE_UNITS: [(u8, &str); 3] = [(1, "m"), (2, "mm"), (3, "um")];
/// The units in the next three bits.
pub(crate) const TIME_UNITS: [(u8, &str); 3] = [(8, "s"), (16, "ms"), (24, "us")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    One,
    Two,
}

impl Version {
    pub const fn header_bytes(self) -> usize {
        [348, 540][self as usize]
    }

    /// The offset and the bytes of the magic string, for a single file. A pair has `i` for the `+`.
    const fn magic(self) -> (usize, &'static [u8]) {
        match self {
            Self::One => (344, b"n+1\0"),
            Self::Two => (4, b"n+2\0\r\n\x1a\n"),
        }
    }
}

pub(crate) struct Header {
    pub bytes: Vec<u8>,
    pub version: Version,
    pub big_endian: bool,
}

impl Header {
    /// A little-endian header of a single file, with all fields 0.
    pub fn new(version: Version) -> Self {
        let mut header =
            Self { bytes: vec![0; version.header_bytes()], version, big_endian: false };
        let (at, magic) = version.magic();
        header.bytes[at..][..magic.len()].copy_from_slice(magic);
        header.set(Field::SIZEOF_HDR, [version.header_bytes() as f64]);
        header
    }

    /// Parses the bytes that `read` gives, piece by piece.
    pub fn read(mut read: impl FnMut(&mut [u8]) -> Result<()>) -> Result<Self> {
        let mut size = [0; 4];
        read(&mut size)?;
        let kind = itertools::iproduct!([Version::One, Version::Two], [false, true]).find(
            |&(version, big_endian)| {
                let stated =
                    if big_endian { u32::from_be_bytes(size) } else { u32::from_le_bytes(size) };
                stated as usize == version.header_bytes()
            },
        );
        let (version, big_endian) = kind.ok_or_else(|| match &size {
            b"ENVI" => Error::unsupported("it is an ENVI header, which is not supported"),
            _ => Error::corrupt("not a NIfTI file: it does not start with the size of a header"),
        })?;
        let mut bytes = vec![0; version.header_bytes()];
        read(&mut bytes[size.len()..])?;
        match bytes[version.magic().0..] {
            [b'n', b'+' | b'i', b'1' | b'2', 0, ..] => Ok(Self { bytes, version, big_endian }),
            _ => Err(Error::unsupported(
                "it lacks NIfTI's magic string. Analyze 7.5 is not supported, because it cannot tell left from right",
            )),
        }
    }

    /// The first `N` numbers of a field.
    pub fn numbers<const N: usize>(&self, field: Field) -> [f64; N] {
        let (offset, data_type) = field.0[self.version as usize];
        std::array::from_fn(|index| {
            let mut bytes =
                self.bytes[offset + index * data_type.size()..][..data_type.size()].to_vec();
            if self.big_endian {
                bytes.reverse();
            }
            data_type.float_of(&bytes)
        })
    }

    pub fn number(&self, field: Field) -> f64 {
        self.numbers::<1>(field)[0]
    }

    /// Sets the first numbers of a field, whose type must hold them.
    pub fn set(&mut self, field: Field, numbers: impl IntoIterator<Item = f64>) {
        let (offset, data_type) = field.0[self.version as usize];
        for (bytes, number) in self.bytes[offset..].chunks_mut(data_type.size()).zip(numbers) {
            bytes.copy_from_slice(
                &data_type.voxel_of(&number.to_string()).expect("the field holds it"),
            );
        }
    }

    /// The name of the unit in `xyzt_units`, of those in `units`.
    pub fn unit(&self, units: [(u8, &'static str); 3]) -> Option<&'static str> {
        // Each kind of unit has three bits, the lowest of which is its first code.
        let code = self.number(Field::XYZT_UNITS) as u8 & (7 * units[0].0);
        units.into_iter().find(|&(own, _)| own == code).map(|(_, name)| name)
    }
}
