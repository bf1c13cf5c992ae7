//! What an array's numbers mean. A crop takes it from its volume, and every step obeys it.

use std::sync::Arc;

use voxfeed_kernels::warp::{AffineMap, Direction};

use crate::{DataType, voxel_shape::VoxelShape};

/// What is known of an array besides its voxels. The default knows nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meaning {
    /// Empty if all samples have the default.
    samples: Arc<[SampleMeaning]>,
    /// How geometry must turn the channels of a scalar field that holds tensors or their axes.
    pub direction: Option<Direction>,
    /// If it is tracked: where the first sample's voxels lay before any geometry, and the ZYX lengths that this holds for.
    pub frame: Option<Arc<(AffineMap, [usize; 3])>>,
}

/// The samples of a batch may come from different volumes, so each has its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SampleMeaning {
    pub voxel: VoxelShape,
    /// The type that its values were stored in, as long as they keep that type's range.
    pub stored: Option<DataType>,
    /// The value that still marks missing voxels, in an array of the stored type.
    pub nodata: Option<f64>,
    /// What a label has in padding and beyond a constant border.
    pub fill_id: i64,
    /// Whether that id stands for "no label", and so is no object.
    pub ignores_fill: bool,
}

impl SampleMeaning {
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

impl Meaning {
    pub fn sample(&self, number: usize) -> &SampleMeaning {
        self.samples.get(number).unwrap_or(&SampleMeaning::UNKNOWN)
    }

    pub fn each<T>(&self, samples: usize, part: impl Fn(&SampleMeaning) -> T) -> Vec<T> {
        (0..samples).map(|number| part(self.sample(number))).collect()
    }

    pub fn any(&self, holds: impl Fn(&SampleMeaning) -> bool) -> bool {
        self.samples.iter().any(holds)
    }

    /// A copy in which `change` has been given each of so many `samples`, with its number.
    pub fn changed(&self, samples: usize, change: impl Fn(usize, &mut SampleMeaning)) -> Self {
        let changed = |number| {
            let mut sample = *self.sample(number);
            change(number, &mut sample);
            sample
        };
        Self { samples: (0..samples).map(changed).collect(), ..self.clone() }
    }
}

impl FromIterator<SampleMeaning> for Meaning {
    fn from_iter<I: IntoIterator<Item = SampleMeaning>>(samples: I) -> Self {
        Self { samples: samples.into_iter().collect(), ..Self::default() }
    }
}
