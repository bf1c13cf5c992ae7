//! The `trace` command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use voxfeed::{Device, Sampler, Volume, burn_device, io::unit_ratio};

use super::{Trace, follow, guides::Learned, map};
use crate::{
    annotation::{self, Dataset, Title, nml},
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
    let seeds = Seeds::read(arguments, &volume)?;
    let dataset = dataset_of(&seeds.dataset, &arguments.volume, &volume);
    let (titles, seeds) = seeds.into_frames(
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
        nml::write(
            file,
            &dataset,
            &titles.into_iter().zip(lines.iter().map(in_level_0)).collect_vec(),
        )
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

/// The dataset that the seeds name, completed by what the volume at `path` says of itself.
fn dataset_of(of_seeds: &Dataset, path: &Path, volume: &Volume) -> Dataset {
    let info = volume.info();
    let scale = || {
        let (place, unit) = (info.in_space?, info.unit.as_ref()?);
        let size = (Zyx::from(place.step) / Zyx::from(info.in_level_0.step)).abs();
        let name = ["nanometer", "millimeter"]
            .into_iter()
            .find(|name| unit_ratio(unit, name) == Some(1.0));
        let name = name.unwrap_or("micrometer");
        Some((size * unit_ratio(unit, name)?, Some(name.into())))
    };
    // A URL's query may be a signature.
    let name = || {
        Some(
            Path::new(path.to_string_lossy().split('?').next()?).file_stem()?.display().to_string(),
        )
    };
    // A scale of 1 without a unit is what a writer gives when it knows none.
    let stated = of_seeds.scale.clone().filter(|scale| *scale != (Zyx::ONE, None));
    Dataset { name: of_seeds.name.clone().or_else(name), scale: stated.or_else(scale) }
}

/// In the order given, and in the volume's voxels.
#[derive(Default)]
struct Seeds {
    all: Vec<(Title, Seed)>,
    dataset: Dataset,
}

enum Seed {
    Headed(Frame),
    Point(Zyx, Course),
}

impl Seeds {
    fn read(arguments: &Arguments, volume: &Volume) -> Result<Self> {
        let mut seeds = Self::default();
        for (number, &point) in (1..).zip(&arguments.points) {
            let seed = from_level_0(volume, point);
            ensure!(
                is_inside(seed, volume),
                "the seed point {point} (ZYX) lies outside {}",
                volume.info().location
            );
            let title = Title { id: None, name: Some(format!("point_{number}")) };
            seeds.all.push((title, Seed::Point(seed, arguments.course)));
        }
        if let Some(path) = &arguments.seeds {
            seeds.add_file(path, volume, arguments.course)?;
        }
        Ok(seeds)
    }

    fn add_file(&mut self, path: &Path, volume: &Volume, course: Course) -> Result<()> {
        let (before, mut outside) = (self.all.len(), 0);
        for tree in annotation::read(path)? {
            let nodes = tree.nodes.iter().map(|&node| from_level_0(volume, node)).collect_vec();
            if let Some(dataset) = tree.dataset.as_ref().filter(|_| self.dataset.name.is_none()) {
                self.dataset = Dataset::clone(dataset);
            }
            let (title, fiber) = (tree.title.clone(), fiber_in(volume, tree));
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
                let frame =
                    Frame::new(curve.at(middle), (to - from).normalize_or(Zyx::X), Zyx::ZERO);
                self.all.push((title, Seed::Headed(frame)));
            } else if fiber.curves.is_empty() {
                let inside = nodes.iter().filter(|&&node| is_inside(node, volume));
                outside += nodes.len() - inside.clone().count();
                let course = fiber.course.unwrap_or(course);
                self.all.extend(inside.map(|&node| (title.clone(), Seed::Point(node, course))));
            } else {
                outside += 1;
            }
        }
        let (path, location) = (path.display(), &volume.info().location);
        ensure!(self.all.len() > before, "{path}: every seed lies outside {location}");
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
    ) -> Result<(Vec<Title>, Vec<Frame>)> {
        let point = |(_, seed): &(Title, Seed)| {
            if let Seed::Point(point, _) = *seed { Some(point) } else { None }
        };
        let points = self.all.iter().filter_map(point).collect_vec();
        let mut grains = match trained.filter(|_| structure == Structure::Auto) {
            _ if points.is_empty() => Vec::new(),
            Some(compass) => compass.read(sampler, volume, &points)?,
            None => Compass::for_structure(structure, points.iter().map(|&point| (volume, point)))?
                .read(sampler, volume, &points)?,
        }
        .into_iter();
        let frame = |(title, seed)| match seed {
            Seed::Headed(frame) => Some((title, frame)),
            Seed::Point(point, course) => {
                let frame = grains
                    .next()
                    .flatten()
                    .and_then(|grain| grain.frame(point, Zyx::ONE, Some(course)));
                if frame.is_none() {
                    eprintln!(
                        "The seed point {} (ZYX) has no heading, and is left out.",
                        to_level_0(volume, point)
                    );
                }
                Some((title, frame?))
            }
        };
        let (titles, frames): (Vec<_>, Vec<_>) = self.all.into_iter().filter_map(frame).unzip();
        ensure!(!frames.is_empty(), "the structure tensor gives no heading at any seed point");
        Ok((titles, frames))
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
