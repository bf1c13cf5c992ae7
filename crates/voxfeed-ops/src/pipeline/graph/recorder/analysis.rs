//! What the steps of image analysis share: inputs of any type, and intermediates that are made
//! once.

use voxfeed_io::DataType;
use voxfeed_kernels::{DeviceArray, combine::Formula, features::Paths, labels::ExactOp};

use super::Recorder;
use crate::{Error, Result, Role, image::ImageSpec, pipeline::graph::Node};

/// How a step on masks treats the ids of a label.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::pipeline) enum Objects {
    /// The step takes the ids as they come: it tells them apart itself, or was asked to merge them.
    AsGiven,
    /// The step cannot tell ids apart, so it refuses those that touch.
    MustLieApart,
    /// The step measures distances to the ids' faces, so ids must go on into missing and ignored
    /// voxels.
    Continued,
}

impl Recorder<'_> {
    /// Replaces each array whose role the step `takes` with what `make` returns, in the role that
    /// it `gives`. `make` may return anything for a sample without a draw.
    pub(in crate::pipeline) fn analyse<D>(
        &mut self,
        draws: &[Option<D>],
        takes: &[Role],
        gives: impl Into<Option<Role>>,
        mut make: impl FnMut(&mut Self, Node) -> Result<Node>,
    ) -> Result<()> {
        let gives = gives.into();
        self.each_of(takes, true, |step, x, role| {
            let (made, spec) = (make(step, x)?, step.spec(x));
            let is_blended = role.holds_ids() && step.spec(made).data_type.is_float();
            let new_role = gives.unwrap_or(if is_blended { Role::ScalarField } else { role });
            if step.info.always_fires {
                return Ok((made, new_role));
            }
            if (step.spec(made), new_role) != (spec, role) {
                let reason =
                    "it changes an array's shape, type or role, so it must fire for every sample";
                return Err(Error::Invalid(reason.into()));
            }
            let firing = Vec::from_iter(draws.iter().map(|draw| draw.as_ref().map(|_| [0; 2])));
            Ok((step.exact(ExactOp::Second, [x, made], &firing)?, role))
        })
    }

    /// Runs [`analyse`](Self::analyse) for a step on masks. Missing voxels and a label's ignored id
    /// are no objects.
    pub(in crate::pipeline) fn analyse_masks<D>(
        &mut self,
        draws: &[Option<D>],
        objects: Objects,
        gives: Role,
        mut make: impl FnMut(&mut Self, Node) -> Result<Node>,
    ) -> Result<()> {
        self.analyse(draws, &[Role::Mask], gives, |step, x| {
            let missing_from = step.missing_or_ignored(x)?;
            let mut mask = match missing_from.filter(|_| objects == Objects::Continued) {
                Some(missing_from) => step.stand_in_at(x, missing_from)?,
                None => step.objects(x)?,
            };
            if objects == Objects::MustLieApart && step.is_at_label() {
                mask = step.unless_touching(mask)?;
            }
            let made = make(step, mask)?;
            let made = missing_from
                .map_or(Ok(made), |missing_from| step.restore_missing(made, missing_from))?;
            if gives == Role::Label && step.is_at_label() {
                step.keeping_ignored(made, x)
            } else {
                Ok(made)
            }
        })
    }

    /// What `make` returns, unless a step has made it of `x` by an equal `recipe`.
    pub(in crate::pipeline) fn shared<R: PartialEq + Send + Sync + 'static, const COUNT: usize>(
        &mut self,
        x: Node,
        recipe: R,
        make: impl FnOnce(&mut Self, &R) -> Result<[Node; COUNT]>,
    ) -> Result<[Node; COUNT]> {
        if let Some(nodes) = self.graph.known(x, &recipe) {
            return Ok(std::array::from_fn(|number| nodes[number]));
        }
        let nodes = make(self, &recipe)?;
        self.graph.shared.push((x, Box::new(recipe), nodes.into()));
        Ok(nodes)
    }

    /// `x` as `f32`. Ids that this would round are refused, and an ignored id becomes missing.
    pub(in crate::pipeline) fn floats(&mut self, x: Node) -> Result<Node> {
        if self.spec(x).data_type == DataType::F32 {
            return Ok(x);
        }
        let convert = |step: &mut Self, _: &_| {
            let exact = step.unless_rounded(x)?;
            let floats = step.with_ignored_missing(x, exact)?;
            Ok([floats.map_or_else(|| step.combine(Formula::Stack, &[exact]).floats(), Ok)?])
        };
        Ok(self.shared(x, DataType::F32, convert)?[0])
    }

    /// Records a launch that makes one array.
    pub(in crate::pipeline) fn kernel(
        &mut self,
        what: &'static str,
        inputs: &[Node],
        spec: ImageSpec,
        launch: impl Fn(&[DeviceArray]) -> voxfeed_kernels::Result<DeviceArray> + Send + Sync + 'static,
    ) -> Result<Node> {
        Ok(self.launch(what, inputs, [spec], move |_, arrays| Ok([launch(arrays)?]))?[0])
    }

    /// Records a launch that makes a mask of the shape of its first input.
    pub(in crate::pipeline) fn mask(
        &mut self,
        what: &'static str,
        inputs: &[Node],
        launch: impl Fn(&[DeviceArray]) -> voxfeed_kernels::Result<DeviceArray> + Send + Sync + 'static,
    ) -> Result<Node> {
        self.kernel(what, inputs, self.spec(inputs[0]).with_data_type(DataType::U8), launch)
    }

    /// Records a launch that finds paths in `x`. It gives their rows and their points.
    pub(in crate::pipeline) fn paths(
        &mut self,
        what: &'static str,
        x: Node,
        launch: impl Fn(&DeviceArray) -> voxfeed_kernels::Result<Paths> + Send + Sync + 'static,
    ) -> Result<[Node; 2]> {
        self.launch(what, &[x], [ImageSpec::LIST; 2], move |_, x| {
            let paths = launch(&x[0])?;
            Ok([paths.rows, paths.points])
        })
    }

    /// Returns the rows as a step's result, and adds the points as the array `NAME.points`.
    pub(in crate::pipeline) fn with_points(&mut self, [rows, points]: [Node; 2]) -> Node {
        self.companions.push(("points".into(), Role::List, points));
        rows
    }
}
