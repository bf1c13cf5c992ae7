//! Samples that do not fill a whole type, as TIFF and PNG pack them.

use bytes::Bytes;

use super::Codec;
use crate::{DataType, Result};

/// Rows of samples with their highest bit first. Each row starts on a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bits {
    /// From 1 to 31.
    pub width: usize,
    pub row_samples: usize,
    /// What a sample becomes. Floats are 24 bits wide.
    pub data_type: DataType,
    /// Only samples of 24 bits can be stored so.
    pub low_byte_first: bool,
}

impl Bits {
    pub fn row_bytes(self) -> usize {
        self.row_samples.saturating_mul(self.width).div_ceil(8)
    }

    /// The whole rows of `packed`, as little-endian voxels.
    pub fn unpack(self, packed: &[u8]) -> Vec<u8> {
        let spare = 32 - self.width;
        let ordered =
            |sample: u32| if self.low_byte_first { sample.swap_bytes() >> 8 } else { sample };
        match self.data_type {
            DataType::F32 => {
                self.unpack_as::<4>(packed, |sample| float_of_24_bits(ordered(sample)))
            }
            data_type => {
                let is_signed = *data_type.integers().start() < 0;
                let extended = |sample: u32| match is_signed {
                    true => ((sample << spare).cast_signed() >> spare).cast_unsigned(),
                    false => sample,
                };
                match data_type.size() {
                    1 => self.unpack_as::<1>(packed, extended),
                    2 => self.unpack_as::<2>(packed, extended),
                    _ => self.unpack_as::<4>(packed, |sample| extended(ordered(sample))),
                }
            }
        }
    }

    fn unpack_as<const SIZE: usize>(self, packed: &[u8], voxel: impl Fn(u32) -> u32) -> Vec<u8> {
        let rows = packed.chunks_exact(self.row_bytes());
        let mut voxels = vec![[0; SIZE]; rows.len() * self.row_samples];
        for (row, voxels) in rows.zip(voxels.chunks_mut(self.row_samples)) {
            let (mut bytes, mut window, mut held) = (row.iter(), 0u64, 0);
            for out in voxels {
                while held < self.width
                    && let Some(&byte) = bytes.next()
                {
                    (window, held) = (window << 8 | u64::from(byte), held + 8);
                }
                held -= self.width;
                let sample = (window >> held) as u32 & ((1 << self.width) - 1);
                out.copy_from_slice(&voxel(sample).to_le_bytes()[..SIZE]);
            }
        }
        voxels.into_flattened()
    }
}

impl Codec for Bits {
    fn name(&self) -> &str {
        "packed bits"
    }

    fn decode(&self, packed: Bytes, max_len: usize) -> Result<Bytes> {
        Ok(self.unpack(&packed[..packed.len().min(self.max_encoded_len(max_len))]).into())
    }

    fn max_encoded_len(&self, len: usize) -> usize {
        len / (self.row_samples * self.data_type.size()) * self.row_bytes()
    }
}

/// TIFF's FillOrder 2: each stored byte has its lowest bit first.
#[derive(Debug)]
pub(crate) struct ReversedBits;

impl Codec for ReversedBits {
    fn name(&self) -> &str {
        "reversed bits"
    }

    fn decode(&self, bytes: Bytes, _: usize) -> Result<Bytes> {
        Ok(bytes.iter().map(|byte| byte.reverse_bits()).collect())
    }
}

/// The bits of the `f32` for Adobe's float: a sign, 7 bits of exponent and 16 of mantissa.
fn float_of_24_bits(sample: u32) -> u32 {
    let (sign, exponent, mantissa) = (sample >> 23, sample >> 16 & 0x7f, sample & 0xffff);
    let magnitude = match exponent {
        0 => (mantissa as f32 * 2f32.powi(-78)).to_bits(),
        0x7f => 0xff << 23 | mantissa << 7,
        _ => (exponent + 64) << 23 | mantissa << 7,
    };
    sign << 31 | magnitude
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signed_samples_and_floats_keep_their_values() {
        let bits =
            |width, data_type| Bits { width, row_samples: 2, data_type, low_byte_first: false };
        let rows = [0b1110_1100, 0b1000_0000];
        assert_eq!(bits(3, DataType::I8).unpack(&rows), [-1i8, 3, -4, 0].map(i8::cast_unsigned));
        let floats = bits(24, DataType::F32).unpack(&[0xbf, 0x80, 0, 0, 0, 1]);
        assert_eq!(floats, bytemuck::bytes_of(&[-1.5f32, 2f32.powi(-78)]));
    }
}
