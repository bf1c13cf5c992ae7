use cubecl::prelude::*;

use crate::{DeviceArray, Result};

/// Lines of voxels, as a [list](crate::features) of the lines and a list of their points.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Paths {
    /// A row for each path, which starts with its sample, channel, first point and number of points.
    pub rows: DeviceArray,
    /// A row for each point, with its ZYX or YX.
    pub points: DeviceArray,
}

impl Paths {
    pub(crate) fn new(client: &Client, rows: [usize; 2], points: [usize; 2]) -> Result<Self> {
        Ok(Self {
            rows: DeviceArray::matrix(client, rows)?,
            points: DeviceArray::matrix(client, points)?,
        })
    }
}
