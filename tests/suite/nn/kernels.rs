//! The launchers of `kernels::conv` against the reference.
//!
//! The CPU emulates the matrix units slowly, so it gets only the smallest problems.

use itertools::iproduct;
use rand_distr::StandardNormal;
use voxfeed::{
    SampleRng,
    cubecl::ir::{ElemType, UIntKind},
    kernels::{
        DeviceArray, Result, StridedArray,
        conv::{
            Window, arranged, channel_sums, convolve, convolve_transposed, fits, has_matrix_units,
            join_channels, parameter_gradients,
        },
    },
    rand::{RngExt as _, seq::IndexedRandom},
};

use super::{
    arrays::{Float, Layout},
    reference::{self, Array, Problem, Sums},
};
use crate::support::{device, rng};

fn is_cuda() -> bool {
    device().cuda_index().is_some()
}

/// A problem, with the types and layouts of its arrays.
#[derive(Clone, Copy, Debug)]
struct Case {
    problem: Problem,
    half: Float,
    /// The type of the weights, the bias and their gradients.
    parameters: Float,
    has_bias: bool,
    /// Those of the input, the output and the weights.
    layouts: [Layout; 3],
}

/// Random arrays for a case. Each is an operand of one launch or more.
struct Operands {
    input: Array,
    output: Array,
    weights: Array,
    input_bias: Array,
    output_bias: Array,
}

impl Case {
    fn new(problem: Problem, half: Float) -> Self {
        let layouts = [Layout::ChannelsLast, Layout::ChannelsLast, Layout::ChannelsFirst];
        Self { problem, half, parameters: Float::F32, has_bias: true, layouts }
    }

    /// With small integers, a single missing term shows even in a long sum.
    fn operands(&self, are_integers: bool) -> Operands {
        let (mut rng, problem) = (rng(1), self.problem);
        let mut array = |shape, float: Float, layout: Layout| {
            layout.constrain(Array::new(shape, || match are_integers {
                true => rng.random_range(-3..=3).into(),
                false => float.round(rng.sample(StandardNormal)),
            }))
        };
        Operands {
            input: array(problem.input, self.half, self.layouts[0]),
            output: array(problem.output(), self.half, self.layouts[1]),
            weights: array(problem.weights(), self.parameters, self.layouts[2]),
            input_bias: array(
                [1, problem.input[1], 1, 1, 1],
                self.parameters,
                Layout::ChannelsFirst,
            ),
            output_bias: array(
                [1, problem.outputs, 1, 1, 1],
                self.parameters,
                Layout::ChannelsFirst,
            ),
        }
    }

    /// The convolution, its transpose, the gradients of the weights and the bias, and the input's sums.
    fn launch(&self, operands: &Operands) -> Result<[StridedArray; 5]> {
        let Problem { input: [_, _, extent @ ..], window, .. } = self.problem;
        let input = self.half.upload(&operands.input, self.layouts[0]);
        let output = self.half.upload(&operands.output, self.layouts[1]);
        let weights = self.parameters.upload(&operands.weights, self.layouts[2]);
        let [input_bias, output_bias] = [&operands.input_bias, &operands.output_bias]
            .map(|bias| self.has_bias.then(|| self.parameters.upload(bias, self.layouts[2])));
        let gradients = parameter_gradients(&input, &output, window, self.parameters.element())?;
        Ok([
            convolve(&input, &weights, output_bias.as_ref(), window)?,
            convolve_transposed(&output, &weights, input_bias.as_ref(), window, extent)?,
            gradients.weights.into(),
            gradients.bias.into(),
            channel_sums(&input, self.parameters.element())?.into(),
        ])
    }

