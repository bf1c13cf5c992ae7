//! What a plan's steps have recorded.
//!
//! An array that steps have made is at first only a promise: some pointwise calls on another
//! array, or some geometry. A further step of the same kind extends the promise. Anything else
//! stores it, in one launch. That is all there is to fusion.

mod analysis;
mod chain;
mod fold;
mod mixing;
mod motion;
mod program;
mod recorder;
mod sources;
mod warp;

use std::{any::Any, mem, sync::Arc};

pub use chain::Mapping;
pub use motion::{Labels, Motion};
pub use program::{Launch, Program};
pub use recorder::Recorder;
pub(super) use recorder::Scope;
pub(super) use sources::blend_at;
use voxfeed_kernels::Table;

use self::{chain::Chain, program::Task, warp::Warp};
use crate::{
    Crop, DataType, Error, Image, Result, Role,
    form::Form,
    sampler::{Failure, Values, describe_output},
};

/// The most steps in one launch. More would outgrow a kernel's arguments.
const MAX_FUSED_STEPS: usize = 16;

/// An array that a step can read. Its voxels exist only when the plan runs, and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(usize);

type Read = (Vec<Crop>, Values);

#[derive(Default)]
pub(super) struct Graph {
    pub table: Table,
    samples: usize,
    nodes: Vec<Entry>,
    named: Vec<Named>,
    tasks: Vec<Task>,
    /// The arrays that the program is given, and for a loader how each is read.
    inputs: Vec<(Node, Option<Read>)>,
    /// Whether geometry can still become part of the reads: no step has looked at a voxel yet.
    is_leading: bool,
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
    /// Where it is read from, if it is one of a loader's arrays.
    read: Option<Read>,
    /// A summary that has its least and greatest values, if one is known.
    extremes: Option<Node>,
}

enum State {
    Stored,
    Unread,
    Mapped(Chain),
    Warped(Warp),
}

#[derive(Clone)]
struct Named {
    name: Arc<str>,
    role: Role,
    node: Node,
    is_delivered: bool,
}

impl Graph {
    pub fn of_images<'a>(
        arrays: impl IntoIterator<Item = (&'a str, Role, &'a Image)>,
        samples: usize,
    ) -> Result<Self> {
        let mut graph = Self { samples, ..Self::default() };
        graph.add_images(arrays)?;
        Ok(graph)
    }

    pub fn of_crops<'a>(
        arrays: impl IntoIterator<Item = (&'a str, Role, Vec<Crop>)>,
        samples: usize,
        may_fold: bool,
    ) -> Result<Self, Failure> {
        let mut graph = Self { samples, is_leading: may_fold, ..Self::default() };
        for (name, role, crops) in arrays {
            let values = if role.holds_ids() { Values::Label } else { Values::Float };
            let form = Failure::blaming(&crops, |crops| describe_output(crops, values))?;
            // All arrays fold or none, or they would disagree beyond their crops.
            graph.is_leading &= crops.iter().all(Crop::is_affine);
            let node = graph.add_named(name, role, form, State::Unread)?;
            graph.nodes[node.0].read = Some((crops, values));
        }
        Ok(graph)
    }

    /// With one image that stands for the spatial `shape`, and is never stored.
    pub fn of_grid(shape: &[usize], samples: usize) -> Result<Self> {
        let mut graph = Self { samples, ..Self::default() };
        let form = Form::new(&[&[samples, 1], shape].concat(), DataType::F32)?;
        graph.add_named("image", Role::Image, form, State::Stored)?;
        Ok(graph)
    }

    fn add_images<'a>(
        &mut self,
        arrays: impl IntoIterator<Item = (&'a str, Role, &'a Image)>,
    ) -> Result<()> {
        for (name, role, image) in arrays {
            let node = self.add_named(name, role, image.form(), State::Stored)?;
            self.inputs.push((node, None));
        }
        Ok(())
    }

    fn add_named(&mut self, name: &str, role: Role, form: Form, state: State) -> Result<Node> {
        if form.samples() != self.samples {
            let (shape, seeds) = (form.shape(), self.samples);
            return Err(Error::Invalid(format!(
                "`{name}` is {shape:?}, but there are {seeds} seeds"
            )));
        }
        let node = self.add(form, state, name.into());
        self.named.push(Named { name: name.into(), role, node, is_delivered: true });
        Ok(node)
    }

    fn add(&mut self, form: Form, state: State, origin: Arc<str>) -> Node {
        self.nodes.push(Entry { form, state, origin, read: None, extremes: None });
        Node(self.nodes.len() - 1)
    }

    /// A node that stems from the same named array as `parent`.
    fn derive(&mut self, parent: Node, form: Form, state: State) -> Node {
        self.add(form, state, self.origin(parent))
    }

    fn form(&self, node: Node) -> Form {
        self.nodes[node.0].form
    }

    fn origin(&self, node: Node) -> Arc<str> {
        Arc::clone(&self.nodes[node.0].origin)
    }

    fn current_name(&self, node: Node) -> Arc<str> {
        let named = self.named.iter().find(|named| named.node == node);
        named.map_or_else(|| self.origin(node), |named| Arc::clone(&named.name))
    }

    fn name(&mut self, name: &str, role: Role, node: Node) {
        match self.named.iter_mut().find(|named| *named.name == *name) {
            Some(named) => (named.role, named.node) = (role, node),
            None => {
                let is_delivered = !name.starts_with('_');
                self.named.push(Named { name: name.into(), role, node, is_delivered });
            }
        }
    }

    /// Keeps the promise that `node` is.
    fn store(&mut self, node: Node) -> Result<()> {
        match mem::replace(&mut self.nodes[node.0].state, State::Stored) {
            State::Stored => {}
            State::Unread => self.inputs.push((node, self.nodes[node.0].read.clone())),
            State::Mapped(chain) => self.store_chain(chain, node),
            State::Warped(warp) => self.store_warp(warp, node)?,
        }
        Ok(())
    }

    pub fn store_named(&mut self) -> Result<()> {
        self.named.clone().iter().try_for_each(|named| self.store(named.node))
    }

    /// The program, and the reads that give it its inputs if they are crops.
    pub fn finish(mut self) -> Result<(Program, Vec<Read>)> {
        self.named.retain(|named| named.is_delivered);
        self.store_named()?;
        Ok(Program::new(self))
    }
}
