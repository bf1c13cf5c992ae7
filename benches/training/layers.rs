//! The three passes of single convolutions, through the launchers.
//!
//! No layer has a bias, which PyTorch would add in a pass of its own. Our times include what the
//! launchers always do: they arrange the `f32` weights, and sum the bias's gradient. PyTorch gets its
//! weights rounded and channels-last. The deepest layers' arrays fit in the GPU's cache, as in a model.

use anyhow::{Context, Result};
use burn::tensor::{DType, TensorData};
use cubecl::{
    future::block_on,
    ir::{ElemType, FloatKind},
};
use itertools::iproduct;
use serde::Serialize;
use serde_json::json;
use voxfeed::kernels::{
    DeviceArray, StridedArray,
    conv::{Window, convolve, convolve_transposed, parameter_gradients},
};
use voxfeed_benches::{Settings, device_copy_rate};

use crate::bench::{
    Bench, PEAK_FLOPS_PER_MS, PEAK_TFLOPS, Times, Wait, is_small, median, milliseconds,
};

const F32: ElemType = ElemType::Float(FloatKind::F32);
/// So many elements of each result are compared with PyTorch's.
const COMPARED: usize = 4096;
/// A prime. The compared elements lie so far apart in C order, modulo the result's length.
const COMPARED_STEP: usize = 2_654_435_761;
/// Both sides round their results to bf16, which costs each about 0.002.
const TOLERANCE: f64 = 0.02;

/// The fiber trainer's `full` preset, and then the layers of a U-Net.
const ORDINARY: [Layer; 13] = [
    Layer::new("full-1-32", 32, [1, 32], [144, 104, 104]).halving(),
    Layer::new("full-32-64", 32, [32, 64], [72, 52, 52]).halving(),
    Layer::new("full-64-128", 32, [64, 128], [36, 26, 26]).halving(),
    Layer::new("first-1-32", 2, [1, 32], [128; 3]),
    Layer::new("first-4-32", 2, [4, 32], [128; 3]),
    Layer::new("same-32-32", 2, [32, 32], [128; 3]),
    Layer::new("down-32-64", 2, [32, 64], [128; 3]).halving(),
    Layer::new("same-64-64", 2, [64, 64], [64; 3]),
    Layer::new("same-128-128", 2, [128, 128], [32; 3]),
    Layer::new("same-256-256", 2, [256, 256], [16; 3]),
    Layer::new("same-320-320", 2, [320, 320], [8; 3]),
    Layer::new("flat-32-32", 2, [32, 32], [128; 3]).sized([1, 3, 3]),
    Layer::new("head-32-3", 2, [32, 3], [128; 3]).sized([1; 3]),
];
/// The convolution whose transpose goes from 64 channels on 64³ to 32 on 128³.
const UP: Layer = Layer::new("up-64-32", 2, [32, 64], [128; 3]).sized([2; 3]).halving();
const SMALL: Layer = Layer::new("small-16-16", 1, [16, 16], [2, 4, 4]);

/// A convolution.
#[derive(Clone, Copy)]
struct Layer {
    name: &'static str,
    samples: usize,
    /// Of the input and the output.
    channels: [usize; 2],
    /// Of the input.
    extent: [usize; 3],
    size: [usize; 3],
    stride: [usize; 3],
}

impl Layer {
    const fn new(
        name: &'static str,
        samples: usize,
        channels: [usize; 2],
        extent: [usize; 3],
    ) -> Self {
        Self { name, samples, channels, extent, size: [3; 3], stride: [1; 3] }
    }

    const fn halving(self) -> Self {
        Self { stride: [2; 3], ..self }
    }

    const fn sized(self, size: [usize; 3]) -> Self {
        Self { size, ..self }
    }

    fn window(&self) -> Window {
        let padding = self.size.map(|size| (size - 1) / 2);
        Window { size: self.size, stride: self.stride, padding }
    }

