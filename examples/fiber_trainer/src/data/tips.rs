//! The dataset: crops around tips on annotated fibers, each with its targets.

use std::{
    collections::HashMap,
    f64::consts::{GOLDEN_RATIO, PI, TAU},
    ops::Range,
    sync::Arc,
};

use anyhow::{Result, anyhow, ensure};
use glam::DVec2;
use itertools::Either;
use voxfeed::{Fingerprint, Reduction, prelude::*};

use super::{
    CROP, Targets,
    regions::{self, Regions},
};
use crate::{
    compass::{Compass, LOOKS, Structure},
    fiber::{Course, Curve},
    frame::{Frame, HEADING_ARC},
    neighbours::Neighbours,
    preset::Preset,
    scan::Scan,
};

/// A tip has at least this much annotation ahead, so that nearly every tip has a target.
const LEAST_ARC_AHEAD: f64 = 4.0;
/// How often a tip is drawn again, where the tensor gives no heading.
const ATTEMPTS: u32 = 64;
// How far a frame strays in training, as it will when it comes from a trace.
const ROLL_DEGREES: f64 = 5.0;
const TILT_DEGREES: f64 = 6.0;
const TILT_CHANCE: f64 = 0.25;
/// The arc of a piece of fiber that counts as lying in one region.
const PIECE_ARC: f64 = 8.0;
/// Random tips never run out, so a run can be extended.
const ENDLESS: u64 = 1 << 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spacing {
    /// Tips are drawn at random, their frames jittered and their crops augmented.
    Random,
    /// So many tips are evenly spaced, and nothing depends on the seed.
    Even(u64),
}

#[derive(Clone)]
pub struct Tips {
    pub preset: Preset,
    pub spacing: Spacing,
    /// Without one, headings come from the annotation.
    compass: Option<(Compass, Reduction)>,
    scans: Arc<[(Volume, Arc<Neighbours>)]>,
    /// Every curve in both directions.
    paths: Arc<[Path]>,
    stretches: Arc<[Stretch]>,
    /// With these, random tips come in groups that lie close together.
    regions: Option<Arc<Regions>>,
}

struct Path {
    scan: usize,
    fiber: u64,
    course: Option<Course>,
    curve: Curve,
}

/// Part of a path, on which every point can be a tip.
struct Stretch {
    path: usize,
    arcs: Range<f64>,
    /// The length of this stretch and all before it.
    total: f64,
}

/// A point on a fiber.
pub struct Tip<'a> {
    /// The number of its scan.
    pub scan: usize,
    pub volume: &'a Volume,
    pub neighbours: &'a Neighbours,
    pub fiber: u64,
    pub course: Option<Course>,
    pub curve: &'a Curve,
    pub arc: f64,
}

impl Tips {
    pub fn new(scans: &[Scan], preset: &Preset, spacing: Spacing) -> Result<Self> {
        let (mut paths, mut stretches, mut total) = (Vec::new(), Vec::new(), 0.0);
        for (scan, Scan { volume, fibers }) in scans.iter().enumerate() {
            let before = stretches.len();
            for fiber in fibers {
                for curve in fiber.both_ways() {
                    for run in curve.runs_inside(volume) {
                        let arcs = run.start.max(HEADING_ARC)
                            ..run.end.min(curve.length() - LEAST_ARC_AHEAD);
                        if !arcs.is_empty() {
                            total += arcs.end - arcs.start;
                            stretches.push(Stretch { path: paths.len(), arcs, total });
                        }
                    }
                    paths.push(Path { scan, fiber: fiber.id, course: fiber.course, curve });
                }
            }
            ensure!(
                stretches.len() > before,
                "{}: no fiber of {} voxels or more runs through this volume; are the coordinates in the voxels of its level 0?",
                volume.info().location,
                HEADING_ARC + LEAST_ARC_AHEAD
            );
        }
        let mut indexes = HashMap::new();
        let index = |Scan { volume, .. }: &Scan| {
            let alike = scans.iter().filter(|other| other.volume.id() == volume.id());
            let new = || Arc::new(Neighbours::new(alike.flat_map(|scan| &scan.fibers), volume));
            (volume.clone(), Arc::clone(indexes.entry(volume.id()).or_insert_with(new)))
        };
        let scans = scans.iter().map(index).collect();
        Ok(Self {
            preset: preset.clone(),
            spacing,
            compass: None,
            scans,
            paths: paths.into(),
            stretches: stretches.into(),
            regions: None,
        })
    }

    pub fn compass_for(&self, structure: Structure) -> Result<Compass> {
        let tips = (0..LOOKS).map(|look| self.tip((look as f64 + 0.5) / LOOKS as f64));
        Compass::for_structure(structure, tips.map(|tip| (tip.volume, tip.curve.at(tip.arc))))
    }

