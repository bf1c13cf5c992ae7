//! TIFF's predictor 2, which stores each row as differences between neighbouring pixels.

use cubecl::prelude::*;

use super::list_starts;
use crate::{
    DeviceArray, Error, Result,
    walk::{items, spread},
};

/// The layout of a chunk whose rows are stored as differences, by TIFF's predictor 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Differences {
    pixels: usize,
    samples: usize,
    sample_bytes: usize,
    big_endian: bool,
}

impl Differences {
    /// Rows have so many `pixels` of so many `samples`, which are integers of 1 to 8 bytes.
    pub fn new(pixels: usize, samples: usize, sample_bytes: usize, big_endian: bool) -> Self {
        Self { pixels, samples, sample_bytes, big_endian }
    }
}

/// Undoes `differences` in the chunks of `len` bytes at `starts`: adds to each sample the one a
/// pixel before it, with wrapping.
///
/// # Errors
///
/// If `bytes` is not `u8`, or a chunk is not made of whole rows or does not lie in it.
pub fn accumulate(
    bytes: &DeviceArray,
    starts: &[usize],
    len: usize,
    differences: Differences,
) -> Result<()> {
    let Differences { pixels, samples, sample_bytes, big_endian } = differences;
    let row_bytes = pixels.saturating_mul(samples).saturating_mul(sample_bytes);
    if row_bytes == 0 || sample_bytes > 8 || !len.is_multiple_of(row_bytes) {
        return Err(Error::Mismatch(format!("{len} bytes are not rows of {differences:?}")));
    }
    let (client, list) = (bytes.client(), list_starts(bytes, starts, len)?);
    let rows = len / row_bytes;
    let (cubes, units) = spread(client, starts.len() * rows * samples);
    // SAFETY: each chunk lies in `bytes`, and is made of whole rows.
    unsafe {
        add_along_rows::launch_unchecked(
            client,
            cubes,
            units,
            bytes.arg(),
            list.arg(),
            starts.len() as u32,
            rows as u32,
            pixels as u32,
            samples as u32,
            sample_bytes as u32,
            big_endian,
        );
    }
    Ok(())
}

/// A unit takes one sample of each pixel in a row.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments, reason = "they are the kernel's")]
fn add_along_rows(
    bytes: &mut [u8],
    starts: &[u32],
    chunks: u32,
    rows: u32,
    pixels: u32,
    samples: u32,
    #[comptime] size: u32,
    #[comptime] big_endian: bool,
) {
    for task in items(chunks * rows * samples) {
        let (row, sample) = (task / samples, task % samples);
        let first = starts[(row / rows) as usize] + (row % rows * pixels * samples + sample) * size;
        let mut sum = 0u64;
        for pixel in 0..pixels {
            let at = first + pixel * samples * size;
            // From the least significant byte on, whose sum is final before the next is added.
            #[unroll]
            for rank in 0..size {
                let place =
                    (at + comptime!(if big_endian { size - 1 - rank } else { rank })) as usize;
                let shift = comptime!(8 * rank as u64);
                sum += (bytes[place] as u64) << shift;
                bytes[place] = ((sum >> shift) & 255) as u8;
            }
        }
    }
}
