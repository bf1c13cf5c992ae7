use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use itertools::Itertools;
use voxfeed_io::Volume;

use super::{
    Fusion, Pipeline, Program, Step,
    graph::{CropRead, Graph, Input, Recorder, Scope},
    per_channel,
    step::Leaf,
};
use crate::{
    Arrays, Crop, Error, Image, Result, Role, Seed,
    image::VoxelShape,
    sampler::{Planner, ReadPlan, SamplingError, Values},
};

/// The name that [`Plan::apply_to`] gives its array.
pub(super) const ONLY_NAME: &str = "image";
/// The child of a step's seed that its kernels draw from. Its other children are its nested steps'.
const KERNEL_SEED: u64 = u64::MAX;

/// A pipeline, and all that it has drawn for a batch. A plan gives the same result each time.
///
/// A plan also remembers the shape of the first voxels that it meets which are not cubes. So it can
/// be replayed and undone on arrays that do not know their voxel size, such as predictions.
///
/// A plan prints as a line for each step of each sample, and [`to_toml`](Self::to_toml) saves it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) pipeline: Pipeline,
    pub(super) samples: Arc<[SampleDraws]>,
    pub(super) voxels: OnceLock<Vec<VoxelShape>>,
}

/// Who a program is for.
#[derive(Clone, Copy)]
enum Consumer {
    Caller(Scope),
    /// A loader folds geometry into its reads, and its batches have 0 for missing voxels.
    Loader {
        adds_masks: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) struct SampleDraws {
    pub seed: Seed,
    /// For each leaf of the pipeline: its random parameters, or `None` if it does not fire.
    pub numbers: Vec<Option<Vec<f64>>>,
}

impl Pipeline {
    pub(super) fn leaves(&self) -> Vec<Leaf<'_>> {
        self.steps.iter().flat_map(Step::leaves).collect()
    }
}

impl Plan {
    pub(super) fn draw(pipeline: &Pipeline, seeds: &[Seed]) -> Self {
        let draw = |&seed: &Seed| {
            let mut numbers = Vec::new();
            for (number, step) in (0..).zip(pipeline.steps.iter()) {
                step.draw(seed.child(number), true, &mut numbers);
            }
            SampleDraws { seed, numbers }
        };
        Self {
            pipeline: pipeline.clone(),
            samples: seeds.iter().map(draw).collect(),
            voxels: OnceLock::new(),
        }
    }

    /// Transforms a batch, and waits for the device once, at the end. Missing voxels stay NaN.
    ///
    /// # Errors
    ///
    /// If a step does not fit the arrays, they have another number of samples than the plan, or the
    /// device fails or has no room.
    pub fn apply(&self, arrays: Arrays) -> Result<Arrays> {
        self.compile(&arrays)?.run(arrays.into_iter().map(|(.., image)| image))
    }

    /// Transforms one array. Every step acts on it, whatever arrays it names or usually takes.
    ///
    /// # Errors
    ///
    /// If a step does not fit the image, it has another number of samples than the plan, or the
    /// device fails or has no room.
    pub fn apply_to(&self, image: Image, role: Role) -> Result<Image> {
        self.apply_within(Scope::Everything, image, role)
    }

    /// Transforms one array, whose `role` was only guessed from its type.
    pub(crate) fn apply_guessing(&self, image: Image, role: Role) -> Result<Image> {
        self.apply_within(Scope::Guessed, image, role)
    }

    fn apply_within(&self, scope: Scope, image: Image, role: Role) -> Result<Image> {
        let inputs = vec![Input::of_image(ONLY_NAME, role, &image)];
        let outputs = self.compile_inputs(inputs, Consumer::Caller(scope))?.0.run([image])?;
        let output = outputs.into_iter().find(|(name, ..)| name == ONLY_NAME);
        Ok(output.expect("a step can replace an array, but not remove it").2)
    }

    /// Fuses the steps into the launches that transform arrays of the names, roles, types and
    /// shapes of `arrays`.
    ///
    /// # Errors
    ///
    /// If a step does not fit the arrays, or they have another number of samples than the plan.
    pub fn compile(&self, arrays: &Arrays) -> Result<Program> {
        Ok(self.compile_inputs(inputs_of(arrays), Consumer::Caller(Scope::Named))?.0)
    }

