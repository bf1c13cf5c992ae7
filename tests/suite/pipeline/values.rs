//! The steps that change values, and the whole heavy recipe, against the reference.

use super::*;

const BORDERS: [Border; 5] =
    [Border::Reflect, Border::Mirror, Border::Nearest, Border::Constant, Border::Wrap];
const SMALL: &[usize] = &[2, 1, 3, 6, 5];

#[test]
fn the_heavy_recipe() {
    let pipeline = Pipeline::from_toml(HEAVY).unwrap();
    for shape in SHAPES {
        let voxels = Vec::from_iter(noise(shape).iter().map(|x| (x * 255.0).round()));
        check_on(&pipeline, shape, &voxels, |cube, sample| cube.heavy(key(sample, 1).bits()));
    }
}

#[test]
fn every_method_of_normalize() {
    check(Normalize::z_score(), |x| x.rescaled(x.mean(), x.std()));
    check(Normalize::min_max(), |x| x.min_max());
    check(Normalize::robust(), |x| {
        x.rescaled(x.quantile(0.5), x.quantile(0.75) - x.quantile(0.25))
    });
    check_on(&only(Normalize::robust()), &[1, 1, 1, 5], &[-8.0, -6.0, -3.0, -2.0, 1.0], |x, _| {
        x.rescaled(-3.0, 4.0)
    });
    check(Normalize::fixed(0.3, 0.2), |x| x.rescaled(0.3, 0.2));
    check(Normalize::percentile(2.5, 90.0), |x| {
        x.rescaled(x.quantile(0.025), x.quantile(0.9) - x.quantile(0.025))
            .map(|x| x.clamp(0.0, 1.0))
    });
}

#[test]
fn normalize_can_leave_zeros_out() {
    let shape = &[2, 1, 20, 33, 31];
    let mut voxels =
        Vec::from_iter(noise(shape).iter().map(|x| (40.0 * x - 9.0).floor() * f32::from(*x < 0.7)));
    voxels[20 * 33 * 31..].fill(0.0);
    type CentreAndDivisor = fn(&Cube) -> (f64, f64);
    let statistics: [(_, CentreAndDivisor); 3] = [
        (Normalize::z_score(), |x| (x.mean(), x.std())),
        (Normalize::min_max(), |x| (x.quantile(0.0), x.quantile(1.0) - x.quantile(0.0))),
        (Normalize::robust(), |x| (x.quantile(0.5), x.quantile(0.75) - x.quantile(0.25))),
    ];
    for (step, statistics) in statistics {
        check_on(&only(step.nonzero(true)), shape, &voxels, |cube, sample| {
            let mut counted = cube.clone();
            counted.voxels.retain(|&x| x != 0.0);
            let (centre, divisor) = if sample == 0 { statistics(&counted) } else { (0.0, 1.0) };
            cube.map(|x| if x == 0.0 { 0.0 } else { (x - centre) / divisor })
        });
    }
}

#[test]
fn normalize_survives_a_large_mean_and_a_constant() {
    let shape = &[1, 2, 67, 64, 64];
    let mut voxels = Vec::from_iter(noise(shape).iter().map(|x| 60_000.0 + (x * 2000.0).round()));
    voxels[67 * 64 * 64..].fill(0.1);
    check_on(&only(Normalize::z_score()), shape, &voxels, |x, _| {
        if x.voxels[0] < 1.0 { x.map(|_| 0.0) } else { x.rescaled(x.mean(), x.std()) }
    });
}

#[test]
fn a_nan_stays_in_its_own_sample() {
    let (pipeline, mut voxels) = (Pipeline::from_toml(HEAVY).unwrap(), noise(SMALL));
    let clean = apply(&pipeline, SMALL, &voxels);
    voxels[3] = f32::NAN;
    voxels[4] = f32::INFINITY;
    assert_eq!(apply(&pipeline, SMALL, &voxels)[90..], clean[90..]);
}

#[test]
fn brightness_contrast_and_gamma() {
    check(BrightnessMultiply::new(-1.5), |x| x.map(|x| -1.5 * x));
    check(BrightnessAdd::new(7.25), |x| x.map(|x| x + 7.25));
    check(Contrast::new(1.7), |x| x.contrast(1.7));
    check(Gamma::new(0.6), |x| x.gamma(0.6));
    check(Gamma::new(3.0), |x| x.gamma(3.0));
}

