//! A plan for an array that is too large for the device.
//!
//! The steps are recorded once, for the whole array, so they see its true lengths. The launches are
//! then given one tile at a time, with as much halo as all later launches need. Statistics of the
//! whole array are found first, in passes of their own.

mod probes;
mod runner;
mod schedule;
mod tally;

use std::collections::BTreeMap;

use itertools::Itertools;
pub use runner::TileRunner;
use voxfeed_io::Volume;
use voxfeed_kernels::{DeviceArray, tiles::Part};

use self::schedule::Schedule;
use super::{
    Extent, Input, Launch, Node, Statistic,
    launches::{Launches, Task},
};
use crate::{
    Error, Result, Role,
    crop::Values,
    image::ImageSpec,
    pipeline::{Plan, plan::ONLY_NAME},
};

/// A plan's launches for one array of any size, which a [`TileRunner`] runs.
pub struct TiledProgram {
    volume: Volume,
    values: Values,
    launches: Launches,
    input: Node,
    output: Node,
    role: Role,
    /// For each node, whether it has a voxel for each of the array's, and so comes in tiles.
    is_tiled: Vec<bool>,
    /// The tasks that find statistics, by the pass that they are found in.
    passes: Vec<Vec<usize>>,
    /// The task that centres a wide type, if there is one.
    centring: Option<usize>,
    /// Whether voxels are missing only where the array's own are. A tile without any then needs no stand-ins.
    spares_stand_ins: bool,
    /// Why the program cannot take missing voxels, if floats might have some.
    unless_complete: Option<Error>,
}

/// What the passes have found: the words of each statistic, by its task.
pub type Findings = BTreeMap<usize, Vec<u32>>;

impl TiledProgram {
    /// Compiles `plan` for all of `volume`, which has this `role` and is sampled as `values`.
    ///
    /// With the name of a `result`, steps obey `on` and `into`, and the volume is called `image`.
    ///
    /// # Errors
    ///
    /// If a step does not fit the array or cannot run by tiles, or there is no such result.
    pub fn compile(
        plan: &Plan,
        volume: &Volume,
        role: Role,
        values: Values,
        result: Option<&str>,
    ) -> Result<Self> {
        let compile = |has_missing| {
            let input = Input::of_volume(ONLY_NAME, role, volume, values, has_missing)?;
            let program = plan.compile_one(input, result.is_some())?;
            Self::new(volume, values, program.into_parts(result.unwrap_or(ONLY_NAME))?)
        };
        let (complete, info) = (compile(false)?, volume.info());
        let has_nodata = values.are_real() && info.marks_missing();
        if !has_nodata && !info.data_type.is_float() {
            return Ok(complete);
        }
        let spares_stand_ins = !complete
            .launches
            .tasks
            .iter()
            .any(|it| matches!(it.extent, Extent::StandIn | Extent::Restore));
        match compile(true) {
            Err(refusal) if !has_nodata => Ok(Self { unless_complete: Some(refusal), ..complete }),
            program => Ok(Self { spares_stand_ins, ..program? }),
        }
    }

    /// Whether it will run whichever voxels turn out to be missing.
    pub fn takes_missing_voxels(&self) -> bool {
        self.unless_complete.is_none()
    }

    fn new(
        volume: &Volume,
        values: Values,
        (launches, input, role, output): (Launches, Node, Role, Node),
    ) -> Result<Self> {
        let (volume, is_tiled) = (volume.clone(), vec![false; launches.nodes.len()]);
        let (passes, centring, spares_stand_ins, unless_complete) = Default::default();
        let mut program = Self {
            volume,
            values,
            launches,
            input,
            output,
            role,
            is_tiled,
            passes,
            centring,
            spares_stand_ins,
            unless_complete,
        };
        program.keep_needed_tasks();
        program.follow_tiles()?;
        if !program.is_tiled[output.0] {
            return Err(Error::Invalid(
                "the result is not made of the array's voxels, so it has no tiles".into(),
            ));
        }
        program.schedules(false).try_for_each(|schedule| schedule.map(drop))?;
        Ok(program)
    }

    fn keep_needed_tasks(&mut self) {
        let (mut needed, tasks) = (vec![self.output], &mut self.launches.tasks);
        tasks.reverse();
        tasks.retain(|task| {
            let is_needed = task.outputs.iter().any(|output| needed.contains(output));
            needed.extend(task.inputs.iter().filter(|_| is_needed));
            is_needed
        });
        tasks.reverse();
    }