    pub fn with_compass(self, compass: Option<Compass>) -> Self {
        let probe = |compass: Compass| {
            (
                compass,
                Reduction::at_points(move |windows, points| Ok(compass.measure(windows, points)?)),
            )
        };
        Self { compass: compass.map(probe), ..self }
    }

    /// Takes `crops` random tips from each region.
    pub fn with_locality(self, crops: u32) -> Self {
        let count = (self.stretches[self.stretches.len() - 1].total / PIECE_ARC).ceil();
        let piece = |number: u64| {
            let [start, middle, end] = [0.0, 0.5, 1.0].map(|part| (number as f64 + part) / count);
            let tip = self.tip(middle);
            let cell = (tip.curve.at(tip.arc) / regions::SIDE).floor().as_i64vec3().to_array();
            ((tip.scan, cell), start..end)
        };
        let regions = || Arc::new(Regions::new(crops, (0..count as u64).map(piece)));
        Self { regions: (crops > 1).then(regions), ..self }
    }

    pub fn respaced(&self, spacing: Spacing) -> Self {
        Self { spacing, regions: None, ..self.clone() }
    }

    pub fn compass(&self) -> Option<Compass> {
        self.compass.as_ref().map(|(compass, _)| *compass)
    }

    pub fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.scans.iter().map(|(volume, _)| volume)
    }

    /// The tips that sample `index` tries in turn, until one has a heading.
    pub fn candidates<'a>(
        &'a self,
        index: u64,
        rng: &mut SampleRng,
    ) -> impl Iterator<Item = Tip<'a>> + use<'a> {
        let first = match self.spacing {
            Spacing::Random => rng.random(),
            Spacing::Even(len) => (index as f64 + 0.5) / len as f64,
        };
        self.candidates_from(first)
    }

    fn candidates_from(&self, first: f64) -> impl Iterator<Item = Tip<'_>> {
        (0..ATTEMPTS)
            .map(move |attempt| self.tip((first + f64::from(attempt) * GOLDEN_RATIO).fract()))
    }

    /// The error when none has.
    pub fn no_heading() -> anyhow::Error {
        anyhow!(
            "the structure tensor gave no heading at {ATTEMPTS} tips in a row; \
             is the volume blank there, or does it hold NaN? --heading annotation needs no tensor"
        )
    }

    /// Varies the geometry through the frame, so that nothing is resampled twice.
    pub fn jitter(&self, frame: Frame, rng: &mut SampleRng) -> Frame {
        if self.spacing != Spacing::Random {
            return frame;
        }
        let mut frame = if self.compass() == Some(Compass::Sheets) {
            let half_turn = if rng.random() { PI } else { 0.0 };
            frame.rolled(half_turn + rng.random_range(-1.0..1.0) * ROLL_DEGREES.to_radians(), false)
        } else {
            // Without a sheet, no roll is better than another.
            frame.rolled(rng.random_range(0.0..TAU), rng.random())
        };
        let [tilt, push] = [(); 2].map(|()| DVec2::from_angle(rng.random_range(0.0..TAU)));
        if rng.random_bool(TILT_CHANCE) {
            frame = frame.tilted(tilt * rng.random_range(0.0..TILT_DEGREES).to_radians().tan());
        }
        if rng.random_bool(self.preset.push_chance) {
            frame = frame.pushed(push * rng.random_range(self.preset.push_voxels.clone()));
        }
        frame
    }

    /// The tip at `share` of all stretches laid end to end.
    fn tip(&self, share: f64) -> Tip<'_> {
        let last = self.stretches.len() - 1;
        let along = share * self.stretches[last].total;
        let stretch = &self.stretches
            [self.stretches.partition_point(|stretch| stretch.total < along).min(last)];
        let &Path { scan, fiber, course, ref curve } = &self.paths[stretch.path];
        let (volume, neighbours) = &self.scans[scan];
        Tip {
            scan,
            volume,
            neighbours,
            fiber,
            course,
            curve,
            arc: stretch.arcs.end - (stretch.total - along),
        }
    }

    async fn frame(&self, tip: &Tip<'_>, context: &Context) -> Result<Option<Frame>, BoxError> {
        let annotated = Frame::on(tip.curve, tip.arc);
        let Some((compass, reduction)) = &self.compass else { return Ok(Some(annotated)) };
        let window = compass.window(tip.volume, annotated.tip);
        let reading = context.probe_at(window.crop(tip.volume), window.point(), reduction).await?;
        Ok(compass
            .grain(&reading)
            .and_then(|it| it.frame(annotated.tip, annotated.heading, tip.course)))
    }
}

impl Dataset for Tips {
    type Data = Targets;