#[test]
fn gaussian_noise_is_a_function_of_the_seed_and_the_voxel() {
    // The hash of the array's name.
    let salt = xxhash_rust::xxh3::xxh3_64(b"image");
    for shape in SHAPES {
        let (voxels, len) = (noise(shape), shape[1..].iter().product::<usize>());
        let noisy = |(at, &x): (usize, &f32)| {
            let key = key(at / len, 0).child(salt).bits();
            f64::from(x) + 0.25 * crate::reference::normal((at % len) as u32, key)
        };
        let expected = Vec::from_iter(voxels.iter().enumerate().map(noisy));
        assert_agrees(&apply(&only(GaussianNoise::new(0.25)), shape, &voxels), &expected, "noise");
    }
}

#[test]
fn gaussian_blur() {
    check(GaussianBlur::new(1.0), |x| x.blur([1.0; 3], 4.0, Border::Reflect));
    check(GaussianBlur::new(3.5).border(Border::Mirror), |x| x.blur([3.5; 3], 4.0, Border::Mirror));
    for (border, sigma) in
        BORDERS.into_iter().flat_map(|it| [(it, [0.0, 0.6, 2.0]), (it, [5.0, 0.0, 0.4])])
    {
        let blur = only(GaussianBlur::new(sigma).truncate(3.0).border(border));
        check_on(&blur, SMALL, &noise(SMALL), |x, _| x.blur(sigma, 3.0, border));
    }
}

#[test]
fn every_border_holds_where_whole_vectors_lie_beyond_the_edge() {
    for (border, width) in itertools::iproduct!(BORDERS, [2, 12, 16, 48]) {
        let (shape, sigma) = ([1, 1, 2, 3, width], [0.0, 0.0, 3.0]);
        let blur = only(GaussianBlur::new(sigma).border(border));
        check_on(&blur, &shape, &noise(&shape), |x, _| x.blur(sigma, 4.0, border));
        let median = only(MedianFilter::new([1, 1, 4]).border(border));
        check_on(&median, &shape, &noise(&shape), |x, _| x.median([1, 1, 4], border));
    }
}

#[test]
fn median_filter() {
    check(MedianFilter::new(3), |x| x.median([3; 3], Border::Reflect));
    for (border, size) in
        BORDERS.into_iter().zip([[1, 5, 5], [2, 1, 4], [1, 1, 1], [3, 2, 3], [7, 5, 6]])
    {
        let median = only(MedianFilter::new(size).border(border));
        let voxels = Vec::from_iter(noise(SMALL).iter().map(|x| (20.0 * x).round() - 10.0));
        check_on(&median, SMALL, &voxels, |x, _| x.median(size.map(|it| it as usize), border));
    }
}

#[test]
fn a_median_orders_negative_values_at_every_vector_width() {
    for width in [5, 6, 12, 16] {
        let shape = [1, 1, 3, 4, width];
        let voxels = Vec::from_iter(noise(&shape).iter().map(|x| 2.0 * x - 1.5));
        check_on(&only(MedianFilter::new(3)), &shape, &voxels, |x, _| {
            x.median([3; 3], Border::Reflect)
        });
    }
}

#[test]
fn sharpen_and_low_resolution() {
    check(Sharpen::new(0.4), |x| x.sharpen(0.4));
    for scale in [0.0, 0.5, 0.85, 1.0] {
        check(LowResolution::new(scale), |x| x.low_resolution(scale));
    }
}

#[test]
fn local_contrast_and_local_smoothing() {
    for (scale, centre) in [(12.0, 0.5), (0.7, 0.1), (3000.0, 1.0)] {
        check(LocalContrast::new(scale, 2.5).center(centre), |x| {
            x.local_contrast(scale, centre, 2.5)
        });
        let smoothing = LocalSmoothing::new(scale, 1.0).strength(0.8).center(centre);
        check(smoothing, |x| x.local_smoothing(scale, centre, 0.8, 1.0));
    }
}
