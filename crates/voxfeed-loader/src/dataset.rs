use std::sync::Arc;

use futures::future::BoxFuture;
use voxfeed_io::Volume;
use voxfeed_ops::{Crop, Interpolation, Role};

use crate::{BoxError, Context, Fingerprint};

/// Describes samples. The loader does the reading, so it can look ahead and batch the work.
///
/// ```
/// # mod voxfeed { pub use {rand, voxfeed_io::Volume, voxfeed_loader::*, voxfeed_ops::Crop}; }
/// use voxfeed::{BoxError, Context, Crop, Dataset, Sample, Volume, rand::RngExt};
///
/// struct RandomBoxes(Volume);
///
/// impl Dataset for RandomBoxes {
///     type Data = ();
///
///     fn len(&self) -> u64 {
///         100_000
///     }
///
///     async fn sample(&self, _index: u64, context: &mut Context) -> Result<Sample, BoxError> {
///         let origin = [(); 3].map(|()| context.rng().random_range(0..1000));
///         Ok(Sample::new(()).image("ct", Crop::aligned(&self.0, origin, [64; 3])))
///     }
/// }
/// ```
pub trait Dataset: Send + Sync + 'static {
    /// What each sample carries besides its arrays, such as a class or a target.
    type Data: Send + 'static;

    /// The number of samples in an epoch, at most 2^62. It must not change.
    fn len(&self) -> u64;

    /// Whether an epoch has no sample.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Describes sample `index`. It runs on the loader's tokio runtime, for several batches at once.
    ///
    /// Take all randomness from `context`, and a run can be repeated.
    fn sample(
        &self,
        index: u64,
        context: &mut Context,
    ) -> impl Future<Output = Result<Sample<Self::Data>, BoxError>> + Send;

    /// Adds whatever tells this dataset from another of the same length, so that a loader refuses
    /// the other's saved state. By default only lengths are compared.
    fn fingerprint(&self, _fingerprint: &mut Fingerprint) {}
}

impl<D: Dataset> Dataset for Arc<D> {
    type Data = D::Data;

    fn len(&self) -> u64 {
        D::len(self)
    }

    async fn sample(&self, index: u64, context: &mut Context) -> Result<Sample<D::Data>, BoxError> {
        D::sample(self, index, context).await
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        D::fingerprint(self, fingerprint);
    }
}

/// A [`Dataset`] of any type.
pub(crate) trait AnyDataset<T>: Send + Sync {
    fn samples(&self) -> u64;

    fn describe<'a>(
        &'a self,
        index: u64,
        context: &'a mut Context,
    ) -> BoxFuture<'a, Result<Sample<T>, BoxError>>;

    fn add_to(&self, fingerprint: &mut Fingerprint);
}

impl<D: Dataset> AnyDataset<D::Data> for D {
    fn samples(&self) -> u64 {
        self.len()
    }

    fn describe<'a>(
        &'a self,
        index: u64,
        context: &'a mut Context,
    ) -> BoxFuture<'a, Result<Sample<D::Data>, BoxError>> {
        Box::pin(self.sample(index, context))
    }

    fn add_to(&self, fingerprint: &mut Fingerprint) {
        self.fingerprint(fingerprint.integer(self.len()));
    }
}

/// Named crops, and the user's own data. All samples of a batch must name the same arrays.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sample<T = ()> {
    pub(crate) crops: Vec<(String, Role, Crop)>,
    pub(crate) data: T,
}

impl<T> Sample<T> {
    /// A sample that carries `data`, and no array yet.
    pub fn new(data: T) -> Self {
        Self { crops: Vec::new(), data }
    }

    /// Adds intensities, which arrive as floats.
    pub fn image(self, name: impl Into<String>, crop: Crop) -> Self {
        self.array(name, Role::Image, crop)
    }

    /// Adds integer ids, which are taken from the nearest voxel and never pass through floats.
    pub fn label(self, name: impl Into<String>, crop: Crop) -> Self {
        self.array(name, Role::Label, crop)
    }

    /// Adds an array of any role. The components of a vector field lie along the crop's own axes.
    pub fn array(mut self, name: impl Into<String>, role: Role, crop: Crop) -> Self {
        self.crops.push((name.into(), role, crop));
        self
    }

    /// Adds ZYX or YX points, in the voxels of the sample's largest crop. They follow the geometry.
    ///
    /// They arrive as `[N, 1, points, D]`, so all samples must have as many: pad them with NaN.
    pub fn points<const D: usize>(self, name: impl Into<String>, points: &[[f32; D]]) -> Self {
        const { assert!(D == 2 || D == 3, "a point is 2D or 3D") };
        // A volume cannot be empty, so it has a spare row.
        let rows = [points, &[[0.0; D]]].concat().into_flattened();
        let volume = Volume::from_vec(&[points.len() + 1, D], rows).expect("the shape fits");
        let crop = Crop::aligned(&volume, [0, 0], [points.len(), D]);
        self.array(name, Role::Points, crop.interpolation(Interpolation::Nearest))
    }

    /// The same arrays with other data, for a dataset that wraps another.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Sample<U> {
        Sample { crops: self.crops, data: convert(self.data) }
    }
}
