//! The discrete Fourier transform, for any lengths.
//!
//! Each axis takes a pass of Stockham's algorithm for each factor of its length, and a pass costs
//! as many products for each voxel as its factor is large. So a prime length is a plain sum.

use std::{f64::consts::TAU, iter::from_fn};

use cubecl::{prelude::*, std::FastDivmod};

use crate::{
    DeviceArray, Result, Table,
    memory::{
        F32,
        table::{Records, along_axes, float_at, record_of, word},
    },
    walk::{items, spread, vector_size},
};

/// Beyond this, the products of a pass cost more than another pass.
const MAX_JOINED_FACTOR: usize = 8;

/// The discrete Fourier transform over the spatial axes, as `numpy.fft.fftn` has it.
///
/// Swap the real and the imaginary part before and after, and it is the inverse times the number of
/// voxels.
#[derive(Clone, Debug)]
pub struct Fourier {
    /// The roots of unity along each axis, in a single record.
    roots: Records,
    lengths: [usize; 3],
}

impl Fourier {
    /// A transform for arrays of the ZYX `lengths`.
    pub fn new(table: &Table, lengths: [usize; 3]) -> Self {
        let root = |axis: usize, index: usize| {
            let (sin, cos) = libm::sincos(-TAU * index as f64 / lengths[axis] as f64);
            [word(cos), word(sin)]
        };
        let roots = table.records(&[Some(())], |()| along_axes(lengths, root).into_flattened());
        Self { roots, lengths }
    }

    /// Transforms a complex array, which it takes and gives as its real and its imaginary part.
    ///
    /// # Errors
    ///
    /// Unless both parts are `f32` of one shape, with the lengths that were given.
    pub fn launch(&self, real: &DeviceArray, imaginary: &DeviceArray) -> Result<[DeviceArray; 2]> {
        let (client, [samples, channels, ..]) = (real.client(), real.shape());
        let [depth, height, width] = self.lengths;
        let mut parts = [real.clone(), imaginary.clone()];
        for part in &parts {
            part.expect_exactly(
                "a Fourier transform",
                client,
                F32,
                [samples, channels, depth, height, width],
            )?;
        }
        for axis in (0..3).filter(|_| !real.is_empty()) {
            let (length, stride) = (self.lengths[axis], self.lengths[axis + 1..].iter().product());
            let (lanes, mut done) = (vector_size(client, stride), 1);
            let (cubes, units) = spread(client, real.len() / lanes);
            for factor in factors(length) {
                let next = [real.empty_like()?, real.empty_like()?];
                let pass = StockhamPassLaunch::new(
                    (real.len() / lanes) as u32,
                    (stride / lanes) as u32,
                    (stride / lanes) as u32,
                    length as u32,
                    length as u32,
                    done as u32,
                    done as u32,
                    (done * factor) as u32,
                    factor as u32,
                    (length / factor) as u32,
                    (length / factor / done) as u32,
                    self.lengths[..axis].iter().sum::<usize>() as u32,
                );
                // SAFETY: the four arrays have one shape, a pass reads only within the line that it
                // writes, and each index along an axis has a root.
                unsafe {
                    merge::launch_unchecked(
                        client,
                        cubes.clone(),
                        units,
                        lanes,
                        parts[0].arg(),
                        parts[1].arg(),
                        next[0].arg(),
                        next[1].arg(),
                        self.roots.arg(client, 1)?,
                        self.roots.start,
                        pass,
                    );
                }
                (parts, done) = (next, done * factor);
            }
        }
        Ok(parts)
    }
}

fn factors(mut rest: usize) -> impl Iterator<Item = usize> {
    from_fn(move || {
        let mut candidates = (2..=MAX_JOINED_FACTOR).rev().chain(MAX_JOINED_FACTOR + 1..=rest);
        let factor = candidates.find(|&factor| rest.is_multiple_of(factor))?;
        rest /= factor;
        Some(factor)
    })
}

/// A pass that merges `factor` transforms of length `done` into each one of length `merged`.
#[derive(CubeType, CubeLaunch)]
struct StockhamPass {
    vectors: u32,
    stride: u32,
    by_stride: FastDivmod<u32>,
    length: u32,
    by_length: FastDivmod<u32>,
    done: u32,
    by_done: FastDivmod<u32>,
    by_merged: FastDivmod<u32>,
    factor: u32,
    /// The distance between the terms of a sum, along the axis.
    gap: u32,
    /// How many merged transforms a line has.
    blocks: u32,
    first_root: u32,
}

#[cube(launch_unchecked)]
fn merge<N: Size>(
    real: &[Vector<f32, N>],
    imaginary: &[Vector<f32, N>],
    next_real: &mut [Vector<f32, N>],
    next_imaginary: &mut [Vector<f32, N>],
    words: &[u32],
    roots: u32,
    pass: StockhamPass,
) {
    let roots = record_of(words, roots, 0u32) + 2 * pass.first_root as usize;
    for at in items(pass.vectors) {
        let index = pass.by_length.modulo(pass.by_stride.div(at));
        let (block, frequency) = pass.by_merged.div_mod(index);
        let first = block * pass.done + pass.by_done.modulo(frequency);
        let mut from = at - index * pass.stride + first * pass.stride;
        let mut sum_real = real[from as usize];
        let mut sum_imaginary = imaginary[from as usize];
        let mut turn = 0u32;
        for _ in 1..pass.factor {
            from += pass.gap * pass.stride;
            turn += frequency * pass.blocks;
            turn -= select(turn >= pass.length, pass.length, 0u32);
            let cos = Vector::<f32, N>::new(float_at(words, roots + 2 * turn as usize));
            let sin = Vector::<f32, N>::new(float_at(words, roots + 2 * turn as usize + 1));
            let (a, b) = (real[from as usize], imaginary[from as usize]);
            sum_real += a * cos - b * sin;
            sum_imaginary += a * sin + b * cos;
        }
        next_real[at as usize] = sum_real;
        next_imaginary[at as usize] = sum_imaginary;
    }
}
