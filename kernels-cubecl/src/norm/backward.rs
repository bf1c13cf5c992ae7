//! With `g` the gradient before the activation and `s` the standardised input, the input's gradient
//! is `scale · (g − mean(g) − s · mean(g · s))`. Beta's is the sum of `g`, and gamma's of `g · s`.

use cubecl::prelude::*;

use super::{
    Normalized,
    coefficients::{Coefficients, leak},
    stripes::{BURST, Strides, StripePlan, Stripes, expect_exactly, expect_float},
};
use crate::{
    DeviceArray, Result, StridedArray, clear,
    math::rounding::widened_lanes,
    memory::F32,
    walk::{cube, items, spread},
};

/// The results of [`instance_norm_gradients`].
#[derive(Clone, Debug)]
pub struct Gradients {
    /// The input's gradient, with its shape and type.
    pub input: StridedArray,
    /// The scale's gradient, `[1, C, 1, 1, 1]` of `f32`.
    pub gamma: DeviceArray,
    /// The offset's gradient, `[1, C, 1, 1, 1]` of `f32`.
    pub beta: DeviceArray,
}

/// The gradients of [`instance_norm`](super::instance_norm), given that call's `input`, `slope` and
/// `coefficients`. The activation's derivative at 0 is 1, as in Burn.
///
/// # Errors
///
/// If `input` is not `f16`, `bf16` or `f32`, `output_gradient` has another type or shape, or the
/// `coefficients` do not fit them.
pub fn instance_norm_gradients(
    input: &StridedArray,
    coefficients: &StridedArray,
    slope: f32,
    output_gradient: &StridedArray,
) -> Result<Gradients> {
    let (client, element, shape) = (input.client(), input.element(), input.shape());
    let [samples, channels, ..] = shape;
    expect_float(input)?;
    expect_exactly(output_gradient, client, element, shape)?;
    expect_exactly(coefficients, client, F32, Normalized::coefficients_shape(shape))?;
    let gradients = Gradients {
        input: StridedArray::channels_last(client, element, shape)?,
        gamma: DeviceArray::empty(client, F32, [1, channels, 1, 1, 1])?,
        beta: DeviceArray::empty(client, F32, [1, channels, 1, 1, 1])?,
    };
    if input.is_empty() {
        clear(&gradients.gamma);
        clear(&gradients.beta);
        return Ok(gradients);
    }

    let sums = DeviceArray::empty(client, F32, [1, 1, samples, 2, channels])?;
    let plan = StripePlan::new(input, &[coefficients, output_gradient, &gradients.input])?;
    let partials = plan.partials()?;
    let (cubes, units) = plan.geometry();
    // SAFETY: the plan is for these three views, which lie in their storage, and has sized the partials.
    unsafe {
        stripe_sums::launch_unchecked(
            client,
            cubes.clone(),
            units,
            plan.width,
            input.storage().arg(),
            plan.strides(input),
            output_gradient.storage().arg(),
            plan.strides(output_gradient),
            coefficients.storage().arg(),
            plan.strides(coefficients),
            plan.arg(),
            slope,
            partials.arg(),
            element,
        );
    }

    let (merge_cubes, merge_units) = cube::geometry(client, samples * channels);
    // SAFETY: the partials and the sums were made for so many channels.
    unsafe {
        let (from, count, to) = (partials.arg(), (samples * channels) as u32, sums.arg());
        merge_sums::launch_unchecked(client, merge_cubes, merge_units, from, plan.arg(), count, to);
    }

    // SAFETY: as for the partials. The sums have two vectors for each group of each sample, and the
    // input's gradient is channels-last without gaps.
    unsafe {
        input_gradient::launch_unchecked(
            client,
            cubes,
            units,
            plan.width,
            input.storage().arg(),
            plan.strides(input),
            output_gradient.storage().arg(),
            plan.strides(output_gradient),
            coefficients.storage().arg(),
            plan.strides(coefficients),
            sums.arg(),
            plan.arg(),
            slope,
            gradients.input.storage().arg(),
            element,
        );
    }

    let (cubes, units) = spread(client, channels);
    // SAFETY: the sums and both gradients were made for so many samples and channels.
    unsafe {
        let (samples, channels) = (samples as u32, channels as u32);
        let (gamma, beta) = (gradients.gamma.arg(), gradients.beta.arg());
        sum_samples::launch_unchecked(
            client,
            cubes,
            units,
            sums.arg(),
            samples,
            channels,
            gamma,
            beta,
        );
    }
    Ok(gradients)
}

/// The gradient before the activation, and the standardised input.
#[cube]
fn terms<T: Float, N: Size>(
    own: &Coefficients<N>,
    input: Vector<T, N>,
    output_gradient: Vector<T, N>,
    slope: f32,
) -> (Vector<f32, N>, Vector<f32, N>) {
    let input = widened_lanes::<T, N>(input);
    let gradient = leak::<N>(widened_lanes::<T, N>(output_gradient), own.apply(input), slope);
    (gradient, (input - own.mean) * own.inverse_std)
}

