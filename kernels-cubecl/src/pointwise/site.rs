use cubecl::prelude::*;

use super::{Lanes, Voxels};
use crate::{
    math::summary::{MAXIMUM, MEAN, MINIMUM, STD},
    random::{normal, uniform},
};

/// All that a [`Pointwise`](super::Pointwise) function may know besides its voxels.
///
/// What it does not use costs nothing. An index past what its [`Call`](super::Call) was given
/// fails the launch.
#[derive(CubeType)]
pub struct Site {
    pub(super) numbers: Sequence<f32>,
    pub(super) statistics: Sequence<f32>,
    pub(super) fields: Sequence<Voxels>,
    pub(super) profiles: Sequence<Voxels>,
    pub(super) position: Sequence<Voxels>,
    pub(super) key: Sequence<u32>,
    pub(super) channel: u32,
    /// The index of the first lane within the sample.
    pub(super) index: u32,
}

#[cube]
impl Site {
    /// One of the numbers that the call has for this sample.
    pub fn number(&self, #[comptime] index: usize) -> Voxels {
        Vector::new(self.numbers[index])
    }

    /// One of the channel's statistics, counted through all the arrays of them.
    pub fn statistic(&self, #[comptime] index: usize) -> Voxels {
        Vector::new(self.statistics[index])
    }

    /// How many statistics the channel has.
    pub fn statistic_count(&self) -> comptime_type!(usize) {
        self.statistics.len()
    }

    /// The channel's mean, if the call's first statistics are a
    /// [summary](crate::statistics::summarise).
    pub fn mean(&self) -> Voxels {
        self.statistic(MEAN)
    }

    /// The channel's standard deviation, if the call's first statistics are a
    /// [summary](crate::statistics::summarise).
    pub fn std(&self) -> Voxels {
        self.statistic(STD)
    }

    /// The channel's least value, if the call's first statistics are a
    /// [summary](crate::statistics::summarise).
    pub fn minimum(&self) -> Voxels {
        self.statistic(MINIMUM)
    }

    /// The channel's greatest value, if the call's first statistics are a
    /// [summary](crate::statistics::summarise).
    pub fn maximum(&self) -> Voxels {
        self.statistic(MAXIMUM)
    }

    /// The voxels of another array at the same place.
    pub fn field(&self, #[comptime] index: usize) -> Voxels {
        self.fields[index]
    }

    /// The profile along z, y or x (0, 1 or 2) at this place.
    pub fn profile(&self, #[comptime] axis: usize) -> Voxels {
        self.profiles[axis]
    }

    /// The voxels' coordinate along z, y or x (0, 1 or 2).
    pub fn position(&self, #[comptime] axis: usize) -> Voxels {
        self.position[axis]
    }

    /// The channel's index within its sample.
    pub fn channel(&self) -> u32 {
        self.channel
    }

    /// Standard normal numbers, fixed by the sample's key and the voxels' places. Each `stream` has its own.
    pub fn normal(&self, #[comptime] stream: u32) -> Voxels {
        normal::<Lanes>(self.index, self.key[0usize], self.key[1usize] ^ stream)
    }

    /// Uniform numbers strictly between 0 and 1, fixed by the sample's key and the voxels' places.
    /// Each `stream` has its own. Do not use one stream for `normal` too.
    pub fn uniform(&self, #[comptime] stream: u32) -> Voxels {
        uniform::<Lanes>(self.index, self.key[0usize], self.key[1usize] ^ stream)
    }
}
