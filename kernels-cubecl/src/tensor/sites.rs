//! Gaussian-derivative gradients at a lattice of *sites* around each query point.
//!
//! A patch around the point is cut out, with the image reflected at its edges. Each pass of the
//! separable filters then keeps only the sites' planes.

use std::ops::Range;

use cubecl::prelude::*;

use crate::{
    Border, DeviceArray, Error, Rank, Result,
    filter::gaussian_taps,
    math::border::{fold, modulo},
    memory::F32,
    walk::{Access, Coordinates, VoxelGrid, Walk, WalkPlan, items, spread, vector_size},
};

/// Points are taken in groups whose patches have about this many voxels.
const GROUP_VOXELS: usize = 1 << 26;

pub(super) struct SiteLattice<'a> {
    pub image: &'a DeviceArray,
    pub points: &'a DeviceArray,
    /// The sites on either side of the point.
    pub half: usize,
    pub spacing: usize,
    /// The radius of the widest filter.
    pub margin: usize,
}

impl SiteLattice<'_> {
    /// The rank of the points, which [`results`](Self::results) checks against the image.
    pub fn rank(&self) -> Rank {
        if self.points.shape()[4] == 3 { Rank::Three } else { Rank::Two }
    }

    /// An array with `columns` for each point, once the arguments are checked.
    pub fn results(&self, columns: usize) -> Result<DeviceArray> {
        let ([samples, channels, depth, ..], [.., count, rank]) =
            (self.image.shape(), self.points.shape());
        let client = self.image.client();
        self.points.expect_exactly(
            "a list of points",
            client,
            F32,
            [samples, 1, 1, count, rank],
        )?;
        if channels != 1 || !(rank == 3 || (rank, depth) == (2, 1)) {
            return Err(Error::Mismatch(format!(
                "points of {rank} coordinates need one channel of as many axes, not {:?}",
                self.image
            )));
        }
        if self.image.is_empty() && !self.points.is_empty() {
            return Err(Error::Mismatch("the image has no voxel".into()));
        }
        // A reflection divides by twice an axis' length, in `i32`.
        if self.image.shape()[2..].iter().any(|&length| length >= 1 << 30) {
            return Err(Error::Limit(format!(
                "{:?} is past the limit of 2^30 − 1 voxels along an axis",
                self.image
            )));
        }
        DeviceArray::empty(client, F32, [samples, 1, 1, count, columns])
    }

    /// The shape of `count` patches, whose rows are padded to whole vectors.
    fn patch_shape(&self, count: usize) -> [usize; 5] {
        let side = 2 * (self.half * self.spacing + self.margin) + 1;
        [
            count,
            1,
            if self.rank() == Rank::Three { side } else { 1 },
            side,
            side.next_multiple_of(16),
        ]
    }

    pub fn groups(&self) -> Result<impl Iterator<Item = Range<usize>>> {
        let size = (GROUP_VOXELS / DeviceArray::checked_len(self.patch_shape(1))?).max(1);
        let count = self.points.len() / self.rank().get();
        Ok((0..count).step_by(size).map(move |first| first..count.min(first + size)))
    }

    pub fn arg(&self, group: &Range<usize>) -> SitesLaunch {
        SitesLaunch::new(
            self.points.arg(),
            VoxelGrid::arg(self.image.shape(), self.rank()),
            self.points.shape()[3] as u32,
            group.start as u32,
            group.len() as u32,
            self.half as u32,
            self.spacing as u32,
        )
    }

    pub fn patches(&self, group: &Range<usize>) -> Result<DeviceArray> {
        let client = self.image.client();
        let patches = DeviceArray::empty(client, F32, self.patch_shape(group.len()))?;
        let width = patches.shape()[4];
        let walk = WalkPlan::new(client, Access::Stream, patches.len() / width, width);
        let (voxels, grid) = (self.image.arg(), VoxelGrid::arg(patches.shape(), self.rank()));
        // SAFETY: a position is folded into its sample, which has a voxel.
        unsafe {
            cut::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                voxels,
                self.arg(group),
                patches.arg(),
                grid,
                walk.arg(),
                self.image.element(),
            )
        }
        Ok(patches)
    }

    /// An array for each axis, with a value for each site of each point.
    pub fn gradients(
        &self,
        patches: &DeviceArray,
        sigma: f64,
        truncate: f64,
    ) -> Result<Vec<DeviceArray>> {
        let upload = |order| {
            let taps = gaussian_taps(sigma, truncate, order).into_iter().map(|tap| tap as f32);
            let taps = Vec::from_iter(taps);
            let (shape, bytes) = ([1, 1, 1, 1, taps.len()], bytemuck::cast_slice(&taps));
            DeviceArray::upload(patches.client(), F32, shape, bytes).map(|taps| (taps, order == 1))
        };
        let (smoothing, derivative) = (upload(0)?, upload(1)?);
        let (mut smooth, mut gradients) = (patches.clone(), Vec::new());
        for axis in 5 - self.rank().get()..5 {
            for gradient in &mut gradients {
                *gradient = self.pass(gradient, axis, &smoothing)?;
            }
            gradients.push(self.pass(&smooth, axis, &derivative)?);
            if axis < 4 {
                smooth = self.pass(&smooth, axis, &smoothing)?;
            }
        }
        Ok(gradients)
    }

    fn pass(
        &self,
        input: &DeviceArray,
        axis: usize,
        (taps, is_derivative): &(DeviceArray, bool),
    ) -> Result<DeviceArray> {
        let (client, mut shape) = (input.client(), input.shape());
        let length = std::mem::replace(&mut shape[axis], 2 * self.half + 1);
        let (output, stride) =
            (DeviceArray::empty(client, F32, shape)?, shape[axis + 1..].iter().product());
        let lanes = vector_size(client, stride);
        let (cubes, units) = spread(client, output.len() / lanes);
        let first = self.margin - taps.len() / 2;
        let [length, sites, stride, spacing, first] =
            [length, shape[axis], stride / lanes, self.spacing, first].map(|it| it as u32);
        let line = SiteLineLaunch::new(length, sites, stride, spacing, first);
        // SAFETY: the margin holds the taps of the outermost sites.
        unsafe {
            filter_at_sites::launch_unchecked(
                client,
                cubes,
                units,
                lanes,
                input.arg(),
                taps.arg(),
                output.arg(),
                line,
                *is_derivative,
            )
        }
        Ok(output)
    }
}

