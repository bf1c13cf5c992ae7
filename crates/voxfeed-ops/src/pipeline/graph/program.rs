use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use cubecl::{future::block_on, prelude::Client};
use itertools::{Itertools, chain};
use voxfeed_kernels::DeviceArray;

use super::{Form, Graph, Named, Node, Read};
use crate::{Arrays, Error, Image, Result};

type Run = dyn Fn(&Client, &[DeviceArray]) -> Result<Vec<DeviceArray>> + Send + Sync;

pub(super) struct Task {
    what: &'static str,
    steps: Vec<&'static str>,
    inputs: Vec<Node>,
    outputs: Vec<Node>,
    /// The inputs that nothing later needs.
    spent: Vec<Node>,
    run: Box<Run>,
}

impl Task {
    pub fn new(
        what: &'static str,
        steps: Vec<&'static str>,
        inputs: Vec<Node>,
        outputs: Vec<Node>,
        run: impl Fn(&Client, &[DeviceArray]) -> Result<Vec<DeviceArray>> + Send + Sync + 'static,
    ) -> Self {
        Self { what, steps, inputs, outputs, spent: Vec::new(), run: Box::new(run) }
    }

    fn blame(&self, error: Error) -> Error {
        Error::Step { step: self.steps[self.steps.len() - 1], reason: error.to_string() }
    }
}

/// One call of a launcher. Most are one kernel; a summary is two, and an elastic field four.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// Its kind, such as `pointwise`, `summary` or `resample`.
    pub what: &'static str,
    /// The steps that share it.
    pub steps: Vec<&'static str>,
    /// The name of the array that it works on. It is empty if it reads none.
    pub array: String,
    /// The sizes of the arrays that it reads and writes, added up.
    pub bytes: usize,
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.what)?;
        if !self.array.is_empty() {
            write!(f, " of `{}`", self.array)?;
        }
        write!(f, ": {}", self.steps.iter().format(" + "))
    }
}

/// A plan's launches, for arrays of known shapes. It can be made on one thread and run on another.
pub struct Program {
    nodes: Vec<(Form, Arc<str>)>,
    inputs: Vec<Node>,
    tasks: Vec<Task>,
    outputs: Vec<Named>,
}

impl Program {
    /// Leaves out the launches and reads that no output needs.
    pub(super) fn new(graph: Graph) -> (Self, Vec<Read>) {
        let Graph { nodes, named: outputs, mut tasks, mut inputs, .. } = graph;
        let mut is_needed = vec![false; nodes.len()];
        outputs.iter().for_each(|output| is_needed[output.node.0] = true);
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
        inputs.retain(|(node, read)| read.is_none() || is_needed[node.0]);

        let (inputs, reads): (_, Vec<_>) = inputs.into_iter().unzip();
        let nodes = nodes.into_iter().map(|entry| (entry.form, entry.origin)).collect();
        (Self { nodes, inputs, tasks, outputs }, reads.into_iter().flatten().collect())
    }

    /// Its launches, in order.
    pub fn launches(&self) -> Vec<Launch> {
        let describe = |task: &Task| Launch {
            what: task.what,
            steps: task.steps.clone(),
            array: self.nodes[task.outputs[0].0].1.to_string(),
            bytes: self.bytes(chain(&task.inputs, &task.outputs).copied()),
        };
        self.tasks.iter().map(describe).collect()
    }

    /// The size of the arrays that it makes.
    #[doc(hidden)]
    pub fn output_bytes(&self) -> usize {
        self.bytes(self.outputs.iter().map(|output| output.node))
    }

    fn bytes(&self, nodes: impl Iterator<Item = Node>) -> usize {
        nodes.map(|node| self.nodes[node.0].0.bytes()).fold(0, usize::saturating_add)
    }

    /// Transforms `inputs`, and waits for the device once, at the end. They are the arrays or the
    /// reads that it was compiled for, in order.
    pub fn run(&self, inputs: impl IntoIterator<Item = Image>) -> Result<Arrays> {
        self.run_with(inputs, true, |task, client, arrays| (task.run)(client, arrays))
    }

