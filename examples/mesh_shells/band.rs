//! The host finds the leaves near the triangles, and a kernel decides on their voxels.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use glam::{IVec3, Vec3};
use itertools::{Itertools, iproduct};
use voxfeed::{
    DataType, Device, Image,
    analysis::{Selection, SparseMask},
    cubecl::{self, prelude::*},
    kernels::{
        sparse::SparseGrid,
        walk::{items, spread},
    },
};

use crate::{distance::Triangle, solid::Solid};

const LEAVES_AT_ONCE: usize = 1 << 15;
/// Summed over the triangles' bounding boxes.
const MAX_LEAVES_TRIED: f64 = 1e9;
/// A leaf has its origin as XYZ, and where its line's triangles start and end.
const LEAF_LEN: usize = 5;

/// The voxels whose distance from the surface is above `gap`, and at most `width`.
pub struct Band {
    pub gap: f32,
    pub width: f32,
}

/// A row of leaves along x, and the triangles near it. They are all that a ray along it can hit.
#[derive(Default)]
struct Line {
    leaves: BTreeSet<i32>,
    triangles: Vec<u32>,
}

impl Band {
    pub fn around(&self, solids: &[Solid], device: &Device) -> Result<SparseMask> {
        let triangles = solids.iter().flat_map(|solid| &solid.triangles).copied().collect_vec();
        let (mut leaves, mut lists) = (Vec::<[i32; LEAF_LEN]>::new(), Vec::new());
        for ([z, y], line) in self.lines(&triangles)? {
            let start = i32::try_from(lists.len())?;
            lists.extend(line.triangles);
            let end = i32::try_from(lists.len())?;
            leaves.extend(line.leaves.into_iter().map(|x| [8 * x, 8 * y, 8 * z, start, end]));
        }
        // Twice the solid's number, and 1 more if it is closed.
        let owners = (0u32..).zip(solids).flat_map(|(number, solid)| {
            solid.triangles.iter().map(move |_| 2 * number + u32::from(solid.is_closed))
        });
        let corners = triangles.as_flattened().iter().flat_map(Vec3::to_array).collect_vec();
        let corners = Image::upload(device, &[1, 1, triangles.len(), 9], &corners)?;
        let owners = Image::upload(device, &[1, 1, 1, triangles.len()], &owners.collect_vec())?;
        let lists = Image::upload(device, &[1, 1, 1, lists.len()], &lists)?;

        let client = device.client();
        let mut builder = SparseGrid::builder(&client);
        for batch in leaves.chunks(LEAVES_AT_ONCE) {
            let leaves =
                Image::upload(device, &[1, 1, batch.len(), LEAF_LEN], batch.as_flattened())?;
            let flags =
                Image::empty(device, &[batch.len(), 1, 8, 8, 8], DataType::U8)?.into_array();
            let (cubes, units) = spread(&client, flags.len());
            let [corners, owners, lists, leaves] =
                [&corners, &owners, &lists, &leaves].map(|it| it.array().arg());
            let mesh = MeshLaunch::new(corners, owners, lists);
            // SAFETY: each 512 flags have a leaf, whose range lies in `lists`. Those number triangles,
            // each of which has its corners and its owner.
            unsafe {
                flag_band::launch_unchecked(
                    &client,
                    cubes,
                    units,
                    mesh,
                    leaves,
                    flags.arg(),
                    self.gap,
                    self.width,
                );
            }
            let origins = batch.iter().map(|&[x, y, z, ..]| [z, y, x]).collect_vec();
            builder.add_boxes(&flags, Selection::NonZero, &origins)?;
        }
        Ok(builder.build()?.into())
    }

    /// By their ZY, in leaves.
    fn lines(&self, triangles: &[[Vec3; 3]]) -> Result<BTreeMap<[i32; 2], Line>> {
        let bounds = |&[a, b, c]: &[Vec3; 3]| {
            let (low, high) = (a.min(b).min(c) - self.width, a.max(b).max(c) + self.width);
            [low, high].map(|corner| (corner / 8.0).floor().as_ivec3())
        };
        let boxes = triangles.iter().map(bounds).map(|[low, high]| (high - low + 1).as_vec3());
        let tried: f64 = boxes.map(|lengths| f64::from(lengths.element_product())).sum();
        ensure!(tried <= MAX_LEAVES_TRIED, "the voxels are too small for these meshes");

        let mut lines = BTreeMap::<_, Line>::new();
        for (number, triangle @ &[a, b, c]) in (0..).zip(triangles) {
            let ([low, high], normal) =
                (bounds(triangle), (b - a).cross(c - a).normalize_or_zero());
            for (z, y) in iproduct!(low.z..=high.z, low.y..=high.y) {
                let is_near = |&x: &i32| {
                    let centre = 8.0 * IVec3::new(x, y, z).as_vec3() + 3.5;
                    (centre - a).dot(normal).abs() <= self.width + 4.0 * 3f32.sqrt()
                };
                let line = lines.entry([z, y]).or_default();
                line.triangles.push(number);
                line.leaves.extend((low.x..=high.x).filter(is_near));
            }
        }
        Ok(lines)
    }
}

#[derive(CubeType, CubeLaunch)]
struct Mesh {
    corners: Box<[f32]>,
    owners: Box<[u32]>,
    /// Each line's triangles, solid by solid.
    lists: Box<[u32]>,
}

#[cube(launch_unchecked)]
fn flag_band(mesh: &Mesh, leaves: &[i32], flags: &mut [u8], gap: f32, width: f32) {
    for voxel in items(flags.len() as u32) {
        let leaf = (voxel / 512) as usize * LEAF_LEN;
        let x = leaves[leaf] as f32 + (voxel % 8) as f32;
        let y = leaves[leaf + 1] as f32 + (voxel / 8 % 8) as f32;
        let z = leaves[leaf + 2] as f32 + (voxel / 64 % 8) as f32;

        // The union's signed distance is the least of the solids'.
        let mut least = f32::INFINITY.runtime();
        let mut at = leaves[leaf + 3] as usize;
        let end = leaves[leaf + 4] as usize;
        while at < end {
            let owner = mesh.owners[mesh.lists[at] as usize];
            let mut nearest = f32::INFINITY.runtime();
            let mut crossings = 0u32;
            while at < end && mesh.owners[mesh.lists[at.min(end - 1)] as usize] == owner {
                let triangle = Triangle::seen_from(&mesh.corners, mesh.lists[at], x, y, z);
                if triangle.may_be_within(width) {
                    nearest = nearest.min(triangle.distance());
                }
                crossings += u32::cast_from(triangle.crosses_ray());
                at += 1;
            }
            let is_inside = (crossings & owner) % 2 == 1;
            least = least.min(select(is_inside, -nearest, nearest));
        }
        flags[voxel as usize] = u8::cast_from(least.abs() > gap && least.abs() <= width);
    }
}
