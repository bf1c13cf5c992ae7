use std::{env, fmt::Display, fs, path::PathBuf, sync::Arc, thread, time::Duration};

use burn::tensor::Tensor;
use rand_distr::{Distribution, UnitSphere};
use serde_json::json;
use tempfile::TempDir;
use voxfeed::{Device, Sampler, Seed, io::Element, prelude::*};
use voxfeed_loader::{DeviceBatch, Engine, Feed, Loader, Options};

/// The smallest cache there is: 16 bricks.
pub const TINY_CACHE: usize = 512 << 10;
pub const ROOMY_CACHE: usize = 64 << 20;

pub fn device() -> Device {
    // Two kernels that the cache confuses then fail their tests.
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(voxfeed::keep_compiled_kernels);
    env::var("VOXFEED_TEST_DEVICE").as_deref().unwrap_or("cpu").parse().unwrap()
}

pub fn burn_device() -> burn::tensor::Device {
    voxfeed::burn_device(&device())
}

pub fn sampler(cache_bytes: usize) -> Sampler {
    Sampler::with_cache(&device(), cache_bytes).unwrap()
}

pub fn rng(seed: u64) -> SampleRng {
    Seed::new(seed).rng()
}

/// Three unit steps in unrelated directions, so a frame with rotation and shear.
pub fn random_axes(rng: &mut SampleRng) -> [[f64; 3]; 3] {
    [(); 3].map(|()| UnitSphere.sample(rng))
}

pub fn floats<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec().unwrap()
}

/// Whether other threads make `condition` true within ten seconds.
pub fn eventually(condition: impl Fn() -> bool) -> bool {
    (0..1000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        condition()
    })
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (at, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(actual) - expected).abs() <= tolerance,
            "voxel {at} is {actual}, not {expected}"
        );
    }
}

#[track_caller]
pub fn assert_fails_with<T>(outcome: Result<T, impl Display>, cause: &str) {
    let Err(error) = outcome else { panic!("expected an error about {cause:?}") };
    assert!(error.to_string().contains(cause), "expected {cause:?} in: {error}");
}

/// An uncompressed Zarr v2 array of bytes, whose chunks a test writes itself.
pub struct RawZarr(TempDir);

impl RawZarr {
    pub fn new(shape: [usize; 3], chunk_shape: [usize; 3], fill: u8) -> Self {
        let folder = TempDir::new().unwrap();
        let metadata = json!({
            "zarr_format": 2, "shape": shape, "chunks": chunk_shape, "dtype": "|u1",
            "fill_value": fill, "order": "C", "compressor": null, "filters": null,
        });
        fs::write(folder.path().join(".zarray"), metadata.to_string()).unwrap();
        Self(folder)
    }

    pub fn put(&self, chunk: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(chunk), bytes).unwrap();
    }

    pub fn open(&self) -> Volume {
        Volume::open(self.0.path()).unwrap()
    }
}

/// Voxels on the host, beside the volume that holds them.
pub struct Known<T> {
    pub shape: [usize; 3],
    pub voxels: Vec<T>,
    pub volume: Volume,
}

impl<T: Element> Known<T> {
    pub fn new(shape: [usize; 3], voxel: impl FnMut([usize; 3]) -> T) -> Self {
        let voxels: Vec<T> = crate::reference::indices(shape).map(voxel).collect();
        Self { shape, volume: Volume::from_vec(&shape, voxels.clone()).unwrap(), voxels }
    }

    /// The voxel at `index`, or zero outside.
    pub fn at(&self, index: [i64; 3]) -> T {
        let is_inside = (0..3).all(|axis| (0..self.shape[axis] as i64).contains(&index[axis]));
        let [z, y, x] = index.map(|index| index as usize);
        if is_inside {
            self.voxels[(z * self.shape[1] + y) * self.shape[2] + x]
        } else {
            T::zeroed()
        }
    }
}

impl Known<u8> {
    /// Noise without a zero, so that a fill value in the wrong place shows.
    pub fn noise(shape: [usize; 3], seed: u64) -> Self {
        let mut rng = rng(seed);
        Self::new(shape, |_| rng.random_range(1..=255))
    }
}

pub fn real_data() -> PathBuf {
    env::var_os("VOXFEED_REAL_DATA")
        .expect("VOXFEED_REAL_DATA names the folder of real data")
        .into()
}

/// A dataset made of a length and a closure.
pub struct FromFn<F>(pub u64, pub F);

impl<T, F> Dataset for FromFn<F>
where
    T: Send + 'static,
    F: Fn(u64, &mut SampleRng) -> Result<Sample<T>, BoxError> + Send + Sync + 'static,
{
    type Data = T;

    fn len(&self) -> u64 {
        self.0
    }

    async fn sample(&self, index: u64, context: &mut Context) -> Result<Sample<T>, BoxError> {
        self.1(index, context.rng())
    }
}

pub fn dataset<T, F>(len: u64, sample: F) -> FromFn<F>
where
    F: Fn(u64, &mut SampleRng) -> Result<Sample<T>, BoxError>,
{
    FromFn(len, sample)
}

/// All of `dataset` as one batch, with the masks of its valid voxels.
pub fn load_all<D: Dataset>(
    dataset: D,
    pipeline: &Pipeline,
) -> voxfeed::Result<DeviceBatch<D::Data>> {
    load_within(ROOMY_CACHE, dataset, pipeline)
}

pub fn load_within<D: Dataset>(
    cache_bytes: usize,
    dataset: D,
    pipeline: &Pipeline,
) -> voxfeed::Result<DeviceBatch<D::Data>> {
    let mut options = Options::default();
    (options.batch_size, options.valid_masks) = (dataset.len() as usize, true);
    (options.device_cache_bytes, options.prefetch) = (Some(cache_bytes), 1);
    let engine = Arc::new(Engine::new(&device(), &options)?);
    Loader::new(Feed::of_crops(dataset, engine, pipeline.clone(), Ok)?, options)?
        .iter()
        .next()
        .unwrap()
}
