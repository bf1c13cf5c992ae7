use cubecl::prelude::*;

use super::{
    mean::{add_term, finish_mean, new_mean},
    sites::{SiteLattice, Sites},
};
use crate::{
    DeviceArray, Error, Rank, Result, filter::gaussian_radius, pointwise::Width, walk::cube,
};

/// The structure tensor's upper triangle at the voxel nearest to each point, or NaN outside the image.
///
/// `image` is `[N, 1, Z, Y, X]` of any type, and `points` is `[N, 1, 1, P, 3]` of `f32` as ZYX, or
/// has YX. The result is `[N, 1, 1, P, 6]`, or has 3.
///
/// # Errors
///
/// If `image` or `points` has another shape or type, the image is empty or has an axis of 2^30
/// voxels or more, `sigma` is not from 0.01 to 1000, `rho` from 0 to 1000 or `truncate` from 0 to
/// 10.
pub fn structure_tensor_at(
    image: &DeviceArray,
    points: &DeviceArray,
    sigma: f64,
    rho: f64,
    truncate: f64,
) -> Result<DeviceArray> {
    let is_in_range = (0.01..=1000.0).contains(&sigma)
        && (0.0..=1000.0).contains(&rho)
        && (0.0..=10.0).contains(&truncate);
    if !is_in_range {
        return Err(Error::Mismatch(format!(
            "sigma is from 0.01 to 1000, rho from 0 to 1000 and truncate from 0 to 10, \
             not {sigma}, {rho} and {truncate}"
        )));
    }
    let [margin, half] = [sigma, rho].map(|scale| gaussian_radius(scale, truncate));
    let (client, lattice) =
        (image.client(), SiteLattice { image, points, half, spacing: 1, margin });
    let tensors = lattice.results(if lattice.rank() == Rank::Three { 6 } else { 3 })?;
    for group in lattice.groups()? {
        let gradients = lattice.gradients(&lattice.patches(&group)?, sigma, truncate)?;
        let gradients = gradients.iter().map(DeviceArray::arg).collect();
        let ((cubes, units), sites) = (cube::geometry(client, group.len()), lattice.arg(&group));
        // SAFETY: each point of the group has a gradient at each site, and a tensor.
        unsafe {
            average::launch_unchecked(
                client,
                cubes,
                units,
                1,
                sites,
                gradients,
                tensors.arg(),
                rho.max(0.01) as f32,
            )
        }
    }
    Ok(tensors)
}

#[cube(launch_unchecked)]
fn average(
    _width: Width,
    sites: &Sites,
    gradients: &Sequence<Box<[f32]>>,
    tensors: &mut [f32],
    rho: f32,
) {
    let rank = sites.rank();
    for point in cube::tasks(sites.count) {
        let mut sums = new_mean(rank);
        for site in cube::share(sites.per_point()) {
            let mut square = 0.0f32;
            #[unroll]
            for axis in 0..rank {
                let offset = sites.offset(site, axis) as f32 / rho;
                square += offset * offset;
            }
            add_term(
                &mut sums,
                &sites.gradient(gradients, point, site),
                (square * -0.5f32).exp(),
                1.0f32,
            );
        }
        let tensor = finish_mean(&sums, rank);
        if cube::unit() == 0 {
            #[unroll]
            for at in 0..tensor.len() {
                let value = tensor[at].extract(0usize) + sites.nan_if_outside(point);
                tensors[(sites.first + point) as usize * tensor.len() + at] = value;
            }
        }
    }
}
