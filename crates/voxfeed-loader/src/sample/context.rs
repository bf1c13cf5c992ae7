use std::sync::Arc;

use bytemuck::{pod_collect_to_vec, pod_read_unaligned};
use rand::Rng;
use voxfeed_io::{DataType, Volume};
use voxfeed_kernels::{Match, histopyramid::NONE, statistics::Moments};
use voxfeed_ops::{Crop, Interpolation, SampleRng, Seed, sampler::Values};

use super::{
    Derivation, Derived, Prober, Reduction,
    probe::{ProbeResult, Query},
};
use crate::{Result, error::ensure, order::Order};

/// What a [`Dataset`](crate::Dataset) may use while it describes one sample: randomness, and probes
/// on the device.
pub struct Context {
    rng: SampleRng,
    order: Order,
    position: u64,
    /// Tells the parts of a dataset apart.
    part: Seed,
    prober: Prober,
    derived: Arc<Derived>,
}

impl Context {
    pub(crate) fn new(
        order: Order,
        position: u64,
        index: u64,
        prober: Prober,
        derived: Arc<Derived>,
    ) -> Self {
        let (rng, part) = (order.dataset_seed(index).rng(), Seed::new(0));
        Self { rng, order, position, part, prober, derived }
    }

    /// Makes all draws depend on which sample of which `part` of a dataset stands behind this one.
    /// Otherwise the first samples of two subsets of random crops would be the same crop.
    pub(crate) fn descend(&mut self, part: u64, index: u64) {
        self.rng = Seed::new(self.rng.next_u64()).child(index).rng();
        self.part = self.part.child(part);
    }

    /// The sample's generator. It depends only on the loader's seed, the epoch and the sample's
    /// index.
    pub fn rng(&mut self) -> &mut SampleRng {
        &mut self.rng
    }

    /// A generator that `crops` samples of the epoch have in common. Draw a region from it, and the
    /// sample's place in that region from [`rng`](Self::rng), so that those samples share chunks.
    ///
    /// `mixed` regions are open at once, and samples take them in turn. A count of 0 is taken as 1.
    pub fn region_rng(&self, crops: u32, mixed: u32) -> SampleRng {
        let [crops, mixed] = [crops, mixed].map(|count| u64::from(count.max(1)));
        let (turn, slot) = (self.position / mixed, self.position % mixed);
        // Regions close one by one, so that fetching is steady.
        let region = (turn + slot * crops / mixed) / crops * mixed + slot;
        self.order.shared_seed(region).child(self.part.bits()).rng()
    }

    /// The epoch, counted from 0.
    pub fn epoch(&self) -> u64 {
        self.order.epoch()
    }

    /// Samples a small `crop` on the device, and reads its values back in C order.
    ///
    /// The probes of a batch share a launch, and run while earlier batches are consumed.
    ///
    /// # Errors
    ///
    /// If the crop is invalid or past a limit, one of its chunks cannot be read, or the device
    /// fails.
    pub async fn probe(&self, crop: Crop) -> Result<Vec<f32>> {
        floats(self.prober.probe(crop, Values::Float, Query::Voxels).await?)
    }

    /// Samples `crop` on the device, and reads back only what `reduction` makes of it.
    ///
    /// # Errors
    ///
    /// If the crop cannot be sampled, or the reduction fails, panics or does not give `f32` for
    /// each crop.
    pub async fn probe_reduced(&self, crop: Crop, reduction: &Reduction) -> Result<Vec<f32>> {
        let query = Query::Reduced(reduction.clone(), [0.0; 3]);
        floats(self.prober.probe(crop, Values::Float, query).await?)
    }

    /// Samples `crop` on the device, and reads back what a reduction [at
    /// points](Reduction::at_points) makes of it at `point`. The point is ZYX or YX, in the crop's
    /// own voxels, which are the volume's nearest ones.
    ///
    /// # Errors
    ///
    /// If the crop cannot be sampled, or the reduction fails, panics or does not give `f32` for
    /// each crop.
    pub async fn probe_at<const D: usize>(
        &self,
        crop: Crop,
        point: [f32; D],
        reduction: &Reduction,
    ) -> Result<Vec<f32>> {
        const { assert!(D == 2 || D == 3, "a point is 2D or 3D") };
        let mut zyx = [0.0; 3];
        zyx[3 - D..].copy_from_slice(&point);
        let query = Query::Reduced(reduction.clone(), zyx);
        let info = crop.volume().info();
        let (crop, values) = match info.scaling.is_some() || info.has_mask {
            true => (crop.interpolation(Interpolation::Nearest), Values::Float),
            false => (crop, Values::Stored),
        };
        floats(self.prober.probe(crop, values, query).await?)
    }

    /// Samples a small `crop` of labels on the device, and reads its exact ids back in C order. A
    /// `uint64` id keeps its bits.
    ///
    /// # Errors
    ///
    /// If the volume does not hold integers, or the crop cannot be sampled.
    pub async fn probe_labels(&self, crop: Crop) -> Result<Vec<i64>> {
        let ProbeResult { data_type, bytes } =
            self.prober.probe(crop, Values::Label, Query::Voxels).await?;
        Ok(match data_type {
            DataType::I32 => {
                pod_collect_to_vec::<_, i32>(&bytes).into_iter().map(i64::from).collect()
            }
            _ => pod_collect_to_vec(&bytes),
        })
    }

    /// The share of `crop`'s voxels that are not missing, in the channel where that is least.
    pub(crate) async fn valid_share(&self, crop: Crop) -> Result<f64> {
        let shape = crop.shape();
        let result = self.prober.probe(crop, Values::Float, Query::Moments).await?;
        let counts = Moments::of_channels(&result.bytes, shape[0]).into_iter().map(|it| it.count);
        Ok(counts.min().unwrap_or(0) as f64 / shape[1..].iter().product::<usize>() as f64)
    }

    /// The list that `derive` makes of `volume`. It is made once for each `what`, which must tell
    /// all else that it depends on. `derive` may block.
    pub(crate) async fn derived<T: Send + Sync + 'static>(
        &self,
        volume: &Volume,
        what: String,
        derive: impl FnOnce(&Derivation) -> Result<Vec<T>> + Send + 'static,
    ) -> Result<Arc<Vec<T>>> {
        self.derived.get(volume, what, derive).await
    }

    /// Says that `dataset` will read all these `volumes`. Those that are compressed as one stream are
    /// then inflated ahead, as far as there is room to keep them.
    pub(crate) fn will_read<'a, D>(&self, dataset: &D, volumes: impl Iterator<Item = &'a Volume>) {
        self.derived.inflate_once(std::ptr::from_ref(dataset).addr(), volumes);
    }

    /// The index in `crop` of the matching voxel that the uniform `random` picks, if any matches.
    pub(crate) async fn draw(
        &self,
        crop: Crop,
        matcher: Match,
        random: u32,
    ) -> Result<Option<u32>> {
        let result = self.prober.probe(crop, Values::Stored, Query::Draw(matcher, random)).await?;
        Ok(Some(pod_read_unaligned(&result.bytes)).filter(|&index| index != NONE))
    }
}

fn floats(ProbeResult { data_type, bytes }: ProbeResult) -> Result<Vec<f32>> {
    ensure(data_type == DataType::F32, || format!("a reduction gave {data_type}, not float32"))?;
    Ok(pod_collect_to_vec(&bytes))
}
