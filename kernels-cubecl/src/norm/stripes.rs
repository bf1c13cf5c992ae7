//! The walk that the passes share, in which a unit keeps its channels while it steps through voxels.
//!
//! A *group* is the channels of one vector. A *stripe* is a stretch of one sample's voxels. A plane
//! takes a few neighbouring groups of one stripe, and its units form *rows* on neighbouring voxels.
//! So a plane reads a channels-last array in whole cache lines.

use cubecl::{prelude::*, std::FastDivmod};

use crate::{
    DeviceArray, Error, Result, StridedArray,
    math::rounding::rounded_lanes,
    memory::{BF16, F16, F32, MAX_ELEMENTS},
    walk::{plane, spread},
};

pub(super) const KERNEL: &str = "instance norm";
/// The voxels that a unit loads before it uses any. One at a time leaves a GPU's memory idle.
pub(super) const BURST: u32 = 4;
/// The channels of a group, where the layouts allow vectors: 16 bytes of a 16-bit type.
const GROUP_LEN: usize = 8;
/// The units that keep a large GPU's memory busy.
const BUSY_UNITS: usize = 1 << 16;
/// The fewest and the most voxels for a unit. The most bounds the rounding error of its sums.
const STEPS: [usize; 2] = [8, 64];
/// A channel of fewer voxels counts as so many, since even a single voxel can occupy a whole plane.
const LEAST_VOXELS: usize = 128;

/// Whether both passes can index an input of `shape`.
///
/// That is so for up to 2^31 elements, where each channel of each sample counts as 128 or more.
pub fn fits([samples, channels, extent @ ..]: [usize; 5]) -> bool {
    let voxels = extent.into_iter().fold(1, usize::saturating_mul);
    DeviceArray::checked_len([samples, channels, 1, 1, voxels.max(LEAST_VOXELS)]).is_ok()
}

/// Refuses the types that the passes do not take.
pub(super) fn expect_float(array: &StridedArray) -> Result<()> {
    match array.element() {
        F16 | BF16 | F32 => Ok(()),
        found => Err(Error::WrongType { kernel: KERNEL, found }),
    }
}

/// Checks the device, the type and the shape.
pub(super) fn expect_exactly(
    array: &StridedArray,
    client: &Client,
    element: ElemType,
    shape: [usize; 5],
) -> Result<()> {
    array.storage().expect_exactly(KERNEL, client, element, array.storage().shape())?;
    if array.shape() != shape {
        return Err(Error::Mismatch(format!("{KERNEL} needs {shape:?}, not {:?}", array.shape())));
    }
    Ok(())
}

/// How an array that is not empty is cut into [`Stripes`].
pub(super) struct StripePlan {
    client: Client,
    shape: [usize; 5],
    /// The channels of a group.
    pub width: VectorSize,
    /// The groups of a plane: a power of two that divides their number.
    plane_groups: usize,
    stripe_len: usize,
    /// The stripes of a sample.
    stripes: usize,
    items: usize,
}

impl StripePlan {
    /// The plan for the shape of `input`, with vectors if it and all `others` can be read as such.
    pub fn new(input: &StridedArray, others: &[&StridedArray]) -> Result<Self> {
        let (client, shape) = (input.client().clone(), input.shape());
        let has_vectors = others.iter().chain([&input]).all(|it| it.has_channel_vectors(GROUP_LEN));
        let width = if has_vectors { GROUP_LEN } else { 1 };
        let (samples, groups, voxels) = (shape[0], shape[1] / width, shape[2..].iter().product());

        let plane_size = plane::size_on(&client) as usize;
        let plane_groups = 1 << (groups | plane_size).trailing_zeros();
        let rows = plane_size / plane_groups;
        let steps = usize::clamp(samples * groups * voxels / BUSY_UNITS, STEPS[0], STEPS[1]);
        let stripe_len = rows * steps.next_multiple_of(BURST as usize);
        let stripes = usize::div_ceil(voxels, stripe_len);
        let items = samples * stripes * groups * rows;
        if items > MAX_ELEMENTS {
            return Err(Error::Limit(format!("{shape:?} has too many channels for {KERNEL}")));
        }
        Ok(Self { client, shape, width, plane_groups, stripe_len, stripes, items })
    }

    /// The cube count and cube size for a kernel that walks the stripes.
    pub fn geometry(&self) -> (CubeCount, CubeDim) {
        spread(&self.client, self.items)
    }

    /// Allocates two partial results for each stripe of each channel.
    pub fn partials(&self) -> Result<DeviceArray> {
        DeviceArray::empty(&self.client, F32, [self.shape[0], self.shape[1], 1, self.stripes, 2])
    }

    pub fn arg(&self) -> StripesLaunch {
        let [_, channels, depth, height, width] = self.shape.map(|length| length as u32);
        let (groups, plane_groups) = (channels / self.width as u32, self.plane_groups as u32);
        StripesLaunch::new(
            self.items as u32,
            channels,
            groups,
            depth * height * width,
            self.stripes as u32,
            self.stripe_len as u32,
            plane_groups,
            groups / plane_groups,
            self.stripes as u32,
            height,
            width,
        )
    }

