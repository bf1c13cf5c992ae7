use std::{
    fmt,
    time::{Duration, Instant},
};

use cubecl::{future::block_on, prelude::Client};
use itertools::Itertools;
use voxfeed_kernels::DeviceArray;

use super::{
    CropRead, Graph, NamedArray, Node,
    launches::{Launches, Task},
};
use crate::{Arrays, Error, Image, Result, Role};

type Recompile = dyn Fn(&[usize]) -> Result<Program> + Send + Sync;

/// One call of a launcher. Most are one kernel; a summary is two, and an elastic field four.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The kind of launch, such as `pointwise`, `summary` or `resample`.
    pub what: &'static str,
    /// The steps that share the launch.
    pub steps: Vec<&'static str>,
    /// The name of the array that the launch works on. It is empty if the launch reads none.
    pub array: String,
    /// The total size of the arrays that the launch reads and writes.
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
    launches: Launches,
    inputs: Vec<Port>,
    /// The arrays that the program makes, each with whether it may have missing voxels.
    outputs: Vec<(NamedArray, bool)>,
    /// Compiles the program again for missing voxels in these of the plan's inputs. Whether floats
    /// have any is known only once they are read, and arrays without any must not pay for them.
    recompile: Option<Box<Recompile>>,
}

struct Port {
    node: Node,
    /// Which of the plan's inputs the node stems from.
    input: usize,
    takes_missing: bool,
}

impl Program {
    /// Leaves out the launches and reads that no output needs.
    pub(super) fn new(graph: Graph) -> (Self, Vec<CropRead>) {
        let Graph { nodes, named, tasks, mut given, .. } = graph;
        let (launches, is_needed) =
            Launches::new(&nodes, tasks, &named.iter().map(|it| it.node).collect_vec());
        given.retain(|given| given.read.is_none() || is_needed[given.node.0]);
        given.sort_by_key(|given| given.lazy.0);

        let has_missing = |node: Node| nodes[node.0].has_missing;
        let inputs = given.iter().map(|it| Port {
            node: it.node,
            input: it.input,
            takes_missing: has_missing(it.node),
        });
        let outputs = named.iter().map(|named| (named.clone(), has_missing(named.node))).collect();
        let program = Self { launches, inputs: inputs.collect(), outputs, recompile: None };
        (program, given.into_iter().filter_map(|given| given.read).collect())
    }

    pub(in crate::pipeline) fn or_recompiled(
        self,
        recompile: impl Fn(&[usize]) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        Self { recompile: Some(Box::new(recompile)), ..self }
    }

    /// The program for inputs of which those that are flagged have missing voxels, unless this one
    /// serves.
    pub(in crate::pipeline) fn for_missing(
        &self,
        flags: impl Iterator<Item = bool>,
    ) -> Result<Option<Self>> {
        let surprises =
            self.inputs.iter().zip(flags).filter(|(port, flag)| *flag && !port.takes_missing);
        let inputs = surprises.map(|(port, _)| port.input).collect_vec();
        self.recompile
            .as_ref()
            .filter(|_| !inputs.is_empty())
            .map(|recompile| recompile(&inputs))
            .transpose()
    }

    /// The launches, the node of the only input, and the role and the node of the output called `name`.
    pub(super) fn into_parts(self, name: &str) -> Result<(Launches, Node, Role, Node)> {
        let outputs = || self.outputs.iter().map(|(named, _)| named);
        let Some(&NamedArray { role, node, .. }) = outputs().find(|it| *it.name == *name) else {
            let names = outputs().map(|it| &it.name).collect_vec();
            return Err(Error::Invalid(format!(
                "the recipe gives no array `{name}`, only {names:?}"
            )));
        };
        Ok((self.launches, self.inputs[0].node, role, node))
    }

    /// The program's launches, in order.
    pub fn launches(&self) -> Vec<Launch> {
        self.launches.tasks.iter().map(|task| self.launches.describe(task)).collect()
    }

