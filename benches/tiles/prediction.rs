//! Sliding-window prediction beside MONAI's.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use burn::tensor::{Tensor, activation::relu, module::conv3d, ops::ConvOptions};
use serde::Deserialize;
use serde_json::json;
use voxfeed::{Predicted, Prediction, Seed, burn_device, io::Reader, predict, prelude::*};
use voxfeed_benches::{Peer, Report, Settings, copy_rate};

use crate::{scan, time};

const MONAI: &str = include_str!("../peers/sliding_window.py");
const ROUNDS: usize = 3;
/// MONAI is timed at the best of these.
const BATCH_SIZES: [usize; 3] = [4, 16, 64];
const LARGE_BATCH: usize = 32;

#[derive(Deserialize)]
struct Timed {
    ms: f64,
    /// The milliseconds of its reading, its inference and its writing.
    stages: [f64; 3],
}

pub fn measure(settings: &Settings, report: &mut Report) -> Result<()> {
    let device = settings.device.to_string();
    let mut monai = settings
        .python
        .as_ref()
        .map(|python| Peer::start(python, MONAI, &[&device]))
        .transpose()?;
    if let Some(monai) = &mut monai {
        report.versions.extend(monai.ask::<BTreeMap<String, String>>(json!({}))?);
        report.note(
            "largest difference from MONAI, in millionths of the largest logit",
            1e6 * compare(monai, settings)?,
        );
    }
    let is_on_gpu = settings.device.cuda_index().is_some();
    let volume = scan([if is_on_gpu { 8 } else { 4 }; 3], settings)?;
    let (side, device) = (volume.info().chunk_shape[1], burn_device(&settings.device));
    for (name, values, size) in [
        ("logits", Predicted::Logits, 4),
        ("probabilities", Predicted::Probabilities, 1),
        ("argmax", Predicted::Argmax, 1),
    ] {
        // A model that costs nothing is given z-scores, and hands them back.
        let case = Case::new("ct", volume.clone()).normalized(Intensities::fixed([(
            [f64::MIN, f64::MAX],
            110.0,
            9.0,
        )])?)?;
        let ours = |path: &Path, levels: Option<usize>, batch: Option<usize>| {
            let tiles = Prediction::new(case.clone(), [side; 3], [side / 2; 3]).values(values);
            let tiles = levels.into_iter().fold(tiles, Prediction::levels);
            let tiles = batch.into_iter().fold(tiles, Prediction::batch_size);
            Ok(predict(tiles, path, &device, |batch| Ok(batch.tensor::<5>("ct")?)).map(drop)?)
        };
        let theirs = |monai: &mut Peer, batch: usize| -> Result<Timed> {
            let folder = tempfile::tempdir_in(&settings.folder)?;
            let output = folder.path().join("out.zarr");
            monai.ask(json!({"input": volume.info().location, "output": output, "tile": side, "batch": batch, "values": name}))
        };
        let mut best = (f64::MAX, BATCH_SIZES[0]);
        for (number, batch) in [BATCH_SIZES[0]].into_iter().chain(BATCH_SIZES).enumerate() {
            // The first run warms up.
            let timed = monai
                .as_mut()
                .map(|monai| theirs(monai, batch))
                .transpose()?
                .filter(|_| number > 0);
            best =
                timed.map(|it| (it.stages[1], batch)).filter(|own| own.0 < best.0).unwrap_or(best);
        }
        let kinds = [(Some(1), None), (None, None), (Some(1), Some(LARGE_BATCH))];
        let time_ours = |(levels, batch)| time(settings, |path| ours(path, levels, batch));
        kinds[1..].iter().try_for_each(|&kind| time_ours(kind).map(drop))?;
        let mut samples = [
            "voxfeed",
            "voxfeed, with a pyramid",
            "voxfeed, in large batches",
            "MONAI",
            "MONAI's reading",
            "MONAI's inference",
            "MONAI's writing",
        ]
        .map(|name| (name.to_owned(), Vec::new()));
        for _ in 0..if settings.is_tiny { 1 } else { ROUNDS } {
            for (kind, (_, all)) in kinds.into_iter().zip(&mut samples) {
                all.push(time_ours(kind)?);
            }
            if let Some(Timed { ms, stages }) =
                monai.as_mut().map(|monai| theirs(monai, best.1)).transpose()?
            {
                samples[kinds.len()..]
                    .iter_mut()
                    .zip([ms].into_iter().chain(stages))
                    .for_each(|(all, ms)| all.1.push(ms));
            }
        }
        let (shape, floor) = (
            volume.info().shape,
            (volume.info().bounds().voxels() * (1 + size)) as f64 / copy_rate(settings),
        );
        let configuration = json!({"shape": shape, "tile": side, "MONAI's batch": best.1});
        report.add(
            name,
            configuration,
            floor,
            samples.into_iter().filter(|it| !it.1.is_empty()).collect(),
        );
    }
    Ok(())
}

/// Runs two random convolutions on both sides, over a scan that is thinner than a tile and no multiple
/// of the stride. Gives the largest difference, as a share of the largest logit.
fn compare(monai: &mut Peer, settings: &Settings) -> Result<f64> {
    const SHAPE: [usize; 3] = [27, 75, 90];
    const TILE: [usize; 3] = [32; 3];
    let (device, mut rng) = (burn_device(&settings.device), Seed::new(0).rng());
    let mut draw = |len: usize| Vec::from_iter((0..len).map(|_| rng.random_range(-1f32..1.0)));
    let (voxels, first, second) = (draw(SHAPE.iter().product()), draw(4 * 27), draw(2 * 4 * 27));
    let task =
        json!({"voxels": voxels, "shape": SHAPE, "tile": TILE, "first": first, "second": second});
    let expected: Vec<f32> = monai.ask(task)?;

    let layer = |x: Tensor<5>, weights: &[f32], [outputs, inputs]: [usize; 2]| {
        let weights = Tensor::<1>::from_data(weights, &device).reshape([outputs, inputs, 3, 3, 3]);
        conv3d(x, weights, None, ConvOptions::new([1; 3], [1; 3], [1; 3], 1))
    };
    let folder = tempfile::tempdir_in(&settings.folder)?;
    let path = folder.path().join("out.zarr");
    let tiles = Prediction::new(
        Case::new("ct", Volume::from_vec(&SHAPE, voxels)?),
        TILE,
        TILE.map(|side| side / 2),
    );
    predict(tiles, &path, &device, |batch| {
        Ok(layer(relu(layer(batch.tensor("ct")?, &first, [4, 1])), &second, [2, 4]))
    })?;
    let output = Volume::open(path)?;
    let found: Vec<f32> = bytemuck::pod_collect_to_vec(
        &Reader::builder().build()?.read(&output, output.info().bounds())?,
    );
    let largest = expected.iter().fold(0f32, |most, it| most.max(it.abs()));
    let differences = found
        .iter()
        .zip(&expected)
        .map(|(found, expected)| f64::from((found - expected).abs() / largest));
    let difference = differences.max_by(f64::total_cmp).unwrap_or(f64::NAN);
    // Burn may convolve in TF32 on a GPU.
    let tolerance = if settings.device.cuda_index().is_some() { 2e-3 } else { 1e-5 };
    ensure!(
        found.len() == expected.len() && difference < tolerance,
        "MONAI differs by {difference}"
    );
    Ok(difference)
}
