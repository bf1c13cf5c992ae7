use burn::{
    backend::cubecl::{dtype_to_elem_type, elem_type_to_dtype},
    tensor::{DType, TensorData},
};
use itertools::iproduct;
use voxfeed::kernels::{
    DeviceArray, Result, StridedArray,
    norm::{Affine, Normalized, fits, instance_norm, instance_norm_gradients},
};

use super::reference::{EPSILON, Problem, narrowed, widened};
use crate::support::{assert_fails_with, device};

/// The axes from the innermost on, and the unused elements after each run of the innermost.
type Layout = ([usize; 5], usize);

const CHANNELS_LAST: Layout = ([1, 4, 3, 2, 0], 0);
pub const CHANNELS_FIRST: Layout = ([4, 3, 2, 1, 0], 0);
const LAYOUTS: [Layout; 5] = [
    CHANNELS_LAST,
    CHANNELS_FIRST,
    ([1, 2, 0, 4, 3], 8),
    ([1, 4, 3, 2, 0], 3),
    ([0, 3, 1, 4, 2], 1),
];

const DTYPES: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

/// Where each element lies, in C order.
fn offsets(shape: [usize; 5], strides: [usize; 5]) -> impl Iterator<Item = usize> {
    let [n, c, z, y, x] =
        [0, 1, 2, 3, 4].map(|axis| (0..shape[axis]).map(move |at| at * strides[axis]));
    iproduct!(n, c, z, y, x).map(|(n, c, z, y, x)| n + c + z + y + x)
}

/// An array whose gaps hold NaN.
fn upload(values: &[f64], dtype: DType, shape: [usize; 5], (order, gap): Layout) -> StridedArray {
    let (mut strides, mut len) = ([0; 5], 1);
    for axis in order {
        strides[axis] = len;
        len = len * shape[axis] + if axis == order[0] { gap } else { 0 };
    }
    let mut stored = vec![f64::NAN; len];
    offsets(shape, strides).zip(values).for_each(|(at, &value)| stored[at] = value);
    let (element, data) = (dtype_to_elem_type(dtype), narrowed(stored, dtype));
    let storage =
        DeviceArray::upload(&device().client(), element, [1, 1, 1, 1, len], data.as_bytes());
    StridedArray::new(storage.unwrap(), shape, strides).unwrap()
}

fn download(array: &StridedArray) -> Vec<f64> {
    if array.is_empty() {
        return Vec::new();
    }
    let (storage, dtype) = (array.storage(), elem_type_to_dtype(array.element()));
    let stored =
        widened(TensorData::from_bytes(storage.download().unwrap(), [storage.len()], dtype));
    offsets(array.shape(), array.strides()).map(|at| stored[at]).collect()
}

/// The output and the three gradients, for the `layouts` of the input and of the output's gradient.
pub fn run(problem: &Problem, layouts: [Layout; 2]) -> [Vec<f64>; 4] {
    let (shape, dtype, slope) = (problem.shape, problem.dtype, problem.slope as f32);
    let input = upload(&problem.input, dtype, shape, layouts[0]);
    let gradient = upload(&problem.output_gradient, dtype, shape, layouts[1]);
    let [gamma, beta] = [(&problem.gamma, layouts[0]), (&problem.beta, layouts[1])]
        .map(|(values, layout)| upload(values, DType::F32, [1, shape[1], 1, 1, 1], layout));

    let affine = Affine { gamma: &gamma, beta: &beta };
    let forward = instance_norm(&input, affine, EPSILON as f32, slope).unwrap();
    let gradients =
        instance_norm_gradients(&input, &forward.coefficients, slope, &gradient).unwrap();
    assert_eq!([forward.output.strides()[1], gradients.input.strides()[1]], [1, 1]);
    [forward.output, gradients.input, gradients.gamma.into(), gradients.beta.into()]
        .map(|array| download(&array))
}

/// The norm of an input of 8 channels, with a scale of 1, an offset of 0 and no activation.
fn standardize(input: &StridedArray) -> Result<Normalized> {
    let [gamma, beta] =
        [1.0, 0.0].map(|value| upload(&[value; 8], DType::F32, [1, 8, 1, 1, 1], CHANNELS_LAST));
    instance_norm(input, Affine { gamma: &gamma, beta: &beta }, 1e-5, 1.0)
}

fn check(shape: [usize; 5], dtype: DType, mean: f64, layouts: [Layout; 2]) {
    let problem = Problem::new(shape, dtype, mean, true, 0.125);
    problem.check(&run(&problem, layouts));
}

