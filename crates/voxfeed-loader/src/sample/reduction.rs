use std::sync::Arc;

use itertools::Itertools;
use voxfeed_ops::Image;

use crate::{BoxError, Result};

/// Kernels that shrink probed crops to a few numbers each, before they are read back.
#[derive(Clone)]
pub struct Reduction(pub(super) Arc<Reduce>);

/// A reduction's code, which is given the crops and their probes' points.
pub(super) type Reduce = dyn Fn(Image, &[[f32; 3]]) -> Result<Image, BoxError> + Send + Sync;

impl Reduction {
    /// A reduction for [`probe_reduced`](crate::Context::probe_reduced). `reduce` is given a batch
    /// of crops as `f32`, and returns as many samples of `f32`.
    ///
    /// Make a reduction once and keep it: only probes with the same one share a launch.
    pub fn new(reduce: impl Fn(Image) -> Result<Image, BoxError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |crops, _| reduce(crops)))
    }

    /// A reduction for [`probe_at`](crate::Context::probe_at). `reduce` is given the crops in their
    /// stored type, and a point in each, as
    /// [`analysis::sheet_normals`](voxfeed_ops::analysis::sheet_normals) takes them.
    pub fn at_points(
        reduce: impl Fn(&Image, &Image) -> Result<Image, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |crops, points| {
            let rank = crops.spatial_rank();
            let coordinates = points.iter().flat_map(|point| &point[3 - rank..]).copied();
            let points = crops.beside(&[points.len(), 1, 1, rank], &coordinates.collect_vec())?;
            reduce(&crops, &points)
        }))
    }
}
