use cubecl::{ir::UIntKind, prelude::*};

use super::Sums;
use crate::{
    DeviceArray, Error, Result,
    memory::{Buffer, F32, U8, U32, table::word},
    walk::{Access, Rows, Walk, WalkPlan},
    warp::Blend,
};

/// What is made of the blended outputs of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// The outputs themselves, as `f32`. A voxel that no tile has covered is NaN.
    None,
    /// The softmax over the channels, times 255, as `u8`. A voxel that no tile has covered is 0.
    Softmax,
    /// The sigmoid of each channel, times 255, as `u8`. A voxel that no tile has covered is 0.
    Sigmoid,
    /// The number of the first greatest channel, or for one channel whether it is above 0. It is
    /// `u8` for up to 256 channels, `u16` for up to 65,536, and else `u32`.
    Argmax,
}

/// An axis of a result, which runs along one axis of the [`Sums`].
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::exhaustive_structs, reason = "callers build it")]
pub struct ResultAxis {
    /// The axis of the sums: 0, 1 or 2.
    pub along: usize,
    /// Where each of the result's indices lies on that axis.
    pub blends: Vec<Blend>,
}

impl Sums {
    /// The weighted means, interpolated onto the grid of `axes` and then activated. Voxels that no
    /// tile has covered enter no interpolation.
    ///
    /// # Errors
    ///
    /// If the sums are empty, or `axes` do not run along each of theirs once.
    pub fn resolve(&self, axes: &[ResultAxis; 3], activation: Activation) -> Result<DeviceArray> {
        let (client, [_, channels, lengths @ ..]) = (self.sums.client(), self.sums.shape());
        if self.sums.is_empty() || !(0..3).all(|along| axes.iter().any(|it| it.along == along)) {
            return Err(Error::Mismatch(format!("cannot resolve {:?} on those axes", self.sums)));
        }
        let (element, results) = match (activation, channels) {
            (Activation::None, _) => (F32, channels),
            (Activation::Softmax | Activation::Sigmoid, _) => (U8, channels),
            (Activation::Argmax, ..=0x100) => (U8, 1),
            (Activation::Argmax, ..=0x1_0000) => (ElemType::UInt(UIntKind::U16), 1),
            (Activation::Argmax, _) => (U32, 1),
        };
        let [depth, height, width] = axes.each_ref().map(|axis| axis.blends.len());
        let result = DeviceArray::empty(client, element, [1, results, depth, height, width])?;
        if result.is_empty() {
            return Ok(result);
        }
        let entries = axes.iter().flat_map(|ResultAxis { along, blends }| {
            let stride: usize = lengths[along + 1..].iter().product();
            let offset = move |index: usize| (index.min(lengths[*along] - 1) * stride) as u32;
            blends
                .iter()
                .flat_map(move |&(near, far, share)| [offset(near), offset(far), word(share)])
        });
        let interpolates = axes.iter().flat_map(|axis| &axis.blends).any(|blend| blend.2 != 0.0);
        let means = MeansLaunch::new(
            self.sums.arg(),
            self.weights.arg(),
            Buffer::upload(client, entries.collect()).arg(size_of::<u32>()),
            depth as u32,
            height as u32,
            channels as u32,
            if interpolates { 8 } else { 1 },
        );
        let walk = WalkPlan::new(client, Access::Stream, depth * height, width);
        // SAFETY: the walk covers each channel of `result`. Each of its indices has an entry, whose
        // offsets are clamped to their own axis of the sums.
        unsafe {
            activate::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                means,
                result.arg(),
                Rows::arg([1, 1, depth, height, width]),
                (depth * height * width) as u32,
                walk.arg(),
                activation,
                element,
            );
        }
        Ok(result)
    }
}

#[derive(CubeType, CubeLaunch)]
struct Means {
    sums: Box<[f32]>,
    weights: Box<[f32]>,
    /// For each index along z, then y, then x: two offsets into the sums, and the second's share.
    entries: Box<[u32]>,
    depth: u32,
    height: u32,
    channels: u32,
    #[cube(comptime)]
    corners: usize,
}