    /// Fuses the steps into the launches that [`apply_to`](Self::apply_to) would run on `image`.
    ///
    /// # Errors
    ///
    /// If a step does not fit the image, or it has another number of samples than the plan.
    pub fn compile_for(&self, image: &Image, role: Role) -> Result<Program> {
        self.compile_one(Input::of_image(ONLY_NAME, role, image), false)
    }

    /// Whether some step, such as a normalisation, would bring out detail that `f32` rounds away.
    /// An image of a wide type should then be sampled as
    /// [`Values::Wide`](crate::sampler::Values::Wide).
    pub fn wants_detail(&self) -> bool {
        self.pipeline.steps.iter().any(Step::cancels_offset)
    }

    /// How to sample an image of `volume` that this plan will transform.
    pub fn values_for(&self, volume: &Volume) -> Values {
        if volume.info().data_type.is_wider_than_f32() && self.wants_detail() {
            Values::Wide
        } else {
            Values::Float
        }
    }

    /// The launches for arrays that are still to be read, and the reads that are their inputs.
    ///
    /// Each array has a crop for each sample. Leading geometric steps become part of the reads.
    /// Missing voxels come as 0, and with `adds_masks` each array of floats has a mask of the
    /// others.
    pub(crate) fn compile_reads<'a>(
        &self,
        arrays: impl IntoIterator<Item = (&'a str, Role, Vec<Crop>)>,
        planner: Planner,
        adds_masks: bool,
    ) -> Result<(Program, Vec<ReadPlan>), SamplingError> {
        let wants_detail = self.wants_detail();
        let input = |(name, role, crops)| Input::of_crops(name, role, crops, wants_detail);
        let inputs = arrays.into_iter().map(input).try_collect()?;
        let (program, reads) = self.compile_inputs(inputs, Consumer::Loader { adds_masks })?;
        let plan = |CropRead { crops, values, fold }: &CropRead| {
            planner.plan_folded(crops, *values, fold.as_ref()).map_err(|error| {
                let unfolded =
                    SamplingError::attributing(crops, |crops| planner.plan(crops, *values));
                unfolded.err().unwrap_or(error.into())
            })
        };
        let plans: Vec<_> = reads.iter().map(plan).try_collect()?;
        Ok((
            program.for_missing(plans.iter().map(ReadPlan::has_missing))?.unwrap_or(program),
            plans,
        ))
    }

    /// Undoes the geometry: takes `arrays` from the plan's output back to its input, which had the
    /// spatial `shape`. They need not be the arrays that went in; predictions will do.
    ///
    /// What a step has cut off comes back as its border. Steps that only change values are left
    /// out.
    ///
    /// # Errors
    ///
    /// If some geometry depends on the voxels or moves only some arrays, or `arrays` lack the shape
    /// of the plan's output.
    pub fn invert(&self, arrays: Arrays, shape: &[usize]) -> Result<Arrays> {
        let (samples, voxels) = (self.samples.len(), self.voxels.get().map(Vec::as_slice));
        let mut graph = Graph::new(
            self.pipeline.tables.successor(),
            &[Input::of_grid(shape, samples)?],
            samples,
            voxels,
            false,
        )?;
        self.record(&mut graph, Consumer::Caller(Scope::Geometry))?;
        graph.undo(&inputs_of(&arrays), self.pipeline.fusion == Fusion::Off)?;
        graph.end_steps()?;
        graph.finish()?.0.run(arrays.into_iter().map(|(.., image)| image))
    }

    /// Refuses a plan that moves the voxels of an array of the spatial `shape`, such as by a flip.
    ///
    /// # Errors
    ///
    /// If a step is geometric. The error names it.
    pub fn check_keeps_place(&self, shape: &[usize]) -> Result<()> {
        let (samples, table) = (self.samples.len(), self.pipeline.tables.successor());
        let mut graph =
            Graph::new(table, &[Input::of_grid(shape, samples)?], samples, None, false)?;
        let step = match self.record(&mut graph, Consumer::Caller(Scope::Geometry)) {
            Err(Error::Step { step, .. }) => Some(step),
            recorded => recorded.map(|()| graph.first_motion())?,
        };
        let reason = || {
            Error::Invalid("it moves voxels, so the outputs would not lie on their tiles".into())
        };
        step.map_or(Ok(()), |step| Err(reason().in_step(step)))
    }

