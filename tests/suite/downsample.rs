//! The downsampling kernel against a plain reference.

use std::fmt::Debug;

use half::{bf16, f16};
use voxfeed::{
    cubecl::prelude::*,
    kernels::{
        DeviceArray,
        filter::{Gaps, Pooling, downsample_present},
    },
    prelude::*,
};

use crate::{reference::indices, support::*};

/// Empty, tiny, flat, odd along each axis, and rows of many runs.
const SHAPES: [[usize; 5]; 9] = [
    [0, 1, 2, 2, 2],
    [2, 1, 3, 0, 2],
    [1, 1, 1, 1, 1],
    [1, 1, 5, 1, 1],
    [2, 3, 1, 7, 10],
    [1, 2, 4, 6, 8],
    [2, 3, 5, 7, 11],
    [1, 1, 2, 3, 4101],
    [1, 2, 33, 34, 67],
];

fn halve<T: Scalar + bytemuck::Pod>(
    shape: [usize; 5],
    voxels: &[T],
    reduction: Pooling,
    gaps: Gaps,
) -> voxfeed::kernels::Result<Vec<T>> {
    let (client, bytes) = (device().client(), bytemuck::cast_slice(voxels));
    let fine = DeviceArray::upload(&client, T::elem_type_native(), shape, bytes)?;
    let coarse = downsample_present(&fine, reduction, gaps)?;
    let [samples, channels, z, y, x] = shape;
    assert_eq!(coarse.shape(), [samples, channels, z.div_ceil(2), y.div_ceil(2), x.div_ceil(2)]);
    if coarse.is_empty() {
        return Ok(Vec::new());
    }
    Ok(bytemuck::pod_collect_to_vec(&client.read_one(coarse.handle().clone()).unwrap()))
}

/// The voxels that exist of each cell, in C order.
fn cells<T: Copy>([.., depth, height, width]: [usize; 5], voxels: &[T]) -> Vec<Vec<T>> {
    let mut cells = Vec::new();
    for channel in voxels.chunks((depth * height * width).max(1)) {
        for [z, y, x] in indices([depth, height, width].map(|length| length.div_ceil(2))) {
            let corners = indices([2; 3]).map(|[k, j, i]| [2 * z + k, 2 * y + j, 2 * x + i]);
            let inside = corners.filter(|&[z, y, x]| z < depth && y < height && x < width);
            cells.push(inside.map(|[z, y, x]| channel[(z * height + y) * width + x]).collect());
        }
    }
    cells
}

#[track_caller]
fn check<T: Scalar + bytemuck::Pod + PartialEq + Debug>(
    reduction: Pooling,
    mut draw: impl FnMut(&mut SampleRng) -> T,
    reference: impl Fn(&[T]) -> T,
) {
    let mut rng = rng(1);
    for shape in SHAPES {
        let voxels: Vec<T> = (0..shape.iter().product()).map(|_: usize| draw(&mut rng)).collect();
        let (actual, cells) =
            (halve(shape, &voxels, reduction, Gaps::None).unwrap(), cells(shape, &voxels));
        assert_eq!(actual.len(), cells.len());
        for (actual, cell) in actual.into_iter().zip(cells) {
            assert_eq!(actual, reference(&cell), "{reduction:?} of {cell:?} in {shape:?}");
        }
    }
}

fn rounded_mean<T: Copy + Into<i128> + TryFrom<i128, Error: Debug>>(cell: &[T]) -> T {
    let (sum, count) = (cell.iter().map(|&voxel| voxel.into()).sum::<i128>(), cell.len() as i128);
    T::try_from((2 * sum + count).div_euclid(2 * count)).unwrap()
}

fn least_mode<T: Copy + Ord>(cell: &[T]) -> T {
    let others = |value: T| cell.iter().filter(|&&voxel| voxel != value).count();
    cell.iter().copied().min_by_key(|&value| (others(value), value)).unwrap()
}

#[test]
fn hand_worked_cells_come_out() {
    let shape = [1, 1, 1, 2, 5];
    let voxels = [1i8, 2, -1, -2, 9, 2, 1, -2, -1, 4];
    assert_eq!(halve(shape, &voxels, Pooling::Mean, Gaps::None).unwrap(), [2, -1, 7]);
    assert_eq!(halve(shape, &voxels, Pooling::Mode, Gaps::None).unwrap(), [1, -2, 4]);
    assert_fails_with(
        halve([1; 5], &[1.0f32], Pooling::Mode, Gaps::None),
        "the mode does not take",
    );
}

