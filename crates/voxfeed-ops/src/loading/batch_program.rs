use crate::{
    Arrays, Crop, Image, Result, Role,
    pipeline::{Plan, Program},
    sampler::{Planner, ReadPlan, SamplingError},
};

/// The launches that turn the reads of one batch into its arrays.
///
/// Unlike a plain [`Program`], it leaves leading geometry to the reads, and makes missing voxels 0.
#[derive(Debug)]
pub struct BatchProgram(Program);

impl BatchProgram {
    /// Compiles `plan` for `arrays`, each of which has a name, a role, and a crop for each sample.
    /// Also gives the reads whose images are the program's inputs.
    ///
    /// With `adds_masks`, each array of floats gets a mask of its valid voxels, `NAME.valid`.
    ///
    /// # Errors
    ///
    /// If a step does not fit the arrays, or some crops cannot be sampled. The error then names
    /// them.
    pub fn compile<'a>(
        plan: &Plan,
        arrays: impl IntoIterator<Item = (&'a str, Role, Vec<Crop>)>,
        planner: Planner,
        adds_masks: bool,
    ) -> Result<(Self, Vec<ReadPlan>), SamplingError> {
        let (program, reads) = plan.compile_reads(arrays, planner, adds_masks)?;
        Ok((Self(program), reads))
    }

    /// The total size of the arrays that the program makes.
    pub fn output_bytes(&self) -> usize {
        self.0.output_bytes()
    }

    /// Launches the program on the images of its reads, in their order. It does not wait for the
    /// device, so another thread may use the arrays only after a [`Fence`](super::Fence).
    ///
    /// # Errors
    ///
    /// If `images` are not those of the reads, a step refuses their ids, or a launch is refused.
    pub fn start(&self, images: Vec<Image>) -> Result<Arrays> {
        self.0.start(images)
    }
}
