//! The intensity and warp kernels against the reference.

use voxfeed::{
    cubecl::prelude::*,
    kernels::{
        DeviceArray,
        intensity::{Noise, add_gaussian_noise, z_score},
        warp::flip,
    },
    prelude::*,
};

use crate::{reference, support::*};

/// Empty, tiny, odd, every width of vector, and rows of many runs.
const SHAPES: [[usize; 5]; 9] = [
    [0, 1, 2, 2, 2],
    [2, 1, 3, 0, 2],
    [1, 1, 1, 1, 1],
    [3, 2, 1, 3, 2],
    [2, 3, 5, 7, 11],
    [3, 1, 2, 6, 3],
    [2, 1, 1, 3, 2051],
    [2, 1, 67, 33, 35],
    [3, 2, 40, 64, 64],
];

fn upload<T: Scalar + bytemuck::Pod>(shape: [usize; 5], voxels: &[T]) -> DeviceArray {
    DeviceArray::upload(
        &device().client(),
        T::elem_type_native(),
        shape,
        bytemuck::cast_slice(voxels),
    )
    .unwrap()
}

fn download<T: bytemuck::Pod>(array: &DeviceArray) -> Vec<T> {
    if array.is_empty() {
        return Vec::new();
    }
    bytemuck::pod_collect_to_vec(&array.client().read_one(array.handle().clone()).unwrap())
}

fn random_floats(shape: [usize; 5], range: std::ops::Range<f32>) -> Vec<f32> {
    let mut rng = rng(1);
    (0..shape.iter().product()).map(|_| rng.random_range(range.clone())).collect()
}

#[test]
fn z_score_standardises_each_channel_of_the_chosen_samples() {
    for shape in SHAPES {
        let voxels = random_floats(shape, 0.0..255.0);
        let chosen: Vec<bool> = (0..shape[0]).map(|sample| sample != 1).collect();
        let mut array = upload(shape, &voxels);
        z_score(&mut array, &chosen).unwrap();

        let channels = voxels.chunks(shape[2..].iter().product::<usize>().max(1)).enumerate();
        let expected = channels.flat_map(|(number, channel)| match chosen[number / shape[1]] {
            true => reference::z_score(channel),
            false => channel.iter().copied().map(f64::from).collect(),
        });
        assert_close(&download(&array), &expected.collect::<Vec<_>>(), 1e-5);
    }
}

#[test]
fn z_score_survives_a_large_mean_and_a_constant() {
    let shape = [1, 1, 64, 64, 65];
    let z_scored = |voxels: &[f32]| {
        let mut array = upload(shape, voxels);
        z_score(&mut array, &[true]).unwrap();
        download::<f32>(&array)
    };
    // The mean itself rounds to within 0.002, which is 7e-5 of the deviation.
    let raised = random_floats(shape, 60_000.0..60_100.0);
    assert_close(&z_scored(&raised), &reference::z_score(&raised), 1e-4);
    assert!(z_scored(&vec![0.1; raised.len()]).iter().all(|&value| value == 0.0));
}

#[test]
fn noise_depends_only_on_its_key_and_the_voxel() {
    for shape in SHAPES {
        let voxels = random_floats(shape, -1.0..1.0);
        let noise: Vec<Noise> = (0..shape[0])
            .map(|sample| Noise::new([0.5, 0.0, 1.0][sample], rng(sample as u64).random()))
            .collect();
        let mut array = upload(shape, &voxels);
        add_gaussian_noise(&mut array, &noise).unwrap();

        let len: usize = shape[1..].iter().product();
        let noisy = |(at, &voxel): (usize, &f32)| {
            let noise = noise[at / len];
            f64::from(voxel)
                + f64::from(noise.std) * reference::normal((at % len) as u32, noise.key)
        };
        assert_close(
            &download(&array),
            &voxels.iter().enumerate().map(noisy).collect::<Vec<_>>(),
            1e-4,
        );
    }
}

#[test]
fn noise_is_normal_and_white() {
    let len = 1 << 20;
    let mut array = upload([1, 1, 1, 1, len], &vec![0f32; len]);
    add_gaussian_noise(&mut array, &[Noise::new(1.0, 0)]).unwrap();
    let noise: Vec<f32> = download(&array);

    // Each bound is about four standard errors.
    let (mean, std) = reference::mean_and_std(&noise);
    assert!(mean.abs() < 0.004 && (std - 1.0).abs() < 0.003, "{mean}, {std}");
    let beyond_two = noise.iter().filter(|value| value.abs() > 2.0).count() as f64 / len as f64;
    assert!((beyond_two - 0.0455).abs() < 0.0008, "{beyond_two}");
    for lag in [1, 2, 16, 1024] {
        let products: Vec<f32> = noise.iter().zip(&noise[lag..]).map(|(a, b)| a * b).collect();
        assert!(reference::mean_and_std(&products).0.abs() < 0.004, "lag {lag}");
    }
}

