//! The offsets of a wide type, from the same few voxels as for an array that is whole on the device.

use itertools::Itertools;
use voxfeed_kernels::{
    precision::{PROBES, offsets_of_probes, probe_places},
    statistics::{Counted, Moments},
};

use super::TiledProgram;
use crate::{Crop, Image, Interpolation, Result};

/// Each probe may cost a chunk, and in most arrays so many are enough.
const FIRST_PROBES: usize = 64;

impl TiledProgram {
    /// The words of the offsets. `sample` brings a crop onto the device.
    pub(super) fn find_offsets(
        &self,
        mut sample: impl FnMut(Crop) -> Result<Image>,
    ) -> Result<Vec<u32>> {
        let (spec, [depth, height, width]) = (self.input(), self.lengths());
        let place =
            |at: usize| [at / width / height, at / width % height, at % width].map(|it| it as f64);
        let mut probes = |count: usize| {
            let places = probe_places(depth * height * width).take(count).map(place).collect_vec();
            let crop = match spec.rank {
                2 => Crop::points(&self.volume, places.into_iter().map(|[_, y, x]| [y, x])),
                _ => Crop::points(&self.volume, places),
            };
            sample(crop.interpolation(Interpolation::Nearest)).map(Image::into_array)
        };
        let mut found = probes(FIRST_PROBES)?;
        let partials = Counted::of(&found).skip_zeros(true).moments()?.into_bytes()?;
        if Moments::of_channels(&partials, spec.channels())
            .iter()
            .any(|it| it.count < PROBES as u64)
        {
            found = probes(usize::MAX)?;
        }
        Ok(offsets_of_probes(&found)?.to_vec()?)
    }
}
