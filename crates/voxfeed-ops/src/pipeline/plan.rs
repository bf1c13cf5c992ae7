use std::fmt;

use itertools::Itertools;

use super::{
    Fusion, Pipeline, Step,
    graph::{Graph, Program, Recorder, Scope},
    step::Leaf,
};
use crate::{
    Arrays, Crop, Error, Image, Result, Role, Seed,
    sampler::{self, Failure, Planner},
};

/// What [`Plan::apply_to`] calls its array.
const ONLY_NAME: &str = "image";
/// The child of a step's seed that its kernels draw from. Its other children are its nested steps'.
const KERNEL_SEED: u64 = u64::MAX;

/// A pipeline, and all that it has drawn for a batch. It gives the same result each time.
///
/// It prints as a line for each step of each sample, and [`to_toml`](Self::to_toml) saves it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) pipeline: Pipeline,
    pub(super) samples: Vec<Drawn>,
}

#[derive(Clone, Debug)]
pub(super) struct Drawn {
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
            Drawn { seed, numbers }
        };
        Self { pipeline: pipeline.clone(), samples: seeds.iter().map(draw).collect() }
    }

    /// Transforms a batch, and waits for the device once, at the end.
    pub fn apply(&self, arrays: Arrays) -> Result<Arrays> {
        self.compile(&arrays)?.run(arrays.into_iter().map(|(.., image)| image))
    }

    /// Transforms one array. Every step acts on it, whatever arrays it names or usually takes.
    pub fn apply_to(&self, image: Image, role: Role) -> Result<Image> {
        let outputs = self.compile_for(&image, role)?.run([image])?;
        let output = outputs.into_iter().find(|(name, ..)| name == ONLY_NAME);
        Ok(output.expect("a step can replace an array, but not remove it").2)
    }

    /// The launches that transform arrays of the names, roles, types and shapes of `arrays`.
    pub fn compile(&self, arrays: &Arrays) -> Result<Program> {
        let mut graph = Graph::of_images(arrays.iter(), self.samples.len())?;
        self.record(&mut graph, Scope::Named)?;
        Ok(graph.finish()?.0)
    }

    /// The launches of [`apply_to`](Self::apply_to).
    pub fn compile_for(&self, image: &Image, role: Role) -> Result<Program> {
        let mut graph = Graph::of_images([(ONLY_NAME, role, image)], self.samples.len())?;
        self.record(&mut graph, Scope::Everything)?;
        Ok(graph.finish()?.0)
    }

    /// The launches for arrays that are still to be read, and the reads that are their inputs.
    ///
    /// Each array has a crop for each sample. Leading geometric steps become part of the reads.
    #[doc(hidden)]
    pub fn compile_reads<'a>(
        &self,
        arrays: impl IntoIterator<Item = (&'a str, Role, Vec<Crop>)>,
        planner: Planner,
    ) -> Result<(Program, Vec<sampler::Plan>), Failure> {
        let may_fold = self.pipeline.fusion == Fusion::Full;
        let mut graph = Graph::of_crops(arrays, self.samples.len(), may_fold)?;
        self.record(&mut graph, Scope::Named)?;
        let (program, reads) = graph.finish()?;
        let reads = reads
            .iter()
            .map(|(crops, values)| Failure::blaming(crops, |crops| planner.plan(crops, *values)));
        Ok((program, reads.try_collect()?))
    }

    /// Undoes the geometry: takes `arrays` from the plan's output back to its input, which had the
    /// spatial `shape`. They need not be the arrays that went in; predictions will do.
    ///
    /// What a step has cut off comes back as its border. Steps that only change values are left
    /// out. Geometry that depends on the voxels, or moves only some arrays, is refused.
    pub fn invert(&self, arrays: Arrays, shape: &[usize]) -> Result<Arrays> {
        let mut graph = Graph::of_grid(shape, self.samples.len())?;
        self.record(&mut graph, Scope::Geometry)?;
        graph.undo(arrays.iter(), self.pipeline.fusion == Fusion::Off)?;
        graph.finish()?.0.run(arrays.into_iter().map(|(.., image)| image))
    }

    fn record(&self, graph: &mut Graph, scope: Scope) -> Result<()> {
        graph.table = self.pipeline.tables.successor();
        for (number, leaf) in self.pipeline.leaves().iter().enumerate() {
            let seed = |sample: &Drawn| sample.seed.child(number as u64).child(KERNEL_SEED);
            let seeds = self.samples.iter().map(seed).collect();
            let numbers = self.samples.iter().map(|it| it.numbers[number].as_deref()).collect_vec();
            let recorded =
                leaf.operation.record(&numbers, &mut Recorder::new(graph, leaf, seeds, scope));
            recorded.map_err(|error| Error::Step {
                step: leaf.operation.name,
                reason: error.to_string(),
            })?;
            if self.pipeline.fusion == Fusion::Off {
                graph.store_named()?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let leaves = self.pipeline.leaves();
        for (number, sample) in self.samples.iter().enumerate() {
            writeln!(f, "sample {number}")?;
            for (Leaf { operation, .. }, numbers) in leaves.iter().zip(&sample.numbers) {
                write!(f, "  {}", operation.name)?;
                let named = operation.random.iter().zip(numbers.iter().flatten());
                for (name, drawn) in &named.chunk_by(|((name, _), _)| name) {
                    write!(f, ", {name} {:.4}", drawn.map(|(_, number)| number).format(" "))?;
                }
                writeln!(f, "{}", if numbers.is_some() { "" } else { " does not fire" })?;
            }
        }
        Ok(())
    }
}
