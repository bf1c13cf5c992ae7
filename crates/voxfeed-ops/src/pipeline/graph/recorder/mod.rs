//! What a step sees of the graph, and the means by which it adds to it.

mod analysis;
mod building_blocks;
mod channels;
mod each;
mod geometry;
mod ids;
mod missing;
mod precision;
mod step_info;
mod targets;

use std::{borrow::Cow, mem};

pub(in crate::pipeline) use analysis::Objects;
pub(in crate::pipeline) use building_blocks::blend_at;
use itertools::Itertools;
pub(in crate::pipeline) use step_info::StepInfo;
pub(in crate::pipeline) use targets::Scope;
use voxfeed_io::DataType;
use voxfeed_kernels::{
    DeviceArray, Table,
    pointwise::{Call, Pointwise, WantedChannels},
    statistics::Summary,
    warp::Direction,
};

use super::{Extent, Graph, Mapping, NamedArray, Node, Reach, Statistic, precision::Precision};
use crate::{Error, Result, Role, SampleRng, Seed, image::ImageSpec};

/// A step's view of the batch. It names arrays, and records the launches that make new ones.
pub struct Recorder<'a> {
    graph: &'a mut Graph,
    info: StepInfo<'a>,
    /// The step's place in the pipeline.
    number: usize,
    seeds: Vec<Seed>,
    /// For each sample, whether the step fires.
    fires: Vec<bool>,
    scope: Scope,
    /// The array that [`each`](Self::each) is at, and its name as a number.
    current: Option<NamedArray>,
    salt: Option<u64>,
    minds_missing: bool,
    /// What the step has said of its next launch.
    extent: Extent,
    /// Further results for the array that is being made. Each is named after it, a dot and a
    /// suffix.
    pub(in crate::pipeline) companions: Vec<(String, Role, Node)>,
    /// If the step adds its results beside their arrays: what their names end in.
    suffix: Option<&'static str>,
}

impl<'a> Recorder<'a> {
    /// Starts to record a step. `samples` has each one's seed, and whether the step fires for it.
    pub(in crate::pipeline) fn new(
        graph: &'a mut Graph,
        number: usize,
        info: StepInfo<'a>,
        samples: impl Iterator<Item = (Seed, bool)>,
        scope: Scope,
    ) -> Self {
        let (seeds, fires) = samples.unzip();
        Self {
            graph,
            info,
            number,
            seeds,
            fires,
            scope,
            current: None,
            salt: None,
            minds_missing: false,
            extent: Extent::Whole,
            companions: Vec::new(),
            suffix: None,
        }
    }

