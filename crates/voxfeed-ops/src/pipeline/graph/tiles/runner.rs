//! Reads tiles with their halos, and takes each through its launches.

use std::iter;

use cubecl::{future::block_on, prelude::Client};
use itertools::Itertools;
use voxfeed_io::{Block, Reader};
use voxfeed_kernels::{
    DeviceArray,
    tiles::{Part, copy_box},
};

use super::{
    Findings, TiledProgram,
    schedule::{Schedule, Stage},
    tally::Tally,
};
use crate::{
    Crop, Device, Error, Image, Interpolation, Result,
    pipeline::graph::{Extent, Statistic, launches::Task},
    sampler::Queue,
};

/// Cutting an array down to a smaller halo costs a copy, which pays below this share of its voxels.
const WORTH_CUTTING: f64 = 0.8;

/// Runs a [`TiledProgram`] on the thread that made it.
pub struct TileRunner<'a> {
    program: &'a TiledProgram,
    client: Client,
    is_on_cpu: bool,
    queue: Queue,
    /// The part whose reads are in the queue, if any.
    ahead: Option<Part>,
    /// Whether the next tile is taken to have no missing voxel.
    expects_complete: bool,
    findings: Findings,
    check: &'a dyn Fn() -> Result<()>,
}

/// The schedules of one pass: for tiles that may have missing voxels, and for those without.
type Schedules = [Schedule; 2];

