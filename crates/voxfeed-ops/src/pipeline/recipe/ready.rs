//! Recipes that come with voxfeed. `to_toml` gives a copy to edit.

use crate::pipeline::Pipeline;

fn ready(recipe: &str) -> Pipeline {
    Pipeline::from_toml(recipe).expect("the tests read each ready recipe")
}

impl Pipeline {
    /// The default augmentation of nnU-Net v2, for normalised 3D crops.
    ///
    /// The channels share a sample's draws, where nnU-Net draws most intensities for each channel.
    pub fn nnunet() -> Self {
        ready(include_str!("../../../recipes/nnunet.toml"))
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
