//! Leading geometry as part of the read.
//!
//! The result is as if each step moved all that the crop may read, about the crop's centre, and the
//! crop were cut out afterwards. So every stage's border lies as far out as the crop's edge does.

use std::{array::from_fn, sync::Arc};

use itertools::iproduct;
use voxfeed_kernels::warp::{Margins, Stage};

use super::{CropRead, Graph, Node, ProgramInput, launches::Launches};
use crate::{
    Result, Role,
    sampler::{Fields, Fold},
};

/// Keeps fixed-point positions far within 64 bits.
const MAX_MARGIN: f64 = (1 << 24) as f64;

/// For each sample, how far all its crops can go on beyond each face, in multiples of their
/// lengths.
#[derive(Default)]
pub(super) struct Surroundings(Option<Vec<[[f64; 3]; 2]>>);

impl Graph {
    /// Makes `node` an input of the program, which `fold` makes of the crops of `source`.
    pub(super) fn read(&mut self, source: Node, fold: Option<Fold>, [node, lazy]: [Node; 2]) {
        let (input, read) = self.nodes[source.0].read.clone().expect("an unread array has crops");
        self.given.push(ProgramInput { node, input, read: Some(CropRead { fold, ..read }), lazy });
    }

    /// Each sample's margins around the crops of `source`. All its arrays share them, or a label
    /// would show a border where its image has real voxels. Images decide, since a label may cover
    /// less.
    pub(super) fn margins(&mut self, source: Node) -> Result<Vec<Margins>> {
        let shares = match self.surroundings.0.take() {
            Some(shares) => shares,
            None => self.least_surroundings()?,
        };
        let lengths = self.spec(source).lengths();
        let voxels =
            |share: f64, length: usize| (share * length as f64 + 1e-9).min(MAX_MARGIN) as u32;
        let margins = shares
            .iter()
            .map(|sides| sides.map(|side| from_fn(|axis| voxels(side[axis], lengths[axis]))));
        let margins = margins.collect();
        self.surroundings.0 = Some(shares);
        Ok(margins)
    }

    fn least_surroundings(&self) -> Result<Vec<[[f64; 3]; 2]>> {
        let role =
            |origin: &str| self.named.iter().find(|named| *named.name == *origin).map(|it| it.role);
        let has_images = self.named.iter().any(|named| named.role == Role::Image);
        let decides = |role: Role| if has_images { role == Role::Image } else { role.is_grid() };
        let grids = self.nodes.iter().filter(|entry| role(&entry.origin).is_some_and(decides));
        let reads = Vec::from_iter(
            grids.filter_map(|entry| Some((entry.spec.lengths(), &entry.read.as_ref()?.1))),
        );
        let mut least = vec![[[f64::INFINITY; 3]; 2]; self.samples];
        for (lengths, read) in &reads {
            // A 2D label says nothing of how deep its stack goes.
            let counts =
                |axis: usize| lengths[axis] > 1 || reads.iter().all(|other| other.0[axis] <= 1);
            for (least, crop) in least.iter_mut().zip(read.crops.iter()) {
                let room = crop.room()?;
                for (side, axis) in iproduct!(0..2, 0..3).filter(|it| counts(it.1)) {
                    let share = room[side][axis] / lengths[axis].max(1) as f64;
                    least[side][axis] = least[side][axis].min(share);
                }
            }
        }
        Ok(least)
    }

    /// The launches that make `fields` before the reads. No voxel has entered them, as their steps
    /// are leading.
    pub(super) fn fields_for_reads(&mut self, fields: &[Node]) -> Arc<Fields> {
        if let Some((_, known)) = self.folded_fields.iter().find(|(nodes, _)| nodes == fields) {
            return Arc::clone(known);
        }
        let (launches, nodes) =
            (Launches::new(&self.nodes, self.tasks.clone(), fields).0, fields.to_vec());
        let made = Arc::new(Fields::new(move |client| launches.make(client, &nodes)));
        self.folded_fields.push((fields.into(), Arc::clone(&made)));
        made
    }
}

/// The margins around a stage's output. Where it swaps or reverses axes, they go along.
pub(super) fn margins_after(stage: &Stage, margins: &[Margins]) -> Vec<Margins> {
    let moved = |(sample, before): (usize, &Margins)| {
        let columns = stage.bound(sample).0.columns();
        from_fn(|side| {
            from_fn(|axis| {
                let source = (0..3).find(|&dim| columns[axis][dim] != 0.0).unwrap_or(axis);
                before[side ^ usize::from(columns[axis][source] < 0.0)][source]
            })
        })
    };
    if stage.is_exact() { margins.iter().enumerate().map(moved).collect() } else { margins.into() }
}