/// The sites of a group of points, which are numbered from 0 within it.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Sites {
    points: Box<[f32]>,
    image: VoxelGrid,
    per_sample: u32,
    pub first: u32,
    pub count: u32,
    half: u32,
    spacing: u32,
}

#[cube]
impl Sites {
    pub fn rank(&self) -> comptime_type!(usize) {
        comptime!(self.image.rank)
    }

    pub fn per_point(&self) -> u32 {
        let side = 2 * self.half + 1;
        side * side * if comptime!(self.image.rank == 3) { side } else { 1u32.runtime() }
    }

    fn length(&self, #[comptime] axis: usize) -> u32 {
        match comptime!(self.image.rank - axis) {
            1 => self.image.width,
            2 => self.image.height,
            _ => self.image.depth,
        }
    }

    /// The coordinate of the voxel nearest to `point`, or −1 if the point is not in the image.
    fn coordinate(&self, point: u32, #[comptime] axis: usize) -> i32 {
        let nearest =
            (self.points[(self.first + point) as usize * self.rank() + axis] + 0.5).floor();
        select(nearest >= 0.0 && nearest < self.length(axis) as f32, nearest, -1.0f32) as i32
    }

    /// 0, or NaN for a point that is not in the image.
    pub fn nan_if_outside(&self, point: u32) -> f32 {
        let mut is_inside = true;
        #[unroll]
        for axis in 0..self.rank() {
            is_inside = is_inside && self.coordinate(point, axis) >= 0;
        }
        select(is_inside, 0.0f32, f32::NAN)
    }

