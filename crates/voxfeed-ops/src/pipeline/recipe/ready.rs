//! Recipes that come with voxfeed. `to_toml` gives a copy to edit.

use crate::pipeline::Pipeline;

pub(super) const NNUNET: &str = include_str!("../../../recipes/nnunet.toml");

pub(super) fn ready(recipe: &str) -> Pipeline {
    Pipeline::from_toml(recipe).expect("the tests read each ready recipe")
}

impl Pipeline {
    /// The default augmentation of nnU-Net v2, for normalised 3D crops.
    ///
    /// As in nnU-Net, each channel draws its own blur, brightness, contrast, resolution and gamma.
    pub fn nnunet() -> Self {
        ready(NNUNET)
    }

    /// A recipe for raw 3D crops of a scroll, which imitates packed sheets and a scanner's
    /// artifacts. The result is z-scored.
    pub fn scroll_ct() -> Self {
        ready(include_str!("../../../recipes/scroll_ct.toml"))
    }

    /// A recipe for square 2D crops of reflectances from 0 to 1, which varies the heading, the
    /// sunlight and the sensor.
    pub fn satellite() -> Self {
        ready(include_str!("../../../recipes/satellite.toml"))
    }
}