    /// The total size of the arrays that the program makes.
    pub(crate) fn output_bytes(&self) -> usize {
        self.launches.bytes(self.outputs.iter().map(|(output, _)| output.node))
    }

    /// Transforms `inputs`, and waits for the device once, at the end. They are the arrays that the
    /// program was compiled for, in order.
    ///
    /// # Errors
    ///
    /// If `inputs` have other shapes or types or are on different devices, a step refuses their
    /// ids, or the device fails or has no room.
    pub fn run(&self, inputs: impl IntoIterator<Item = Image>) -> Result<Arrays> {
        self.run_with(Vec::from_iter(inputs), true, |task, client, arrays| {
            (task.run)(client, arrays)
        })
    }

    /// Launches what [`run`](Self::run) does, without waiting for the device.
    pub(crate) fn start(&self, inputs: impl IntoIterator<Item = Image>) -> Result<Arrays> {
        self.run_with(Vec::from_iter(inputs), false, |task, client, arrays| {
            (task.run)(client, arrays)
        })
    }

    /// Measures the time that each of the [`launches`](Self::launches) takes on `inputs`, as the
    /// mean of `repeats` in a row.
    ///
    /// # Errors
    ///
    /// If [`run`](Self::run) would fail on `inputs`.
    pub fn profile(
        &self,
        inputs: impl IntoIterator<Item = Image>,
        repeats: u32,
    ) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        self.run_with(Vec::from_iter(inputs), true, |task, client, arrays| {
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
        inputs: Vec<Image>,
        waits: bool,
        run: impl FnMut(&Task, &Client, &[DeviceArray]) -> Result<Vec<DeviceArray>> + Send,
    ) -> Result<Arrays> {
        let specs = self.inputs.iter().map(|input| self.launches.nodes[input.node.0].0);
        if !inputs.iter().map(Image::spec).eq(specs) {
            return Err(Error::Invalid("the program was compiled for other arrays".into()));
        }
        if !inputs.iter().map(|image| image.array.client().service_id()).all_equal() {
            return Err(Error::Invalid("the arrays are on different devices".into()));
        }
        if let Some(program) = self.for_missing(inputs.iter().map(|image| image.has_missing))? {
            return program.run_with(inputs, waits, run);
        }
        let client = match inputs.first() {
            Some(first) => first.array.client().clone(),
            None if self.outputs.is_empty() => return Ok(Arrays::default()),
            None => return Err(Error::Invalid("the pipeline reads none of its arrays".into())),
        };

        let launch = || {
            let outputs = self.launch(&client, inputs, run)?;
            let handles = outputs.iter().map(|(.., image)| image.array.handle());
            let finished = waits.then(|| client.sync_buffers(handles));
            Ok::<_, Error>((outputs, finished))
        };
        // On CubeCL's own thread a launch starts at once. From any other, it waits for 31 more calls.
        let (outputs, finished) =
            if self.launches.tasks.is_empty() { launch()? } else { client.exclusive(launch)?? };
        finished.map_or(Ok(()), block_on)?;
        Ok(outputs)
    }

    fn launch(
        &self,
        client: &Client,
        inputs: Vec<Image>,
        run: impl FnMut(&Task, &Client, &[DeviceArray]) -> Result<Vec<DeviceArray>>,
    ) -> Result<Arrays> {
        let arrays = inputs.into_iter().map(|image| image.with_nan_holes.unwrap_or(image.array));
        let inputs = self.inputs.iter().map(|port| port.node).zip(arrays).collect();
        let nodes = self.outputs.iter().map(|(named, _)| named.node).collect_vec();
        let arrays = self.launches.run(client, inputs, &nodes, run)?;

        let mut outputs = Arrays::default();
        for ((NamedArray { name, role, node, metadata, .. }, has_missing), array) in
            self.outputs.iter().zip(arrays)
        {
            let mut image = Image::from_array(array, self.launches.nodes[node.0].0)?;
            (image.metadata, image.has_missing) = (metadata.clone(), *has_missing);
            outputs = outputs.with(&**name, *role, image);
        }
        Ok(outputs)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.launches()).finish()
    }
}
