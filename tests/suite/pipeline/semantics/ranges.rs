//! Defaults suit any range of values, and wide types keep their detail.

use super::*;
use crate::reference::z_score;

const SHAPE: [usize; 3] = [4, 12, 16];

fn loaded(volume: Volume, steps: &str) -> Vec<f32> {
    get(&crops(Case::new("image", volume), &SHAPE, 1, &recipe(steps)), "image")
}

fn counts<T: Element>(value: impl Fn(u8) -> T) -> Volume {
    let bytes = Known::noise(SHAPE, 1).voxels;
    Volume::from_vec(&SHAPE, bytes.into_iter().map(value).collect()).unwrap()
}

#[test]
fn clahe_takes_its_range_from_all_but_bytes() {
    let extremes = |voxels: Vec<f32>| voxels.into_iter().minmax().into_option().unwrap();
    let clahe = "{ op = 'clahe', tiles = 1 }";
    let [own, (low, high)] = ["", clahe]
        .map(|steps| extremes(loaded(counts(|count| 1000 + 150 * u16::from(count)), steps)));
    assert!((own.0..own.0 + 500.0).contains(&low) && high == own.1, "{low} to {high}");

    let dim = counts(|count| 40 + count / 4);
    assert_eq!(
        extremes(loaded(dim.clone(), &format!("{{ op = 'gaussian_blur', sigma = 1 }}, {clahe}"))).1,
        255.0
    );
    for rescaling in
        ["op = 'brightness_multiply', factor = 0.001", "op = 'normalize', method = 'min_max'"]
    {
        let voxels = loaded(dim.clone(), &format!("{{ {rescaling} }}, {clahe}"));
        assert!(
            voxels.iter().map(|it| it.to_bits()).unique().count() > 50 && extremes(voxels).1 <= 1.0
        );
    }
}

#[test]
fn normalize_keeps_the_detail_of_wide_types() {
    for method in ["z_score", "min_max", "robust", "percentile"] {
        for before in [
            "",
            "{ op = 'affine', rotation = 10 }, ",
            "{ op = 'invert', p = 1 }, { op = 'affine', rotation = 10 }, ",
        ] {
            let steps = format!("{before}{{ op = 'normalize', method = '{method}' }}");
            let expected = widened(&loaded(counts(|count| count), &steps));
            let wide = [
                counts(|count| 1_000_000_000 + u32::from(count)),
                counts(|count| -1_000_000_000_000 + i64::from(count)),
                counts(|count| 1e9 + f64::from(count) / 1024.0),
                counts(|count| 1e20 * f32::from(count)),
                counts(|count| 1e-25 * f32::from(count)),
            ];
            wide.into_iter()
                .for_each(|volume| assert_close(&loaded(volume, &steps), &expected, 1e-4));
        }
    }
}

#[test]
fn numbers_of_a_recipe_meet_the_true_values_of_wide_types() {
    let (volume, bytes) =
        (counts(|count| 4_000_000_000 + u32::from(count)), loaded(counts(|count| count), ""));
    let each = |value: fn(f32) -> f32| bytes.iter().copied().map(value).collect_vec();
    assert_eq!(
        loaded(
            volume.clone(),
            "{ op = 'normalize', method = 'fixed', mean = 4000000100, std = 2 }"
        ),
        each(|it| (it - 100.0) / 2.0)
    );
    assert_eq!(
        loaded(volume.clone(), "{ op = 'threshold', value = 4000000100 }, { op = 'to_float' }"),
        each(|it| f32::from(it > 100.0))
    );
    let idle = loaded(volume.clone(), "{ op = 'normalize', method = 'z_score', p = 0 }");
    assert_close(&idle, &widened(&each(|it| 4e9 + it)), 256.0);

    let peak = crops(
        Case::new("image", volume),
        &SHAPE,
        1,
        &recipe("{ op = 'peaks', top = 1, exclude_border = false }"),
    );
    assert_eq!(
        get::<f64>(&peak, "image")[5],
        4e9 + widened(&bytes).into_iter().fold(0.0, f64::max)
    );
}

#[test]
fn zeros_among_wide_values_stay_out_of_a_nonzero_z_score() {
    let volume = counts(|count| if count < 60 { 0.0 } else { 1e9 + f64::from(count) });
    let scores = loaded(volume, "{ op = 'normalize', method = 'z_score', nonzero = true }");
    let pairs = loaded(counts(|count| count), "").into_iter().zip(scores);
    let (zeros, others): (Vec<_>, Vec<_>) = pairs.partition(|it| it.0 < 60.0);
    let (bytes, scores): (Vec<_>, Vec<_>) = others.into_iter().unzip();
    assert!(zeros.iter().all(|it| it.1 == 0.0));
    assert_close(&scores, &z_score(&bytes), 1e-5);
}

#[test]
fn noise_of_magnitudes_and_counts_keeps_negative_values() {
    let (shape, units) = ([1, 1, 1, 3], [-1000.0, -300.0, 400.0]);
    for step in [Step::from(RicianNoise::new(0.1)), ShotNoise::new(1e5).into()] {
        assert_close(&apply(&only(step), &shape, &units), &widened(&units), 1.0);
    }
}

#[test]
fn lengths_of_huge_values_do_not_overflow() {
    for step in ["{ op = 'scharr' }", "{ op = 'rician_noise', std = 0 }"] {
        let huge = loaded(counts(|count| 1e25 * f32::from(count)), step)
            .iter()
            .map(|it| it / 1e25)
            .collect_vec();
        assert_close(&huge, &widened(&loaded(counts(|count| count), step)), 1e-3);
    }
}
