use std::sync::Arc;

use futures::future::BoxFuture;

use crate::{BoxError, Context, Fingerprint, Sample};

/// Describes samples as crops of volumes, without reading them. The loader does the reading, so it
/// can look ahead and batch the work.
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

    /// The number of samples in an epoch, at most 2^62. The number must not change.
    fn len(&self) -> u64;

    /// Whether an epoch has no sample.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Describes sample `index`. This runs on the loader's tokio runtime, for several batches at
    /// once.
    ///
    /// Take all randomness from `context`, and a run can be repeated.
    ///
    /// # Errors
    ///
    /// Any error fails the sample's batch, unless the loader skips failures. An error of voxfeed
    /// keeps its kind, path and chunk there, also as the source of your own.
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
