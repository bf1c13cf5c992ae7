//! Pointwise calls that are still to be made.

use std::sync::Arc;

use itertools::{Itertools, chain};
use voxfeed_io::DataType;
use voxfeed_kernels::{
    DeviceArray,
    pointwise::{Call, Expression, Pointwise, WantedChannels},
    statistics::{SUMMARY_LEN, Summary, summarise},
    tiles::Part,
};

use super::{
    Extent, Graph, MAX_FUSED_STEPS, Node, NodeState, Statistic,
    launches::Task,
    split::{groups_of, regrouped},
};
use crate::{Error, Image, Result, image::ImageSpec};

#[derive(Clone)]
pub(in crate::pipeline) struct CallChain {
    input: Node,
    /// The samples and channels that the calls see the input in. Either end of the chain may be split.
    groups: [usize; 2],
    links: Vec<Link>,
}

#[derive(Clone)]
struct Link {
    step: &'static str,
    call: Call,
    statistics: Vec<Node>,
    fields: Vec<Node>,
    /// Whether the call has a draw for no sample. It stays in its chain, which so keeps its kernel.
    is_idle: bool,
}

impl CallChain {
    fn inputs(&self) -> Vec<Node> {
        let others = self.links.iter().flat_map(|link| chain(&link.statistics, &link.fields));
        chain([&self.input], others).copied().collect()
    }

    fn steps(&self) -> Vec<&'static str> {
        self.links.iter().map(|link| link.step).collect()
    }

    /// What `launch` makes of the calls, in the samples and channels of `output`. `arrays` hold the
    /// voxels of [`inputs`](Self::inputs), or a `part` of those.
    pub(super) fn run(
        &self,
        arrays: &[DeviceArray],
        part: Option<&Part>,
        output: ImageSpec,
        launch: impl FnOnce(Expression) -> voxfeed_kernels::Result<DeviceArray>,
    ) -> Result<Vec<DeviceArray>> {
        let (input, mut others) = (regrouped(arrays[0].clone(), self.groups)?, &arrays[1..]);
        let mut take = |count| others.split_off(..count).expect("each input has its array");
        let expression =
            self.links.iter().fold(Expression::of(&input).within(part), |expression, link| {
                expression.then(&link.call, take(link.statistics.len()), take(link.fields.len()))
            });
        Ok(vec![regrouped(launch(expression)?, groups_of(output))?])
    }
}

/// A call of a pointwise function, which [`on`](Self::on) applies to an array.
#[must_use]
pub struct Mapping<'a> {
    graph: &'a mut Graph,
    link: Link,
    keeps_order: bool,
    fills_missing: bool,
}

impl<'a> Mapping<'a> {
    pub(super) fn new(graph: &'a mut Graph, step: &'static str, call: Call, is_idle: bool) -> Self {
        let link = Link { step, call, statistics: Vec::new(), fields: Vec::new(), is_idle };
        Self { graph, link, keeps_order: false, fills_missing: false }
    }

    /// Gives the function more [statistics](voxfeed_kernels::pointwise::Site::statistic), from an
    /// array such as a summary.
    pub fn statistics(mut self, statistics: Node) -> Self {
        self.link.statistics.push(statistics);
        self
    }

    /// Gives the function a further array to read at each voxel. It has the input's shape, but may
    /// have a single channel.
    pub fn field(mut self, field: Node) -> Self {
        self.link.fields.push(field);
        self
    }

    /// Gives the function a profile along each axis of the ZYX `lengths`:
    /// `value(draw, axis, index)`.
    pub fn profiles<D: PartialEq>(
        mut self,
        lengths: [usize; 3],
        draws: &[Option<D>],
        value: impl Fn(&D, usize, usize) -> f64,
    ) -> Self {
        self.link.call = self.link.call.profiles(lengths, draws, value);
        self
    }

    /// Says that within a channel the function depends on the value alone, and never falls as that
    /// rises. The extremes of its result are then the function of its input's.
    pub fn keeps_order(self) -> Self {
        Self { keeps_order: true, ..self }
    }

    /// Says that the function is given missing voxels too, and makes a number of each.
    pub fn fills_missing(self) -> Self {
        Self { fills_missing: true, ..self }
    }