    /// Of the input, the output and the weights.
    fn shapes(&self) -> [[usize; 5]; 3] {
        let output = self.window().output_extent(self.extent).expect("the window fits");
        let shape = |first, second, [z, y, x]: [usize; 3]| [first, second, z, y, x];
        let [inputs, outputs] = self.channels;
        [
            shape(self.samples, inputs, self.extent),
            shape(self.samples, outputs, output),
            shape(outputs, inputs, self.size),
        ]
    }

    /// The elements of the input, the output and the weights.
    fn lens(&self) -> [usize; 3] {
        self.shapes().map(|shape| shape.iter().product())
    }

    /// Of any pass, with a multiplication and an addition counted as two.
    fn flops(&self) -> f64 {
        let [_, output, weights] = self.lens();
        (2 * output * (weights / self.channels[1])) as f64
    }

    /// The least that any pass reads and writes: each of the three arrays once, in 16 bits.
    fn bytes(&self) -> f64 {
        (2 * self.lens().iter().sum::<usize>()) as f64
    }
}

/// What a pass of a convolution gives: the output, or a gradient.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Pass {
    Output,
    Input,
    Weights,
}

struct Row {
    name: String,
    layer: Layer,
    pass: Pass,
}

/// The rows that the command line selects.
fn rows(settings: &Settings) -> Vec<Row> {
    let ordinary = [("forward", Pass::Output), ("input", Pass::Input), ("weights", Pass::Weights)];
    // A transposed convolution is a convolution with the first two passes swapped, in cuDNN too.
    let transposed = [("forward", Pass::Input), ("input", Pass::Output), ordinary[2]];
    let all = if is_small(settings) {
        Vec::from_iter(iproduct!([SMALL], ordinary))
    } else {
        iproduct!(ORDINARY, ordinary).chain(iproduct!([UP], transposed)).collect()
    };
    all.into_iter()
        .map(|(layer, (name, pass))| Row { name: format!("{}/{name}", layer.name), layer, pass })
        .filter(|row| settings.selects(&format!("layers/{}", row.name)))
        .collect()
}

pub fn any_selected(settings: &Settings) -> bool {
    !rows(settings).is_empty()
}

pub fn measure(bench: &mut Bench) -> Result<()> {
    let (rows, bytes_per_ms) = (rows(bench.settings), device_copy_rate(bench.settings)?);
    let operands = Operands::new(bench, &rows)?;
    bench.report.note("the peak of an H100 or H200 SXM in bf16, TFLOP/s", PEAK_TFLOPS);
    bench.report.note("a copy on the device, GB/s read and written", bytes_per_ms / 1e6);
    println!(
        "{:<21}{:>8}{:>8}{:>7}{:>7} |{:>8}{:>8}{:>7}{:>7} |{:>7}{:>8}{:>9}",
        "layer/pass",
        "ms",
        "TFLOP/s",
        "% peak",
        "% copy",
        "PyTorch",
        "TFLOP/s",
        "% peak",
        "% copy",
        "ratio",
        "error",
        "first ms",
    );
    for Row { name, layer, pass } in &rows {
        let launch = operands.launcher(layer, *pass)?;
        let mut run = |runs: usize| {
            (0..runs).try_for_each(|_| launch().map(drop))?;
            Ok(block_on(operands.input.client().sync())?)
        };
        let first_ms = milliseconds(|| run(1)).with_context(|| format!("{name} has failed"))?;
        let mut configuration = json!({
            "task": "layer",
            "pass": pass,
            "shapes": layer.shapes(),
            "stride": layer.stride,
            "padding": layer.window().padding,
            "compared": [COMPARED, COMPARED_STEP],
        });
        let mut error = None;
        if bench.has_peer() {
            bench.prepare(configuration.clone())?;
            error = Some(bench.compare(name, &operands.compared(&launch()?)?, TOLERANCE)?);
        }
        let times = bench.time(&mut [("voxfeed", &mut run)], Wait::EachBurst)?;
        let floors = [layer.flops() / PEAK_FLOPS_PER_MS, layer.bytes() / bytes_per_ms];
        let error_text = error.map_or(String::new(), |error| format!("{error:.4}"));
        println!("{name:<21}{}{error_text:>8}{first_ms:>9.0}", cells(&times, floors));
        configuration["flops"] = json!(layer.flops());
        configuration["bytes"] = json!(layer.bytes());
        configuration["first_ms"] = json!(first_ms);
        configuration["error"] = json!(error);
        bench.report.add_quietly(name, configuration, floors[0].max(floors[1]), times);
    }
    Ok(())
}

