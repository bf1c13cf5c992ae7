use std::fmt;

use serde::{Deserialize, Serialize};
use voxfeed_io::Volume;
use voxfeed_kernels::Match;

/// A set of voxels in a volume of labels, which a share of the crops should contain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// The voxels whose label is not 0, and is neither the volume's nodata nor its [fill
    /// id](Volume::with_fill_id).
    Foreground,
    /// The voxels with this label. A `uint64` id keeps its bits.
    Id(i64),
}

impl Class {
    /// Whether a voxel of `labels` with this `id` belongs to the class.
    pub(in crate::datasets) fn has(self, id: i64, labels: &Volume) -> bool {
        match self {
            Self::Foreground => {
                id != 0 && Some(id) != ignored_id(labels) && Some(id) != labels.info().ignored_id()
            }
            Self::Id(own) => id == own,
        }
    }

    pub(super) fn matcher(self, labels: &Volume) -> Match {
        match self {
            Self::Foreground => {
                ignored_id(labels).map_or(Match::AllBut(0), |ignored| Match::Neither(0, ignored))
            }
            Self::Id(id) => Match::Only(id),
        }
    }
}

/// The id besides 0 that is no foreground, if a voxel can have it.
pub(super) fn ignored_id(labels: &Volume) -> Option<i64> {
    let info = labels.info();
    let ignored =
        info.nodata.as_ref().map(|voxel| info.data_type.integer_of(voxel)).or(info.fill_id);
    ignored.filter(|&id| info.data_type.holds_id(id))
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Foreground => f.write_str("the foreground"),
            Self::Id(id) => write!(f, "class {id}"),
        }
    }
}
