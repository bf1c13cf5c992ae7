//! Predictors, shuffles and placing, each as the inverse of a plain loop.

use itertools::iproduct;
use voxfeed::{
    Image,
    kernels::decode::{
        BoxCopy, Destination, Differences, Origin, Shuffle, accumulate, place, unshuffle,
    },
};

use super::{Content, download, upload};
use crate::{reference::indices, support::*};

fn noise(len: usize) -> Vec<u8> {
    Content::Noise.bytes(len, &mut rng(len as u64))
}

fn value(bytes: &[u8], big_endian: bool) -> u64 {
    let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
    if big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
}

#[test]
fn differences_add_up_to_their_samples() {
    for (size, big_endian, (rows, pixels, samples)) in
        iproduct!([1, 2, 4, 8], [false, true], [(0, 3, 1), (1, 1, 1), (3, 7, 3), (70, 33, 2)])
    {
        let (row_bytes, len) = (pixels * samples * size, rows * pixels * samples * size);
        let (starts, original) = ([len + 5, 1], noise(2 * len + 9));
        let mut bytes = original.clone();
        for (start, row, sample) in iproduct!(starts, 0..rows, samples..pixels * samples) {
            let at = start + row * row_bytes + sample * size;
            let [own, before] =
                [at, at - samples * size].map(|at| value(&original[at..][..size], big_endian));
            bytes[at..][..size].copy_from_slice(&own.wrapping_sub(before).to_le_bytes()[..size]);
            if big_endian {
                bytes[at..][..size].reverse();
            }
        }
        let (bytes, differences) =
            (upload(&bytes), Differences::new(pixels, samples, size, big_endian));
        accumulate(&bytes, &[], len, differences).unwrap();
        accumulate(&bytes, &starts, len, differences).unwrap();
        assert!(download(&bytes) == original, "{differences:?}");
    }
}

fn shuffled(block: &[u8], size: usize, is_by_bits: bool) -> Vec<u8> {
    let (count, mut bytes) = (block.len() / size, block.to_vec());
    if !is_by_bits {
        for (element, rank) in iproduct!(0..count, 0..size) {
            bytes[rank * count + element] = block[element * size + rank];
        }
    } else if count % 8 == 0 {
        bytes[..count * size].fill(0);
        for (element, bit) in iproduct!(0..count, 0..8 * size) {
            let to = bit * count + element;
            bytes[to / 8] |= (block[element * size + bit / 8] >> (bit % 8) & 1) << (to % 8);
        }
    }
    bytes
}

#[test]
fn unshuffling_restores_whole_and_short_blocks() {
    let sizes = [(0, 8), (1, 1), (96, 1000), (1001, 192), (4099, 1024), (777, 50)];
    for (size, is_by_bits, (len, block)) in iproduct!([1, 2, 3, 4, 8], [false, true], sizes) {
        let (starts, distance) = ([2, len + 3], 2 * len + 7);
        let mut expected = noise(2 * distance);
        for start in starts {
            let blocks = expected[start + distance..][..len].chunks(block);
            let bytes = Vec::from_iter(blocks.flat_map(|it| shuffled(it, size, is_by_bits)));
            expected[start..][..len].copy_from_slice(&bytes);
        }
        let mut bytes = expected.clone();
        starts.iter().for_each(|start| bytes[start + distance..][..len].fill(0));
        let shuffle = if is_by_bits { Shuffle::bits } else { Shuffle::bytes }(size, block);
        let bytes = upload(&bytes);
        unshuffle(&bytes, &starts, len, distance, shuffle).unwrap();
        assert!(download(&bytes) == expected, "{len} bytes, {shuffle:?}");
    }
}

#[test]
fn patches_change_only_their_boxes() {
    const TARGET: [usize; 3] = [5, 9, 70];
    let boxes = [([0, 0, 0], [1, 1, 1]), ([1, 2, 3], [3, 7, 67]), ([4, 0, 0], [1, 0, 9])];
    let index = |[z, y, x]: [usize; 3]| (z * TARGET[1] + y) * TARGET[2] + x;
    for (size, big_endian, strides) in
        iproduct!([1, 2, 4, 8], [false, true], [[500, 67, 1], [1, 3, 21], [0, 210, 3]])
    {
        let (source, fill) = (noise(2000 * size), noise(size));
        let mut expected = noise(TARGET.iter().product::<usize>() * size);
        let shape = [1, 1, TARGET[0], TARGET[1], TARGET[2]];
        let target = match size {
            1 => Image::upload(&device(), &shape, &expected),
            2 => Image::upload::<u16>(&device(), &shape, &bytemuck::pod_collect_to_vec(&expected)),
            4 => Image::upload::<f32>(&device(), &shape, &bytemuck::pod_collect_to_vec(&expected)),
            _ => Image::upload::<i64>(&device(), &shape, &bytemuck::pod_collect_to_vec(&expected)),
        };
        let target = target.unwrap().into_array();

        let mut patches = vec![BoxCopy::new(Origin::Fill, index([4, 8, 1]), [1, 1, 69])];
        expected[index([4, 8, 1]) * size..].copy_from_slice(&fill.repeat(69));
        for (corner, shape) in boxes {
            let origin = Origin::Chunk { first: 11, strides, big_endian };
            patches.push(BoxCopy::new(origin, index(corner), shape));
            for at in indices(shape) {
                let from = 11 + (0..3).map(|axis| at[axis] * strides[axis]).sum::<usize>();
                let voxel = value(&source[from * size..][..size], big_endian).to_le_bytes();
                expected[(index(corner) + index(at)) * size..][..size]
                    .copy_from_slice(&voxel[..size]);
            }
        }
        place(&upload(&source), &patches, &fill, &Destination::array(&target)).unwrap();
        assert!(download(&target) == expected, "{size} bytes, {strides:?}");
    }
}

#[test]
fn what_would_reach_outside_is_refused() {
    let bytes = upload(&[0; 16]);
    let rows = Differences::new(4, 1, 1, false);
    assert_fails_with(accumulate(&bytes, &[9], 8, rows), "no bytes 9..17");
    assert_fails_with(accumulate(&bytes, &[0], 6, rows), "not rows");
    assert_fails_with(unshuffle(&bytes, &[1], 8, 8, Shuffle::bytes(2, 8)), "no bytes 9..17");
    assert_fails_with(unshuffle(&bytes, &[0], 8, 7, Shuffle::bytes(2, 8)), "cannot undo");
    let array = upload(&[0; 16]);
    let destination = Destination::array(&array);
    let place = |origin, first| {
        place(&bytes, &[BoxCopy::new(origin, first, [1, 1, 9])], &[0], &destination)
    };
    assert_fails_with(place(Origin::Fill, 8), "not within 16");
    let every_other = Origin::Chunk { first: 0, strides: [0, 0, 2], big_endian: false };
    assert_fails_with(place(every_other, 0), "no bytes 0..17");
}
