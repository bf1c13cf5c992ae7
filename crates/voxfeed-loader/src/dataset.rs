use voxfeed_ops::{Crop, Role, SampleRng};

use crate::BoxError;

/// Describes samples. The loader does the reading, so it can look ahead and batch the work.
///
/// ```
/// use rand::RngExt;
/// use voxfeed_io::Volume;
/// use voxfeed_loader::{BoxError, Dataset, Sample};
/// use voxfeed_ops::{Crop, SampleRng};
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
///     async fn sample(&self, _index: u64, rng: &mut SampleRng) -> Result<Sample, BoxError> {
///         let origin = [(); 3].map(|()| rng.random_range(0..1000));
///         Ok(Sample::new(()).image("ct", Crop::aligned(&self.0, origin, [64; 3])))
///     }
/// }
/// ```
pub trait Dataset: Send + Sync + 'static {
    /// What each sample carries besides its arrays, such as a class or a target.
    type Data: Send + 'static;

    /// The number of samples in an epoch.
    fn len(&self) -> u64;

    /// Whether an epoch has no sample.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Describes sample `index`. It runs on the loader's tokio runtime, for several batches at once.
    ///
    /// `rng` depends only on the loader's seed, the epoch and `index`. Take all randomness from
    /// it, and a run can be repeated.
    fn sample(
        &self,
        index: u64,
        rng: &mut SampleRng,
    ) -> impl Future<Output = Result<Sample<Self::Data>, BoxError>> + Send;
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

    /// Adds intensities, which arrive as `f32`.
    pub fn image(self, name: impl Into<String>, crop: Crop) -> Self {
        self.with(name.into(), Role::Image, crop)
    }

    /// Adds integer ids, which are taken from the nearest voxel and never pass through floats.
    pub fn label(self, name: impl Into<String>, crop: Crop) -> Self {
        self.with(name.into(), Role::Label, crop)
    }

    fn with(mut self, name: String, role: Role, crop: Crop) -> Self {
        self.crops.push((name, role, crop));
        self
    }
}
