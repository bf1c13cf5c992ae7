//! One gzip stream, whose blocks are compressed on all cores.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
};

use flate2::{Compression, Crc, write::DeflateEncoder};
use itertools::Itertools;
use rayon::prelude::*;

/// Voxels shrink little more at slower levels.
const LEVEL: u32 = 2;
const BLOCK_BYTES: u64 = 1 << 20;
const BLOCKS_PER_CORE: usize = 4;
/// Deflate, with no name and no time, from an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// A last block of deflate that holds nothing.
const END: [u8; 2] = [3, 0];

/// Writes all of `plain` to `packed`, for as long as the caller `goes_on`.
pub(super) fn compress(
    plain: &File,
    packed: &mut File,
    goes_on: &mut dyn FnMut() -> bool,
) -> io::Result<()> {
    let (len, mut checksum) = (plain.metadata()?.len(), Crc::new());
    let deflate = |start: u64| -> io::Result<_> {
        let (mut block, mut checksum) =
            (vec![0; BLOCK_BYTES.min(len - start) as usize], Crc::new());
        plain.read_exact_at(&mut block, start)?;
        checksum.update(&block);
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(LEVEL));
        encoder.write_all(&block)?;
        // Unlike `finish`, this ends on a whole byte and leaves the stream open for the next block.
        Ok((encoder.flush_finish()?, checksum))
    };
    packed.write_all(&HEADER)?;
    let starts = (0..len).step_by(BLOCK_BYTES as usize);
    for group in &starts.chunks(BLOCKS_PER_CORE * rayon::current_num_threads()) {
        if !goes_on() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let blocks: io::Result<Vec<_>> = group.collect_vec().into_par_iter().map(deflate).collect();
        for (bytes, own) in blocks? {
            packed.write_all(&bytes)?;
            checksum.combine(&own);
        }
    }
    packed
        .write_all(&[&END[..], &checksum.sum().to_le_bytes(), &(len as u32).to_le_bytes()].concat())
}
