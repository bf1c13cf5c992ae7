use cubecl::prelude::*;

use super::{
    mean::{add_term, finish_mean, new_mean},
    sites::{SiteLattice, Sites},
};
use crate::{
    DeviceArray, Error, Rank, Result, combine::eigen::Eigen, pointwise::Width, walk::cube,
};

const HALF: usize = 16;
const SPACING: usize = 3;
const COARSE_SIGMA: f64 = 2.0;
const FINE_SIGMA: f64 = 1.0;
const TRUNCATE: f64 = 4.0;
const WINDOW_ACROSS: f32 = 24.0;
const WINDOW_ALONG: f32 = 4.0;
const REFINEMENTS: u32 = 3;

/// The normal of the sheet at the voxel nearest to each point, and a confidence from 0 to 1.
///
/// `image` is `[N, 1, Z, Y, X]` of any type, and `points` is `[N, 1, 1, P, 3]` of `f32`. The result
/// is `[N, 1, 1, P, 4]`. All four are 0 where there is no normal, and NaN outside the image.
///
/// # Errors
///
/// If `image` or `points` has another shape or type, the image is empty, or one of its axes has
/// 2^30 voxels or more.
pub fn sheet_normals(image: &DeviceArray, points: &DeviceArray) -> Result<DeviceArray> {
    let margin = (TRUNCATE * COARSE_SIGMA) as usize;
    let lattice = SiteLattice { image, points, half: HALF, spacing: SPACING, margin };
    let (client, normals) = (image.client(), lattice.results(4)?);
    if lattice.rank() != Rank::Three {
        return Err(Error::Mismatch("a sheet's normal needs a 3D image".into()));
    }
    for group in lattice.groups()? {
        let patches = lattice.patches(&group)?;
        let gradients = |sigma| -> Result<_> {
            Ok(lattice.gradients(&patches, sigma, TRUNCATE)?.iter().map(DeviceArray::arg).collect())
        };
        let (coarse, fine) = (gradients(COARSE_SIGMA)?, gradients(FINE_SIGMA)?);
        let ((cubes, units), sites) = (cube::geometry(client, group.len()), lattice.arg(&group));
        // SAFETY: each point of the group has a gradient at each site, and four results.
        unsafe {
            refine::launch_unchecked(client, cubes, units, 1, sites, coarse, fine, normals.arg())
        }
    }
    Ok(normals)
}

#[cube(launch_unchecked)]
fn refine(
    _width: Width,
    sites: &Sites,
    coarse: &Sequence<Box<[f32]>>,
    fine: &Sequence<Box<[f32]>>,
    normals: &mut [f32],
) {
    for point in cube::tasks(sites.count) {
        let floor = median_length(fine, point * sites.per_point(), sites.per_point()).max(1e-8);
        // The normal so far, and then its confidence. The first window is round.
        let mut found = Array::<f32>::new(4usize);
        #[unroll]
        for at in 0..4usize {
            found[at] = 0.0;
        }
        estimate(sites, coarse, point, floor, &mut found, false);
        for _ in 0..REFINEMENTS {
            estimate(sites, fine, point, floor, &mut found, true);
        }
        if cube::unit() == 0 {
            #[unroll]
            for at in 0..4usize {
                let value =
                    select(found[3usize] > 1e-6, found[at], 0.0f32) + sites.nan_if_outside(point);
                normals[4 * (sites.first + point) as usize + at] = value;
            }
        }
    }
}

#[cube]
fn estimate(
    sites: &Sites,
    gradients: &Sequence<Box<[f32]>>,
    point: u32,
    floor: f32,
    found: &mut Array<f32>,
    #[comptime] is_damped: bool,
) {
    let mut sums = new_mean(3usize);
    for site in cube::share(sites.per_point()) {
        let gradient = sites.gradient(gradients, point, site);
        let mut along = 0.0f32;
        let mut distance = 0.0f32;
        let mut strength = 0.0f32;
        #[unroll]
        for axis in 0..3usize {
            let offset = sites.offset(site, axis) as f32;
            along += offset * found[axis];
            distance += offset * offset;
            strength += gradient[axis] * gradient[axis];
        }
        let square: f32 = along * along / comptime!(WINDOW_ALONG.powi(2))
            + (distance - along * along) / comptime!(WINDOW_ACROSS.powi(2));
        let divisor = if is_damped { strength.sqrt().max(floor) } else { 1.0f32.runtime() };
        // The floor keeps weights normal, which a CPU is far faster on.
        add_term(&mut sums, &gradient, (square * -0.5f32).max(-30.0f32).exp(), divisor);
    }
    let eigen = Eigen::of(&finish_mean(&sums, 3usize));
    #[unroll]
    for axis in 0..3usize {
        found[axis] = eigen.vectors[axis].extract(0usize);
    }
    let (first, second) =
        (eigen.values[0usize].extract(0usize), eigen.values[1usize].extract(0usize));
    found[3usize] = select(first > 1e-12, (first - second) / first, 0.0f32);
}

/// The median length of `count` gradients from `first` on, where `count` is odd. Its square is
/// found a bit at a time.
#[cube]
fn median_length(gradients: &Sequence<Box<[f32]>>, first: u32, count: u32) -> f32 {
    let mut bits = 0u32;
    for place in 1..32u32 {
        let trial = bits | (0x8000_0000u32 >> place);
        let mut below = 0u32;
        for site in cube::share(count) {
            let mut square = 0.0f32;
            #[unroll]
            for axis in 0..3usize {
                let part = gradients[axis][(first + site) as usize];
                square += part * part;
            }
            below += u32::cast_from(u32::reinterpret(square) < trial);
        }
        bits = select(cube::sum::<u32>(below) <= count / 2, trial, bits);
    }
    f32::reinterpret(bits).sqrt()
}