    fn len(&self) -> u64 {
        match self.spacing {
            Spacing::Random => ENDLESS,
            Spacing::Even(len) => len,
        }
    }

    async fn sample(&self, index: u64, context: &mut Context) -> Result<Sample<Targets>, BoxError> {
        let candidates = match &self.regions {
            Some(regions) => {
                let anchor = context.region_rng(regions.crops, regions::MIXED).random();
                Either::Left(self.candidates_from(regions.place(anchor, context.rng().random())))
            }
            None => Either::Right(self.candidates(index, context.rng())),
        };
        for tip in candidates {
            if let Some(frame) = self.frame(&tip, context).await? {
                let frame = self.jitter(frame, context.rng());
                let targets = Targets::new(&tip, &frame, &self.preset);
                return Ok(Sample::new(targets).image(CROP, frame.crop(tip.volume, &self.preset)));
            }
        }
        Err(Self::no_heading().into())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        self.volumes().fold(&mut *fingerprint, Fingerprint::volume);
        for Path { fiber, course, .. } in self.paths.iter() {
            fingerprint.integer(*fiber).integer(course.map_or(0, |course| 1 + course as u64));
        }
        if let Some(regions) = &self.regions {
            fingerprint.integer(regions.crops.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use voxfeed::burn_device;

    use super::*;
    use crate::{
        data::{Inputs, loader},
        preset::PresetName,
        testing::{device, fiber, volume},
    };

    #[test]
    fn tips_lie_inside_the_volume_with_annotation_behind_them() {
        let arcs = |from: [f64; 3], to: [f64; 3]| {
            let scan =
                Scan { volume: volume([4, 4, 64], |_| 0.0), fibers: vec![fiber(&[from, to])] };
            let tips = Tips::new(&[scan], &Preset::named(PresetName::Tiny), Spacing::Random)?;
            let forwards = tips.stretches.iter().filter(|stretch| stretch.path == 0);
            anyhow::Ok(Vec::from_iter(forwards.map(|it| (it.arcs.start, it.arcs.end))))
        };
        assert_eq!(arcs([1.0, 1.0, 0.0], [1.0, 1.0, 32.0]).unwrap(), [(12.0, 28.0)]);
        assert_eq!(arcs([1.0, 1.0, -32.0], [1.0, 1.0, 96.0]).unwrap(), [(31.5, 95.5)]);
        let outside = arcs([9.0, 1.0, 0.0], [9.0, 1.0, 32.0]).unwrap_err().to_string();
        assert!(outside.contains("no fiber of 16 voxels or more"), "{outside}");
    }

    #[test]
    fn a_neighbour_is_drawn_where_the_crop_shows_it_and_a_blank_tip_is_drawn_again() {
        let is_near = |at: glam::DVec3, y: f64| (at[0] - 20.0).hypot(at[1] - y) < 2.5;
        // The first fiber is dim, the second is bright, and both end halfway.
        let volume = volume([40, 40, 160], |at| {
            (f64::from(is_near(at, 16.0)) + 9.0 * f64::from(is_near(at, 24.0)))
                * f64::from(at[2] < 80.0)
        });
        let fibers = [16.0, 24.0].map(|y| fiber(&[[20.0, y, 0.0], [20.0, y, 159.0]]));
        let mut preset = Preset::named(PresetName::Tiny);
        preset.batch_size = 64;
        let tips =
            Tips::new(&[Scan { volume, fibers: fibers.into() }], &preset, Spacing::Random).unwrap();
        let tips = Arc::new(tips.with_compass(Some(Compass::Tubes { sigma: 1.0, rho: 1.0 })));
        let loader =
            loader(&tips).pipeline(Pipeline::new()).build(&burn_device(&device())).unwrap();
        let inputs = Inputs::of(&loader.iter().next().unwrap().unwrap()).unwrap();

        let crops: Vec<f32> = inputs.crops.into_data().try_into_vec().unwrap();
        let masks: Vec<u8> = inputs.neighbours.into_data().try_into_vec().unwrap();
        let mut brightest = Vec::new();
        for (crop, mask) in crops.chunks(preset.voxels()).zip(masks.chunks(preset.voxels())) {
            assert!(crop.iter().any(|&voxel| voxel > 0.5));
            let under_mask = crop.iter().zip(mask).filter(|&(_, &is_set)| is_set == 1);
            brightest.push(under_mask.fold(0f32, |most, (&voxel, _)| most.max(voxel)).round());
        }
        let count = |value: f32| brightest.iter().filter(|&&it| it == value).count();
        assert!(
            count(1.0) > 16 && count(9.0) > 16 && count(1.0) + count(9.0) > 56,
            "{brightest:?}"
        );
    }
}