    /// Records the function of each voxel of `x`. Missing voxels stay missing, unless it
    /// [fills](Self::fills_missing) them.
    ///
    /// # Errors
    ///
    /// If `x` is not `float32`, or the geometry that `x` has yet to go through is refused.
    pub fn on(self, x: Node) -> Result<Node> {
        let Self { graph, mut link, keeps_order, fills_missing } = self;
        let keeps_missing = graph.has_missing(x) && !fills_missing;
        let gains_missing = link.fields.iter().any(|&field| graph.has_missing(field));
        link.call = link.call.keep_missing(keeps_missing);
        chain(&link.statistics, &link.fields).try_for_each(|&node| graph.store(node))?;
        if link.is_idle {
            // The call reads nothing, so the launches that would make its arrays can be dropped.
            chain(&mut link.statistics, &mut link.fields).for_each(|it| *it = graph.unwritten(*it));
        }
        let extremes = graph.nodes[x.0].extremes.filter(|_| keeps_order);
        let extremes = extremes.map(|summary| graph.map(summary, link.clone())).transpose()?;
        let mapped = graph.map(x, link)?;
        graph.nodes[mapped.0].extremes = extremes;
        graph.nodes[mapped.0].has_missing = keeps_missing || gains_missing;
        Ok(mapped)
    }
}

impl Graph {
    /// Starts a call of `F` that no step has asked for, with the `numbers` of each sample that has
    /// any.
    pub(super) fn pointwise<F: Pointwise>(
        &mut self,
        what: &'static str,
        numbers: &[Option<f64>],
    ) -> Mapping<'_> {
        let call = Call::new::<F, _, 1>(&self.table, &vec![0; self.samples], numbers, |&it| [it]);
        Mapping::new(self, what, call, false)
    }

    /// An array like `node` that is allocated, and never written.
    fn unwritten(&mut self, node: Node) -> Node {
        let spec = self.spec(node);
        let output = self.add(spec, NodeState::Stored, self.origin(node));
        self.tasks.push(Task::new(
            "nothing",
            Vec::new(),
            Vec::new(),
            vec![output],
            move |client, _| Ok(vec![Image::allocate(client, spec)?.into_array()]),
        ));
        output
    }

    fn map(&mut self, x: Node, link: Link) -> Result<Node> {
        let mut chain = self.chain(x)?;
        let call = link.call.per_channel(self.unsplit_groups(x).is_some());
        chain.links.push(Link { call, ..link });
        Ok(self.derive(x, self.spec(x), NodeState::Mapped(chain)))
    }

    /// `node` as a chain that has room for another link.
    fn chain(&mut self, node: Node) -> Result<CallChain> {
        self.expect_floats(node)?;
        match &self.nodes[node.0].state {
            NodeState::Mapped(chain) if chain.links.len() < MAX_FUSED_STEPS => Ok(chain.clone()),
            _ => {
                let groups = self.unsplit_groups(node).unwrap_or(groups_of(self.spec(node)));
                self.store(node).map(|()| CallChain { input: node, groups, links: Vec::new() })
            }
        }
    }

    pub(super) fn expect_floats(&self, node: Node) -> Result<()> {
        match self.spec(node).data_type {
            DataType::F32 => Ok(()),
            other => Err(Error::Invalid(format!(
                "`{}` holds {other}, not float32; `to_float` converts it",
                self.origin(node)
            ))),
        }
    }

    pub(super) fn store_chain(&mut self, chain: CallChain, output: Node) {
        let (steps, inputs, spec) = (chain.steps(), chain.inputs(), self.spec(output));
        if chain.links.iter().all(|link| link.is_idle) {
            let (input, output) = (vec![chain.input], vec![output]);
            return self.tasks.push(Task::new(
                "nothing",
                steps,
                input,
                output,
                move |_, arrays| Ok(vec![regrouped(arrays[0].clone(), groups_of(spec))?]),
            ));
        }
        let chain = Arc::new(chain);
        let extent = Extent::Calls(Arc::clone(&chain));
        self.tasks.push(Task::new("pointwise", steps, inputs, vec![output], move |_, arrays| {
            chain.run(arrays, None, spec, |expression| expression.store())
        }));
        self.set_extent(extent);
    }

    /// Records a summary of `x`. Pending calls are made on the way, and their result is not stored.
    /// Channels that are not `wanted` get zeros.
    pub(super) fn summary(
        &mut self,
        step: &'static str,
        x: Node,
        options: Summary,
        wanted: Option<WantedChannels>,
    ) -> Result<Node> {
        let (chain, spec) = (Arc::new(self.chain(x)?), self.spec(x).statistics(SUMMARY_LEN));
        let output = self.add(spec, NodeState::Stored, self.origin(x));
        let is_plain = options == Summary::default() && wanted.is_none();
        let options = options.skip_missing(self.has_missing(x));
        let steps = chain.steps().into_iter().chain([step]).dedup().collect();
        let (calls, skips_zeros) = (Arc::clone(&chain), options.skips_zeros());
        self.tasks.push(Task::new(
            "summary",
            steps,
            chain.inputs(),
            vec![output],
            move |_, arrays| {
                chain.run(arrays, None, spec, |it| summarise(&it.only(wanted.as_ref()), options))
            },
        ));
        self.set_extent(Extent::Statistic(Statistic::Summary { calls, skips_zeros }));
        if is_plain {
            self.nodes[x.0].extremes = Some(output);
        }
        Ok(output)
    }
}