    fn name(&self) -> &'static str {
        self.info.name
    }

    /// The table to which launchers write their parameters. It is uploaded once for the whole
    /// pipeline.
    pub fn table(&self) -> &Table {
        &self.graph.table
    }

    /// A random key for each sample. Within [`each`](Self::each), each array has its own.
    pub fn keys(&self) -> Vec<u64> {
        let key = |seed: &Seed| self.salt.map_or(*seed, |salt| seed.child(salt)).bits();
        self.seeds.iter().map(key).collect()
    }

    /// From now on, the array that [`each`](Self::each) is at has other keys.
    pub(in crate::pipeline) fn renew_keys(&mut self) {
        self.salt = self.salt.map(|salt| salt.wrapping_add(1));
    }

    /// Calls `make` with a generator for each sample that fires, where a step needs more random
    /// numbers than its settings have. All arrays share the result, and a plan's seeds fix it.
    pub fn draw_more<D, T>(
        &self,
        draws: &[Option<D>],
        make: impl Fn(&D, &mut SampleRng) -> T,
    ) -> Vec<Option<T>> {
        let seeds = draws.iter().zip(&self.seeds);
        seeds.map(|(draw, seed)| draw.as_ref().map(|draw| make(draw, &mut seed.rng()))).collect()
    }

    /// The shape and type of `x`.
    pub fn spec(&self, x: Node) -> ImageSpec {
        self.graph.spec(x)
    }

    /// The array called `name`, such as a reference image.
    ///
    /// # Errors
    ///
    /// If there is no such array, or the plan is being inverted.
    pub fn get(&mut self, name: &str) -> Result<Node> {
        let array = self.look_at(name)?;
        Ok(self.graph.with_true_values(array)?.node)
    }

    fn look_at(&mut self, name: &str) -> Result<NamedArray> {
        let reason = format!("it depends on `{name}`");
        self.forbid_undoing(&reason).and_then(|()| self.forbid_splitting(&reason))?;
        self.graph.is_leading = false;
        self.graph.narrowed(self.find(name)?)
    }

    /// The array called `name`, or if that is empty the first that has one of the `roles`.
    pub(in crate::pipeline) fn guide(&mut self, name: &str, roles: &[Role]) -> Result<Node> {
        let name = match name {
            "" => {
                self.forbid_undoing("it depends on the voxels")?;
                self.forbid_splitting("it follows a guide")?;
                let suits = |it: &&NamedArray| self.takes_everything() || roles.contains(&it.role);
                let first = self.graph.named.iter().find(suits).map(|named| named.name.clone());
                let roles = roles.iter().map(|role| format!("{role:?}")).join(" or ");
                first.ok_or_else(|| Error::Invalid(format!("no array is a {roles}")))?
            }
            name => name.into(),
        };
        let array = self.look_at(&name)?;
        self.voxels_of(&array)
    }

    pub(in crate::pipeline) fn forbid_undoing(&self, reason: &str) -> Result<()> {
        if self.scope == Scope::Geometry {
            return Err(Error::Invalid(format!("{reason}, so it cannot be undone")));
        }
        Ok(())
    }

    /// Refuses a step that may leave out a sample, though it `does` something that all must share.
    pub(in crate::pipeline) fn expect_always(&self, does: &str) -> Result<()> {
        if !self.info.always_fires {
            let reason = format!("it {does}, so it must fire for every sample of a batch");
            return Err(Error::Invalid(reason));
        }
        Ok(())
    }

    /// Notes the spec of `x`, for the arrays that will stem from it.
    pub(in crate::pipeline) fn remember_spec(&mut self, x: Node) {
        self.graph.volumes.push((self.graph.current_name(x), self.spec(x)));
    }

    /// The spec that was last remembered for `x`, or else for the array that it stems from.
    pub(in crate::pipeline) fn remembered_spec(&self, x: Node) -> Option<ImageSpec> {
        let note = |name| self.graph.volumes.iter().rfind(|(other, _)| *other == name);
        note(self.graph.current_name(x)).or(note(self.graph.origin(x))).map(|&(_, spec)| spec)
    }

    /// Gives `x` a name and a role, in place of any array that has that name.
    pub fn set(&mut self, name: &str, role: Role, x: Node) {
        let metadata = self
            .current
            .as_ref()
            .map(|array| self.metadata_after(array, x, role))
            .unwrap_or_default();
        let (precision, converted_by) = (Precision::Plain, Some(self.number));
        self.graph.name(
            name,
            NamedArray {
                name: name.into(),
                role,
                node: x,
                metadata,
                precision,
                converted_by,
                is_delivered: true,
            },
        );
    }

    /// Says how geometry must turn the result's channels, where it is a field of tensors or of
    /// their axes.
    pub(in crate::pipeline) fn set_direction(&mut self, direction: Option<Direction>) {
        self.current.iter_mut().for_each(|array| array.metadata.direction = direction);
    }

    /// For each sample, the type that the values of the array that [`each`](Self::each) is at were
    /// stored in, if they still have its range.
    pub(in crate::pipeline) fn stored_types(&self) -> Vec<Option<DataType>> {
        let each = |array: &NamedArray| {
            let own = Some(self.spec(array.node).data_type).filter(|it| !it.is_float());
            array.metadata.each(self.graph.samples, |sample| sample.stored.or(own))
        };
        self.current.as_ref().map(each).unwrap_or_default()
    }

    /// Starts a call of `function`, whose site has the `numbers` of each sample that has a draw.
    pub fn pointwise<F: Pointwise, D: PartialEq, const COUNT: usize>(
        &mut self,
        _function: &F,
        draws: &[Option<D>],
        numbers: impl Fn(&D) -> [f64; COUNT],
    ) -> Mapping<'_> {
        let call = Call::new::<F, D, COUNT>(self.table(), &self.keys(), draws, numbers);
        let is_idle = self.is_idle() && draws.iter().all(Option::is_none);
        Mapping::new(self.graph, self.info.name, call, is_idle)
    }

    /// Whether the step fires for no sample, and so may leave its arrays as they are.
    fn is_idle(&self) -> bool {
        self.graph.may_idle && self.suffix.is_none() && !self.fires.contains(&true)
    }

    /// Records the mean and extremes of each channel of `x`, as statistics for a pointwise call.
    ///
    /// # Errors
    ///
    /// If `x` is not `float32`.
    pub fn summary(&mut self, x: Node, options: Summary) -> Result<Node> {
        self.graph.summary(self.info.name, x, options, None)
    }

    /// Records a summary of `x` with its deviations, which reads only the samples that the step
    /// fires for. The others get zeros.
    pub(in crate::pipeline) fn moments_if_fired(&mut self, x: Node) -> Result<Node> {
        let channels = self.spec(x).channels();
        let wanted = self.fires.iter().flat_map(|&fires| std::iter::repeat_n(fires, channels));
        let wanted = (!self.info.always_fires).then(|| WantedChannels::new(self.table(), wanted));
        self.graph.summary(self.info.name, x, Summary::default().with_std(), wanted)
    }

    /// Records a summary of `x` of which only the extremes count. It may need no pass over the
    /// voxels.
    ///
    /// # Errors
    ///
    /// If `x` is not `float32`.
    pub fn extremes(&mut self, x: Node) -> Result<Node> {
        self.graph.nodes[x.0].extremes.map_or_else(|| self.summary(x, Summary::default()), Ok)
    }

    /// Says how far the next [`filter`](Self::filter) or [`launch`](Self::launch) reads around each
    /// voxel, so that the step can run by tiles. A step with a launch that says nothing cannot.
    ///
    /// The launch is then given a tile with its halo, and must take its lengths from those arrays.
    /// Pointwise calls and summaries need no reach.
    pub fn reaching(&mut self, reach: Reach) -> &mut Self {
        self.extent = Extent::Local(reach);
        self
    }

    /// Says that the next launch finds a `statistic` of the whole array.
    pub(in crate::pipeline) fn measuring(&mut self, statistic: Statistic) -> &mut Self {
        self.extent = Extent::Statistic(statistic);
        self
    }

    /// Records a launch that makes an array of the shape and type of `x` out of it. `what` names
    /// the launch in `explain`.
    ///
    /// # Errors
    ///
    /// If the geometry that `x` has yet to go through is refused. An error of `launch` comes when
    /// the plan runs.
    pub fn filter(
        &mut self,
        what: &'static str,
        x: Node,
        launch: impl Fn(&DeviceArray) -> voxfeed_kernels::Result<DeviceArray> + Send + Sync + 'static,
    ) -> Result<Node> {
        let [output] = self.launch(what, &[x], [self.spec(x)], move |_, x| Ok([launch(&x[0])?]))?;
        Ok(output)
    }

    /// Records any launch. The closure is given the voxels of `inputs`, which it must not change,
    /// and returns new arrays of the `specs`. It must not wait for the device.
    ///
    /// In place of a missing voxel it sees the nearest that is present, and its results of the same
    /// lengths are made missing there. [`minding_missing`](Self::minding_missing) turns that off.
    ///
    /// # Errors
    ///
    /// If the geometry that an input has yet to go through is refused. An error of the closure
    /// comes when the plan runs.
    pub fn launch<const OUTPUTS: usize>(
        &mut self,
        what: &'static str,
        inputs: &[Node],
        specs: [ImageSpec; OUTPUTS],
        launch: impl Fn(&cubecl::prelude::Client, &[DeviceArray]) -> Result<[DeviceArray; OUTPUTS]>
        + Send
        + Sync
        + 'static,
    ) -> Result<[Node; OUTPUTS]> {
        let (names, extent) = ([self.name(), what], mem::replace(&mut self.extent, Extent::Whole));
        let source = inputs.iter().copied().find(|&it| self.has_missing(it) && !self.minds_missing);
        let mut inputs = Cow::Borrowed(inputs);
        if source.is_some() {
            inputs = inputs.iter().map(|&input| self.stand_in(input)).try_collect()?;
        }
        let mut outputs = self.graph.launch(names, &inputs, specs, launch)?;
        self.graph.set_extent(extent);
        if let Some(source) = source {
            for output in &mut outputs {
                *output = self.restore_missing(*output, source)?;
            }
        }
        Ok(outputs)
    }
}
