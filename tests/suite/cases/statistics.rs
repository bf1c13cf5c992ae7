use voxfeed::{
    Image,
    datasets::ChannelStatistics,
    kernels::statistics::{Bins, Counted, Moments, ValueCounts},
};

use super::*;

#[test]
fn the_kernels_count_as_a_loop_does() {
    for shape in
        [[1, 1, 1, 1, 1], [3, 2, 5, 7, 33], [2, 3, 3, 70, 61], [2, 1, 0, 3, 3], [0, 2, 2, 2, 2]]
    {
        let ([samples, channels, _, height, width], mut rng) = (shape, rng(1));
        let (len, plane) = (shape[2..].iter().product::<usize>(), height * width);
        let value = |_| {
            [f32::NAN, f32::NEG_INFINITY, 0.0]
                .get(rng.random_range(0..20))
                .copied()
                .unwrap_or(rng.random_range(-9..300) as f32)
        };
        let values = (0..samples * channels * len).map(value).collect_vec();
        let mask = (0..samples * plane).map(|at| (at % 3) as i32 - 1).collect_vec();
        let image = Image::upload(&device(), &shape, &values).unwrap();
        let flat = Image::upload(&device(), &[samples, 1, 1, height, width], &mask).unwrap();
        let (windows, bins) =
            (vec![[-5.0, 250.0]; channels], vec![Bins::covering(-5.0, 250.0); channels]);
        let counted = Counted::of(image.array()).under(Some(flat.array())).within(&windows);

        let moments =
            Moments::of_channels(&counted.moments().unwrap().into_bytes().unwrap(), channels);
        let (mut counts, mut totals) = (
            ValueCounts::new(image.array().client(), channels).unwrap(),
            vec![vec![0; Bins::LEN]; channels],
        );
        counts.add(&counted, &bins).unwrap();
        counts.drain_into(&mut totals).unwrap();
        for channel in 0..channels {
            let counts = |&(at, value): &(usize, &f32)| {
                at / len % channels == channel
                    && mask[at / len / channels * plane + at % plane] != 0
                    && (-5.0..250.0).contains(value)
            };
            let own = values.iter().enumerate().filter(counts).map(|it| *it.1).collect_vec();
            let mut expected = vec![0; Bins::LEN];
            own.iter().for_each(|&value| expected[bins[0].number_of(value.into())] += 1);
            assert!(totals[channel] == expected, "{shape:?}");
            let Moments { count, zeros, mean, .. } = moments[channel];
            assert_eq!([count, zeros], [own.len() as u64, expected[bins[0].number_of(0.0)]]);
            if count > 0 {
                let (expected_mean, std) = crate::reference::mean_and_std(&own);
                assert!((mean - expected_mean).abs() + (moments[channel].std() - std).abs() < 1e-9);
            }
        }
    }
}

/// Compares with a sorted list. Percentiles may be off by `tolerance`.
#[track_caller]
fn assert_describes(
    found: &ChannelStatistics,
    values: impl IntoIterator<Item = f64>,
    tolerance: f64,
) {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    let (len, first) = (sorted.len() as f64, sorted[sorted.len() / 2]);
    let mean = first + sorted.iter().map(|it| it - first).sum::<f64>() / len;
    let std = (sorted.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / len).sqrt();
    assert_eq!(
        (found.voxels, found.min, found.max),
        (len as u64, sorted[0], sorted[sorted.len() - 1])
    );
    assert!(
        (found.mean - mean).abs() <= 1e-12 * (mean.abs() + std),
        "{} is not {mean}",
        found.mean
    );
    // Deviations are known no better than the last digit of the mean.
    assert!(
        (found.std - std).abs() <= 1e-9 * std + f64::EPSILON * mean.abs(),
        "{} is not {std}",
        found.std
    );
    for (percent, value) in found.percentiles() {
        let at = (len - 1.0) * (percent / 100.0);
        let (low, high) = (sorted[at.floor() as usize], sorted[at.ceil() as usize]);
        let expected = low + (high - low) * at.fract();
        assert!((value - expected).abs() <= tolerance, "{percent}: {value} is not {expected}");
    }
}

fn of_rows<T: Element>(rows: &[Vec<T>]) -> ChannelStatistics {
    let case =
        |row: &Vec<T>| Case::new("image", Volume::from_vec(&[1, row.len()], row.clone()).unwrap());
    CollectionStatistics::of(rows.iter().map(case), None, &device()).unwrap().channels.remove(0)
}

