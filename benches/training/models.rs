//! Whole models, forward and backward through Burn's autodiff.
//!
//! The loss is the sum of the output. Both sides start from its gradient, which is all ones, and
//! neither adds the sum up: Burn would spend the first pass on tuning that reduction.

use anyhow::{Context, Result};
use burn::{
    module::{ModuleVisitor, Param},
    nn::PaddingConfig3d,
    prelude::*,
    tensor::{DType, Gradients, activation::relu, module::conv3d, ops::ConvOptions},
};
use serde_json::{Value, json};
use voxfeed::{
    burn_device,
    nn::{Conv3d, Conv3dConfig},
};

use crate::{
    bench::{Bench, Contender, PEAK_FLOPS_PER_MS, Wait, is_small, milliseconds},
    unet::UNet,
};

const TOP_TARGET_MS: f64 = 17.0;
/// The input's gradient is compared at this z alone.
const COMPARED_PLANE: usize = 1;

/// A contender's name, and its forward pass.
type Forward<'a> = (&'a str, &'a dyn Fn(Tensor<5>) -> Tensor<5>);

/// Two 3³ convolutions with ReLU, as at the top of a U-Net. The input needs a gradient too.
pub fn top(bench: &mut Bench) -> Result<()> {
    let (channels, side) = if is_small(bench.settings) { (8, 6) } else { (32, 128) };
    let input = input(bench, channels, side).require_grad();
    let layer =
        Conv3dConfig::new([channels; 2], [3; 3]).with_padding(PaddingConfig3d::Explicit(1, 1, 1));
    let model = vec![layer.init(&input.device()), layer.init(&input.device())];
    let ours = |input| model.iter().fold(input, |features, layer| relu(layer.forward(features)));
    let burns = |input| model.iter().fold(input, |features, layer| relu(in_burn(layer, features)));
    let mut forwards: Vec<Forward> = vec![("voxfeed", &ours)];
    if bench.settings.names("burn") {
        forwards.push(("Burn", &burns));
    }
    // Two layers, three passes, and two operations for each product.
    let flops = (2 * 3 * 2 * 27 * channels * input.shape().num_elements()) as f64;
    measure(bench, json!({"task": "top", "flops": flops}), &model, &input, &forwards)?;
    bench.report.note("top: the target, ms", TOP_TARGET_MS);
    Ok(())
}

pub fn unet(bench: &mut Bench) -> Result<()> {
    let (channels, side): (&[usize], _) =
        if is_small(bench.settings) { (&[4, 8, 8], 8) } else { (&[32, 64, 128, 256, 320], 128) };
    let input = input(bench, 1, side);
    let model = UNet::new(channels, &input.device());
    let flops = UNet::flops_per_voxel(channels) * input.shape().num_elements() as f64;
    let task = json!({"task": "unet", "channels": channels, "flops": flops});
    measure(bench, task, &model, &input, &[("voxfeed", &|input| model.forward(input))])
}

/// Applies `layer` with Burn's own convolution.
fn in_burn(layer: &Conv3d, input: Tensor<5>) -> Tensor<5> {
    let dtype = input.dtype();
    let bias = layer.bias.as_ref().map(|bias| bias.val().cast(dtype));
    conv3d(input, layer.weight.val().cast(dtype), bias, ConvOptions::new([1; 3], [1; 3], [1; 3], 1))
}

/// Two cubes of noise, channels-last.
fn input(bench: &Bench, channels: usize, side: usize) -> Tensor<5> {
    let dtype = if bench.is_on_gpu() { DType::BF16 } else { DType::F32 };
    let len = 2 * channels * side.pow(3);
    let data = TensorData::from_bytes_vec(bench.noise[0].bytes(len, dtype), [len], dtype);
    // Burn may pad the rows of what it uploads, and a flat tensor has only one.
    let flat = Tensor::<1>::from_data(data, (&burn_device(&bench.settings.device), dtype));
    flat.reshape([2, side, side, side, channels]).permute([0, 4, 1, 2, 3]).autodiff()
}

