//! What a plan's steps have recorded.
//!
//! The arrays that steps make are lazy: each is at first only some pointwise calls on another
//! array, or some geometry. A further step of the same kind adds to those. Anything else stores the
//! array, in one launch. That is all there is to fusion.

mod call_chain;
mod combination;
mod extent;
mod fold;
mod inputs;
mod launches;
mod missing;
mod motion;
mod precision;
mod program;
mod recorder;
mod resize;
mod split;
mod tiles;
mod warp;

use std::{any::Any, mem, sync::Arc};

pub use call_chain::Mapping;
pub use extent::Reach;
pub(super) use extent::{Extent, Statistic};
pub(super) use inputs::Input;
pub use motion::{Labels, Motion};
pub use precision::Offset;
pub use program::{Launch, Program};
pub use recorder::Recorder;
pub(super) use recorder::{Objects, Scope, StepInfo, blend_at};
pub use tiles::{TileRunner, TiledProgram};
use voxfeed_kernels::Table;

use self::{
    call_chain::CallChain, fold::Surroundings, launches::Task, precision::Precision, warp::Warp,
};
use crate::{
    Crop, Result, Role,
    crop::Values,
    image::{ImageMetadata, ImageSpec},
    sampler::{Fields, Fold},
};

/// The most steps in one launch. More would outgrow a kernel's arguments.
const MAX_FUSED_STEPS: usize = 16;

/// An array that a step can read. Its voxels exist only when the plan runs, and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(usize);

/// How a loader's array comes from its volumes.
#[derive(Clone)]
pub(super) struct CropRead {
    pub crops: Arc<[Crop]>,
    pub values: Values,
    pub fold: Option<Fold>,
}

/// An array that the program is given.
struct ProgramInput {
    node: Node,
    /// The number of the [`Input`] that the array stems from.
    input: usize,
    /// For a loader, how the array is read.
    read: Option<CropRead>,
    /// The node that steps knew the array as. Unlike `node`, it is the same with and without
    /// missing voxels.
    lazy: Node,
}

