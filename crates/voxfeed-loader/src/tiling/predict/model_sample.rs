//! Tells one model from another by some of its outputs, so that a draft never mixes two.

use std::path::Path;

use voxfeed_io::tiled::{Draft, Job, Layout};
use voxfeed_kernels::DeviceArray;

use crate::Result;

/// The draft's note of the sample.
const NOTE: &str = "model";
const VALUES: usize = 4096;
/// Another choice of kernels changes the outputs of one model by less than this share: in `f32`, and in 16 bits.
const TOLERANCES: [f64; 2] = [1e-3, 1e-2];
/// A 16-bit float has none of these bits as `f32`.
const LOW_BITS: u32 = (1 << 13) - 1;

/// Some of a model's outputs for a fixed tile.
pub(super) struct ModelSample(Vec<f32>);

impl ModelSample {
    /// From the first tile of a batch of `outputs`, so that the size of the batch does not count.
    pub fn of(outputs: &DeviceArray) -> voxfeed_ops::Result<Self> {
        let [_, channels, depth, height, width] = outputs.shape();
        let bytes = outputs.prefix([1, channels, depth, height, width])?.download()?;
        let first = bytes.chunks_exact(size_of::<f32>());
        // An odd step does not keep to one column.
        let step = (first.len() / VALUES) | 1;
        let values = first.step_by(step).map(bytemuck::pod_read_unaligned::<f32>);
        Ok(Self(values.map(|it| if it.is_finite() { it } else { 0.0 }).collect()))
    }

    /// Outputs that are all 0 tell nothing of their model, and so match none.
    fn matches(&self, other: &[f32]) -> bool {
        let is_half = self.0.iter().chain(other).all(|it| it.to_bits() & LOW_BITS == 0);
        let pairs =
            || self.0.iter().zip(other).map(|(&own, &other)| (f64::from(own), f64::from(other)));
        let apart: f64 = pairs().map(|(own, other)| (own - other).powi(2)).sum();
        let size: f64 = pairs().map(|(own, _)| own.powi(2)).sum();
        self.0.len() == other.len() && apart < size * TOLERANCES[usize::from(is_half)].powi(2)
    }

    /// The first of the `job`'s drafts that is new or that this model has begun.
    pub fn open_draft(&self, path: &Path, layout: &Layout, mut job: Job) -> Result<Draft> {
        loop {
            let draft = Draft::open(path, layout.clone(), &job)?;
            match draft.note(NOTE)? {
                _ if draft.counts().0 == 0 => {}
                None => draft.set_note(NOTE, bytemuck::cast_slice(&self.0).into())?,
                Some(noted) if self.matches(&bytemuck::pod_collect_to_vec(&noted)) => {}
                Some(_) => {
                    tracing::warn!(
                        "an unfinished prediction is not taken up, since its model may be another; \
                         if the model is random or gives only zeros, name it with `model_id`"
                    );
                    job.key = job.key.wrapping_add(1);
                    continue;
                }
            }
            return Ok(draft);
        }
    }
}
