//! Which launches a tile goes through, and with how much halo each.

use std::array::from_fn;

use itertools::Itertools;
use voxfeed_kernels::tiles::Part;

use super::TiledProgram;
use crate::{
    Error, Result,
    image::ImageSpec,
    pipeline::graph::{Extent, Node, Reach, launches::Task},
};

/// What later launches need of an array.
#[derive(Clone, Copy)]
struct Need {
    halo: [usize; 3],
    /// Its missing voxels count only within so many steps of one that is present.
    depth: usize,
}

impl Need {
    /// All voxels of a tile.
    const TILE: Self = Self { halo: [0; 3], depth: usize::MAX };

    fn and(self, other: Self) -> Self {
        Self {
            halo: from_fn(|axis| self.halo[axis].max(other.halo[axis])),
            depth: self.depth.max(other.depth),
        }
    }

    fn widened(self, by: [usize; 3]) -> [usize; 3] {
        from_fn(|axis| self.halo[axis].saturating_add(by[axis]))
    }
}

/// The launches that make some nodes for one tile, once all statistics that they need are known.
pub(super) struct Schedule {
    pub stages: Vec<Stage>,
    pub goals: Vec<Node>,
    halo_of_input: [usize; 3],
    wraps: bool,
}

pub(super) struct Stage {
    /// The number of the task.
    pub task: usize,
    /// Those of the task's inputs that it reads.
    pub inputs: Vec<Node>,
    /// Whether the task has nothing to do, so that its output is its input.
    pub is_idle: bool,
    /// The inputs that no later stage needs.
    pub spent: Vec<Node>,
    halo: [usize; 3],
}

impl Schedule {
    /// A tile that `is_complete` has no missing voxel, with its halo.
    pub fn new(program: &TiledProgram, goals: &[Node], is_complete: bool) -> Result<Self> {
        let mut needs = vec![None::<Need>; program.is_tiled.len()];
        goals.iter().for_each(|goal| needs[goal.0] = Some(Need::TILE));
        let (mut stages, mut wraps, whole) = (Vec::new(), false, program.lengths());
        for (number, task) in program.launches.tasks.iter().enumerate().rev() {
            let Some(after) = task.outputs.iter().filter_map(|it| needs[it.0]).reduce(Need::and)
            else {
                continue;
            };
            let is_idle = is_complete && matches!(task.extent, Extent::StandIn | Extent::Restore);
            let before = match task.extent {
                _ if is_idle => after,
                Extent::Local(Reach { radii, wraps: own }) => {
                    let radii = from_fn(|axis| if whole[axis] > 1 { radii[axis] } else { 0 });
                    // Beyond a wrap, a voxel is far from the one that reads it.
                    let steps = if own { usize::MAX } else { radii.iter().sum() };
                    wraps |= own;
                    Need { halo: after.widened(radii), depth: after.depth.saturating_add(steps) }
                }
                Extent::StandIn if after.depth == usize::MAX => return Err(too_deep(task)),
                Extent::StandIn => Need { halo: after.widened([after.depth; 3]), depth: 0 },
                Extent::Restore => Need { depth: 0, ..after },
                _ => after,
            };
            let inputs = read_by(program, task, is_idle);
            let spent = inputs.iter().copied().filter(|it| needs[it.0].is_none()).collect();
            for input in &inputs {
                // Statistics have no halo, and their own inputs none of this one's.
                let need = if program.is_tiled[input.0] {
                    before
                } else {
                    Need { halo: [0; 3], depth: 0 }
                };
                needs[input.0] = Some(needs[input.0].map_or(need, |other| other.and(need)));
            }
            stages.push(Stage { task: number, inputs, is_idle, spent, halo: before.halo });
        }
        stages.reverse();
        let halo_of_input = needs[program.input.0].map_or([0; 3], |need| need.halo);
        Ok(Self { stages, goals: goals.into(), halo_of_input, wraps })
    }

    pub fn len(&self) -> usize {
        self.stages.iter().filter(|stage| !stage.is_idle).count()
    }

    /// The voxels that are read for `tile`.
    pub fn read_for(&self, tile: &Part) -> Part {
        tile.with_halo(self.halo_of_input, self.wraps)
    }

    /// The voxels that `stage` needs for `tile`.
    pub fn part_for(&self, stage: &Stage, tile: &Part) -> Part {
        tile.with_halo(stage.halo, self.wraps)
    }

    /// The arrays that are made for `tile`, from the input on.
    pub fn arrays(
        &self,
        program: &TiledProgram,
        tile: &Part,
    ) -> impl Iterator<Item = (Node, ImageSpec)> {
        let outputs = self.stages.iter().flat_map(move |stage| {
            let outputs = program.launches.tasks[stage.task].outputs.iter();
            outputs
                .filter(|it| program.is_tiled[it.0])
                .map(move |&it| (it, self.part_for(stage, tile)))
        });
        let all = [(program.input, self.read_for(tile))].into_iter().chain(outputs);
        all.map(|(node, part)| (node, program.spec_of(node).with_lengths(part.lengths())))
    }

    /// About the most bytes that the arrays of `tile` take at one time.
    pub fn peak_bytes(&self, program: &TiledProgram, tile: &Part) -> usize {
        let mut bytes = vec![0; program.is_tiled.len()];
        self.arrays(program, tile).for_each(|(node, spec)| bytes[node.0] = spec.bytes());
        let total =
            |nodes: &[Node]| nodes.iter().unique_by(|it| it.0).map(|it| bytes[it.0]).sum::<usize>();
        let (mut alive, mut peak) = (bytes[program.input.0], bytes[program.input.0]);
        for stage in &self.stages {
            let made = total(&program.launches.tasks[stage.task].outputs);
            // A stage may first cut its inputs down to its own halo.
            peak = peak.max(alive + 2 * made);
            alive = alive + made - total(&stage.spent);
        }
        peak
    }
}

/// The inputs that `task` reads for a tile. A statistic that is known needs no voxels, unless it maps them.
fn read_by(program: &TiledProgram, task: &Task, is_idle: bool) -> Vec<Node> {
    match &task.extent {
        _ if is_idle => vec![task.inputs[0]],
        Extent::Statistic(statistic)
            if !statistic.maps_voxels() && program.is_tiled[task.inputs[0].0] =>
        {
            task.inputs.iter().copied().filter(|input| !program.is_tiled[input.0]).collect()
        }
        _ => task.inputs.clone(),
    }
}

fn too_deep(task: &Task) -> Error {
    task.in_own_step(Error::Invalid(
        "with missing voxels its reach has no bound, as under a border that wraps, so it cannot run by tiles".into(),
    ))
}
