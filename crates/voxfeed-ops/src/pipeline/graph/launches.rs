//! The launches that some arrays need, in order.

use std::sync::Arc;

use cubecl::prelude::Client;
use itertools::{Itertools, chain};
use voxfeed_kernels::DeviceArray;

use super::{Extent, Graph, Launch, Node, NodeInfo, NodeState};
use crate::{Error, Image, Result, image::ImageSpec};

type LaunchFn = dyn Fn(&Client, &[DeviceArray]) -> Result<Vec<DeviceArray>> + Send + Sync;

#[derive(Clone)]
pub(super) struct Task {
    pub what: &'static str,
    pub steps: Vec<&'static str>,
    pub inputs: Vec<Node>,
    pub outputs: Vec<Node>,
    /// What the task needs of an array that comes in tiles.
    pub extent: Extent,
    /// The inputs that nothing later needs.
    spent: Vec<Node>,
    pub run: Arc<LaunchFn>,
}

impl Task {
    pub fn new(
        what: &'static str,
        steps: Vec<&'static str>,
        inputs: Vec<Node>,
        outputs: Vec<Node>,
        run: impl Fn(&Client, &[DeviceArray]) -> Result<Vec<DeviceArray>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            what,
            steps,
            inputs,
            outputs,
            extent: Extent::Whole,
            spent: Vec::new(),
            run: Arc::new(run),
        }
    }

    pub fn in_own_step(&self, error: Error) -> Error {
        error.in_step(self.steps.last().unwrap_or(&self.what))
    }
}

impl Graph {
    /// Records a launch that is given the voxels of `inputs` as they are, missing ones included.
    /// The floats that it makes may be missing if any input's may.
    pub(super) fn launch<const OUTPUTS: usize>(
        &mut self,
        [step, what]: [&'static str; 2],
        inputs: &[Node],
        specs: [ImageSpec; OUTPUTS],
        launch: impl Fn(&Client, &[DeviceArray]) -> Result<[DeviceArray; OUTPUTS]>
        + Send
        + Sync
        + 'static,
    ) -> Result<[Node; OUTPUTS]> {
        inputs.iter().try_for_each(|&input| self.store(input))?;
        let origin = inputs.first().map_or_else(|| "".into(), |&input| self.origin(input));
        let has_missing = inputs.iter().any(|&input| self.has_missing(input));
        let outputs = specs.map(|spec| {
            let output = self.add(spec, NodeState::Stored, origin.clone());
            self.nodes[output.0].has_missing = has_missing && spec.data_type.is_float();
            output
        });
        let run =
            move |client: &Client, arrays: &[DeviceArray]| launch(client, arrays).map(Vec::from);
        self.tasks.push(Task::new(what, vec![step], inputs.into(), outputs.into(), run));
        Ok(outputs)
    }

    /// Says what the launch that was recorded last needs of an array that comes in tiles.
    pub(super) fn set_extent(&mut self, extent: Extent) {
        self.tasks.last_mut().expect("a launch was recorded").extent = extent;
    }
}

pub(super) struct Launches {
    /// Each node's spec, and the name of the array that it stems from.
    pub nodes: Vec<(ImageSpec, Arc<str>)>,
    pub tasks: Vec<Task>,
}

impl Launches {
    /// Leaves out the tasks that no output needs. Also says for each node whether it is needed.
    pub fn new(nodes: &[NodeInfo], mut tasks: Vec<Task>, outputs: &[Node]) -> (Self, Vec<bool>) {
        let mut is_needed = vec![false; nodes.len()];
        outputs.iter().for_each(|output| is_needed[output.0] = true);
        tasks.reverse();
        tasks.retain_mut(|task| {
            let is_kept = task.outputs.iter().any(|output| is_needed[output.0]);
            for &input in task.inputs.iter().filter(|_| is_kept) {
                task.spent.extend((!is_needed[input.0]).then_some(input));
                is_needed[input.0] = true;
            }
            is_kept
        });
        tasks.reverse();
        let nodes = nodes.iter().map(|entry| (entry.spec, entry.origin.clone())).collect();
        (Self { nodes, tasks }, is_needed)
    }

    pub fn describe(&self, task: &Task) -> Launch {
        Launch {
            what: task.what,
            steps: task.steps.clone(),
            array: self.nodes[task.outputs[0].0].1.to_string(),
            bytes: self.bytes(chain(&task.inputs, &task.outputs).copied()),
        }
    }

    /// The total size of the arrays of `nodes`.
    pub fn bytes(&self, nodes: impl Iterator<Item = Node>) -> usize {
        nodes.map(|node| self.nodes[node.0].0.bytes()).fold(0, usize::saturating_add)
    }

    /// The `outputs` of launches that need no input.
    pub fn make(&self, client: &Client, outputs: &[Node]) -> Result<Vec<DeviceArray>> {
        self.run(client, Vec::new(), outputs, |task, client, arrays| (task.run)(client, arrays))
    }

    pub fn run(
        &self,
        client: &Client,
        inputs: Vec<(Node, DeviceArray)>,
        outputs: &[Node],
        mut run: impl FnMut(&Task, &Client, &[DeviceArray]) -> Result<Vec<DeviceArray>>,
    ) -> Result<Vec<DeviceArray>> {
        let mut arrays = vec![None; self.nodes.len()];
        inputs.into_iter().for_each(|(node, array)| arrays[node.0] = Some(array));
        let get = |arrays: &[Option<DeviceArray>], node: Node| {
            arrays[node.0].clone().expect("an array is made before it is read")
        };
        for task in &self.tasks {
            let inputs = task.inputs.iter().map(|&input| get(&arrays, input)).collect_vec();
            let outputs = run(task, client, &inputs).map_err(|error| task.in_own_step(error))?;
            task.spent.iter().for_each(|spent| arrays[spent.0] = None);
            for (node, array) in task.outputs.iter().zip(outputs) {
                let checked = Image::check_array(&array, self.nodes[node.0].0);
                checked.map_err(|error| task.in_own_step(error))?;
                arrays[node.0] = Some(array);
            }
        }
        Ok(outputs.iter().map(|&node| get(&arrays, node)).collect())
    }
}