/// The voxels of the sums that make one voxel of the result.
#[derive(CubeType)]
struct Cell {
    offsets: Sequence<u32>,
    weights: Sequence<f32>,
    /// A corner that no tile has covered has no share.
    shares: Sequence<f32>,
    total_share: f32,
}

#[cube]
impl Means {
    fn cell(&self, z: u32, y: u32, x: u32) -> Cell {
        let mut entries = Sequence::<usize>::new();
        entries.push(3 * z as usize);
        entries.push(3 * (self.depth + y) as usize);
        entries.push(3 * (self.depth + self.height + x) as usize);
        let mut offsets = Sequence::<u32>::new();
        let mut weights = Sequence::<f32>::new();
        let mut shares = Sequence::<f32>::new();
        let mut total_share = 0.0f32;
        #[unroll]
        for corner in 0..self.corners {
            let mut offset = 0u32;
            let mut share = 1.0f32;
            #[unroll]
            for axis in 0..3usize {
                let side = comptime!(corner >> axis & 1);
                offset += self.entries[entries[axis] + side];
                if comptime!(self.corners > 1) {
                    let far = f32::reinterpret(self.entries[entries[axis] + 2]);
                    share *= if comptime!(side == 1) { far } else { 1.0 - far };
                }
            }
            let weight = self.weights[offset as usize];
            let counted = select(weight > 0.0, share, 0.0f32);
            total_share += counted;
            offsets.push(offset);
            weights.push(weight);
            shares.push(counted);
        }
        Cell { offsets, weights, shares, total_share }
    }

    /// It is NaN if no tile has covered the cell.
    fn at(&self, cell: &Cell, channel: u32) -> f32 {
        let first = channel as usize * self.weights.len();
        let mut sum = 0.0f32;
        #[unroll]
        for corner in 0..self.corners {
            let mean = self.sums[first + cell.offsets[corner] as usize] / cell.weights[corner];
            sum = select(cell.shares[corner] > 0.0, fma(cell.shares[corner], mean, sum), sum);
        }
        select(cell.total_share > 0.0, sum / cell.total_share, f32::NAN)
    }
}

/// A NaN gives 0.
#[cube]
fn byte_of(probability: f32) -> f32 {
    select(probability > 0.0, (probability * 255.0 + 0.5).floor().min(255.0), 0.0f32)
}

#[cube(launch_unchecked)]
fn activate<T: Numeric>(
    means: &Means,
    result: &mut [T],
    rows: &Rows,
    channel_len: u32,
    walk: Walk,
    #[comptime] activation: Activation,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let cell = means.cell(row.z, row.y, x);
            let mut greatest = f32::NEG_INFINITY.runtime();
            let mut class = 0u32;
            if comptime!(matches!(activation, Activation::Softmax | Activation::Argmax)) {
                for channel in 0..means.channels {
                    let mean = means.at(&cell, channel);
                    class = select(mean > greatest, channel, class);
                    greatest = select(mean > greatest, mean, greatest);
                }
            }
            if comptime!(activation == Activation::Argmax) {
                let class = select(means.channels == 1, u32::cast_from(greatest > 0.0), class);
                result[(run.offset + x) as usize] = T::cast_from(class);
            } else {
                let mut total = 0.0f32;
                if comptime!(activation == Activation::Softmax) {
                    for channel in 0..means.channels {
                        total += (means.at(&cell, channel) - greatest).exp();
                    }
                }
                for channel in 0..means.channels {
                    let mut value = means.at(&cell, channel);
                    if comptime!(activation == Activation::Softmax) {
                        value = byte_of((value - greatest).exp() / total);
                    } else if comptime!(activation == Activation::Sigmoid) {
                        value = byte_of(1.0 / (1.0 + (-value).exp()));
                    }
                    result[(channel * channel_len + run.offset + x) as usize] = T::cast_from(value);
                }
            }
        }
    }
}
