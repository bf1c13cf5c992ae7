//! Steps that change each voxel's value by a formula.

use super::*;

/// From 0 at the first voxel to 1 at the last, for the axes that are longer than one.
fn unit_places(cube: &Cube, index: [i64; 3]) -> Vec<(usize, f64)> {
    let long = (0..3).filter(|&axis| cube.lengths[axis] > 1);
    long.map(|axis| (axis, index[axis] as f64 / (cube.lengths[axis] - 1) as f64)).collect()
}

fn with_moments(cube: &Cube, mean: f64, std: f64) -> Cube {
    cube.rescaled(cube.mean(), cube.std()).map(|x| mean + std * x)
}

#[test]
fn inversion() {
    check(Invert::new(), |cube| {
        let mean = cube.mean();
        cube.map(|x| 2.0 * mean - x)
    });
}

#[test]
fn gamma_inverted_and_with_its_statistics_kept() {
    check(Gamma::new(1.4).invert(true), |cube| cube.map(|x| -x).gamma(1.4).map(|x| -x));
    check(Gamma::new(0.7).retain_stats(true), |it| {
        with_moments(&it.gamma(0.7), it.mean(), it.std())
    });
}

#[test]
fn clipping() {
    let clip = |cube: &Cube| {
        let (low, high) = (cube.quantile(0.1), cube.quantile(0.8));
        cube.map(|x| x.clamp(low, high))
    };
    let step = ClipOutliers::new().lower(10.0).upper(80.0);
    check(step.clone(), |cube| clip(&cube));
    check(step.rescale(true), |cube| with_moments(&clip(&cube), clip(&cube).mean(), cube.std()));
}

#[test]
fn windowed_steps() {
    check(LocalGamma::new(3.0, 0.6).center(0.3), |cube| {
        let (window, curved) = (cube.window(3.0, 0.3), cube.gamma(0.6));
        cube.with(|i| (1.0 - window.at(i)) * cube.at(i) + window.at(i) * curved.at(i))
    });
    check(BrightnessGradient::new(3.0, -0.4).center(0.3), |cube| {
        let window = cube.window(3.0, 0.3);
        let mean = window.mean();
        let peak = window.voxels.iter().fold(1e-9, |peak, w| (w - mean).abs().max(peak));
        cube.with(|i| cube.at(i) - 0.4 * (window.at(i) - mean) / peak)
    });
}

#[test]
fn illumination() {
    type Lamp<'a> = &'a dyn Fn(&[(usize, f64)]) -> f64;
    let lit = |cube: Cube, light: Lamp| {
        cube.with(|i| cube.at(i) * (1.0 + 0.4 * light(&unit_places(&cube, i))))
    };
    let step = |mode| Illumination::new(0.4).mode(mode);
    let (shape, direction) = (&[2, 2, 4, 5, 16], [1.0, -2.0, 1.0]);
    check_on(&only(step(Light::Ramp).direction(direction)), shape, &noise(shape), |cube, _| {
        lit(cube, &|at| at.iter().map(|&(axis, t)| direction[axis] * (2.0 * t - 1.0) / 4.0).sum())
    });
    check_on(&only(step(Light::Corner).direction(direction)), shape, &noise(shape), |cube, _| {
        let corner = [1.0, 0.0, 1.0];
        lit(cube, &|at| {
            1.0 - at.iter().map(|&(axis, t)| (t - corner[axis]).powi(2) / 3.0).sum::<f64>().sqrt()
        })
    });
    check(step(Light::Gaussian).center(0.25).sigma(0.5), |cube| {
        lit(cube, &|at| at.iter().map(|(_, t)| (-(t - 0.25).powi(2) / 0.5).exp()).product())
    });
}

#[test]
fn a_ramp_points_anywhere_by_default() {
    let ramps = of_level(Illumination::new(0.5), &[2000, 1, 2, 2], 1.0);
    assert_often(ramps.iter().map(|it| it.voxels[1] > it.voxels[0]), 0.5);
    let is_steeper_along_x =
        |it: &Cube| (it.voxels[1] - it.voxels[0]).abs() > (it.voxels[2] - it.voxels[0]).abs();
    assert_often(ramps.iter().map(is_steeper_along_x), 0.5);
}

#[test]
fn vignetting() {
    check(Vignetting::new(0.5).radius(0.8), |cube| {
        cube.with(|i| {
            let places = unit_places(&cube, i);
            let squares: f64 = places.iter().map(|(_, t)| (2.0 * t - 1.0).powi(2)).sum();
            cube.at(i) * (1.0 - 0.5 * (squares / places.len().max(1) as f64 / 0.64).min(1.0))
        })
    });
}

