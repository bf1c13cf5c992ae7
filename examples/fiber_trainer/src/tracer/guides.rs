//! The network as a guide, and the two baselines.

use anyhow::{Result, ensure};
use burn::{prelude::*, tensor::activation::sigmoid};
use glam::DVec2;
use itertools::izip;
use voxfeed::{Role, Sampler, Seed, Values, Volume, to_tensor};

use super::{Advance, Guide};
use crate::{
    compass::{Compass, Grain},
    data::standardising,
    frame::Frame,
    learn::{Checkpoint, to_host},
    preset::PLANE_PITCH,
};

/// A baseline is judged as often as the network is.
const STEP: f64 = PLANE_PITCH;
/// A failure further ahead is no reason to stop, since the trace looks again before it gets there.
const HAZARD_PLANES: usize = 5;

pub struct Straight;

impl Guide for Straight {
    fn advance(&mut self, _: &Volume, frames: &[Frame]) -> Result<Vec<Advance>> {
        Ok(frames.iter().map(step_ahead).collect())
    }
}

fn step_ahead(frame: &Frame) -> Advance {
    Advance { points: vec![frame.point(STEP, DVec2::ZERO)], hazard: 0.0 }
}

/// Follows the structure tensor, and goes straight on where it has no heading.
pub struct AlongGrain<'a> {
    pub compass: Compass,
    pub sampler: &'a mut Sampler,
}

impl Guide for AlongGrain<'_> {
    fn advance(&mut self, volume: &Volume, frames: &[Frame]) -> Result<Vec<Advance>> {
        // The middle of the step, where a direction is truer for a curve than at its start.
        let middles =
            Vec::from_iter(frames.iter().map(|frame| frame.point(STEP / 2.0, DVec2::ZERO)));
        let grains = self.compass.read(self.sampler, volume, &middles)?;
        let advance = |(frame, grain): (&Frame, Option<Grain>)| {
            step_ahead(
                &grain.and_then(|it| it.frame(frame.tip, frame.heading, None)).unwrap_or(*frame),
            )
        };
        Ok(izip!(frames, grains).map(advance).collect())
    }

    fn memory(&self) -> f64 {
        STEP
    }
}

/// The average of a checkpoint's weights.
pub struct Learned<'a> {
    pub checkpoint: &'a Checkpoint,
    pub sampler: &'a mut Sampler,
    pub device: Device,
}

impl Guide for Learned<'_> {
    fn advance(&mut self, volume: &Volume, frames: &[Frame]) -> Result<Vec<Advance>> {
        let mut frames = frames.to_vec();
        if self.checkpoint.run.settings.compass == Some(Compass::Sheets) {
            let tips = Vec::from_iter(frames.iter().map(|frame| frame.tip));
            for (frame, grain) in
                izip!(&mut frames, Compass::Sheets.read(self.sampler, volume, &tips)?)
            {
                if let Some(Grain::Sheet { normal }) = grain {
                    *frame = Frame::new(frame.tip, frame.heading, normal);
                }
            }
        }
        let mut advances = Vec::new();
        for batch in frames.chunks(self.checkpoint.run.settings.batch_size) {
            advances.extend(self.predict(volume, batch)?);
        }
        Ok(advances)
    }
}

impl Learned<'_> {
    fn predict(&mut self, volume: &Volume, frames: &[Frame]) -> Result<Vec<Advance>> {
        let learner = &self.checkpoint.learner;
        let preset = &learner.network.preset;
        // Always a whole batch, since a GPU would tune its kernels again for another shape.
        let crops =
            frames.iter().cycle().take(preset.batch_size).map(|frame| frame.crop(volume, preset));
        let crops = self.sampler.sample(&Vec::from_iter(crops), Values::Float)?;
        let plan = standardising().plan(&vec![Seed::new(0); preset.batch_size])?;
        let crops = to_tensor(plan.apply_to(crops, Role::Image)?, &self.device)?;

        let prediction = learner.network.forward(&learner.state.average, crops);
        let planes =
            to_host(Tensor::cat(vec![prediction.offsets, sigmoid(prediction.hazards)], 2))?;
        ensure!(
            planes.iter().all(|value| value.is_finite()),
            "{}: a prediction is not finite; does the volume hold NaN or infinity?",
            volume.info().location
        );
        let advance = |(frame, planes): (&Frame, &[[f32; 3]])| {
            let point = |(&ahead, &[v, u, _]): (&f64, &[f32; 3])| {
                frame.point(ahead, DVec2::new(v.into(), u.into()))
            };
            let survival: f32 =
                planes.iter().take(HAZARD_PLANES).map(|[.., hazard]| 1.0 - hazard).product();
            Advance {
                points: izip!(&preset.planes, planes)
                    .take(preset.committed_planes)
                    .map(point)
                    .collect(),
                hazard: 1.0 - f64::from(survival),
            }
        };
        Ok(izip!(frames, planes.as_chunks().0.chunks(preset.planes.len())).map(advance).collect())
    }
}