/// Writes each stripe's sums of `g` and of `g · s`.
#[cube(launch_unchecked)]
fn stripe_sums<T: Float, N: Size>(
    input: &[Vector<T, N>],
    input_strides: &Strides,
    output_gradient: &[Vector<T, N>],
    gradient_strides: &Strides,
    coefficients: &[Vector<f32, N>],
    coefficient_strides: &Strides,
    stripes: &Stripes,
    slope: f32,
    partials: &mut [f32],
    #[define(T)] _element: ElemType,
) {
    for item in items(stripes.items) {
        let part = stripes.part(item);
        let own = Coefficients::<N>::load(coefficients, coefficient_strides, &part);
        let mut sum = Vector::<f32, N>::new(0.0f32);
        let mut products = Vector::<f32, N>::new(0.0f32);
        for start in range_stepped(part.first, part.end, BURST * part.rows) {
            let inputs = stripes.load_burst::<T, N>(input, input_strides, &part, start);
            let gradients =
                stripes.load_burst::<T, N>(output_gradient, gradient_strides, &part, start);
            #[unroll]
            for step in 0..BURST {
                let (gradient, standardised) =
                    terms::<T, N>(&own, inputs[step as usize], gradients[step as usize], slope);
                // A branch here would let the compiler move the loads into it, one after another.
                let is_inside = part.voxel(start, step) < part.end;
                let gradient = gradient * Vector::new(select(is_inside, 1.0f32, 0.0f32));
                sum += gradient;
                products = fma(gradient, standardised, products);
            }
        }
        let (sum, products) = (stripes.sum_rows::<N>(sum), stripes.sum_rows::<N>(products));
        stripes.store_partials::<N>(partials, &part, sum, products);
    }
}

/// Adds up each channel's stripes, into `sums` of `[N, 2, C]`.
#[cube(launch_unchecked)]
fn merge_sums(partials: &[f32], stripes: &Stripes, channels: u32, sums: &mut [f32]) {
    for channel in cube::tasks(channels) {
        let mut sum = 0.0f32;
        let mut products = 0.0f32;
        for stripe in cube::share(stripes.count) {
            let at = stripes.partial(channel, stripe);
            sum += partials[at];
            products += partials[at + 1];
        }
        let (sum, products) = (cube::sum::<f32>(sum), cube::sum::<f32>(products));
        if cube::unit() == 0 {
            let at = 2 * channel - channel % stripes.channels;
            sums[at as usize] = sum;
            sums[(at + stripes.channels) as usize] = products;
        }
    }
}

#[cube(launch_unchecked)]
fn input_gradient<T: Float, N: Size>(
    input: &[Vector<T, N>],
    input_strides: &Strides,
    output_gradient: &[Vector<T, N>],
    gradient_strides: &Strides,
    coefficients: &[Vector<f32, N>],
    coefficient_strides: &Strides,
    sums: &[Vector<f32, N>],
    stripes: &Stripes,
    slope: f32,
    result: &mut [Vector<T, N>],
    #[define(T)] _element: ElemType,
) {
    for item in items(stripes.items) {
        let part = stripes.part(item);
        let own = Coefficients::<N>::load(coefficients, coefficient_strides, &part);
        let at = 2 * part.sample * stripes.groups + part.group;
        let share = Vector::<f32, N>::new(1.0f32 / stripes.voxels as f32);
        let mean_gradient = sums[at as usize] * share;
        let mean_product = sums[(at + stripes.groups) as usize] * share;
        for start in range_stepped(part.first, part.end, BURST * part.rows) {
            let inputs = stripes.load_burst::<T, N>(input, input_strides, &part, start);
            let gradients =
                stripes.load_burst::<T, N>(output_gradient, gradient_strides, &part, start);
            #[unroll]
            for step in 0..BURST {
                let (gradient, standardised) =
                    terms::<T, N>(&own, inputs[step as usize], gradients[step as usize], slope);
                let value = own.scale * (gradient - mean_gradient - standardised * mean_product);
                stripes.store::<T, N>(result, &part, part.voxel(start, step), value);
            }
        }
    }
}

#[cube(launch_unchecked)]
fn sum_samples(sums: &[f32], samples: u32, channels: u32, gamma: &mut [f32], beta: &mut [f32]) {
    for channel in items(channels) {
        let mut sum = 0.0f32;
        let mut products = 0.0f32;
        for sample in 0..samples {
            let at = 2 * sample * channels + channel;
            sum += sums[at as usize];
            products += sums[(at + channels) as usize];
        }
        beta[channel as usize] = sum;
        gamma[channel as usize] = products;
    }
}