#[test]
fn integer_means_and_modes_are_exact_over_the_whole_range() {
    macro_rules! check_types {
        ($($type:ty),*) => {$(
            // Neighbours that a float cannot tell apart, and sums that overflow the type.
            let few = [<$type>::MIN, <$type>::MIN + 1, 1, <$type>::MAX - 1, <$type>::MAX];
            let extreme = |rng: &mut SampleRng| few[rng.random_range(0..few.len())];
            check(Pooling::Mean, |rng| rng.random::<$type>(), rounded_mean);
            check(Pooling::Mean, extreme, rounded_mean);
            check(Pooling::Mean, |_| <$type>::MAX, rounded_mean);
            check(Pooling::Mode, extreme, least_mode);
        )*};
    }
    check_types!(u8, u16, u32, u64, i8, i16, i32, i64);
}

#[test]
fn float_means_are_rounded_once() {
    fn mean<T: Copy + Into<f64>>(cell: &[T]) -> f64 {
        cell.iter().map(|&voxel| voxel.into() / cell.len() as f64).sum()
    }
    // Whole numbers, whose sums are exact in the reference and in the kernel.
    let whole = |rng: &mut SampleRng, bits: u32| rng.random_range(-1i64 << bits..1 << bits) as f64;
    check(Pooling::Mean, |rng| f16::from_f64(whole(rng, 11)), |cell| f16::from_f64(mean(cell)));
    check(Pooling::Mean, |rng| bf16::from_f64(whole(rng, 8)), |cell| bf16::from_f64(mean(cell)));
    check(Pooling::Mean, |rng| whole(rng, 24) as f32, |cell| mean(cell) as f32);
    check(Pooling::Mean, |rng| whole(rng, 48), mean);
    check(Pooling::Mean, |_| f64::MAX, |_| f64::MAX);
}

/// Half of the voxels are `nodata`.
#[track_caller]
fn check_with_nodata<T: Scalar + bytemuck::Pod + PartialEq + Debug>(
    reduction: Pooling,
    nodata: T,
    mut draw: impl FnMut(&mut SampleRng) -> T,
    reference: impl Fn(&[T]) -> T,
) {
    let (mut rng, gaps) = (rng(2), Gaps::Nodata(bytemuck::bytes_of(&nodata)));
    for shape in SHAPES {
        let voxel = |_| if rng.random() { nodata } else { draw(&mut rng) };
        let voxels = Vec::from_iter((0..shape.iter().product::<usize>()).map(voxel));
        for (actual, mut cell) in
            halve(shape, &voxels, reduction, gaps).unwrap().into_iter().zip(cells(shape, &voxels))
        {
            cell.retain(|&voxel| voxel != nodata);
            let expected = if cell.is_empty() { nodata } else { reference(&cell) };
            assert_eq!(actual, expected, "{reduction:?} of {cell:?} in {shape:?}");
        }
    }
}

#[test]
fn a_nodata_enters_no_mean_and_no_mode() {
    macro_rules! check_types {
        ($($type:ty),*) => {$(
            let few = [<$type>::MIN + 1, 1, <$type>::MAX - 1, <$type>::MAX];
            let extreme = |rng: &mut SampleRng| few[rng.random_range(0..few.len())];
            check_with_nodata(Pooling::Mean, <$type>::MIN, extreme, rounded_mean);
            check_with_nodata(Pooling::Mode, <$type>::MIN, extreme, least_mode);
        )*};
    }
    check_types!(u8, u32, u64, i8, i16, i64);
    // Multiples of 840, whose means of up to eight are whole.
    let whole = |rng: &mut SampleRng| 840.0 * f32::from(rng.random::<u8>());
    check_with_nodata(Pooling::Mean, -9999.0, whole, |cell| {
        cell.iter().sum::<f32>() / cell.len() as f32
    });
}

#[test]
fn a_mean_is_never_the_nodata_by_chance() {
    let shape = [1, 1, 1, 1, 2];
    assert_eq!(halve(shape, &[-3i16, 3], Pooling::Mean, Gaps::Nodata(&[0; 2])).unwrap(), [1]);
    let five = Gaps::Nodata(&5f32.to_le_bytes());
    assert_eq!(halve(shape, &[4f32, 6.0], Pooling::Mean, five).unwrap(), [5f32.next_up()]);
}

#[test]
fn an_alpha_of_0_leaves_out_the_other_channels() {
    let [grey, alpha] = [[10u8, 99, 7, 7, 20, 99, 7, 7], [255, 0, 0, 0, 255, 0, 0, 0]];
    let halved = |channel| {
        halve([1, 2, 1, 2, 4], &[grey, alpha].concat(), Pooling::Mean, Gaps::Alpha(channel))
    };
    assert_eq!(halved(1).unwrap(), [15, 7, 128, 0]);
    assert_fails_with(halved(2), "channel 2 of 2");
}