    /// The strides of one of the arrays that the plan was made for.
    pub fn strides(&self, array: &StridedArray) -> StridesLaunch {
        let [sample, _, z, y, x] = array.strides().map(|stride| (stride / self.width) as u32);
        StridesLaunch::new(sample, array.strides()[1] as u32, z, y, x)
    }
}

/// An array's strides, in vectors.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Strides {
    pub sample: u32,
    pub group: u32,
    pub z: u32,
    pub y: u32,
    pub x: u32,
}

/// A [`StripePlan`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Stripes {
    /// A multiple of the plane's size, so that all units of a plane take an item together.
    pub items: u32,
    pub channels: u32,
    pub groups: u32,
    /// The voxels of a sample.
    pub voxels: u32,
    /// The stripes of a sample.
    pub count: u32,
    stripe_len: u32,
    plane_groups: u32,
    by_stripe_planes: FastDivmod<u32>,
    by_count: FastDivmod<u32>,
    by_height: FastDivmod<u32>,
    by_width: FastDivmod<u32>,
}

/// A unit's part of a stripe: one group of each `rows`th voxel, from `first + row` to `end`.
#[derive(CubeType)]
pub(super) struct Part {
    pub sample: u32,
    pub stripe: u32,
    pub group: u32,
    pub first: u32,
    pub end: u32,
    pub row: u32,
    pub rows: u32,
}

#[cube]
impl Part {
    /// The voxel of `step` in the burst that begins at `start`. It may lie past the end.
    pub fn voxel(&self, start: u32, #[comptime] step: u32) -> u32 {
        start + step * self.rows + self.row
    }
}

#[cube]
impl Stripes {
    /// The voxels of a sample's `stripe`.
    pub fn len(&self, stripe: u32) -> u32 {
        self.stripe_len.min(self.voxels - stripe * self.stripe_len)
    }

    pub fn part(&self, item: u32) -> Part {
        let plane_size = plane::size();
        let unit = item % plane_size;
        let (batch_stripe, stripe_plane) = self.by_stripe_planes.div_mod(item / plane_size);
        let (sample, stripe) = self.by_count.div_mod(batch_stripe);
        let first = stripe * self.stripe_len;
        Part {
            sample,
            stripe,
            group: stripe_plane * self.plane_groups + unit % self.plane_groups,
            first,
            end: first + self.len(stripe),
            row: unit / self.plane_groups,
            rows: plane_size.runtime() / self.plane_groups,
        }
    }

    /// The part's group at `voxel`, or at the stripe's first voxel in place of one past its end.
    pub fn load<T: Float, N: Size>(
        &self,
        array: &[Vector<T, N>],
        strides: &Strides,
        part: &Part,
        voxel: u32,
    ) -> Vector<T, N> {
        let (line, x) = self.by_width.div_mod(select(voxel < part.end, voxel, part.first));
        let (z, y) = self.by_height.div_mod(line);
        let start = part.sample * strides.sample + part.group * strides.group;
        array[(start + z * strides.z + y * strides.y + x * strides.x) as usize]
    }

    /// The part's group at the [`BURST`] voxels from `start` on.
    pub fn load_burst<T: Float, N: Size>(
        &self,
        array: &[Vector<T, N>],
        strides: &Strides,
        part: &Part,
        start: u32,
    ) -> Sequence<Vector<T, N>> {
        let mut burst = Sequence::new();
        #[unroll]
        for step in 0..BURST {
            burst.push(self.load::<T, N>(array, strides, part, part.voxel(start, step)));
        }
        burst
    }

    /// Writes the part's group at `voxel` of a channels-last array, unless that is past the end.
    pub fn store<T: Float, N: Size>(
        &self,
        array: &mut [Vector<T, N>],
        part: &Part,
        voxel: u32,
        value: Vector<f32, N>,
    ) {
        if voxel < part.end {
            let at = (part.sample * self.voxels + voxel) * self.groups + part.group;
            array[at as usize] = rounded_lanes::<T, N>(value);
        }
    }

    /// The sum of `value` over the plane's rows. All of the plane's units must call this.
    pub fn sum_rows<N: Size>(&self, value: Vector<f32, N>) -> Vector<f32, N> {
        let plane_size = plane::size();
        let mut sum = value;
        #[unroll]
        for bit in 0..comptime!(plane_size.trailing_zeros()) {
            let distance = comptime!(1u32 << bit).runtime();
            if distance >= self.plane_groups {
                plane::sync();
                #[unroll]
                for channel in 0..N::value() {
                    let own = sum.extract(channel);
                    sum.insert(channel, own + plane_shuffle_xor(own, distance));
                }
            }
        }
        sum
    }

    /// Where the pair of a `stripe` lies in the partials. `channel` is counted through the batch.
    pub fn partial(&self, channel: u32, stripe: u32) -> usize {
        (2 * (channel * self.count + stripe)) as usize
    }

    /// Writes the stripe's pair for each channel of the group. Each row has the same values.
    pub fn store_partials<N: Size>(
        &self,
        partials: &mut [f32],
        part: &Part,
        first: Vector<f32, N>,
        second: Vector<f32, N>,
    ) {
        if part.row == 0 {
            let start = part.sample * self.channels + part.group * N::value() as u32;
            #[unroll]
            for channel in 0..N::value() {
                let at = self.partial(start + channel as u32, part.stripe);
                partials[at] = first.extract(channel);
                partials[at + 1] = second.extract(channel);
            }
        }
    }
}