impl<'a> TileRunner<'a> {
    /// A runner whose brick cache takes `cache_bytes`. It calls `check` before each launch, and ends
    /// with that error.
    ///
    /// # Errors
    ///
    /// If the device has no room for the cache.
    pub fn new(
        program: &'a TiledProgram,
        device: &Device,
        reader: Reader,
        cache_bytes: usize,
        check: &'a dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        Ok(Self {
            program,
            client: device.client(),
            is_on_cpu: device.cuda_index().is_none(),
            queue: Queue::new(device, reader, cache_bytes)?,
            ahead: None,
            expects_complete: program.expects_complete_tiles(),
            findings: Findings::new(),
            check,
        })
    }

    /// The statistics that have been found, as words for each launch that needs any.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// Takes over what another run of the same program has found.
    pub fn set_findings(&mut self, findings: Findings) {
        self.findings = findings;
    }

    /// Checks what must hold of the whole array, and finds the offsets of a wide type. Tiles have the
    /// ZYX `lengths`.
    ///
    /// # Errors
    ///
    /// If a chunk cannot be read, or the array has missing voxels that a step cannot take by tiles.
    pub fn prepare(&mut self, lengths: [usize; 3]) -> Result<()> {
        let program = self.program;
        if let Some(refusal) = &program.unless_complete {
            for (tile, next) in with_next(self.tiles(lengths)) {
                if self.read(&self.part_of(tile), next.map(|it| self.part_of(it)))?.1 {
                    return Err(refusal.clone());
                }
            }
        }
        if let Some(task) = program.centring {
            let offsets = program.find_offsets(|crop| self.sample(crop))?;
            self.findings.insert(task, offsets);
        }
        Ok(())
    }

    /// Finds the statistics of `pass` that are not known yet, in tiles of the ZYX `lengths`. Passes
    /// must come in order. `progress` is told the share that is done, after each tile.
    ///
    /// # Errors
    ///
    /// If a chunk cannot be read, a step refuses the voxels, or the device fails.
    pub fn measure(
        &mut self,
        pass: usize,
        lengths: [usize; 3],
        mut progress: impl FnMut(f64),
    ) -> Result<()> {
        let (program, all) = (self.program, self.program.lengths().iter().product::<usize>());
        let tally = |&number: &usize| match &program.launches.tasks[number] {
            Task { extent: Extent::Statistic(statistic), outputs, .. } => {
                Some((number, Tally::new(statistic, program.spec_of(outputs[0]))))
            }
            _ => None,
        };
        let tasks = program.passes.get(pass).into_iter().flatten();
        let mut open =
            tasks.filter(|task| !self.findings.contains_key(task)).filter_map(tally).collect_vec();
        while !open.is_empty() {
            let tasks = open.iter().map(|&(task, _)| task).collect_vec();
            let schedules =
                [program.schedule_of_pass(&tasks, false)?, program.schedule_of_pass(&tasks, true)?];
            let mut done = 0;
            for (tile, next) in with_next(self.tiles(lengths)) {
                let arrays = self.evaluate(&schedules, tile, next)?;
                let mut arrays = &arrays[..];
                for (task, tally) in &mut open {
                    let task = &program.launches.tasks[*task];
                    let inputs =
                        arrays.split_off(..task.inputs.len()).expect("each goal has its array");
                    tally
                        .add(inputs, &self.part_of(tile))
                        .map_err(|error| task.in_own_step(error))?;
                }
                done += tile.voxels();
                progress(done as f64 / all as f64);
            }
            open.retain_mut(|(task, tally)| {
                tally.end_pass().map(|words| self.findings.insert(*task, words)).is_none()
            });
        }
        Ok(())
    }

    fn tiles(&self, [z, y, x]: [usize; 3]) -> impl Iterator<Item = Block> + use<> {
        let [depth, height, width] = self.program.lengths();
        Block::new([0; 4], [1, depth, height, width]).split([1, z, y, x])
    }

    /// Launches what makes the result for each of `tiles`, and gives that to `each`. It reads the next
    /// tile meanwhile. The statistics must have been [measured](Self::measure).
    ///
    /// # Errors
    ///
    /// If a chunk cannot be read, a step refuses the voxels, the device fails, or `each` does.
    pub fn run<E: From<Error>>(
        &mut self,
        tiles: impl Iterator<Item = Block>,
        mut each: impl FnMut(Block, DeviceArray) -> Result<(), E>,
    ) -> Result<(), E> {
        let schedule =
            |is_complete| Schedule::new(self.program, &[self.program.output], is_complete);
        let schedules = [schedule(false)?, schedule(true)?];
        with_next(tiles).try_for_each(|(tile, next)| {
            each(tile, self.evaluate(&schedules, tile, next)?.remove(0))
        })
    }

    fn part_of(
        &self,
        Block { origin: [_, origin @ ..], shape: [_, lengths @ ..], .. }: Block,
    ) -> Part {
        Part::new(self.program.lengths(), origin.map(|at| at as usize), lengths)
    }

    /// The arrays of the goals, for `tile` without a halo.
    fn evaluate(
        &mut self,
        schedules: &Schedules,
        tile: Block,
        next: Option<Block>,
    ) -> Result<Vec<DeviceArray>> {
        let (program, tile, next) =
            (self.program, self.part_of(tile), next.map(|it| self.part_of(it)));
        let (part, (input, has_missing)) = loop {
            let schedule = &schedules[usize::from(self.expects_complete)];
            let part = schedule.read_for(&tile);
            let read = self.read(&part, next.as_ref().map(|it| schedule.read_for(it)))?;
            // Stand-ins need more halo.
            if !(self.expects_complete && read.1) {
                break (part, read);
            }
            self.expects_complete = false;
        };
        self.expects_complete = program.spares_stand_ins && !has_missing;
        let schedule = &schedules[usize::from(self.expects_complete)];

        let mut arrays = vec![None; program.is_tiled.len()];
        arrays[program.input.0] = Some((input, part));
        for stage in &schedule.stages {
            (self.check)()?;
            let task = &program.launches.tasks[stage.task];
            let inputs = stage.inputs.iter().map(|it| {
                (
                    program.is_tiled[it.0],
                    arrays[it.0].as_ref().expect("an array is made before it is read"),
                )
            });
            let needed = schedule.part_for(stage, &tile);
            let smallest = inputs
                .clone()
                .filter(|it| it.0)
                .map(|(_, (_, part))| part)
                .min_by_key(|it| it.voxels());
            let serves = |part: &&Part| {
                let is_alike = inputs.clone().all(|(is_tiled, (_, own))| !is_tiled || own == *part);
                is_alike
                    && (stage.is_idle
                        || needed.voxels() as f64 >= WORTH_CUTTING * part.voxels() as f64)
            };
            let part = smallest.filter(serves).unwrap_or(&needed).clone();
            let cut = |(is_tiled, (array, own)): (bool, &(DeviceArray, Part))| {
                if is_tiled { own.cut(array, &part) } else { Ok(array.clone()) }
            };
            let inputs: Vec<_> = inputs.map(cut).try_collect()?;
            stage.spent.iter().for_each(|spent| arrays[spent.0] = None);
            let outputs =
                self.launch(stage, &inputs, &part).map_err(|error| task.in_own_step(error))?;
            task.outputs
                .iter()
                .zip(outputs)
                .for_each(|(node, array)| arrays[node.0] = Some((array, part.clone())));
        }
        let goal = |node: &super::Node| {
            let (array, part) = arrays[node.0].as_ref().expect("a goal is made");
            Ok(if program.is_tiled[node.0] { part.cut(array, &tile)? } else { array.clone() })
        };
        schedule.goals.iter().map(goal).collect()
    }

    fn launch(
        &self,
        stage: &Stage,
        inputs: &[DeviceArray],
        part: &Part,
    ) -> Result<Vec<DeviceArray>> {
        let (program, task) = (self.program, &self.program.launches.tasks[stage.task]);
        let last = program.spec_of(task.outputs[task.outputs.len() - 1]);
        let outputs = match (
            &task.extent,
            program.is_tiled[task.inputs.first().unwrap_or(&task.outputs[0]).0],
        ) {
            _ if stage.is_idle => inputs.into(),
            (Extent::Calls(calls), true) => calls.run(inputs, Some(part), last, |it| it.store())?,
            (Extent::Statistic(statistic), true) => {
                let words = self
                    .findings
                    .get(&stage.task)
                    .ok_or_else(|| Error::Invalid("its statistics were not measured".into()))?;
                Statistic::outputs(statistic, &self.client, words, inputs, last)?
            }
            _ => (task.run)(&self.client, inputs)?,
        };
        for (&node, array) in task.outputs.iter().zip(&outputs) {
            let spec = program.spec_of(node);
            Image::check_array(
                array,
                if program.is_tiled[node.0] { spec.with_lengths(part.lengths()) } else { spec },
            )?;
        }
        // Launches that wait on the CPU could take minutes, and none of them can be called off.
        if self.is_on_cpu {
            block_on(self.client.sync())?;
        }
        Ok(outputs)
    }

    /// The voxels of `part`, and whether any is missing. It starts to read the `next`.
    fn read(&mut self, part: &Part, next: Option<Part>) -> Result<(DeviceArray, bool)> {
        (self.check)()?;
        if self.ahead.take().as_ref() != Some(part) {
            while self.queue.pop().is_some() {}
            self.request(part)?;
        }
        next.iter().try_for_each(|next| self.request(next))?;
        self.ahead = next;
        let pop = |_| self.queue.pop().expect("each box was requested");
        let mut images: Vec<Image> = part.boxes().map(pop).try_collect()?;
        let has_missing = images.iter().any(|image| image.has_missing);
        if images.len() == 1 {
            return Ok((images.remove(0).into_array(), has_missing));
        }
        let joined =
            Image::allocate(&self.client, self.program.input().with_lengths(part.lengths()))?
                .into_array();
        for ([origin, lengths], image) in part.boxes().zip(images) {
            copy_box((image.array(), [0; 3]), (&joined, part.index_of(origin)), lengths)?;
        }
        Ok((joined, has_missing))
    }

    fn request(&mut self, part: &Part) -> Result<()> {
        for [[z, y, x], [depth, height, width]] in part.boxes() {
            let block = Block::new([0, z, y, x].map(|at| at as i64), [1, depth, height, width]);
            self.push(
                Crop::of_block(&self.program.volume, block).interpolation(Interpolation::Nearest),
            )?;
        }
        Ok(())
    }

    fn push(&mut self, crop: Crop) -> Result<()> {
        let plan = self.queue.planner().plan(&[crop], self.program.values)?;
        self.queue.push(plan);
        Ok(())
    }

    /// Samples `crop` between two passes, when nothing is being read ahead.
    fn sample(&mut self, crop: Crop) -> Result<Image> {
        self.push(crop)?;
        Ok(self.queue.pop().expect("it was just pushed")?)
    }
}

/// Each of `tiles`, with the one after it.
fn with_next(tiles: impl Iterator<Item = Block>) -> impl Iterator<Item = (Block, Option<Block>)> {
    let mut tiles = tiles.peekable();
    iter::from_fn(move || Some((tiles.next()?, tiles.peek().copied())))
}
