use super::ImageSpec;

/// What an array stands for, which decides what each step does to it.
// Loaders' states depend on the order, so a new role goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Intensities, as `f32`. Every step of a pipeline acts on them.
    Image,
    /// Integer ids. They follow the geometry, and are never blended. Each id is an object of its
    /// own.
    Label,
    /// Integers that say where something holds, such as valid data. They move as labels do.
    Mask,
    /// Floats such as distances. They are blended as images are, but no intensity step touches
    /// them.
    ScalarField,
    /// A ZYX or YX vector in each voxel, such as a direction or a flow, in the array's own voxels.
    /// It turns and stretches with the geometry.
    VectorField,
    /// A ZYX or YX normal in each voxel. Geometry keeps it perpendicular to its surface, and does
    /// not stretch it.
    NormalField,
    /// Coordinates in the voxels of the largest array: `[N, 1, points, 3]` as ZYX, or
    /// `[N, 1, points, 2]` as YX. Each point stays on what it marks, even if that leaves the crop.
    /// A point with a NaN stays as it is.
    Points,
    /// Floats that a step touches only if it names them, such as a reference image.
    Auxiliary,
    /// A table of what a step has found in the whole batch, such as its peaks:
    /// `[1, 1, rows, columns]` of `f64`. No later step takes it.
    List,
}

impl Role {
    /// Whether an array of this role holds integers that must never be blended.
    pub fn holds_ids(self) -> bool {
        matches!(self, Self::Label | Self::Mask)
    }

    pub(crate) fn follows_geometry(self) -> bool {
        !matches!(self, Self::Auxiliary | Self::List)
    }

    /// Whether an array of this role is a grid of voxels that geometry moves.
    pub(crate) fn is_grid(self) -> bool {
        self.follows_geometry() && self != Self::Points
    }

    /// Geometry is measured in the voxels of the array with the highest priority: the largest, and
    /// among equals an image.
    pub(crate) fn grid_priority(self, spec: ImageSpec) -> impl Ord + use<> {
        (spec.rank(), spec.lengths().iter().product::<usize>(), self == Self::Image)
    }
}
