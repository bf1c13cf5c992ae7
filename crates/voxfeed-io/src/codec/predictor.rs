use bytes::Bytes;

use super::Codec;
use crate::Result;

/// TIFF's predictors 2 and 3, which store each row as differences between neighbouring pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Predictor {
    /// Whether this is predictor 3, which also groups a row's bytes by significance, most significant first.
    pub is_for_floats: bool,
    /// The length of a row, which is a whole number of pixels.
    pub row_bytes: usize,
    /// The samples of a pixel, each of which is predicted by itself.
    pub samples_per_pixel: usize,
    /// The size of a sample.
    pub sample_bytes: usize,
    /// Whether the file has a sample's most significant byte first.
    pub big_endian: bool,
}

impl Codec for Predictor {
    fn name(&self) -> &str {
        "predictor"
    }

    fn decode(&self, differences: Bytes, _: usize) -> Result<Bytes> {
        Ok(self.undo(differences.into()).into())
    }

    fn max_encoded_len(&self, len: usize) -> usize {
        len
    }
}

impl Predictor {
    /// The samples come out in the file's byte order.
    fn undo(self, mut bytes: Vec<u8>) -> Vec<u8> {
        let mut planes = Vec::new();
        for row in bytes.chunks_exact_mut(self.row_bytes) {
            match self.sample_bytes {
                _ if self.is_for_floats => {
                    self.accumulate::<1>(row);
                    row.clone_into(&mut planes);
                    self.interleave(&planes, row);
                }
                1 => self.accumulate::<1>(row),
                2 => self.accumulate::<2>(row),
                4 => self.accumulate::<4>(row),
                _ => self.accumulate::<8>(row),
            }
        }
        bytes
    }

    /// Adds to each sample the one a pixel before it, with wrapping.
    fn accumulate<const SIZE: usize>(self, row: &mut [u8]) {
        let little_endian = |mut sample: [u8; SIZE]| {
            if self.big_endian {
                sample.reverse();
            }
            sample
        };
        let value = |sample| {
            let mut wide = [0; 8];
            wide[..SIZE].copy_from_slice(&little_endian(sample));
            u64::from_le_bytes(wide)
        };
        let samples = row.as_chunks_mut::<SIZE>().0;
        // A channel at a time, so that its sum stays in a register.
        for channel in 0..self.samples_per_pixel {
            let mut sum = 0u64;
            for sample in samples.iter_mut().skip(channel).step_by(self.samples_per_pixel) {
                sum = sum.wrapping_add(value(*sample));
                *sample = little_endian(std::array::from_fn(|byte| sum.to_le_bytes()[byte]));
            }
        }
    }

    fn interleave(self, planes: &[u8], row: &mut [u8]) {
        for (number, plane) in planes.chunks(planes.len() / self.sample_bytes).enumerate() {
            let place = if self.big_endian { number } else { self.sample_bytes - 1 - number };
            row[place..]
                .iter_mut()
                .step_by(self.sample_bytes)
                .zip(plane)
                .for_each(|(to, from)| *to = *from);
        }
    }
}
