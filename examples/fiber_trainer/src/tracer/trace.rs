//! The `trace` command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};
use voxfeed::{Device, Sampler, Volume, burn_device};

use super::{Trace, follow, guides::Learned, map};
use crate::{
    annotation::{self, nml},
    compass::{Compass, Structure},
    fiber::{Course, Zyx, is_inside},
    frame::{Frame, HEADING_ARC},
    learn::Checkpoint,
    save::{create_folder, save, save_with},
    scan::{fiber_in, from_level_0, open_volume, to_level_0},
};

/// The options that `trace` and `eval` share.
#[derive(clap::Args)]
pub struct Model {
    /// A training run's folder, or its checkpoint.zip
    #[arg(long, value_name = "PATH")]
    pub checkpoint: PathBuf,
    /// A trace stops once its chance to fail within the next 10 voxels is above this
    #[arg(long, value_name = "CHANCE", default_value_t = 0.5, value_parser = chance)]
    pub max_hazard: f64,
}

impl Model {
    pub fn folder(&self) -> PathBuf {
        if self.checkpoint.is_dir() {
            self.checkpoint.clone()
        } else {
            self.checkpoint.with_file_name("")
        }
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: Model,
    /// A 3D volume: the path or URL of anything that voxfeed opens
    #[arg(long)]
    volume: PathBuf,
    /// The level of its pyramid [default: the training run's]
    #[arg(long)]
    level: Option<usize>,
    /// A seed point, in the voxels of level 0. It may be repeated
    #[arg(long = "point", value_name = "Z,Y,X", value_parser = point, allow_hyphen_values = true)]
    points: Vec<Zyx>,
    /// Seeds as NML, VC3D JSON or SWC: lone nodes, or fibers that are followed from their middle
    #[arg(long, value_name = "FIBERS", required_unless_present = "points")]
    seeds: Option<PathBuf>,
    /// Which way the fiber of a seed point runs in its sheet, unless its file says
    #[arg(long, value_enum, default_value = "horizontal")]
    course: Course,
    /// What the structure tensor looks for at a seed point
    #[arg(long, value_enum, default_value = "auto")]
    structure: Structure,
    /// The most voxels that are followed each way
    #[arg(long, value_name = "VOXELS", default_value_t = 10_000)]
    max_length: u32,
    /// The folder for traces.nml and traces.png
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(arguments: &Arguments, device: &Device) -> Result<()> {
    let Arguments { model, output, .. } = arguments;
    let checkpoint = Checkpoint::load(&model.checkpoint, &burn_device(device))?;
    let volume = open_volume(&arguments.volume, arguments.level.or(checkpoint.run.settings.level))?;
    let sampler = &mut Sampler::new(device)?;
    let seeds = Seeds::read(arguments, &volume)?.into_frames(
        arguments.structure,
        checkpoint.run.settings.compass,
        &volume,
        sampler,
    )?;
    create_folder(output)?;

    let both_ways = |seed: &Frame| {
        [-seed.heading, seed.heading].map(|way| Frame::new(seed.tip, way, seed.sideways[1]))
    };
    let mut traces = seeds.iter().flat_map(both_ways).map(Trace::new).collect_vec();
    crate::warn_of_tuning(device);
    let mut guide = Learned { checkpoint: &checkpoint, sampler, device: burn_device(device) };
    let mut stopped = 0;
    follow(&mut guide, &volume, &mut traces, |_, trace, advance| {
        let (mut length, mut tip, all) = (trace.length, trace.frame.tip, advance.points.len());
        let is_trusted = advance.hazard <= model.max_hazard;
        stopped += usize::from(!is_trusted);
        let kept = advance.points.iter().take_while(|&&point| {
            length += std::mem::replace(&mut tip, point).distance(point);
            is_trusted && is_inside(point, &volume) && length <= f64::from(arguments.max_length)
        });
        let kept = kept.count();
        advance.points.truncate(kept);
        kept == all
    })?;

    let join = |[back, forth]: &[Trace; 2]| {
        back.points.iter().rev().chain(&forth.points[1..]).copied().collect()
    };
    let lines: Vec<Vec<Zyx>> = traces.as_chunks().0.iter().map(join).collect();
    let in_level_0 =
        |line: &Vec<Zyx>| line.iter().map(|&point| to_level_0(&volume, point)).collect();
    save_with(&output.join("traces.nml"), |file| {
        nml::write(file, &lines.iter().map(in_level_0).collect_vec())
    })?;
    // The picture reads chunks that no trace has touched, and their failure must not cost the traces.
    save(&output.join("traces.png"), &map::draw(&lines, &seeds, &volume, sampler)?)?;
    println!(
        "Wrote {} traces of {:.0} voxels on average to {}. The hazard stopped {stopped} of their {} ends.",
        lines.len(),
        traces.iter().map(|trace| trace.length).sum::<f64>() / lines.len() as f64,
        output.display(),
        traces.len()
    );
    Ok(())
}

/// In the volume's voxels.
#[derive(Default)]
struct Seeds {
    headed: Vec<Frame>,
    points: Vec<(Zyx, Course)>,
}

impl Seeds {
    fn read(arguments: &Arguments, volume: &Volume) -> Result<Self> {
        let mut seeds = Self::default();
        for &point in &arguments.points {
            let seed = from_level_0(volume, point);
            ensure!(
                is_inside(seed, volume),
                "the seed point {point} (ZYX) lies outside {}",
                volume.info().location
            );
            seeds.points.push((seed, arguments.course));
        }
        if let Some(path) = &arguments.seeds {
            seeds.add_file(path, volume, arguments.course)?;
        }
        Ok(seeds)
    }

    fn add_file(&mut self, path: &Path, volume: &Volume, course: Course) -> Result<()> {
        let (before, mut outside) = (self.headed.len() + self.points.len(), 0);
        for tree in annotation::read(path)? {
            let nodes = tree.nodes.iter().map(|&node| from_level_0(volume, node)).collect_vec();
            let fiber = fiber_in(volume, tree);
            let runs = fiber
                .curves
                .iter()
                .flat_map(|curve| curve.runs_inside(volume).map(move |run| (curve, run)));
            if let Some((curve, run)) =
                runs.max_by(|(_, a), (_, b)| (a.end - a.start).total_cmp(&(b.end - b.start)))
            {
                let middle = run.start.midpoint(run.end);
                let [from, to] = [-0.5, 0.5]
                    .map(|side| curve.at((middle + side * HEADING_ARC).clamp(0.0, curve.length())));
                self.headed.push(Frame::new(
                    curve.at(middle),
                    (to - from).normalize_or(Zyx::X),
                    Zyx::ZERO,
                ));
            } else if fiber.curves.is_empty() {
                let inside = nodes.iter().filter(|&&node| is_inside(node, volume));
                outside += nodes.len() - inside.clone().count();
                self.points.extend(inside.map(|&node| (node, fiber.course.unwrap_or(course))));
            } else {
                outside += 1;
            }
        }
        let (path, location) = (path.display(), &volume.info().location);
        ensure!(
            self.headed.len() + self.points.len() > before,
            "{path}: every seed lies outside {location}"
        );
        if outside > 0 {
            eprintln!("{path}: {outside} seeds lie outside {location}, and are left out.");
        }
        Ok(())
    }

    /// The structure tensor gives each point its heading: as in training, unless `structure` says otherwise.
    fn into_frames(
        self,
        structure: Structure,
        trained: Option<Compass>,
        volume: &Volume,
        sampler: &mut Sampler,
    ) -> Result<Vec<Frame>> {
        let (mut frames, (points, courses)): (_, (Vec<_>, Vec<_>)) =
            (self.headed, self.points.into_iter().unzip());
        if points.is_empty() {
            return Ok(frames);
        }
        let compass = match trained.filter(|_| structure == Structure::Auto) {
            Some(compass) => compass,
            None => Compass::for_structure(structure, points.iter().map(|&point| (volume, point)))?,
        };
        for (&point, course, grain) in
            izip!(&points, courses, compass.read(sampler, volume, &points)?)
        {
            match grain.and_then(|grain| grain.frame(point, Zyx::ONE, Some(course))) {
                Some(frame) => frames.push(frame),
                None => eprintln!(
                    "The seed point {} (ZYX) has no heading, and is left out.",
                    to_level_0(volume, point)
                ),
            }
        }
        ensure!(!frames.is_empty(), "the structure tensor gives no heading at any seed point");
        Ok(frames)
    }
}

fn point(text: &str) -> Result<Zyx> {
    let numbers =
        text.split(',').map(|number| number.trim().parse().ok()).collect::<Option<Vec<f64>>>();
    let zyx: Option<[f64; 3]> = numbers.and_then(|numbers| numbers.try_into().ok());
    zyx.map(Zyx::from).context("expected three numbers with commas between them")
}

fn chance(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|chance| (0.0..=1.0).contains(chance))
        .context("expected a number from 0 to 1")
}