/// Our figures, PyTorch's, and our time over PyTorch's. `floors` are for arithmetic and for memory.
fn cells(times: &Times, floors: [f64; 2]) -> String {
    let figures = |ms: f64| {
        let [of_peak, of_copy] = floors.map(|floor| 100.0 * floor / ms);
        format!("{ms:>8.3}{:>8.1}{of_peak:>7.1}{of_copy:>7.1} |", of_peak / 100.0 * PEAK_TFLOPS)
    };
    let ours = median(&times[0].1);
    match times.get(1).map(|(_, samples)| median(samples)) {
        Some(theirs) => format!("{}{}{:>7.2}", figures(ours), figures(theirs), ours / theirs),
        None => format!("{}{:30} |{:7}", figures(ours), "", ""),
    }
}

/// Noise on the device, enough for the largest layer. Each layer's arrays are views of it.
struct Operands {
    input: DeviceArray,
    gradient: DeviceArray,
    weights: DeviceArray,
    /// Of the input and the gradient.
    dtype: DType,
}

impl Operands {
    fn new(bench: &Bench, rows: &[Row]) -> Result<Self> {
        // The CPU emulates matrix units for f16 only.
        let (dtype, kind) = if bench.is_on_gpu() {
            (DType::BF16, FloatKind::BF16)
        } else {
            (DType::F16, FloatKind::F16)
        };
        let client = bench.settings.device.client();
        let upload = |array: usize, dtype, element| {
            let len = rows.iter().map(|row| row.layer.lens()[array]).max().unwrap_or(0);
            let bytes = bench.noise[array].bytes(len, dtype);
            DeviceArray::upload(&client, element, [1, 1, 1, 1, len], &bytes)
        };
        Ok(Self {
            input: upload(0, dtype, ElemType::Float(kind))?,
            gradient: upload(1, dtype, ElemType::Float(kind))?,
            weights: upload(2, DType::F32, F32)?,
            dtype,
        })
    }

    fn launcher(&self, layer: &Layer, pass: Pass) -> Result<impl Fn() -> Result<StridedArray>> {
        let ([input, output, weights], window, extent) =
            (layer.shapes(), layer.window(), layer.extent);
        let input = channels_last(&self.input, input)?;
        let gradient = channels_last(&self.gradient, output)?;
        let weights = StridedArray::from(self.weights.prefix(weights)?);
        Ok(move || {
            Ok(match pass {
                Pass::Output => convolve(&input, &weights, None, window)?,
                Pass::Input => convolve_transposed(&gradient, &weights, None, window, extent)?,
                Pass::Weights => {
                    parameter_gradients(&input, &gradient, window, F32)?.weights.into()
                }
            })
        })
    }

    /// The elements of `result` that the peer gives too.
    fn compared(&self, result: &StridedArray) -> Result<Vec<f32>> {
        let dtype = if result.element() == F32 { DType::F32 } else { self.dtype };
        let (bytes, shape) = (result.storage().download()?, result.shape());
        let element = |number: usize| {
            let (mut index, mut at) = (number * COMPARED_STEP, 0);
            for (length, stride) in shape.into_iter().zip(result.strides()).rev() {
                at += index % length * stride;
                index /= length;
            }
            &bytes[at * dtype.size()..][..dtype.size()]
        };
        let picked = (0..COMPARED).flat_map(element).copied().collect();
        Ok(TensorData::from_bytes_vec(picked, [COMPARED], dtype).iter().collect())
    }
}

fn channels_last(storage: &DeviceArray, shape: [usize; 5]) -> Result<StridedArray> {
    let [_, channels, depth, height, width] = shape;
    let row = width * channels;
    let strides = [depth * height * row, 1, height * row, row, channels];
    Ok(StridedArray::new(storage.prefix(shape)?, shape, strides)?)
}
