//! What the samples of a batch have drawn for one step.

use voxfeed_kernels::warp::AffineMap;

use super::Settings;

/// What each sample of a batch has drawn, or `None` where the step does not fire.
pub type Draws<S> = [Option<<S as Settings>::Drawn>];

/// Applies `make` to the draw of each sample that fires.
pub fn each_drawn<D, T>(draws: &[Option<D>], mut make: impl FnMut(&D) -> T) -> Vec<Option<T>> {
    draws.iter().map(|draw| draw.as_ref().map(&mut make)).collect()
}

/// A number for each sample, which is 0 where the step does not fire.
pub fn or_zero<D>(draws: &[Option<D>], number: impl Fn(&D) -> f64) -> Vec<f64> {
    draws.iter().map(|draw| draw.as_ref().map_or(0.0, &number)).collect()
}

/// A map for each sample, which moves nothing where the step does not fire.
pub fn maps<D>(draws: &[Option<D>], map: impl Fn(&D) -> AffineMap) -> Vec<AffineMap> {
    draws.iter().map(|draw| draw.as_ref().map_or(AffineMap::IDENTITY, &map)).collect()
}