    /// The program for one array, which is called `image`. With `is_named`, steps obey `on` and `into`.
    pub(super) fn compile_one(&self, input: Input, is_named: bool) -> Result<Program> {
        let scope = if is_named { Scope::Named } else { Scope::Everything };
        Ok(self.compile_inputs(vec![input], Consumer::Caller(scope))?.0)
    }

    fn compile_inputs(
        &self,
        inputs: Vec<Input>,
        consumer: Consumer,
    ) -> Result<(Program, Vec<CropRead>)> {
        let own = Input::voxel_shapes(&inputs).filter(|own| own.len() == self.samples.len());
        let remembered = own
            .as_ref()
            .map_or(self.voxels.get(), |own| Some(self.voxels.get_or_init(|| own.clone())));
        let (voxels, is_loader) =
            (own.as_ref().or(remembered), matches!(consumer, Consumer::Loader { .. }));
        let may_fold = is_loader && self.pipeline.fusion == Fusion::Full;
        let table = self.pipeline.tables.successor();
        let mut graph =
            Graph::new(table, &inputs, self.samples.len(), voxels.map(Vec::as_slice), may_fold)?;
        graph.wants_detail = self.wants_detail();
        self.record(&mut graph, consumer)?;
        graph.end_steps()?;
        if let Consumer::Loader { adds_masks } = consumer {
            graph.fill_missing(adds_masks)?;
        }
        let ((program, reads), plan) = (graph.finish()?, self.clone());
        let recompile = move |with_missing: &[usize]| {
            let mut inputs = inputs.clone();
            with_missing.iter().for_each(|&input| inputs[input].has_missing = true);
            Ok(plan.compile_inputs(inputs, consumer)?.0)
        };
        Ok((program.or_recompiled(recompile), reads))
    }

    fn record(&self, graph: &mut Graph, consumer: Consumer) -> Result<()> {
        let (scope, is_loader) = match consumer {
            Consumer::Caller(scope) => (scope, false),
            Consumer::Loader { .. } => (Scope::Named, true),
        };
        for (number, leaf) in self.pipeline.leaves().iter().enumerate() {
            graph.may_idle = is_loader && leaf.info().outputs.is_empty();
            let seed = |sample: &SampleDraws| sample.seed.child(number as u64).child(KERNEL_SEED);
            let numbers = self.samples.iter().map(|it| it.numbers[number].as_deref()).collect_vec();
            let samples = self.samples.iter().map(seed).zip(numbers.iter().map(Option::is_some));
            let mut recorder = Recorder::new(graph, number, leaf.info(), samples, scope);
            let recorded = match leaf.channel_chance {
                None => leaf.operation.record(&numbers, &mut recorder),
                Some(chance) => {
                    per_channel::record(leaf.operation, chance, &numbers, &mut recorder)
                }
            };
            recorded.map_err(|error| error.in_step(leaf.operation.name))?;
            if self.pipeline.fusion == Fusion::Off {
                graph.store_named()?;
            }
        }
        Ok(())
    }
}

fn inputs_of(arrays: &Arrays) -> Vec<Input> {
    arrays.iter().map(|(name, role, image)| Input::of_image(name, role, image)).collect()
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let leaves = self.pipeline.leaves();
        for (number, sample) in self.samples.iter().enumerate() {
            writeln!(f, "sample {number}")?;
            for (Leaf { operation, channel_chance, .. }, numbers) in
                leaves.iter().zip(&sample.numbers)
            {
                write!(f, "  {}", operation.name)?;
                let named = operation.random.iter().zip(numbers.iter().flatten());
                for (name, drawn) in &named.chunk_by(|((name, _), _)| name) {
                    write!(f, ", {name} {:.4}", drawn.map(|(_, number)| number).format(" "))?;
                }
                let remark = match (numbers, channel_chance) {
                    (None, _) => " does not fire",
                    (_, Some(_)) => " (per channel; the numbers are the first channel's)",
                    _ => "",
                };
                writeln!(f, "{remark}")?;
            }
        }
        Ok(())
    }
}
