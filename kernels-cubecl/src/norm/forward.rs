//! The forward pass: each stripe's moments, their merger into a channel's coefficients, and the output.

use cubecl::prelude::*;

use super::{
    coefficients::{COEFFICIENTS, Coefficients, leak, store_coefficients},
    stripes::{BURST, Strides, StripePlan, Stripes, expect_exactly, expect_float},
};
use crate::{
    Result, StridedArray, clear,
    math::rounding::widened_lanes,
    memory::F32,
    walk::{cube, items},
};

/// The learnt scale and offset of each channel. Both are `[1, C, 1, 1, 1]` of `f32`.
#[derive(Clone, Copy, Debug)]
pub struct Affine<'a> {
    /// The scale.
    pub gamma: &'a StridedArray,
    /// The offset.
    pub beta: &'a StridedArray,
}

/// The results of [`instance_norm`].
#[derive(Clone, Debug)]
pub struct Normalized {
    /// The output, with the input's shape and type.
    pub output: StridedArray,
    /// What [`instance_norm_gradients`](super::instance_norm_gradients) needs of this pass.
    pub coefficients: StridedArray,
}

impl Normalized {
    /// The shape of the `coefficients`, which are `f32`, for an input of `shape`.
    pub fn coefficients_shape([samples, channels, ..]: [usize; 5]) -> [usize; 5] {
        [samples, channels, 1, 1, COEFFICIENTS]
    }
}

/// `(input − mean) / sqrt(variance + epsilon) · gamma + beta`, times `slope` where that is negative.
///
/// The mean and the population's variance are those of each channel of each sample. A `slope` of 1
/// leaves the activation out.
///
/// # Errors
///
/// If `input` is not `f16`, `bf16` or `f32`, or `gamma` or `beta` does not fit it. A shape that
/// [`fits`](super::fits) is never too large.
pub fn instance_norm(
    input: &StridedArray,
    Affine { gamma, beta }: Affine<'_>,
    epsilon: f32,
    slope: f32,
) -> Result<Normalized> {
    let (client, element, shape) = (input.client(), input.element(), input.shape());
    expect_float(input)?;
    for parameter in [gamma, beta] {
        expect_exactly(parameter, client, F32, [1, shape[1], 1, 1, 1])?;
    }
    let output = StridedArray::channels_last(client, element, shape)?;
    let coefficients =
        StridedArray::channels_last(client, F32, Normalized::coefficients_shape(shape))?;
    if input.is_empty() {
        clear(coefficients.storage());
        return Ok(Normalized { output, coefficients });
    }

    let plan = StripePlan::new(input, &[&coefficients, &output])?;
    let partials = plan.partials()?;
    let (cubes, units) = plan.geometry();
    // SAFETY: the plan is for the input, whose view lies in its storage, and has sized the partials.
    unsafe {
        stripe_moments::launch_unchecked(
            client,
            cubes.clone(),
            units,
            plan.width,
            input.storage().arg(),
            plan.strides(input),
            plan.arg(),
            partials.arg(),
            element,
        );
    }

    let parameters = ParametersLaunch::new(
        gamma.storage().arg(),
        beta.storage().arg(),
        gamma.strides()[1] as u32,
        beta.strides()[1] as u32,
    );
    let channels = shape[0] * shape[1];
    let (merge_cubes, merge_units) = cube::geometry(client, channels);
    // SAFETY: the partials and the coefficients were made for so many channels, and the parameters
    // have a value for each channel of a sample.
    unsafe {
        merge_moments::launch_unchecked(
            client,
            merge_cubes,
            merge_units,
            partials.arg(),
            plan.arg(),
            channels as u32,
            parameters,
            epsilon,
            coefficients.storage().arg(),
        );
    }

    // SAFETY: the plan is for all three arrays, and the output is channels-last without gaps.
    unsafe {
        normalize::launch_unchecked(
            client,
            cubes,
            units,
            plan.width,
            input.storage().arg(),
            plan.strides(input),
            coefficients.storage().arg(),
            plan.strides(&coefficients),
            plan.arg(),
            slope,
            output.storage().arg(),
            element,
        );
    }
    Ok(Normalized { output, coefficients })
}

