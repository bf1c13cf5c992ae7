//! Running a step on each of its arrays, and naming the results.

use std::mem;

use itertools::Itertools;
use voxfeed_io::DataType;
use voxfeed_kernels::{Rank, warp::Direction};
use xxhash_rust::xxh3::xxh3_64;

use super::{Recorder, Scope};
use crate::{
    Error, Result, Role,
    image::{ImageMetadata, SampleMetadata},
    pipeline::graph::{NamedArray, Node, NodeState, Offset, precision::Precision},
};

impl Recorder<'_> {
    /// Replaces each image, or each array that the user has named, with what `make` returns.
    ///
    /// # Errors
    ///
    /// If there is no such array, one is not `float32`, `into` has another number of names, or
    /// `make` fails.
    pub fn each_image(
        &mut self,
        mut make: impl FnMut(&mut Self, Node) -> Result<Node>,
    ) -> Result<()> {
        self.each(&[Role::Image], |step, x, role| {
            step.graph.expect_floats(x)?;
            Ok((make(step, x)?, role))
        })
    }

    /// Replaces each array that has one of the `roles`, or that the user has named, with what
    /// `make` returns. The result may have any shape and type, and another role.
    ///
    /// # Errors
    ///
    /// If there is no such array, `into` has another number of names, or `make` fails.
    pub fn each(
        &mut self,
        roles: &[Role],
        make: impl FnMut(&mut Self, Node, Role) -> Result<(Node, Role)>,
    ) -> Result<()> {
        self.each_of(roles, false, make)
    }

    /// Implements [`each`](Self::each). A step that `is_analysis` takes arrays of any type.
    pub(super) fn each_of(
        &mut self,
        roles: &[Role],
        is_analysis: bool,
        mut make: impl FnMut(&mut Self, Node, Role) -> Result<(Node, Role)>,
    ) -> Result<()> {
        if self.scope == Scope::Geometry {
            return Ok(());
        }
        self.graph.is_leading = false;
        self.replace(&self.targets(roles, is_analysis)?, |step, named| {
            let (mut array, spec) = (named.clone(), step.spec(named.node));
            step.info.check_rank(spec.rank)?;
            let keeps_detail =
                is_analysis && step.graph.wants_detail && step.info.offset != Offset::Counts;
            if keeps_detail && array.role == Role::Image && spec.data_type.is_wider_than_f32() {
                array.precision = Precision::Wide;
            }
            let array = step.graph.narrowed(array)?;
            let (x, role) = (step.voxels_of(&array)?, array.role);
            (step.salt, step.current) = (Some(xxh3_64(array.name.as_bytes())), Some(array));
            let made = make(step, x, role);
            step.salt = None;
            let (array, (node, new_role)) = (step.current.take().expect("it was just set"), made?);
            let node = if new_role == role { step.unless_idle(x, node) } else { node };
            Ok(NamedArray {
                node,
                role: new_role,
                metadata: step.metadata_after(&array, node, new_role),
                precision: step.precision_after(array.precision, node)?,
                converted_by: if new_role == role { array.converted_by } else { Some(step.number) },
                ..array
            })
        })
    }

    /// `x` in place of what an idle step's launches have `made` of it. Those are then dropped.
    fn unless_idle(&mut self, x: Node, made: Node) -> Node {
        let (before, after) = (&self.graph.nodes[x.0], &self.graph.nodes[made.0]);
        // Later steps must fuse and round as they do in any other batch.
        let is_alike = [before, after].iter().all(|it| matches!(it.state, NodeState::Stored))
            && (before.spec, before.has_missing) == (after.spec, after.has_missing)
            && after.extremes.is_none()
            && self.info.offset != Offset::Cancelled;
        if !(self.is_idle() && is_alike) {
            return made;
        }
        self.graph.nodes[x.0].extremes = None;
        x
    }

    /// The metadata of `made`, which this step has made of `array` and given the `role`.
    pub(super) fn metadata_after(
        &self,
        array: &NamedArray,
        made: Node,
        role: Role,
    ) -> ImageMetadata {
        let (from, to) = (self.spec(array.node), self.spec(made));
        let keeps_ids = role.holds_ids()
            && role == array.role
            && [from.data_type, DataType::I64].contains(&to.data_type);
        let keeps_range = keeps_ids || self.info.offset == Offset::Carried;
        let mut metadata = array.metadata.changed(self.graph.samples, |number, sample| {
            let is_idle = !self.fires[number];
            let voxel = match from.rank == to.rank {
                true => sample.voxel.regridded(from.lengths(), to.lengths()),
                false => sample.voxel,
            };
            let stored = sample.stored.or(Some(from.data_type).filter(|it| !it.is_float()));
            let kept = if keeps_ids { *sample } else { SampleMetadata::UNKNOWN };
            *sample =
                SampleMetadata { voxel, stored: stored.filter(|_| keeps_range || is_idle), ..kept };
        });
        let fits = |it: &Direction| {
            let fits = |rank| to.channels().is_multiple_of(it.components(rank));
            role == Role::ScalarField && Rank::new(to.rank).is_ok_and(fits)
        };
        metadata.direction = metadata.direction.filter(fits);
        metadata
    }

    /// Says that the step keeps its arrays, and calls each result `NAME.suffix` unless `into` names
    /// it. Where a plan transforms a single array, the result still takes that array's place.
    pub(in crate::pipeline) fn name_results(&mut self, suffix: &'static str) {
        self.suffix = Some(suffix);
    }

    pub(super) fn replace(
        &mut self,
        targets: &[NamedArray],
        mut make: impl FnMut(&mut Self, &NamedArray) -> Result<NamedArray>,
    ) -> Result<()> {
        let outputs = if self.scope == Scope::Named { self.info.outputs } else { &[] };
        if !outputs.is_empty() && outputs.len() != targets.len() {
            let names = targets.iter().map(|named| &named.name).collect_vec();
            return Err(Error::Invalid(format!("it acts on {names:?}, but `into` is {outputs:?}")));
        }
        for (number, named) in targets.iter().enumerate() {
            if named.role == Role::List {
                return Err(Error::Invalid(format!("`{}` is a list, not an image", named.name)));
            }
            let made = make(self, named)?;
            let suffix = self.suffix.filter(|_| self.scope == Scope::Named);
            let beside = suffix.map(|suffix| format!("{}.{suffix}", named.name));
            let name = outputs.get(number).or(beside.as_ref()).map_or(&*named.name, String::as_str);
            self.graph.name(name, made.clone());
            for (suffix, role, node) in mem::take(&mut self.companions) {
                let metadata = self.metadata_after(&made, node, role);
                self.graph.name(
                    &format!("{name}.{suffix}"),
                    NamedArray { role, node, metadata, ..made.clone() },
                );
            }
        }
        Ok(())
    }
}
