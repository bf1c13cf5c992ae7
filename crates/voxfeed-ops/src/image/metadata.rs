//! What is known of an array besides its voxels. A crop takes it from its volume, and every step
//! obeys it.

use std::sync::Arc;

use voxfeed_io::DataType;
use voxfeed_kernels::warp::{AffineMap, Direction};

use super::VoxelShape;

/// The metadata of a batch's array. The default knows nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct ImageMetadata {
    /// Each sample's own metadata. The list is empty if all have the default.
    samples: Arc<[SampleMetadata]>,
    /// How geometry must turn the channels of a scalar field that holds tensors or their axes.
    pub direction: Option<Direction>,
    /// Where the first sample's voxels lay before any geometry, and the ZYX lengths that this holds
    /// for, if the array's placement is tracked.
    pub frame: Option<Arc<(AffineMap, [usize; 3])>>,
}

/// The metadata of one sample. The samples of a batch may come from different volumes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SampleMetadata {
    pub voxel: VoxelShape,
    /// The type that the values were stored in, as long as they keep that type's range.
    pub stored: Option<DataType>,
    /// The value that still marks missing voxels, in an array of the stored type.
    pub nodata: Option<f64>,
    /// The id that a label has in padding and beyond a constant border.
    pub fill_id: i64,
    /// Whether the fill id stands for "no label", and so is no object.
    pub ignores_fill: bool,
}

impl SampleMetadata {
    pub const UNKNOWN: Self = Self {
        voxel: VoxelShape::CUBE,
        stored: None,
        nodata: None,
        fill_id: 0,
        ignores_fill: false,
    };

    /// The id besides 0 that is no object.
    pub fn ignored_id(&self) -> Option<i64> {
        Some(self.fill_id).filter(|&id| self.ignores_fill && id != 0)
    }
}

impl ImageMetadata {
    pub fn sample(&self, number: usize) -> &SampleMetadata {
        self.samples.get(number).unwrap_or(&SampleMetadata::UNKNOWN)
    }

    pub fn each<T>(&self, samples: usize, part: impl Fn(&SampleMetadata) -> T) -> Vec<T> {
        (0..samples).map(|number| part(self.sample(number))).collect()
    }

    pub fn any(&self, holds: impl Fn(&SampleMetadata) -> bool) -> bool {
        self.samples.iter().any(holds)
    }

    /// A copy in which `change` has been given each of so many `samples`, with its number.
    pub fn changed(&self, samples: usize, change: impl Fn(usize, &mut SampleMetadata)) -> Self {
        let changed = |number| {
            let mut sample = *self.sample(number);
            change(number, &mut sample);
            sample
        };
        Self { samples: (0..samples).map(changed).collect(), ..self.clone() }
    }
}

impl FromIterator<SampleMetadata> for ImageMetadata {
    fn from_iter<I: IntoIterator<Item = SampleMetadata>>(samples: I) -> Self {
        Self { samples: samples.into_iter().collect(), ..Self::default() }
    }
}