/// An [`Affine`] in a kernel.
#[derive(CubeType, CubeLaunch)]
struct Parameters {
    gamma: Box<[f32]>,
    beta: Box<[f32]>,
    gamma_stride: u32,
    beta_stride: u32,
}

/// Writes each stripe's mean, and the sum of its squared deviations from that.
#[cube(launch_unchecked)]
fn stripe_moments<T: Float, N: Size>(
    input: &[Vector<T, N>],
    strides: &Strides,
    stripes: &Stripes,
    partials: &mut [f32],
    #[define(T)] _element: ElemType,
) {
    for item in items(stripes.items) {
        let part = stripes.part(item);
        // Small deviations from a large mean survive only relative to one of the values. A voxel
        // past the end is loaded as this one, and so adds nothing.
        let origin = stripes.load::<T, N>(input, strides, &part, part.first);
        let origin = widened_lanes::<T, N>(origin);
        let mut sum = Vector::<f32, N>::new(0.0f32);
        let mut squares = Vector::<f32, N>::new(0.0f32);
        for start in range_stepped(part.first, part.end, BURST * part.rows) {
            let burst = stripes.load_burst::<T, N>(input, strides, &part, start);
            #[unroll]
            for step in 0..BURST {
                let deviation = widened_lanes::<T, N>(burst[step as usize]) - origin;
                sum += deviation;
                squares = fma(deviation, deviation, squares);
            }
        }
        let (sum, squares) = (stripes.sum_rows::<N>(sum), stripes.sum_rows::<N>(squares));
        let offset = sum * Vector::new(1.0f32 / (part.end - part.first) as f32);
        stripes.store_partials::<N>(partials, &part, origin + offset, squares - sum * offset);
    }
}

/// Merges the stripes' moments into each channel's coefficients.
#[cube(launch_unchecked)]
fn merge_moments(
    partials: &[f32],
    stripes: &Stripes,
    channels: u32,
    parameters: &Parameters,
    epsilon: f32,
    coefficients: &mut [f32],
) {
    for channel in cube::tasks(channels) {
        let (origin, voxels) = (partials[stripes.partial(channel, 0)], stripes.voxels as f32);
        let mut sum = 0.0f32;
        for stripe in cube::share(stripes.count) {
            sum +=
                stripes.len(stripe) as f32 * (partials[stripes.partial(channel, stripe)] - origin);
        }
        let mean = origin + cube::sum::<f32>(sum) / voxels;

        let mut squares = 0.0f32;
        for stripe in cube::share(stripes.count) {
            let at = stripes.partial(channel, stripe);
            let apart = partials[at] - mean;
            squares += partials[at + 1] + stripes.len(stripe) as f32 * apart * apart;
        }
        let variance = cube::sum::<f32>(squares) / voxels;

        if cube::unit() == 0 {
            let own = channel % stripes.channels;
            let gamma = parameters.gamma[(own * parameters.gamma_stride) as usize];
            let beta = parameters.beta[(own * parameters.beta_stride) as usize];
            let inverse_std = 1.0f32 / (variance + epsilon).sqrt();
            store_coefficients(coefficients, stripes, channel, mean, inverse_std, gamma, beta);
        }
    }
}

#[cube(launch_unchecked)]
fn normalize<T: Float, N: Size>(
    input: &[Vector<T, N>],
    strides: &Strides,
    coefficients: &[Vector<f32, N>],
    coefficient_strides: &Strides,
    stripes: &Stripes,
    slope: f32,
    output: &mut [Vector<T, N>],
    #[define(T)] _element: ElemType,
) {
    for item in items(stripes.items) {
        let part = stripes.part(item);
        let own = Coefficients::<N>::load(coefficients, coefficient_strides, &part);
        for start in range_stepped(part.first, part.end, BURST * part.rows) {
            let burst = stripes.load_burst::<T, N>(input, strides, &part, start);
            #[unroll]
            for step in 0..BURST {
                let value = own.apply(widened_lanes::<T, N>(burst[step as usize]));
                let value = leak::<N>(value, value, slope);
                stripes.store::<T, N>(output, &part, part.voxel(start, step), value);
            }
        }
    }
}
