use cubecl::{
    future::{DynFut, block_on},
    server::ServerError,
};

use crate::{Device, Image, Result, form::Form};

/// What an array stands for, which decides what each step does to it.
// Loaders' states depend on the order, so a new role goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Intensities, as `f32`. Every step acts on them.
    Image,
    /// Integer ids. They follow the geometry, and are never blended. Each id is an object of its own.
    Label,
    /// Integers that say where something holds, such as valid data. They move as labels do.
    Mask,
    /// Floats such as distances. They are blended as images are, but no intensity step touches them.
    ScalarField,
    /// A ZYX or YX vector in each voxel, such as a direction or a flow, in the array's own voxels.
    /// It turns and stretches with the geometry.
    VectorField,
    /// The same for normals, which stay perpendicular to their surfaces and are not stretched.
    NormalField,
    /// `[N, 1, points, 3]` as ZYX, or `[N, 1, points, 2]` as YX, in the voxels of the largest array.
    /// Each stays on what it marks, even if that leaves the crop. A point with a NaN stays as it is.
    Points,
    /// Floats that a step touches only if it names them, such as a reference image.
    Auxiliary,
    /// `[1, 1, rows, columns]` of `f64`: what a step has found in the whole batch, such as its peaks.
    /// No later step takes it.
    List,
}

impl Role {
    /// Whether its values are integers that must never be blended.
    pub fn holds_ids(self) -> bool {
        matches!(self, Self::Label | Self::Mask)
    }

    pub(crate) fn follows_geometry(self) -> bool {
        !matches!(self, Self::Auxiliary | Self::List)
    }

    /// Whether it is a grid of voxels that geometry moves.
    pub(crate) fn is_grid(self) -> bool {
        self.follows_geometry() && self != Self::Points
    }

    /// Geometry is measured in the array whose claim is greatest: the largest, and then an image.
    pub(crate) fn claim_to_be_the_grid(self, form: Form) -> impl Ord + use<> {
        (form.rank(), form.lengths().iter().product::<usize>(), self == Self::Image)
    }
}

/// The named arrays of a batch, which a [`Pipeline`](crate::pipeline::Pipeline) transforms together.
#[derive(Clone, Debug, Default)]
pub struct Arrays(Vec<(String, Role, Image)>);

impl Arrays {
    /// Adds an array, in place of any that has the same name.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, role: Role, image: Image) -> Self {
        let name = name.into();
        self.0.retain(|(other, ..)| *other != name);
        self.0.push((name, role, image));
        self
    }

    /// The array called `name`.
    pub fn get(&self, name: &str) -> Option<&Image> {
        self.iter().find_map(|(other, _, image)| (other == name).then_some(image))
    }

    /// Its wait also reports whether the kernels that wrote these arrays succeeded.
    #[doc(hidden)]
    pub fn fence(&self, device: &Device) -> Fence {
        Fence(device.client().sync_buffers(self.iter().map(|(.., image)| image.array.handle())))
    }

    /// Every array, in the order they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Role, &Image)> {
        self.0.iter().map(|(name, role, image)| (name.as_str(), *role, image))
    }
}

/// The end of all that a thread had launched.
#[doc(hidden)]
pub struct Fence(DynFut<Result<(), ServerError>>);

impl Fence {
    /// On any thread.
    pub fn wait(self) -> Result<()> {
        Ok(block_on(self.0)?)
    }
}

impl IntoIterator for Arrays {
    type Item = (String, Role, Image);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