#[test]
fn odd_and_tiny_shapes_agree_with_the_reference() {
    let extents = [[1, 1, 1], [1, 1, 2], [1, 7, 1], [3, 5, 7], [2, 17, 19]];
    // A GPU's plane takes from 1 to 32 of these channels, or of their vectors.
    let channels = [1, 3, 6, 8, 12, 16, 24, 32, 320, 512];
    for (dtype, channels, [depth, height, width]) in iproduct!(DTYPES, channels, extents) {
        let samples = if channels < 32 { 3 } else { 1 };
        check([samples, channels, depth, height, width], dtype, 0.0, [CHANNELS_LAST; 2]);
    }
}

#[test]
fn any_layouts_agree_with_the_reference() {
    for (dtype, input, gradient) in iproduct!(DTYPES, LAYOUTS, LAYOUTS) {
        check([2, 16, 3, 5, 7], dtype, 0.0, [input, gradient]);
    }
}

#[test]
fn large_shapes_agree_with_the_reference() {
    let on_cuda = [[2, 32, 63, 64, 65], [1, 8, 96, 97, 98], [1, 3, 90, 91, 92], [9, 256, 9, 8, 7]];
    let shapes = if device().cuda_index().is_some() { &on_cuda[..] } else { &[[1, 8, 21, 22, 23]] };
    for (dtype, &shape) in iproduct!(DTYPES, shapes) {
        check(shape, dtype, 0.0, [CHANNELS_LAST; 2]);
    }
}

#[test]
fn a_large_mean_does_not_swamp_the_variance() {
    for (dtype, layout) in iproduct!(DTYPES, [CHANNELS_LAST, CHANNELS_FIRST]) {
        // As large as leaves the type some bits for the spread. Its square overflows `f16`.
        let mean = match dtype {
            DType::BF16 => 200.0,
            DType::F16 => 1500.0,
            _ => 30_000.0,
        };
        check([2, 8, 9, 10, 11], dtype, mean, [layout; 2]);
    }
}

#[test]
fn the_slope_may_be_0_or_1() {
    for (dtype, slope) in iproduct!(DTYPES, [0.0, 1.0]) {
        let problem = Problem::new([2, 8, 3, 5, 7], dtype, 0.0, true, slope);
        problem.check(&run(&problem, [CHANNELS_LAST; 2]));
    }
}

#[test]
fn an_empty_input_gives_its_parameters_no_gradient() {
    for shape in [[0, 8, 2, 2, 2], [2, 0, 2, 2, 2], [2, 8, 2, 0, 2]] {
        check(shape, DType::F16, 0.0, [CHANNELS_LAST; 2]);
    }
}

#[test]
fn results_repeat_exactly() {
    let problem = Problem::new([2, 16, 11, 12, 13], DType::F32, 0.0, true, 0.125);
    let [first, second] = [(); 2].map(|()| run(&problem, [CHANNELS_LAST; 2]));
    assert!(first == second);
}

#[test]
fn a_constant_that_is_broadcast_becomes_zero() {
    let value = upload(&[1234.567], DType::F32, [1; 5], CHANNELS_LAST);
    let input = StridedArray::new(value.storage().clone(), [2, 8, 5, 7, 9], [0; 5]).unwrap();
    let output = standardize(&input).unwrap().output;
    assert!(download(&output).iter().all(|&value| value == 0.0));
}

#[test]
fn many_tiny_channels_do_not_fit() {
    assert!(fits([8, 16, 256, 256, 256]) && fits([1 << 24, 1, 1, 1, 2]));
    assert!(!fits([(1 << 26) + 1, 1, 1, 1, 2]) && !fits([9, 16, 256, 256, 256]));
    assert!(!fits([usize::MAX; 5]));
}

#[test]
fn arrays_that_do_not_fit_are_refused() {
    let array = |dtype, shape| upload(&[], dtype, shape, CHANNELS_LAST);
    let (shape, narrow) = ([2, 8, 1, 2, 3], [1, 4, 1, 1, 1]);
    let input = array(DType::F16, shape);
    assert_fails_with(standardize(&array(DType::F64, shape)), "does not take");
    let with = |parameter: StridedArray| {
        instance_norm(&input, Affine { gamma: &parameter, beta: &parameter }, 1e-5, 1.0)
    };
    assert_fails_with(with(array(DType::F32, narrow)), "needs [1, 8, 1, 1, 1]");
    assert_fails_with(with(array(DType::F16, [1, 8, 1, 1, 1])), "does not take");

    let coefficients = standardize(&input).unwrap().coefficients;
    let backward =
        |coefficients, gradient| instance_norm_gradients(&input, coefficients, 1.0, &gradient);
    assert_fails_with(backward(&coefficients, array(DType::F32, shape)), "does not take");
    assert_fails_with(backward(&coefficients, array(DType::F16, narrow)), "needs [2, 8, 1, 2, 3]");
    assert_fails_with(backward(&array(DType::F32, narrow), input.clone()), "needs [2, 8, 1, 1, 4]");
}