#[test]
fn flip_reverses_each_samples_own_axes() {
    let mut rng = rng(2);
    for shape in SHAPES.into_iter().chain([[16, 2, 3, 4, 5]]) {
        let [samples, channels, spatial @ ..] = shape;
        let ids: Vec<u64> = (0..shape.iter().product::<usize>() as u64).collect();
        let axes: Vec<[bool; 3]> = (0..samples).map(|_| rng.random()).collect();
        let flipped = flip(&upload(shape, &ids), &axes).unwrap();

        let source = |channel: usize, index: [usize; 3]| {
            let along = |axis: usize| {
                if axes[channel / channels][axis] {
                    spatial[axis] - 1 - index[axis]
                } else {
                    index[axis]
                }
            };
            (0..3).fold(channel, |at, axis| at * spatial[axis] + along(axis)) as u64
        };
        let expected = (0..samples * channels).flat_map(|channel| {
            reference::indices(spatial).map(move |index| source(channel, index))
        });
        assert!(download::<u64>(&flipped).into_iter().eq(expected), "{shape:?}");
    }
}

#[test]
fn launchers_refuse_arguments_that_do_not_fit() {
    assert_fails_with(z_score(&mut upload([1; 5], &[0u8]), &[true]), "does not take");
    assert_fails_with(
        flip(&upload([2, 1, 1, 1, 1], &[0u8; 2]), &[[true; 3]]),
        "1 sets of parameters for 2 samples",
    );
}

#[test]
fn narrowing_rounds_as_the_half_crate_does() {
    use half::{bf16, f16};
    use voxfeed::{
        Image,
        kernels::intensity::{Half, narrow},
    };

    let edges = [
        0.0,
        -0.0,
        f32::INFINITY,
        f32::MAX,
        65_520.0,
        2049.0,
        257.0,
        259.0,
        6e-8,
        f32::from_bits(u32::MAX),
    ];
    let mut rng = rng(1);
    for len in [0, 1, 11, 4096, 5001] {
        let random = std::iter::repeat_with(|| f32::from_bits(rng.random()));
        let values: Vec<f32> = edges.into_iter().chain(random).take(len).collect();
        let image = Image::upload(&device(), &[1, 1, 1, len], &values).unwrap();
        let bits = |half| -> Vec<u16> {
            bytemuck::pod_collect_to_vec(&narrow(image.array(), half).unwrap().download().unwrap())
        };
        for ((&value, short), brain) in values.iter().zip(bits(Half::F16)).zip(bits(Half::BF16)) {
            if value.is_nan() {
                assert!(f16::from_bits(short).is_nan() && bf16::from_bits(brain).is_nan());
            } else {
                let expected = (f16::from_f32(value).to_bits(), bf16::from_f32(value).to_bits());
                assert_eq!((short, brain), expected, "{value:e}");
            }
        }
    }
}

#[test]
fn min_max_rescales_the_chosen_samples_by_their_own_extremes() {
    use voxfeed::{Image, kernels::intensity::min_max};

    let mut rng = rng(2);
    for len in [0, 1, 7, 48, 70_001, 140_000] {
        // Three samples of two channels, of which one is constant, one has a NaN, and two are left.
        let mut values: Vec<f32> =
            (0..6 * len).map(|at| rng.random::<f32>() - (at / len) as f32).collect();
        values[len..2 * len].fill(-3.0);
        values.iter_mut().skip(4 * len).take(1).for_each(|value| *value = f32::NAN);
        let mut array = Image::upload(&device(), &[3, 2, 1, len], &values).unwrap().into_array();
        min_max(&mut array, &[true, false, true]).unwrap();
        let actual: Vec<f32> = bytemuck::pod_collect_to_vec(&array.download().unwrap());
        for row in 0..6 {
            let (values, actual) = (&values[row * len..][..len], &actual[row * len..][..len]);
            let [low, high] =
                [f32::min, f32::max].map(|pick| values.iter().copied().fold(f32::NAN, pick));
            for (&value, &actual) in values.iter().zip(actual) {
                let expected = match row {
                    2 | 3 => value,
                    _ if low == high => value - low,
                    _ => (value - low) / (high - low),
                };
                assert!(
                    actual == expected || actual.is_nan() && expected.is_nan(),
                    "{actual}, not {expected}"
                );
            }
        }
    }
}