/// Times the first pass of each of `forwards`, compares the first's gradients with PyTorch's on the
/// same parameters and input, and times them all.
fn measure(
    bench: &mut Bench,
    mut task: Value,
    model: &impl Module,
    input: &Tensor<5>,
    forwards: &[Forward],
) -> Result<()> {
    let name = task["task"].as_str().context("the task has no name")?.to_owned();
    // This also initializes the parameters, which Burn leaves until they are used.
    let mut parameters = Parameters::default();
    model.visit(&mut parameters);
    input.device().sync()?;

    let mut runs = Vec::from_iter(forwards.iter().map(|&(contender, forward)| {
        let run = move |runs| (0..runs).try_for_each(|_| pass(forward, input).map(drop));
        (contender, run)
    }));
    let mut first_passes = Vec::new();
    for (contender, run) in &runs {
        first_passes.push((contender.to_string(), milliseconds(|| run(1))?));
    }
    let gradients = gradients(model, input, pass(forwards[0].1, input)?)?;

    task["input"] = json!(input.dims());
    if bench.has_peer() {
        bench.share("parameters", &parameters.values)?;
        let mut task = task.clone();
        task["parameters"] = json!(parameters.shapes);
        task["plane"] = json!(COMPARED_PLANE);
        first_passes.extend(bench.prepare(task)?);
        compare(bench, &name, &gradients)?;
    }
    for (contender, ms) in first_passes {
        bench.report.note(format!("{name}: {contender}: the first pass, s"), ms / 1e3);
    }
    let mut ours = Vec::from_iter(runs.iter_mut().map(|(name, run)| -> Contender { (name, run) }));
    let times = bench.time(&mut ours, Wait::EachRun)?;
    let floor = task["flops"].as_f64().context("the task has no flops")? / PEAK_FLOPS_PER_MS;
    bench.report.add(&name, task, floor, times);
    Ok(())
}

/// The gradient of each parameter, and then a plane of the input's gradient if it has one.
fn gradients(model: &impl Module, input: &Tensor<5>, all: Gradients) -> Result<Vec<TensorData>> {
    let mut gradients = GradientsOf { all, found: Vec::new() };
    model.visit(&mut gradients);
    let GradientsOf { all, mut found } = gradients;
    if input.is_require_grad() {
        found.push(input.grad(&all).map(|it| it.narrow(2, COMPARED_PLANE, 1).into_data()));
    }
    found.into_iter().collect::<Option<_>>().context("a parameter or the input has no gradient")
}

/// Compares the gradients with PyTorch's as one vector, and then those of the weights and the input
/// one by one, since the largest would hide a wrong one.
fn compare(bench: &mut Bench, name: &str, gradients: &[TensorData]) -> Result<()> {
    // The errors of bf16 do not average out over the few voxels of a tiny model, and they grow from
    // layer to layer, to 0.5 between PyTorch's own bf16 and f32 in the U-Net. A wrong gradient differs
    // by about 1.
    let (of_all, of_each) = match (bench.is_on_gpu(), is_small(bench.settings)) {
        (true, true) => (0.25, 0.6),
        (true, false) => (0.05, 0.6),
        (false, _) => (0.01, 0.01),
    };
    let values: Vec<f32> = gradients.iter().flat_map(TensorData::iter::<f32>).collect();
    let difference = bench.compare(name, &values, of_all)?;
    bench.report.note(format!("{name}: the gradients differ by, %"), 100.0 * difference);

    let (mut part, mut worst) = (0..0, 0f64);
    for (number, gradient) in gradients.iter().enumerate() {
        part = part.end..part.end + gradient.num_elements();
        // This leaves the vectors out: the true gradient of a bias before a norm is 0.
        if gradient.rank() > 1 {
            let workload = format!("{name}, gradient {number}");
            worst = worst.max(bench.compare_part(&workload, &values, part.clone(), of_each)?);
        }
    }
    bench.report.note(format!("{name}: the worst tensor's gradient differs by, %"), 100.0 * worst);
    Ok(())
}

/// Runs the model forward and backward, and waits for the device.
fn pass(forward: &dyn Fn(Tensor<5>) -> Tensor<5>, input: &Tensor<5>) -> Result<Gradients> {
    let output = forward(input.clone());
    let gradients = output.backward();
    // The wait runs all that fusion has queued. The output and the gradients must outlive it, or fusion
    // need not write them.
    input.device().sync()?;
    Ok(gradients)
}

/// Reads a model's parameters.
#[derive(Default)]
struct Parameters {
    shapes: Vec<Vec<usize>>,
    values: Vec<f32>,
}

impl ModuleVisitor for Parameters {
    fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
        self.shapes.push(parameter.val().dims().into());
        self.values.extend(parameter.val().into_data().iter::<f32>());
    }
}

/// Reads the gradient of each of a model's parameters.
struct GradientsOf {
    all: Gradients,
    found: Vec<Option<TensorData>>,
}

impl ModuleVisitor for GradientsOf {
    fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
        self.found.push(parameter.val().grad(&self.all).map(Tensor::into_data));
    }
}