    /// Finds the nodes that come in tiles and the passes, and refuses the first task that needs all voxels at once.
    fn follow_tiles(&mut self) -> Result<()> {
        let whole = self.lengths();
        // For each node, the number of passes that it must wait for.
        let mut waits = vec![0; self.is_tiled.len()];
        self.is_tiled[self.input.0] = true;
        for (number, task) in self.launches.tasks.iter().enumerate() {
            let mut wait = task.inputs.iter().map(|input| waits[input.0]).max().unwrap_or(0);
            let is_whole_sized = |node: &Node| self.spec_of(*node).lengths() == whole;
            let tiled_outputs =
                match (&task.extent, task.inputs.iter().any(|it| self.is_tiled[it.0])) {
                    (Extent::Whole, false) if task.outputs.iter().any(is_whole_sized) => {
                        return Err(refusal(task));
                    }
                    (_, false) => 0,
                    (Extent::Statistic(Statistic::Offsets), _) if task.inputs == [self.input] => {
                        self.centring = Some(number);
                        1
                    }
                    (Extent::Whole | Extent::Statistic(Statistic::Offsets), _) => {
                        return Err(refusal(task));
                    }
                    (Extent::Statistic(statistic), _) => {
                        self.passes.resize(self.passes.len().max(wait + 1), Vec::new());
                        self.passes[wait].push(number);
                        wait += 1;
                        usize::from(statistic.maps_voxels())
                    }
                    _ if task.outputs.iter().all(is_whole_sized) => task.outputs.len(),
                    _ => return Err(refusal(task)),
                };
            for (at, output) in task.outputs.iter().enumerate() {
                (self.is_tiled[output.0], waits[output.0]) = (at < tiled_outputs, wait);
            }
        }
        Ok(())
    }

    /// The schedule of each pass, and then that of the result.
    fn schedules(&self, is_complete: bool) -> impl Iterator<Item = Result<Schedule>> {
        let passes = self.passes.iter().map(move |tasks| self.schedule_of_pass(tasks, is_complete));
        passes.chain([Schedule::new(self, &[self.output], is_complete)])
    }

    fn schedule_of_pass(&self, tasks: &[usize], is_complete: bool) -> Result<Schedule> {
        let goals = tasks.iter().flat_map(|&task| &self.launches.tasks[task].inputs);
        Schedule::new(self, &goals.copied().collect_vec(), is_complete)
    }

    fn spec_of(&self, node: Node) -> ImageSpec {
        self.launches.nodes[node.0].0
    }

    fn lengths(&self) -> [usize; 3] {
        self.spec_of(self.input).lengths()
    }

    /// Whether tiles without a missing voxel are the rule, and are run with less halo.
    fn expects_complete_tiles(&self) -> bool {
        self.spares_stand_ins && !self.volume.info().marks_missing()
    }

    /// The result's role, and its shape and type as a batch of one.
    pub fn result(&self) -> (Role, ImageSpec) {
        (self.role, self.spec_of(self.output))
    }

    /// The shape and type that the volume is sampled in, as a batch of one.
    pub fn input(&self) -> ImageSpec {
        self.spec_of(self.input)
    }

    /// The program's launches on the whole array, in order.
    pub fn launches(&self) -> Vec<Launch> {
        self.launches.tasks.iter().map(|task| self.launches.describe(task)).collect()
    }

    /// What a tile of these ZYX `lengths` costs at most, in any pass: the lengths that are read for
    /// it, and the bytes on the device. `None` if a halo can take one of its arrays
    /// past 2^31 elements or `most_bytes`.
    pub fn cost_of(&self, lengths: [usize; 3], most_bytes: usize) -> Option<([usize; 3], usize)> {
        let whole = self.lengths();
        let tile = Part::new(
            whole,
            [0, 1, 2].map(|axis| whole[axis].saturating_sub(lengths[axis]) / 2),
            lengths,
        );
        let fits = |spec: ImageSpec| {
            DeviceArray::checked_len(spec.axes).is_ok() && spec.bytes() <= most_bytes
        };
        self.schedules(false)
            .flatten()
            .all(|it| it.arrays(self, &tile).all(|(_, spec)| fits(spec)))
            .then(|| {
                let usual = self.schedules(self.expects_complete_tiles()).flatten();
                let costs =
                    usual.map(|it| (it.read_for(&tile).lengths(), it.peak_bytes(self, &tile)));
                costs.fold(([0; 3], 0), |most, cost| {
                    ([0, 1, 2].map(|it| most.0[it].max(cost.0[it])), most.1.max(cost.1))
                })
            })
    }

    /// The share of the launches and reads that each pass has, and last that of the result's tiles.
    pub fn shares_of_work(&self) -> Vec<f64> {
        /// Reading a tile takes about as long as so many launches.
        const READING: usize = 8;
        let work = self
            .schedules(self.spares_stand_ins)
            .flatten()
            .map(|it| READING + it.len())
            .collect_vec();
        work.iter().map(|&own| own as f64 / work.iter().sum::<usize>() as f64).collect()
    }
}

fn refusal(task: &Task) -> Error {
    let reason = "it needs the whole array at once, so it cannot run by tiles";
    Error::Invalid(reason.into()).in_step(task.steps.first().unwrap_or(&task.what))
}
