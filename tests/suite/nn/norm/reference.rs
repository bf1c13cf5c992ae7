//! Instance norm in plain `f64`, with a bound on the rounding error of each result.

use burn::tensor::{DType, TensorData};
use voxfeed::prelude::*;

use crate::support::{device, rng};

pub const EPSILON: f64 = 1.0 / 1024.0;
/// The largest relative error of one operation in `f32`.
const U: f64 = f32::EPSILON as f64 / 2.0;
/// The most roundings in a sum over one of the kernels' stripes: 64 steps, 5 shuffles and a few more.
const STRIPE_DEPTH: f64 = 72.0;

/// A true value, and how far from it a result may be.
#[derive(Clone, Copy, Default)]
pub struct Bounded {
    value: f64,
    bound: f64,
}

impl Bounded {
    /// The bound after one more rounding to `dtype`, also among the subnormals of `f16`.
    fn rounded(value: f64, bound: f64, dtype: DType) -> Self {
        let unit = match dtype {
            DType::BF16 => 2f64.powi(-8),
            DType::F16 => 2f64.powi(-11),
            _ => U,
        };
        Self { value, bound: bound + unit * (value.abs() + bound) + 2f64.powi(-25) }
    }
}

/// Random arguments, whose arrays are in C order and exact in their type, and the true results.
pub struct Problem {
    pub shape: [usize; 5],
    pub dtype: DType,
    pub slope: f64,
    pub input: Vec<f64>,
    pub gamma: Vec<f64>,
    pub beta: Vec<f64>,
    pub output_gradient: Vec<f64>,
    /// The output, and the gradients of the input, of gamma and of beta.
    results: [Vec<Bounded>; 4],
}

impl Problem {
    /// Each channel has a spread of its own, around a value near `mean`.
    pub fn new(shape: [usize; 5], dtype: DType, mean: f64, affine: bool, slope: f64) -> Self {
        let ([samples, channels, ..], voxels) = (shape, shape[2..].iter().product::<usize>());
        let (len, mut rng) = (samples * channels * voxels, rng(1));
        let mut noise = |len: usize| -> Vec<f64> {
            rounded((0..len).map(|_| rng.random_range(-2.0..2.0)).collect(), dtype)
        };
        let shaped = |(at, noise): (usize, f64)| {
            let channel = at / voxels;
            // The slope along the voxels gives the kernels' stripes different means.
            let ramp = (at % voxels) as f64 / voxels as f64;
            mean + (channel % 5) as f64 + (noise + ramp) * (1 + channel % 3) as f64
        };
        let input = rounded(noise(len).into_iter().enumerate().map(shaped).collect(), dtype);
        let [gamma, beta] =
            [1.0, 0.0].map(|plain| if affine { noise(channels) } else { vec![plain; channels] });
        let results = [len, len, channels, channels].map(|len| vec![Bounded::default(); len]);
        let output_gradient = noise(len);
        let mut problem =
            Self { shape, dtype, slope, input, gamma, beta, output_gradient, results };
        for first in (0..len).step_by(voxels.max(1)) {
            problem.solve(first, voxels);
        }
        problem
    }

    /// Finds the results of the channel whose voxels begin at `first`. The bounds are of first order.
    fn solve(&mut self, first: usize, voxels: usize) {
        let (range, count) = (first..first + voxels, voxels as f64);
        let (input, channel) = (&self.input[range.clone()], first / voxels % self.shape[1]);
        let (gamma, beta) = (self.gamma[channel], self.beta[channel]);
        // Stripes have 8 voxels or more, and on a GPU 512 units share the sum over them.
        let units = if device().cuda_index().is_some() { 512.0 } else { 1.0 };
        let sum_error = U * (STRIPE_DEPTH + 24.0 + self.shape[0] as f64 + count / 8.0 / units);

        let mean = input.iter().sum::<f64>() / count;
        let variance = input.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
        // The kernels add up differences between values, so the mean enters only by its own rounding.
        let width = 2.0 * input.iter().map(|value| (value - mean).abs()).fold(0.0, f64::max);
        let mean_error = 2.0 * U * mean.abs() + sum_error * width;
        let variance_error = 3.0 * STRIPE_DEPTH * U * width * width
            + 4.0 * mean_error * variance.sqrt()
            + sum_error * variance;
        let inverse_std = (variance + EPSILON).sqrt().recip();
        let scale_error = variance_error / (variance + EPSILON) / 2.0 + 8.0 * U;
        let standardised = |at: usize| {
            let value = (self.input[at] - mean) * inverse_std;
            Bounded { value, bound: mean_error * inverse_std + value.abs() * scale_error }
        };

        let [outputs, input_gradients, gamma_gradients, beta_gradients] = &mut self.results;
        let (mut sum, mut products) = (Bounded::default(), Bounded::default());
        let mut gradients = Vec::new();
        for at in range.clone() {
            let own = standardised(at);
            let value = gamma * own.value + beta;
            let bound = gamma.abs() * own.bound + 2.0 * U * (value.abs() + beta.abs());
            let factor = if value < 0.0 { self.slope } else { 1.0 };
            outputs[at] = Bounded::rounded(factor * value, bound, self.dtype);
            // Where rounding decides the sign, the activation has two right derivatives.
            if value.abs() <= bound && self.slope != 1.0 {
                self.output_gradient[at] = 0.0;
            }
            let gradient = factor * self.output_gradient[at];
            sum.value += gradient;
            sum.bound += gradient.abs() * sum_error;
            products.value += gradient * own.value;
            products.bound += gradient.abs() * (own.bound + own.value.abs() * sum_error);
            gradients.push(gradient);
        }
        for (at, gradient) in range.zip(gradients) {
            let (own, scale) = (standardised(at), gamma * inverse_std);
            let value = scale * (gradient - (sum.value + own.value * products.value) / count);
            let product_error = own.bound * products.value.abs() + own.value.abs() * products.bound;
            let bound =
                scale.abs() * ((sum.bound + product_error) / count + 4.0 * U * gradient.abs());
            input_gradients[at] =
                Bounded::rounded(value, bound + value.abs() * scale_error, self.dtype);
        }
        for (total, part) in [(gamma_gradients, products), (beta_gradients, sum)] {
            total[channel].value += part.value;
            total[channel].bound += part.bound;
        }
    }

    /// Checks the output, and then the gradients of the input, of gamma and of beta, as far as given.
    #[track_caller]
    pub fn check(&self, results: &[Vec<f64>]) {
        let names = ["output", "input's gradient", "gamma's gradient", "beta's gradient"];
        for ((name, actual), expected) in names.into_iter().zip(results).zip(&self.results) {
            assert_eq!(actual.len(), expected.len());
            for (at, (actual, Bounded { value, bound })) in actual.iter().zip(expected).enumerate()
            {
                assert!(
                    (actual - value).abs() <= *bound,
                    "{:?} of {:?}: element {at} of the {name} is {actual}, not {value} ± {bound}",
                    self.shape,
                    self.dtype,
                );
            }
        }
    }
}

pub fn narrowed(values: Vec<f64>, dtype: DType) -> TensorData {
    let len = values.len();
    TensorData::new(values, [len]).convert_dtype(dtype)
}

pub fn widened(data: TensorData) -> Vec<f64> {
    data.iter::<f64>().collect()
}

fn rounded(values: Vec<f64>, dtype: DType) -> Vec<f64> {
    widened(narrowed(values, dtype))
}