#[test]
fn a_dark_band_has_its_width_and_depth_and_lies_anywhere() {
    let step = SliceIllumination::new(1, 4.0).strength(0.6).axis(Axis::Y);
    let centres = of_level(step, &[1000, 1, 2, 10, 3], 1.0).into_iter().map(|cube| {
        let centre =
            (0..10).min_by(|&a, &b| cube.at([0, a, 0]).total_cmp(&cube.at([0, b, 0]))).unwrap();
        let band = |y: i64| 1.0 - 0.6 * 0.5f64.powf(((y - centre) as f64 / 2.0).powi(2));
        assert!(cube.places().all(|at| (cube.at(at) - band(at[1])).abs() < 1e-6));
        centre
    });
    assert_often(centres.map(|centre| centre >= 7), 0.3);
}

#[test]
fn a_tone_curve_rises_between_fixed_ends_and_has_normal_heights() {
    let (shape, line) = (&[2000, 1, 1, 4], [2.0, 3.0, 4.0, 5.0]);
    let curves = |scale| {
        Cube::split(shape, &apply(&only(RandomToneCurve::new(scale)), shape, &line.repeat(2000)))
    };
    for curve in curves(1.0) {
        assert!(curve.voxels.is_sorted() && curve.extremes() == (2.0, 5.0), "{curve:?}");
    }
    // At a third and at two thirds, the curve is (12a + 6b + 1) / 27 and (6a + 12b + 8) / 27.
    let heights = curves(0.05).into_iter().map(|it| {
        let (first, second) = (9.0 * (it.voxels[1] - 2.0) - 1.0, 9.0 * (it.voxels[2] - 2.0) - 8.0);
        ((2.0 * first - second) / 18.0, (2.0 * second - first) / 18.0)
    });
    assert_often(heights.clone().map(|(a, _)| a < 0.3), 0.8413);
    assert_often(heights.map(|(a, b)| a < 0.25 && b < 0.7), 0.5 * 0.1587);
}

#[test]
fn a_bias_field_is_linear_between_normal_points() {
    let fields = of_level(BiasField::new(0.3).scale(0.3), &[1000, 2, 5, 9], 2.0);
    let logs = fields.iter().map(|cube| cube.map(|x| (x / 2.0).ln())).collect_vec();
    for [first, second] in logs.iter().array_windows().step_by(2) {
        assert_eq!(first.voxels, second.voxels);
        // The lattice has 2 × 3 points.
        let point = |[_, y, x]: [i64; 3]| first.beyond([0, 4 * y, 4 * x], Border::Nearest, 0.0);
        let blend = |at: [i64; 3]| crate::reference::trilinear(at.map(|it| it as f64 / 4.0), point);
        assert!(first.places().all(|at| (first.at(at) - blend(at)).abs() < 1e-5));
    }
    assert_often(logs.iter().step_by(2).map(|it| it.at([0, 4, 4]) < 0.3), 0.8413);
    assert_often(logs.iter().step_by(2).map(|it| it.at([0, 0, 0]) < it.at([0, 4, 8])), 0.5);
}

#[test]
fn plasma_spans_its_range_and_each_octave_adds_its_share_of_detail() {
    let shadows = |roughness| {
        let step = PlasmaShadow::new(0.4).octaves(3).roughness(roughness);
        of_level(step, &[600, 1, 9, 9], 1.0)
    };
    // How far a point lies from the middle of its neighbours at this gap.
    let detail = |it: &Cube, y, gap: i64| {
        (it.at([0, y, gap]) - (it.at([0, y, 0]) + it.at([0, y, 2 * gap])) / 2.0).abs()
    };
    for shadow in shadows(0.0) {
        let (least, most) = shadow.extremes();
        assert!(
            (least - 0.6).abs() < 1e-5 && (most - 1.0).abs() < 1e-5 && detail(&shadow, 0, 1) < 1e-5
        );
    }
    // At a gap of 1 only the last octave shows, and at a gap of 2 the last two do.
    let ratio = 0.25 / 0.5f64.hypot(0.25);
    let chance = 1.0 - ratio.atan() / std::f64::consts::FRAC_PI_2;
    assert_often(shadows(0.5).iter().map(|it| detail(it, 0, 1) < detail(it, 8, 2)), chance);
}