#[test]
fn percentiles_of_integers_are_exact_however_wide_they_are() {
    let mut rng = rng(2);
    for (centre, reach) in
        [(0, 1), (-500, 30_000), (7, 1 << 30), (1 << 50, 1 << 12), (0, 1i64 << 52)]
    {
        // Later rows reach further, so the bins must grow.
        let row = |number: i64| {
            (0..1000 + number)
                .map(|_| centre + rng.random_range(-reach..=reach) * number / 4)
                .collect_vec()
        };
        let rows = (1..=4).map(row).collect_vec();
        assert_describes(&of_rows(&rows), rows.concat().into_iter().map(|it| it as f64), 0.0);
    }
    let ends = vec![vec![i16::MIN, i16::MAX, 3], vec![-1]];
    assert_describes(&of_rows(&ends), ends.concat().into_iter().map(f64::from), 0.0);
}

#[test]
fn percentiles_of_fractions_are_close_even_beside_an_outlier() {
    let mut rng = rng(3);
    let mut rows = vec![
        (0..50_000)
            .map(|at| if at % 3 == 0 { 0.0 } else { rng.random_range(-1.0..3.0f32) })
            .collect_vec(),
    ];
    assert_describes(&of_rows(&rows), rows.concat().into_iter().map(f64::from), 4.0 / 32768.0);
    rows.push(vec![-3e38, 1e12, f32::NAN, f32::INFINITY]);
    let finite = rows.concat().into_iter().map(f64::from).filter(|it| it.is_finite());
    assert_describes(&of_rows(&rows), finite, 4.0 / 32768.0);
}

#[test]
fn each_stored_voxel_of_each_band_counts_once_within_the_mask_and_the_region() {
    let (mut cases, mut expected) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (seed, shape, size) in
        [(1, [3, 9, 11], 1.0), (2, [130, 260, 270], 2.0), (3, [3, 9, 11], 7.0)]
    {
        let (bytes, heights) =
            (Known::noise(shape, seed), Known::new(shape, |[z, y, x]| (z * y) as i16 - x as i16));
        let mask = Known::new(shape, |[z, y, x]| ((z + y * x) % 50).saturating_sub(47) as u8);
        let case = Case::new("image", sized(&bytes, [size, 1.0, 1.0]))
            .channels(heights.volume.with_nodata(0).unwrap());
        let case = case.unwrap().label("mask", mask.volume.clone()).unwrap();
        let case = case.region([1, 0, 0], [shape[0] - 1, shape[1], shape[2]]).unwrap();
        cases.push(case.with_spacing([size, 2.0, 2.0]).unwrap());
        for at in (shape[1] * shape[2]..mask.voxels.len()).filter(|&at| mask.voxels[at] != 0) {
            expected[0].push(f64::from(bytes.voxels[at]));
            expected[1].extend(Some(f64::from(heights.voxels[at])).filter(|&it| it != 0.0));
        }
    }
    let found = CollectionStatistics::of(&cases, Some("mask"), &device()).unwrap();
    found
        .channels
        .iter()
        .zip(expected)
        .for_each(|(found, values)| assert_describes(found, values, 0.0));
    assert_eq!(
        (found.median_spacing.clone().unwrap(), &found.median_shape[..]),
        (vec![2.0, 1.0, 1.0], &[2.0, 9.0, 11.0][..])
    );

    let folder = tempfile::TempDir::new().unwrap();
    found.save(folder.path().join("stats.json")).unwrap();
    assert_eq!(CollectionStatistics::load(folder.path().join("stats.json")).unwrap(), found);
}

#[test]
fn a_labels_fill_id_is_outside_its_mask() {
    let image = Volume::from_vec(&[1, 4], vec![1u8, 2, 4, 8]).unwrap();
    for ids in [
        Volume::from_vec(&[1, 4], vec![0u8, 1, 255, 2]),
        Volume::from_vec(&[1, 4], vec![0f32, 1.0, 255.0, 2.0]),
    ] {
        let case =
            Case::new("image", image.clone()).label("ids", ids.unwrap().with_fill_id(255).unwrap());
        let found = CollectionStatistics::of([case.unwrap()], Some("ids"), &device()).unwrap();
        assert_describes(&found.channels[0], [2.0, 8.0], 0.0);
    }
}

#[test]
fn cases_that_cannot_be_measured_together_are_refused() {
    let (known, measure) = (Known::noise([2; 3], 1), |cases: &[Case], mask| {
        CollectionStatistics::of(cases, mask, &device())
    });
    let case = Case::new("image", known.volume.clone());
    assert_fails_with(measure(&[], None), "need a case");
    assert_fails_with(
        measure(&[case.clone(), case.clone().channels(known.volume).unwrap()], None),
        "has 2 channels",
    );
    assert_fails_with(measure(std::slice::from_ref(&case), Some("mask")), "no array called `mask`");
    let masked = case.label("mask", Known::new([2; 3], |_| 0u8).volume).unwrap();
    assert_fails_with(measure(&[masked], Some("mask")), "no voxel of channel 0 counts");
}
