//! Recipes that come with voxfeed. `to_toml` gives a copy to edit.

use super::Pipeline;

fn ready(recipe: &str) -> Pipeline {
    Pipeline::from_toml(recipe).expect("the tests read each ready recipe")
}

impl Pipeline {
    /// The default augmentation of nnU-Net v2, for normalised 3D crops.
    ///
    /// Its channels share a sample's draws, where nnU-Net draws most intensities for each channel.
    pub fn nnunet() -> Self {
        ready(include_str!("../../recipes/nnunet.toml"))
    }

    /// Packed sheets and a scanner's faults, for raw 3D crops of a scroll. The result is z-scored.
    pub fn scroll_ct() -> Self {
        ready(include_str!("../../recipes/scroll_ct.toml"))
    }

    /// Any heading, sun and sensor, for square 2D crops of reflectances from 0 to 1.
    pub fn satellite() -> Self {
        ready(include_str!("../../recipes/satellite.toml"))
    }
}