    /// The same without the wait, for a loader that waits on another thread.
    #[doc(hidden)]
    pub fn start(&self, inputs: impl IntoIterator<Item = Image>) -> Result<Arrays> {
        self.run_with(inputs, false, |task, client, arrays| (task.run)(client, arrays))
    }

    /// The time that each of [`launches`](Self::launches) takes, as the mean of `repeats` in a row.
    pub fn profile(
        &self,
        inputs: impl IntoIterator<Item = Image>,
        repeats: u32,
    ) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        self.run_with(inputs, true, |task, client, arrays| {
            let outputs = (task.run)(client, arrays)?;
            block_on(client.sync())?;
            let start = Instant::now();
            (0..repeats).try_for_each(|_| (task.run)(client, arrays).map(drop))?;
            block_on(client.sync())?;
            times.push(start.elapsed() / repeats.max(1));
            Ok(outputs)
        })?;
        Ok(times)
    }

    fn run_with(
        &self,
        inputs: impl IntoIterator<Item = Image>,
        waits: bool,
        run: impl FnMut(&Task, &Client, &[DeviceArray]) -> Result<Vec<DeviceArray>> + Send,
    ) -> Result<Arrays> {
        let inputs = inputs.into_iter().collect_vec();
        let forms = self.inputs.iter().map(|input| self.nodes[input.0].0);
        if !inputs.iter().map(Image::form).eq(forms) {
            return Err(Error::Invalid("the program was compiled for other arrays".into()));
        }
        if !inputs.iter().map(|image| image.array.client().service_id()).all_equal() {
            return Err(Error::Invalid("the arrays are on different devices".into()));
        }
        let client = match inputs.first() {
            Some(first) => first.array.client().clone(),
            None if self.outputs.is_empty() => return Ok(Arrays::default()),
            None => return Err(Error::Invalid("the pipeline reads none of its arrays".into())),
        };

        // On CubeCL's own thread a launch starts at once. From any other, it waits for 31 more calls.
        let (outputs, finished) = client.exclusive(|| {
            let outputs = self.launch(&client, inputs, run)?;
            let handles = outputs.iter().map(|(.., image)| image.array.handle());
            let finished = waits.then(|| client.sync_buffers(handles));
            Ok::<_, Error>((outputs, finished))
        })??;
        finished.map_or(Ok(()), block_on)?;
        Ok(outputs)
    }

    fn launch(
        &self,
        client: &Client,
        inputs: Vec<Image>,
        mut run: impl FnMut(&Task, &Client, &[DeviceArray]) -> Result<Vec<DeviceArray>>,
    ) -> Result<Arrays> {
        let mut arrays = vec![None; self.nodes.len()];
        for (node, image) in self.inputs.iter().zip(inputs) {
            arrays[node.0] = Some(image.array);
        }
        let get = |arrays: &[Option<DeviceArray>], node: Node| {
            arrays[node.0].clone().expect("an array is made before it is read")
        };

        for task in &self.tasks {
            let inputs = task.inputs.iter().map(|&input| get(&arrays, input)).collect_vec();
            let outputs = run(task, client, &inputs).map_err(|error| task.blame(error))?;
            task.spent.iter().for_each(|spent| arrays[spent.0] = None);
            for (node, array) in task.outputs.iter().zip(outputs) {
                let image = Image::from_array(array, self.nodes[node.0].0);
                arrays[node.0] = Some(image.map_err(|error| task.blame(error))?.array);
            }
        }

        let mut outputs = Arrays::default();
        for &Named { ref name, role, node, .. } in &self.outputs {
            let image = Image::from_array(get(&arrays, node), self.nodes[node.0].0)?;
            outputs = outputs.with(&**name, role, image);
        }
        Ok(outputs)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.launches()).finish()
    }
}