#[test]
fn one_plasma_drives_brightness_and_contrast() {
    let shape = &[3, 2, 5, 6, 7];
    let fields = of_level(PlasmaBrightnessContrast::new(1.0, 0.0), shape, 0.0);
    let shadows = of_level(PlasmaShadow::new(1.0), shape, 1.0);
    assert!(
        fields[0]
            .places()
            .all(|at| (fields[0].at(at) - (1.0 - 2.0 * shadows[0].at(at))).abs() < 1e-5)
    );
    check_on(
        &only(PlasmaBrightnessContrast::new(0.2, 0.3)),
        shape,
        &noise(shape),
        |cube, sample| {
            let (field, mean) = (&fields[2 * sample], cube.mean());
            cube.with(|i| {
                mean + (cube.at(i) - mean) * (1.0 + 0.3 * field.at(i)) + 0.2 * field.at(i)
            })
        },
    );
}

const SHAPE: &[usize] = &[2, 2, 5, 6, 7];
const REFERENCE_SHAPE: &[usize] = &[2, 2, 9, 13];

/// `expected` is given each channel and its reference.
fn check_against(
    step: impl Into<Step>,
    [voxels, reference]: [Vec<f32>; 2],
    expected: impl Fn(Cube, Cube) -> Cube,
) {
    let arrays = image(SHAPE, &voxels).with(
        "reference",
        Role::Auxiliary,
        upload(REFERENCE_SHAPE, &reference),
    );
    let pairs =
        Cube::split(SHAPE, &voxels).into_iter().zip(Cube::split(REFERENCE_SHAPE, &reference));
    let expected =
        pairs.flat_map(|(cube, reference)| expected(cube, reference).voxels).collect_vec();
    assert_agrees(&get(&run(step, arrays), "image"), &expected, "a reference");
}

#[test]
fn adaptation_to_a_reference() {
    let arrays =
        || [noise(SHAPE), noise(REFERENCE_SHAPE).iter().map(|x| 3.0 * x * x - 1.0).collect()];
    check_against(PixelDistributionAdaptation::new().blend(0.25), arrays(), |cube, reference| {
        let adapted = with_moments(&cube, reference.mean(), reference.std());
        cube.with(|i| 0.75 * cube.at(i) + 0.25 * adapted.at(i))
    });
    check_against(
        PixelDistributionAdaptation::new().method(Adaptation::MinMax),
        arrays(),
        |cube, reference| {
            let (least, most) = reference.extremes();
            cube.min_max().map(|x| least + x * (most - least))
        },
    );
}

fn share_up_to(cube: &Cube, value: f64) -> f64 {
    cube.voxels.iter().filter(|&&other| other <= value).count() as f64 / cube.voxels.len() as f64
}

#[test]
fn whole_numbers_are_matched_as_by_interpolating_between_the_references_values() {
    let whole =
        |shape, scale: f32| noise(shape).iter().map(|x| (scale * x * x).floor() - 9.0).collect();
    check_against(
        HistogramMatching::new(),
        [whole(SHAPE, 40.0), whole(REFERENCE_SHAPE, 90.0)],
        |cube, reference| {
            let values = reference.voxels.iter().copied().sorted_by(f64::total_cmp).dedup();
            let knots = values.map(|value| (share_up_to(&reference, value), value)).collect_vec();
            cube.map(|x| {
                let share = share_up_to(&cube, x).max(knots[0].0);
                let (low, high) =
                    knots.iter().tuple_windows().find(|(_, high)| high.0 >= share).unwrap();
                low.1 + (high.1 - low.1) * (share - low.0) / (high.0 - low.0)
            })
        },
    );
}

#[test]
fn fractions_are_matched_to_within_a_few_bins() {
    let shape = &[1, 1, 200, 200];
    let squares = noise(shape).iter().map(|x| x * x).collect_vec();
    let arrays =
        image(shape, &noise(shape)).with("reference", Role::Auxiliary, upload(shape, &squares));
    let matched = get(&run(HistogramMatching::new(), arrays), "image");
    assert_close(&matched, &squares.into_iter().map_into().collect_vec(), 3.0 / 256.0);
}

#[test]
fn equalising_can_keep_the_range() {
    let voxels = noise(SHAPE).iter().map(|x| (30.0 * x * x).floor() + 5.0).collect_vec();
    check_on(&only(Equalize::new().keep_range(true)), SHAPE, &voxels, |cube, _| {
        let (least, most) = cube.extremes();
        cube.map(|x| share_up_to(&cube, x)).min_max().map(|x| least + x * (most - least))
    });
}
