//! Convolutions and their gradients by their definitions, in `f64`.

use itertools::iproduct;
use voxfeed::kernels::conv::Window;

use crate::reference::indices;

/// An `[N, C, Z, Y, X]` array in C order.
#[derive(Clone, Debug)]
pub struct Array {
    pub shape: [usize; 5],
    pub values: Vec<f64>,
}

impl Array {
    pub fn new(shape: [usize; 5], value: impl FnMut() -> f64) -> Self {
        Self { shape, values: std::iter::repeat_with(value).take(shape.iter().product()).collect() }
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self { shape: self.shape, values: self.values.iter().copied().map(function).collect() }
    }
}

/// An array of sums, with what bounds their rounding errors.
pub struct Sums {
    pub shape: [usize; 5],
    pub sums: Vec<Sum>,
}

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub value: f64,
    /// The sum of the terms' absolute values.
    pub magnitude: f64,
    pub terms: usize,
}

impl Sum {
    fn add(&mut self, term: f64) {
        self.value += term;
        self.magnitude += term.abs();
        self.terms += 1;
    }
}

impl Sums {
    /// Sums whose first term is their channel's `bias`, if there is one.
    fn new(shape: [usize; 5], bias: Option<&Array>) -> Self {
        let mut sums = vec![Sum::default(); shape.iter().product()];
        if let Some(bias) = bias {
            for (at, sum) in sums.iter_mut().enumerate() {
                sum.add(bias.values[channel(shape, at)]);
            }
        }
        Self { shape, sums }
    }
}

fn channel(shape: [usize; 5], at: usize) -> usize {
    at / shape[2..].iter().product::<usize>() % shape[1]
}

/// The sizes of a convolution. Its transpose goes from the output's shape to the input's.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    pub input: [usize; 5],
    pub outputs: usize,
    pub window: Window,
}

impl Problem {
    pub fn new(
        input: [usize; 5],
        outputs: usize,
        size: [usize; 3],
        stride: [usize; 3],
        padding: [usize; 3],
    ) -> Self {
        Self { input, outputs, window: Window { size, stride, padding } }
    }

    pub fn weights(&self) -> [usize; 5] {
        let [depth, height, width] = self.window.size;
        [self.outputs, self.input[1], depth, height, width]
    }

    pub fn output(&self) -> [usize; 5] {
        let Window { size, stride, padding } = self.window;
        let length = |axis: usize| {
            (self.input[2 + axis] + 2 * padding[axis] - size[axis]) / stride[axis] + 1
        };
        [self.input[0], self.outputs, length(0), length(1), length(2)]
    }

    pub fn convolve(&self, input: &Array, weights: &Array, bias: Option<&Array>) -> Sums {
        let mut output = Sums::new(self.output(), bias);
        self.for_each_product(|from, weight, to| {
            output.sums[to].add(input.values[from] * weights.values[weight]);
        });
        output
    }

    /// The transposed convolution of `output`. Without a bias, that is the input's gradient.
    pub fn convolve_transposed(
        &self,
        output: &Array,
        weights: &Array,
        bias: Option<&Array>,
    ) -> Sums {
        let mut input = Sums::new(self.input, bias);
        self.for_each_product(|from, weight, to| {
            input.sums[from].add(output.values[to] * weights.values[weight]);
        });
        input
    }

    /// The weights' gradient, where either array is the gradient that comes back.
    pub fn weight_gradient(&self, input: &Array, output: &Array) -> Sums {
        let mut weights = Sums::new(self.weights(), None);
        self.for_each_product(|from, weight, to| {
            weights.sums[weight].add(input.values[from] * output.values[to]);
        });
        weights
    }

    /// Visits the places of each input, weight and output that meet in the convolution.
    fn for_each_product(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let Window { size, stride, padding } = self.window;
        let ([samples, inputs, extent @ ..], [_, outputs, output_extent @ ..]) =
            (self.input, self.output());
        let [voxels, taps, output_voxels] =
            [extent, size, output_extent].map(|lengths| lengths.iter().product::<usize>());
        let places = iproduct!(indices(output_extent).enumerate(), indices(size).enumerate());
        for ((to, position), (tap, offset)) in places {
            let from = (0..3).try_fold(0, |from, axis| {
                let at =
                    (position[axis] * stride[axis] + offset[axis]).checked_sub(padding[axis])?;
                (at < extent[axis]).then_some(from * extent[axis] + at)
            });
            let Some(from) = from else { continue };
            for (sample, output) in iproduct!(0..samples, 0..outputs) {
                for input in 0..inputs {
                    visit(
                        (sample * inputs + input) * voxels + from,
                        (output * inputs + input) * taps + tap,
                        (sample * outputs + output) * output_voxels + to,
                    );
                }
            }
        }
    }
}

/// The sum of each channel: a bias's gradient, if `array` is the output's.
pub fn channel_sums(array: &Array) -> Sums {
    let mut channels = Sums::new([1, array.shape[1], 1, 1, 1], None);
    for (at, &value) in array.values.iter().enumerate() {
        channels.sums[channel(array.shape, at)].add(value);
    }
    channels
}

#[test]
fn the_reference_gives_a_worked_example() {
    let row = |values: &[f64]| Array { shape: [1, 1, 1, 1, values.len()], values: values.to_vec() };
    let values = |sums: Sums| sums.sums.iter().map(|sum| sum.value).collect::<Vec<_>>();
    let problem = Problem::new([1, 1, 1, 1, 4], 1, [1, 1, 3], [1, 1, 2], [0, 0, 1]);
    let (input, weights) = (row(&[1.0, 2.0, 3.0, 4.0]), row(&[100.0, 10.0, 1.0]));
    let output = row(&[1.0, 2.0]);
    assert_eq!(values(problem.convolve(&input, &weights, Some(&row(&[0.5])))), [12.5, 234.5]);
    assert_eq!(
        values(problem.convolve_transposed(&output, &weights, None)),
        [10.0, 201.0, 20.0, 2.0]
    );
    assert_eq!(values(problem.weight_gradient(&input, &output)), [4.0, 7.0, 10.0]);
    assert_eq!(values(channel_sums(&output)), [3.0]);
}
