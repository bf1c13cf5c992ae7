//! What a dataset works with: the sample that it describes, and the context that it may use.

mod context;
mod derived;
mod probe;
mod reduction;

pub use context::Context;
pub(crate) use derived::{Derivation, Derived};
pub(crate) use probe::Prober;
pub use reduction::Reduction;
use voxfeed_io::Volume;
use voxfeed_ops::{Crop, Interpolation, Role};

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
    /// Points arrive as `[N, 1, points, D]`, so all samples must have as many: pad them with NaN.
    pub fn points<const D: usize>(self, name: impl Into<String>, points: &[[f32; D]]) -> Self {
        const { assert!(D == 2 || D == 3, "a point is 2D or 3D") };
        // A volume cannot be empty, so it has a spare row.
        let rows = [points, &[[0.0; D]]].concat().into_flattened();
        let volume = Volume::from_vec(&[points.len() + 1, D], rows).expect("the shape fits");
        let crop = Crop::aligned(&volume, [0, 0], [points.len(), D]);
        self.array(name, Role::Points, crop.interpolation(Interpolation::Nearest))
    }

    /// Converts the sample's data and keeps its arrays, for a dataset that wraps another.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Sample<U> {
        Sample { crops: self.crops, data: convert(self.data) }
    }
}
