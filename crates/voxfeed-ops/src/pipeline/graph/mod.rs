//! What a plan's steps have recorded.
//!
//! An array that steps have made is at first only a promise: some pointwise calls on another
//! array, or some geometry. A further step of the same kind extends the promise. Anything else
//! stores it, in one launch. That is all there is to fusion.

mod analysis;
mod chain;
mod fold;
mod geometry;
mod ids;
mod inputs;
mod launches;
mod missing;
mod mixing;
mod motion;
mod precision;
mod program;
mod recorder;
mod sources;
mod targets;
mod warp;

use std::{any::Any, mem, sync::Arc};

pub(super) use analysis::Objects;
pub use chain::Mapping;
pub(super) use inputs::Input;
pub use motion::{Labels, Motion};
pub use precision::Offset;
pub use program::{Launch, Program};
pub use recorder::Recorder;
pub(super) use sources::blend_at;
pub(super) use targets::Scope;
use voxfeed_kernels::Table;

use self::{chain::Chain, fold::Surroundings, launches::Task, precision::Precision, warp::Warp};
use crate::{
    Crop, Result, Role,
    form::Form,
    meaning::Meaning,
    sampler::{Fields, Fold, Values},
};

/// The most steps in one launch. More would outgrow a kernel's arguments.
const MAX_FUSED_STEPS: usize = 16;

/// An array that a step can read. Its voxels exist only when the plan runs, and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(usize);

/// How a loader's array comes from its volumes.
#[derive(Clone)]
pub(super) struct Read {
    pub crops: Arc<[Crop]>,
    pub values: Values,
    pub fold: Option<Fold>,
}

/// An array that the program is given.
struct Given {
    node: Node,
    /// The number of the [`Input`] that it stems from.
    input: usize,
    /// For a loader, how it is read.
    read: Option<Read>,
    /// The node that steps knew it as. Unlike `node`, it is the same with and without missing voxels.
    promise: Node,
}

#[derive(Default)]
pub(super) struct Graph {
    table: Table,
    samples: usize,
    nodes: Vec<Entry>,
    named: Vec<Named>,
    tasks: Vec<Task>,
    given: Vec<Given>,
    /// Whether geometry can still become part of the reads: no step has looked at a voxel yet.
    is_leading: bool,
    surroundings: Surroundings,
    /// The fields of folded displacements, by their nodes.
    folded_fields: Vec<(Vec<Node>, Arc<Fields>)>,
    /// Whether some step gains if wide types keep their detail.
    pub wants_detail: bool,
    /// Each step's geometry, for undoing it.
    motions: Vec<(&'static str, Motion)>,
    /// Intermediates that later steps may share: each one's source, recipe and results.
    shared: Vec<(Node, Box<dyn Any + Send + Sync>, Vec<Node>)>,
    /// The form that each array had before `to_pseudo_2d`, by its name.
    volumes: Vec<(Arc<str>, Form)>,
}

struct Entry {
    form: Form,
    state: State,
    /// Of the named array that it stems from.
    origin: Arc<str>,
    /// The number of its [`Input`] and its read, if it is one of a loader's arrays.
    read: Option<(usize, Read)>,
    /// A summary that has its least and greatest values, if one is known.
    extremes: Option<Node>,
    /// Whether any of its voxels may be missing.
    has_missing: bool,
    /// The same voxels with stand-ins for the missing ones, if that is known.
    stand_in: Option<Node>,
    /// An earlier array that is missing just where this one is.
    holes: Option<Node>,
}

enum State {
    Stored,
    Unread,
    Mapped(Chain),
    Warped(Box<Warp>),
}

#[derive(Clone)]
struct Named {
    name: Arc<str>,
    role: Role,
    node: Node,
    meaning: Meaning,
    precision: Precision,
    /// The number of the latest step that gave it another role.
    converted_by: Option<usize>,
    is_delivered: bool,
}

impl Graph {
    fn add(&mut self, form: Form, state: State, origin: Arc<str>) -> Node {
        let (read, extremes, has_missing, stand_in, holes) = Default::default();
        self.nodes.push(Entry {
            form,
            state,
            origin,
            read,
            extremes,
            has_missing,
            stand_in,
            holes,
        });
        Node(self.nodes.len() - 1)
    }

    /// A node that stems from the same named array as `parent`, and may be missing if that may.
    fn derive(&mut self, parent: Node, form: Form, state: State) -> Node {
        let node = self.add(form, state, self.origin(parent));
        self.nodes[node.0].has_missing = self.has_missing(parent);
        node
    }

    fn form(&self, node: Node) -> Form {
        self.nodes[node.0].form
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
    fn name(&mut self, name: &str, array: Named) {
        match self.named.iter_mut().find(|named| *named.name == *name) {
            Some(named) => {
                *named =
                    Named { name: named.name.clone(), is_delivered: named.is_delivered, ..array }
            }
            None => self.named.push(Named {
                name: name.into(),
                is_delivered: !name.starts_with('_'),
                ..array
            }),
        }
    }

    /// What has been made of `x` by an equal `recipe`, if anything has.
    fn known<R: PartialEq + 'static>(&self, x: Node, recipe: &R) -> Option<&[Node]> {
        let known = self.shared.iter().find(|it| it.0 == x && it.1.downcast_ref() == Some(recipe));
        known.map(|(.., nodes)| &nodes[..])
    }

    /// Keeps the promise that `node` is.
    fn store(&mut self, node: Node) -> Result<()> {
        match mem::replace(&mut self.nodes[node.0].state, State::Stored) {
            State::Stored => {}
            State::Unread => self.read(node, None, [node; 2]),
            State::Mapped(chain) => self.store_chain(chain, node),
            State::Warped(warp) => self.store_warp(*warp, node)?,
        }
        Ok(())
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
    pub fn finish(mut self) -> Result<(Program, Vec<Read>)> {
        self.store_named()?;
        Ok(Program::new(self))
    }
}
