//! What the forward pass finds for each channel of each sample, and the backward pass needs again.

use cubecl::prelude::*;

use super::stripes::{Part, Strides, Stripes};

/// The numbers that each channel has: the fields of [`Coefficients`], in their order along x.
pub(super) const COEFFICIENTS: usize = 4;

/// The coefficients of a group of channels.
#[derive(CubeType)]
pub(super) struct Coefficients<N: Size> {
    pub mean: Vector<f32, N>,
    /// `1 / sqrt(variance + epsilon)`.
    pub inverse_std: Vector<f32, N>,
    /// `gamma · inverse_std`.
    pub scale: Vector<f32, N>,
    pub beta: Vector<f32, N>,
}

#[cube]
impl<N: Size> Coefficients<N> {
    pub fn load(all: &[Vector<f32, N>], strides: &Strides, part: &Part) -> Coefficients<N> {
        let at = part.sample * strides.sample + part.group * strides.group;
        Coefficients::<N> {
            mean: all[at as usize],
            inverse_std: all[(at + strides.x) as usize],
            scale: all[(at + 2 * strides.x) as usize],
            beta: all[(at + 3 * strides.x) as usize],
        }
    }

    /// The norm's output before the activation. Both passes must get the very same sign from this.
    pub fn apply(&self, input: Vector<f32, N>) -> Vector<f32, N> {
        fma(input - self.mean, self.scale, self.beta)
    }
}

/// Writes a channel's coefficients into a channels-last array. `channel` is counted through the batch.
#[cube]
pub(super) fn store_coefficients(
    all: &mut [f32],
    stripes: &Stripes,
    channel: u32,
    mean: f32,
    inverse_std: f32,
    gamma: f32,
    beta: f32,
) {
    let channels = stripes.channels as usize;
    let (sample, channel) = (channel as usize / channels, channel as usize % channels);
    let at = sample * COEFFICIENTS * channels + channel;
    all[at] = mean;
    all[at + channels] = inverse_std;
    all[at + 2 * channels] = gamma * inverse_std;
    all[at + 3 * channels] = beta;
}

/// `value`, times `slope` where `sign` is negative.
#[cube]
pub(super) fn leak<N: Size>(
    value: Vector<f32, N>,
    sign: Vector<f32, N>,
    slope: f32,
) -> Vector<f32, N> {
    select_many(sign.less_than(&Vector::new(0.0f32)), value * Vector::new(slope), value)
}