    /// How far a site lies from its point.
    pub fn offset(&self, site: u32, #[comptime] axis: usize) -> i32 {
        let side = 2 * self.half + 1;
        let mut rest = site;
        #[unroll]
        for _ in comptime!(axis + 1)..self.rank() {
            rest /= side;
        }
        ((rest % side) as i32 - self.half as i32) * self.spacing as i32
    }

    /// The image's gradient at the voxel that a site stands for. A reflection has reversed it.
    pub fn gradient(
        &self,
        gradients: &Sequence<Box<[f32]>>,
        point: u32,
        site: u32,
    ) -> Sequence<f32> {
        let mut gradient = Sequence::new();
        #[unroll]
        for axis in 0..self.rank() {
            let (at, length) =
                (self.coordinate(point, axis) + self.offset(site, axis), self.length(axis) as i32);
            let part = gradients[axis][(point * self.per_point() + site) as usize];
            gradient.push(select(modulo::<i32>(at, 2 * length) < length, part, -part));
        }
        gradient
    }

    /// The index in the image at which a row of a patch finds its voxels.
    fn row(&self, place: &Coordinates, side: u32) -> u32 {
        let rank = self.rank();
        let mut at = (self.first + place.channel) / self.per_sample;
        #[unroll]
        for axis in 0..comptime!(rank - 1) {
            let own = if comptime!(rank - axis == 2) { place.y } else { place.z };
            let along = self.coordinate(place.channel, axis) + own as i32 - (side / 2) as i32;
            at =
                at * self.length(axis) + fold(along, self.length(axis), comptime!(Border::Reflect));
        }
        at * self.image.width
    }
}

#[cube(launch_unchecked)]
fn cut<T: Numeric>(
    voxels: &[T],
    sites: &Sites,
    patches: &mut [f32],
    grid: VoxelGrid,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    let (rank, width) = (sites.rank(), sites.image.width);
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let place = grid.locate(run.offset);
        let row = sites.row(&place, grid.height);
        let left = sites.coordinate(place.channel, comptime!(rank - 1)) - (grid.height / 2) as i32;
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let voxel = row + fold(left + x as i32, width, comptime!(Border::Reflect));
            patches[(run.offset + x) as usize] = f32::cast_from(voxels[voxel as usize]);
        }
    }
}

#[derive(CubeType, CubeLaunch)]
struct SiteLine {
    length: u32,
    sites: u32,
    stride: u32,
    spacing: u32,
    /// Where the first site's first tap lies.
    first: u32,
}

#[cube(launch_unchecked)]
fn filter_at_sites<N: Size>(
    input: &[Vector<f32, N>],
    taps: &[f32],
    output: &mut [Vector<f32, N>],
    line: SiteLine,
    #[comptime] is_derivative: bool,
) {
    for at in items(output.len() as u32) {
        let plane = at / line.stride;
        let start =
            plane / line.sites * line.length + plane % line.sites * line.spacing + line.first;
        let first = (start * line.stride + at % line.stride) as usize;
        let mut sum = Vector::<f32, N>::new(0.0f32);
        let stride = line.stride as usize;
        if is_derivative {
            // Differences first, so that a level region gives exactly 0.
            for tap in 0..taps.len() / 2 {
                let (near, far) = (first + tap * stride, first + (taps.len() - 1 - tap) * stride);
                sum += (input[near] - input[far]) * Vector::new(taps[tap]);
            }
        } else {
            for tap in 0..taps.len() {
                sum += input[first + tap * stride] * Vector::new(taps[tap]);
            }
        }
        output[at as usize] = sum;
    }
}