#[derive(Default)]
pub(super) struct Graph {
    table: Table,
    samples: usize,
    nodes: Vec<NodeInfo>,
    named: Vec<NamedArray>,
    tasks: Vec<Task>,
    given: Vec<ProgramInput>,
    /// Whether geometry can still become part of the reads: no step has looked at a voxel yet.
    is_leading: bool,
    surroundings: Surroundings,
    /// The fields of folded displacements, by their nodes.
    folded_fields: Vec<(Vec<Node>, Arc<Fields>)>,
    /// Whether some step gains if wide types keep their detail.
    pub wants_detail: bool,
    /// Whether the step that is being recorded launches nothing if it fires for no sample. That is
    /// for a loader's steps that work in place, since the result then shares its input's memory.
    pub may_idle: bool,
    /// Each step's geometry, for undoing it.
    motions: Vec<(&'static str, Motion)>,
    /// Intermediates that later steps may share: each one's source, recipe and results.
    shared: Vec<(Node, Box<dyn Any + Send + Sync>, Vec<Node>)>,
    /// The spec that each array had before `to_pseudo_2d`, by its name.
    volumes: Vec<(Arc<str>, ImageSpec)>,
    /// While a step that draws for each channel is recorded: how many of the `samples` are the
    /// channels of one true sample.
    split: Option<usize>,
    /// Arrays whose values hold only on their present grid, with the step that made each.
    unmovable: Vec<(Node, &'static str)>,
}

struct NodeInfo {
    spec: ImageSpec,
    state: NodeState,
    /// The name of the array that the node stems from.
    origin: Arc<str>,
    /// The number of the node's [`Input`] and its read, if it is one of a loader's arrays.
    read: Option<(usize, CropRead)>,
    /// A summary that has the node's least and greatest values, if one is known.
    extremes: Option<Node>,
    /// Whether any of its voxels may be missing.
    has_missing: bool,
    /// A node with stand-ins for this one's missing voxels, if one is known.
    stand_in: Option<Node>,
    /// An earlier array that is missing just where this one is.
    missing_from: Option<Node>,
}

enum NodeState {
    Stored,
    Unread,
    Mapped(CallChain),
    Warped(Box<Warp>),
}

#[derive(Clone)]
struct NamedArray {
    name: Arc<str>,
    role: Role,
    node: Node,
    metadata: ImageMetadata,
    precision: Precision,
    /// The number of the latest step that gave the array another role.
    converted_by: Option<usize>,
    is_delivered: bool,
}

impl Graph {
    fn add(&mut self, spec: ImageSpec, state: NodeState, origin: Arc<str>) -> Node {
        let (read, extremes, has_missing, stand_in, missing_from) = Default::default();
        self.nodes.push(NodeInfo {
            spec,
            state,
            origin,
            read,
            extremes,
            has_missing,
            stand_in,
            missing_from,
        });
        Node(self.nodes.len() - 1)
    }

    /// A node that stems from the same named array as `parent`, and may be missing if that may.
    fn derive(&mut self, parent: Node, spec: ImageSpec, state: NodeState) -> Node {
        let node = self.add(spec, state, self.origin(parent));
        self.nodes[node.0].has_missing = self.has_missing(parent);
        node
    }

    fn spec(&self, node: Node) -> ImageSpec {
        self.nodes[node.0].spec
    }

    fn origin(&self, node: Node) -> Arc<str> {
        Arc::clone(&self.nodes[node.0].origin)
    }

    fn has_missing(&self, node: Node) -> bool {
        self.nodes[node.0].has_missing
    }

    fn current_name(&self, node: Node) -> Arc<str> {
        let named = self.named.iter().find(|named| named.node == node);
        named.map_or_else(|| self.origin(node), |named| Arc::clone(&named.name))
    }

    /// Puts `array` in the place of any that is called `name`.
    fn name(&mut self, name: &str, array: NamedArray) {
        match self.named.iter_mut().find(|named| *named.name == *name) {
            Some(named) => {
                *named = NamedArray {
                    name: named.name.clone(),
                    is_delivered: named.is_delivered,
                    ..array
                }
            }
            None => self.named.push(NamedArray {
                name: name.into(),
                is_delivered: !name.starts_with('_'),
                ..array
            }),
        }
    }

    /// The nodes that have been made of `x` by an equal `recipe`, if any.
    fn known<R: PartialEq + 'static>(&self, x: Node, recipe: &R) -> Option<&[Node]> {
        let known = self.shared.iter().find(|it| it.0 == x && it.1.downcast_ref() == Some(recipe));
        known.map(|(.., nodes)| &nodes[..])
    }

    /// Records the launch that makes `node`, if it is still lazy.
    fn store(&mut self, node: Node) -> Result<()> {
        match mem::replace(&mut self.nodes[node.0].state, NodeState::Stored) {
            NodeState::Stored => {}
            NodeState::Unread => self.read(node, None, [node; 2]),
            NodeState::Mapped(chain) => self.store_chain(chain, node),
            NodeState::Warped(warp) => self.store_warp(*warp, node)?,
        }
        Ok(())
    }

    /// The first step that has moved voxels, if only geometry was recorded.
    pub fn first_motion(&self) -> Option<&'static str> {
        self.motions.first().map(|&(step, _)| step)
    }

    pub fn store_named(&mut self) -> Result<()> {
        self.named.clone().iter().try_for_each(|named| self.store(named.node))
    }

    /// Drops the arrays that were for later steps alone, and gives the others their true values.
    pub fn end_steps(&mut self) -> Result<()> {
        self.named.retain(|named| named.is_delivered);
        for at in 0..self.named.len() {
            self.named[at] = self.with_true_values(self.named[at].clone())?;
        }
        Ok(())
    }

    /// The program, and the reads that give it its inputs if they are crops.
    pub fn finish(mut self) -> Result<(Program, Vec<CropRead>)> {
        self.store_named()?;
        Ok(Program::new(self))
    }
}