    fn expected(&self, operands: &Operands) -> [Sums; 5] {
        let Operands { input, output, weights, input_bias, output_bias } = operands;
        // The matrix units take both factors in one type.
        let weights = weights.map(|weight| self.half.round(weight));
        [
            self.problem.convolve(input, &weights, self.has_bias.then_some(output_bias)),
            self.problem.convolve_transposed(output, &weights, self.has_bias.then_some(input_bias)),
            self.problem.weight_gradient(input, output),
            reference::channel_sums(output),
            reference::channel_sums(input),
        ]
    }

    /// The name and type of each result of [`launch`](Self::launch).
    fn results(&self) -> [(&'static str, Float); 5] {
        [
            ("convolution", self.half),
            ("transposed convolution", self.half),
            ("weights' gradient", self.parameters),
            ("bias's gradient", self.parameters),
            ("channel sums", self.parameters),
        ]
    }

    /// What is wrong with the first `count` results.
    fn mismatches(&self, operands: &Operands, are_integers: bool, count: usize) -> Vec<String> {
        let actual = match self.launch(operands) {
            Ok(actual) => actual,
            Err(error) => return vec![format!("{self:?}: {error}")],
        };
        let (expected, results) = (self.expected(operands), self.results());
        let mismatch = |at: usize| {
            let (name, float) = results[at];
            let mismatch = float.mismatch(&actual[at], &expected[at], are_integers)?;
            Some(format!("{self:?}, integers: {are_integers}\n    {name}: {mismatch}"))
        };
        (0..count).filter_map(mismatch).collect()
    }
}

/// Runs all `cases` before it fails, since the pattern of failures shows their cause.
#[track_caller]
fn check(cases: impl IntoIterator<Item = Case>) {
    let mismatches = cases.into_iter().flat_map(|case| {
        [true, false]
            .map(|are_integers| case.mismatches(&case.operands(are_integers), are_integers, 5))
    });
    let mismatches: Vec<_> = mismatches.flatten().collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

/// The cases of `everywhere`, and on CUDA of `on_cuda` too, in each 16-bit type.
fn cases(everywhere: &[Problem], on_cuda: &[Problem]) -> Vec<Case> {
    let problems = everywhere.iter().chain(on_cuda.iter().filter(|_| is_cuda()));
    iproduct!(problems, Float::HALVES).map(|(&problem, &half)| Case::new(problem, half)).collect()
}

/// A small problem whose axes all differ. Tests share it, so that the CPU compiles few kernels.
fn mixed() -> Problem {
    Problem::new([2, 8, 3, 4, 5], 5, [1, 2, 3], [1, 2, 2], [0, 1, 1])
}

fn random_case(rng: &mut SampleRng, half: Float) -> Case {
    let problem = loop {
        let mut draw = |values: &[usize]| *values.choose(rng).unwrap();
        let [inputs, outputs] =
            [(); 2].map(|()| draw(&[1, 2, 3, 4, 5, 8, 16, 24, 32, 40, 64, 72, 130]));
        let [depth, height, width] = [(); 3].map(|()| draw(&[1, 2, 3, 4, 5, 7, 8, 9, 17, 33]));
        let input = [draw(&[1, 2, 3]), inputs, depth, height, width];
        let [size, stride, padding] =
            [&[1, 2, 3][..], &[1, 2], &[0, 1, 2]].map(|values| [(); 3].map(|()| draw(values)));
        let problem = Problem::new(input, outputs, size, stride, padding);
        let has_output = (0..3).all(|axis| input[2 + axis] + 2 * padding[axis] >= size[axis]);
        let products = || problem.output().iter().chain(&problem.weights()[1..]).product::<usize>();
        if has_output && products() <= 10_000_000 {
            break problem;
        }
    };
    let parameters = if rng.random() { Float::F32 } else { half };
    let layouts = [(); 3].map(|()| *Layout::ALL.choose(rng).unwrap());
    Case { problem, half, parameters, has_bias: rng.random(), layouts }
}

#[test]
fn the_layers_of_a_u_net_agree_with_the_reference() {
    check(cases(
        &[
            Problem::new([1, 1, 3, 4, 5], 8, [3; 3], [1; 3], [1; 3]),
            Problem::new([1, 24, 3, 2, 5], 3, [2; 3], [2; 3], [0; 3]),
        ],
        &[
            Problem::new([2, 1, 17, 18, 35], 32, [3; 3], [1; 3], [1; 3]),
            Problem::new([2, 4, 17, 18, 35], 32, [3; 3], [2; 3], [1; 3]),
            Problem::new([2, 32, 5, 11, 19], 32, [3; 3], [1; 3], [1; 3]),
            Problem::new([1, 32, 9, 16, 19], 64, [3; 3], [2; 3], [1; 3]),
            Problem::new([1, 64, 3, 9, 17], 64, [1, 3, 3], [1; 3], [0, 1, 1]),
            Problem::new([2, 64, 8, 10, 12], 128, [2; 3], [2; 3], [0; 3]),
            Problem::new([1, 256, 2, 3, 4], 320, [3; 3], [1; 3], [1; 3]),
            Problem::new([3, 32, 17, 33, 35], 2, [1; 3], [1; 3], [0; 3]),
        ],
    ));
}

#[test]
fn odd_and_tiny_problems_agree_with_the_reference() {
    check(cases(
        &[mixed(), Problem::new([1, 3, 1, 2, 4], 40, [3, 1, 2], [2, 2, 1], [2, 1, 0])],
        &[
            Problem::new([1; 5], 1, [1; 3], [1; 3], [0; 3]),
            Problem::new([1; 5], 1, [3; 3], [2; 3], [2; 3]),
            Problem::new([1, 2, 3, 3, 3], 130, [3; 3], [1; 3], [0; 3]),
            Problem::new([3, 130, 4, 1, 6], 72, [1; 3], [2; 3], [2; 3]),
            Problem::new([1, 5, 1, 1, 1031], 4, [1, 1, 3], [1, 1, 2], [0, 0, 1]),
            Problem::new([300, 4, 1, 2, 1], 24, [2; 3], [1; 3], [1; 3]),
        ],
    ));
}

#[test]
fn long_sums_over_few_voxels_agree_with_the_reference() {
    let dense = |samples, inputs, outputs| {
        Problem::new([samples, inputs, 1, 1, 1], outputs, [1; 3], [1; 3], [0; 3])
    };
    let on_cuda = [
        dense(3, 4096, 72),
        dense(32, 130, 4096),
        dense(1, 4099, 1),
        Problem::new([2, 520, 3, 3, 3], 24, [3; 3], [1; 3], [0; 3]),
    ];
    check(cases(&[dense(2, 1024, 2)], &on_cuda));
}

#[test]
fn empty_arrays_give_empty_results_or_empty_sums() {
    let empty = |input, outputs| Problem { input, outputs, ..mixed() };
    let everywhere = [empty([0, 8, 3, 4, 5], 5), empty([2, 8, 3, 4, 5], 0)];
    check(cases(&everywhere, &[empty([2, 0, 3, 4, 5], 5), empty([2, 8, 3, 0, 5], 5)]));
}

#[test]
fn arrays_may_lie_in_memory_in_any_way() {
    let wide = Problem::new([2, 32, 3, 5, 9], 40, [3; 3], [1; 3], [1; 3]);
    let narrow = Problem { input: [2, 2, 3, 5, 9], outputs: 4, ..wide };
    let cases = iproduct!(cases(&[mixed()], &[wide, narrow]), Layout::ALL);
    check(cases.map(|(case, layout)| Case { layouts: [layout; 3], ..case }));
}

#[test]
fn parameters_may_have_16_bits_and_the_bias_may_be_absent() {
    let cases = iproduct!(cases(&[mixed()], &[]), Float::HALVES);
    check(cases.map(|(case, &parameters)| Case { parameters, has_bias: false, ..case }));
}

#[test]
fn random_problems_agree_with_the_reference_on_cuda() {
    let (mut rng, count) = (rng(23), if is_cuda() { 60 } else { 0 });
    check(iproduct!(Float::HALVES, 0..count).map(|(&half, _)| random_case(&mut rng, half)));
}

#[test]
fn a_convolution_and_its_transpose_keep_a_value_that_is_not_finite_to_its_windows() {
    let on_cuda = [
        Problem::new([2, 1, 4, 5, 6], 3, [3; 3], [1; 3], [1; 3]),
        Problem::new([2, 3, 4, 5, 6], 24, [3; 3], [2; 3], [1; 3]),
        Problem::new([2, 40, 4, 5, 6], 72, [2, 3, 1], [2, 1, 2], [0, 2, 0]),
    ];
    // The first element matters most: a kernel may read it in place of the padding.
    let poisons = [(0.0, f64::NAN), (0.37, f64::INFINITY), (1.0, f64::NAN)];
    for (case, (place, poison)) in iproduct!(cases(&[mixed()], &on_cuda), poisons) {
        let mut operands = case.operands(false);
        for Array { values, .. } in [&mut operands.input, &mut operands.output] {
            let at = (place * (values.len() - 1) as f64) as usize;
            values[at] = poison;
        }
        let mismatches = case.mismatches(&operands, false, 2);
        assert!(mismatches.is_empty(), "{poison} at {place}: {}", mismatches.join("\n"));
    }
}

#[test]
fn results_have_the_same_bits_in_every_run() {
    let on_cuda = [
        Problem::new([4, 32, 17, 33, 35], 32, [3; 3], [1; 3], [1; 3]),
        Problem::new([3, 4096, 1, 1, 1], 72, [1; 3], [1; 3], [0; 3]),
    ];
    for case in cases(&[mixed()], &on_cuda) {
        let operands = case.operands(false);
        let bits = || {
            let results = case.launch(&operands).unwrap().into_iter().zip(case.results());
            let values = results.flat_map(|(array, (_, float))| float.download(&array));
            values.map(f64::to_bits).collect::<Vec<_>>()
        };
        let first = bits();
        assert!((0..2).all(|_| bits() == first), "{case:?}");
    }
}

#[test]
fn joined_arrays_have_the_channels_of_both() {
    let half = Float::F16;
    let cases =
        [([2, 3, 1, 5], 3, 8), ([3, 2, 3, 7], 16, 8), ([1, 1, 1, 1], 0, 1), ([0, 2, 2, 2], 8, 8)];
    for (([samples, z, y, x], before, after), layout) in iproduct!(cases, Layout::ALL) {
        let mut rng = rng(3);
        let [first, second] = [before, after].map(|channels| {
            let shape = [samples, channels, z, y, x];
            layout.constrain(Array::new(shape, || rng.random_range(-99..=99).into()))
        });
        let [left, right] = [&first, &second].map(|part| half.upload(part, layout));
        let joined = join_channels(&left, &right).unwrap();
        let of_sample = |part: &Array, sample: usize| {
            let len = part.shape[1] * z * y * x;
            part.values[sample * len..][..len].to_vec()
        };
        let both = |sample| [of_sample(&first, sample), of_sample(&second, sample)].concat();
        assert_eq!(joined.shape(), [samples, before + after, z, y, x]);
        assert_eq!(
            half.download(&joined),
            Vec::from_iter((0..samples).flat_map(both)),
            "{layout:?}"
        );
    }
    let zeros = |half: Float, shape| half.upload(&Array::new(shape, || 0.0), Layout::ChannelsLast);
    for other in [zeros(half, [1, 2, 1, 1, 4]), zeros(Float::BF16, [1, 2, 1, 1, 3])] {
        let error = join_channels(&zeros(half, [1, 2, 1, 1, 3]), &other).unwrap_err();
        assert!(error.to_string().contains("differ in more than their channels"), "{error}");
    }
}

#[test]
fn an_arranged_array_has_the_same_values_and_is_arranged_only_once() {
    for (&half, layout, channels) in iproduct!(Float::HALVES, Layout::ALL, [5, 8]) {
        let mut rng = rng(2);
        let array = Array::new([2, channels, 3, 4, 5], || rng.random_range(-99..=99).into());
        let array = layout.constrain(array);
        let once = arranged(&half.upload(&array, layout)).unwrap();
        assert_eq!((once.shape(), half.download(&once)), (array.shape, array.values), "{layout:?}");
        let twice = arranged(&once).unwrap();
        let [first, second] = [&once, &twice].map(|it| it.storage().handle().memory.descriptor());
        assert!(first == second && twice.strides() == once.strides(), "{layout:?}");
    }
}

#[test]
fn the_limits_are_as_documented() {
    let window = mixed().window;
    assert!(window.is_covered());
    assert_eq!(window.output_extent([3, 4, 5]), Some([3, 3, 3]));
    assert_eq!(Window { padding: [0; 3], ..window }.output_extent([3, 4, 2]), None);
    assert!(fits([8, 32, 128, 128, 128]));
    assert!(!fits([8, 32, 256, 256, 256]) && !fits([usize::MAX; 5]));
    assert_eq!(has_matrix_units(&device().client(), Float::F16.element()), is_cuda());
}

#[test]
fn arguments_that_do_not_fit_each_other_are_errors() {
    let zeros =
        |float: Float, shape| float.upload(&Array::new(shape, || 0.0), Layout::ChannelsLast);
    let (half, problem, f32) = (|shape| zeros(Float::F16, shape), mixed(), Float::F32.element());
    let (window, extent, integer) = (problem.window, [3, 4, 5], ElemType::UInt(UIntKind::U32));
    let [input, weights, output] = [problem.input, problem.weights(), problem.output()].map(half);
    let integers = DeviceArray::empty(&device().client(), integer, problem.weights()).unwrap();

    let wrong_weights = [half([4, 4, 1, 2, 3]), half([5, 8, 3, 2, 1]), integers.into()];
    for weights in &wrong_weights {
        assert!(convolve(&input, weights, None, window).is_err(), "{weights:?}");
        assert!(
            convolve_transposed(&output, weights, None, window, extent).is_err(),
            "{weights:?}"
        );
    }
    for bias in &[half([1, 4, 1, 1, 1]), half([1, 1, 1, 1, 5]), half([1, 1, 1, 1, 8])] {
        assert!(convolve(&input, &weights, Some(bias), window).is_err(), "{bias:?}");
        assert!(convolve_transposed(&output, &weights, Some(bias), window, extent).is_err());
    }
    for stride in [0, 3] {
        let window = Window { stride: [1, 2, stride], ..window };
        assert!(!window.is_covered());
        assert!(convolve(&input, &weights, None, window).is_err());
        assert!(convolve_transposed(&output, &weights, None, window, extent).is_err());
        assert!(parameter_gradients(&input, &output, window, f32).is_err());
    }
    for size in [0, 4] {
        let window = Window { size: [1, 2, size], ..window };
        assert!(!window.is_covered());
        assert!(convolve(&input, &half([5, 8, 1, 2, size]), None, window).is_err());
    }
    let unpadded = Window { padding: [0; 3], ..window };
    assert!(convolve(&half([2, 8, 3, 4, 2]), &weights, None, unpadded).is_err());
    assert!(convolve(&zeros(Float::F32, problem.input), &weights, None, window).is_err());
    assert!(convolve_transposed(&output, &weights, None, window, [3, 4, 7]).is_err());
    for output in
        &[half([1, 5, 3, 3, 3]), half([2, 5, 3, 3, 4]), zeros(Float::BF16, problem.output())]
    {
        assert!(parameter_gradients(&input, output, window, f32).is_err(), "{output:?}");
    }
    assert!(parameter_gradients(&input, &output, window, integer).is_err());
    assert!(channel_sums(&input, integer).is_err());
}
