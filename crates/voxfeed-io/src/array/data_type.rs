use std::{fmt, ops::RangeInclusive};

use serde_json::{Value, json};

use crate::{Error, Result};

/// A Rust type that voxels are stored as.
pub trait Element: bytemuck::Pod + Send + Sync {
    /// The matching run-time type.
    const DATA_TYPE: DataType;
}

macro_rules! data_types {
    ($($variant:ident $name:literal $kind:literal $size:literal $($rust:ty)?;)*) => {
        /// The type of a voxel.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DataType {
            $(#[doc = concat!("NumPy's `", $name, "`.")] $variant,)*
        }

        impl DataType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that NumPy and Zarr v3 use.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bytes per voxel.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            /// NumPy's letter for the kind of number.
            const fn kind(self) -> char {
                match self { $(Self::$variant => $kind,)* }
            }
        }

        $($(impl Element for $rust { const DATA_TYPE: DataType = DataType::$variant; })?)*
    };
}

data_types! {
    Bool "bool" 'b' 1;
    U8 "uint8" 'u' 1 u8;
    U16 "uint16" 'u' 2 u16;
    U32 "uint32" 'u' 4 u32;
    U64 "uint64" 'u' 8 u64;
    I8 "int8" 'i' 1 i8;
    I16 "int16" 'i' 2 i16;
    I32 "int32" 'i' 4 i32;
    I64 "int64" 'i' 8 i64;
    F16 "float16" 'f' 2 half::f16;
    F32 "float32" 'f' 4 f32;
    F64 "float64" 'f' 8 f64;
}

impl DataType {
    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        self.kind() == 'f'
    }

    /// The bytes of an array of `shape`, saturating at `u64::MAX`.
    pub(crate) fn bytes_of(self, shape: &[u64]) -> u64 {
        shape.iter().fold(self.size() as u64, |bytes, &length| bytes.saturating_mul(length))
    }

    /// The whole numbers that an integer type holds.
    pub fn integers(self) -> RangeInclusive<i128> {
        let bits = 8 * self.size();
        match self.kind() {
            'b' => 0..=1,
            'i' => -1 << (bits - 1)..=(1 << (bits - 1)) - 1,
            _ => 0..=(1 << bits) - 1,
        }
    }

    /// Whether this is an integer type that holds `id`. A `uint64` holds any, by its bits.
    pub fn holds_id(self, id: i64) -> bool {
        self == Self::U64 || !self.is_float() && self.integers().contains(&id.into())
    }

    /// The integer whose bytes are `voxel`. A `uint64` keeps its bits.
    pub fn integer_of(self, voxel: &[u8]) -> i64 {
        let is_negative = self.kind() == 'i' && voxel.last().is_some_and(|&top| top >= 0x80);
        let mut bytes = [if is_negative { u8::MAX } else { 0 }; 8];
        bytes.iter_mut().zip(voxel).for_each(|(byte, own)| *byte = *own);
        i64::from_le_bytes(bytes)
    }

    /// The number whose bytes are `voxel`.
    pub fn float_of(self, voxel: &[u8]) -> f64 {
        let bits = self.integer_of(voxel);
        match self {
            Self::F16 => half::f16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits.cast_unsigned()),
            Self::U64 => bits.cast_unsigned() as f64,
            _ => bits as f64,
        }
    }

    /// Whether `f32` rounds some values of this type.
    pub const fn is_wider_than_f32(self) -> bool {
        self.size() >= 4 && !matches!(self, Self::F32)
    }

    /// The bytes of the number that `text` spells, if this type holds it. Floats are rounded.
    pub(crate) fn voxel_of(self, text: &str) -> Option<Vec<u8>> {
        let value: f64 = text.parse().ok()?;
        Some(match self {
            Self::F16 => half::f16::from_f64(value).to_le_bytes().into(),
            Self::F32 => (value as f32).to_le_bytes().into(),
            Self::F64 => value.to_le_bytes().into(),
            _ => {
                let whole = text.parse().ok().or((value.fract() == 0.0).then_some(value as i128));
                whole.filter(|it| self.integers().contains(it))?.to_le_bytes()[..self.size()].into()
            }
        })
    }

    /// Whether any of `voxels` is a NaN, or infinite as `f32`. Such a voxel is missing.
    #[inline]
    pub fn any_not_finite(self, voxels: &[u8]) -> bool {
        // Without an early exit, these loops become vectors.
        fn any<const SIZE: usize>(voxels: &[u8], is_finite: impl Fn([u8; SIZE]) -> bool) -> bool {
            !voxels.as_chunks().0.iter().fold(true, |all, &voxel| all & is_finite(voxel))
        }
        match self {
            Self::F16 => any(voxels, |voxel| half::f16::from_le_bytes(voxel).is_finite()),
            Self::F32 => any(voxels, |voxel| f32::from_le_bytes(voxel).is_finite()),
            Self::F64 => any(voxels, |voxel| (f64::from_le_bytes(voxel) as f32).is_finite()),
            _ => false,
        }
    }

    /// `voxel` as Zarr's metadata spells it.
    pub(crate) fn json_of(self, voxel: &[u8]) -> Value {
        let (integer, float) = (self.integer_of(voxel), self.float_of(voxel));
        match self {
            Self::Bool => json!(integer != 0),
            Self::U64 => json!(integer.cast_unsigned()),
            _ if !self.is_float() => json!(integer),
            _ if float.is_nan() => json!("NaN"),
            _ if float.is_infinite() => json!(if float > 0.0 { "Infinity" } else { "-Infinity" }),
            _ => json!(float),
        }
    }

    /// The bytes of a number that [`json_of`](Self::json_of) has spelt, if this type holds it.
    pub(crate) fn voxel_of_json(self, number: &Value) -> Option<Vec<u8>> {
        self.voxel_of(number.to_string().trim_matches('"'))
    }

    /// NumPy's code without its byte order, such as `u2`.
    pub(crate) fn numpy_code(self) -> String {
        format!("{}{}", self.kind(), self.size())
    }

    /// Reads a name such as `uint16`, or a NumPy code such as `<u2`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let code = text.trim_start_matches(['<', '>', '|', '=']);
        let found = Self::ALL.iter().find(|it| it.name() == text || it.numpy_code() == code);
        found
            .copied()
            .ok_or_else(|| Error::unsupported(format!("the data type {text} is not supported")))
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Whether `voxels` is `voxel` over and over.
pub(crate) fn is_all(voxels: &[u8], voxel: &[u8]) -> bool {
    // Comparing the bytes with themselves, one voxel on, is a single `memcmp`.
    voxels.strip_prefix(voxel).is_some_and(|rest| voxels.starts_with(rest))
}
