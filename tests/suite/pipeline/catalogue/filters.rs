//! Steps whose result at a voxel depends on other voxels.

use std::f64::consts::{PI, TAU};

use super::*;
use crate::reference::trilinear;

fn weighted_mean(
    cube: &Cube,
    radius: i64,
    border: Border,
    weight: impl Fn([i64; 3]) -> f64,
) -> Cube {
    let taps = cube.offsets(radius).into_iter().map(|offset| (offset, weight(offset)));
    let taps = taps.filter(|tap| tap.1 != 0.0).collect_vec();
    let sum: f64 = taps.iter().map(|tap| tap.1).sum();
    cube.with(|i| {
        taps.iter().map(|&(at, tap)| tap * cube.beyond(plus(i, at), border, 0.0) / sum).sum()
    })
}

/// The diagonal of a cube's axes, at unit length.
fn diagonal(cube: &Cube) -> [f64; 3] {
    from_fn(|axis| f64::from(axis + cube.rank > 2) / (cube.rank as f64).sqrt())
}

#[test]
fn defocus() {
    for border in [Border::Reflect, Border::Constant] {
        check(Defocus::new(2.3).border(border), |cube| {
            weighted_mean(&cube, 2, border, |offset| f64::from(squared(offset) <= 5))
        });
    }
}

#[test]
fn motion_blur() {
    check(MotionBlur::new(5.0).direction(-2.0).samples(4).border(Border::Wrap), |cube| {
        let along = diagonal(&cube);
        let sample = |i: [i64; 3], t: f64| {
            trilinear(from_fn(|axis| i[axis] as f64 + t * along[axis]), |at| {
                cube.beyond(at, Border::Wrap, 0.0)
            })
        };
        cube.with(|i| [-2.5, -2.5 / 3.0, 2.5 / 3.0, 2.5].map(|t| sample(i, t) / 4.0).iter().sum())
    });
}

#[test]
fn oriented_blur() {
    check(OrientedBlur::new(1.3, 0.6).direction(1.0), |cube| {
        weighted_mean(&cube, 4, Border::Reflect, |offset| {
            let along: f64 = (0..3).map(|axis| offset[axis] as f64 * diagonal(&cube)[axis]).sum();
            let distance = (along / 1.3).powi(2) + (squared(offset) as f64 - along * along) / 0.36;
            f64::from(distance <= 9.0) * (-distance / 2.0).exp()
        })
    });
}

#[test]
fn blurs_of_a_drawn_direction_lose_no_tap() {
    let (shape, mut dot) = (&[40, 1, 21, 21], vec![0.0; 441]);
    dot[220] = 1.0;
    let steps: [Step; 2] =
        [MotionBlur::new(1.0..13.0).into(), OrientedBlur::new(0.5..3.0, 0.5).into()];
    for step in steps {
        let blurred = Cube::split(shape, &apply(&only(step), shape, &dot.repeat(40)));
        assert!(blurred.iter().all(|it| (441.0 * it.mean() - 1.0).abs() < 1e-5));
        assert!(blurred.iter().tuple_windows().all(|(a, b)| a.voxels != b.voxels));
    }
}

#[test]
fn zoom_blur() {
    check(ZoomBlur::new(0.4).samples(3).center(0.25), |cube| {
        let centre = cube.lengths.map(|length| 0.25 * (length - 1) as f64);
        let zooms = [1.0, 1.2, 1.4].map(|factor| {
            cube.warp(Border::Nearest, 0.0, |i| {
                from_fn(|axis| centre[axis] + (i[axis] as f64 - centre[axis]) / factor)
            })
        });
        cube.with(|i| zooms.iter().map(|zoom| zoom.at(i) / 3.0).sum())
    });
}

#[test]
fn unsharp_mask() {
    check(UnsharpMask::new(0.5).sigma(0.8), |cube| {
        let blurred = cube.blur([0.8; 3], 4.0, Border::Reflect);
        cube.with(|i| 1.5 * cube.at(i) - 0.5 * blurred.at(i))
    });
}

#[test]
fn ringing_overshoot() {
    let sinc = |t: f64| if t == 0.0 { 1.0 } else { (PI * t).sin() / (PI * t) };
    let tap = |offset: i64| sinc(0.7 * offset as f64) * sinc(offset as f64 / 3.0);
    check(RingingOvershoot::new(0.7).radius(2), |cube| {
        weighted_mean(&cube, 2, Border::Reflect, |offset| offset.map(tap).iter().product())
    });
}

#[test]
fn smear() {
    fn dragged(cube: &Cube, at: [i64; 3], axis: usize) -> f64 {
        let own = cube.beyond(at, Border::Wrap, 0.0);
        let earlier = from_fn(|other| at[other] + if other == axis { -1 } else { 3 });
        if at[axis] == 0 { own } else { 0.75 * own + 0.25 * dragged(cube, earlier, axis) }
    }
    check(Smear::new(0.25, -3), |cube| cube.with(|i| dragged(&cube, i, 3 - cube.rank)));
    check(Smear::new(0.25, -3).axis(Axis::X), |cube| cube.with(|i| dragged(&cube, i, 2)));
}

/// By plain sums along each axis. With a `sign` of 1 it is the inverse, but for its scale.
fn fourier(parts: [Cube; 2], sign: f64) -> [Cube; 2] {
    (0..3).fold(parts, |[real, imaginary], axis| {
        let length = real.lengths[axis];
        let term = |i: [i64; 3], index: i64| {
            let at = from_fn(|other| if other == axis { index } else { i[other] });
            let (sin, cos) = (sign * TAU * (i[axis] * index) as f64 / length as f64).sin_cos();
            [real.at(at) * cos - imaginary.at(at) * sin, real.at(at) * sin + imaginary.at(at) * cos]
        };
        [0, 1].map(|part| real.with(|i| (0..length as i64).map(|index| term(i, index)[part]).sum()))
    })
}

fn spectrum(cube: &Cube) -> [Cube; 2] {
    fourier([cube.map(|x| x / cube.voxels.len() as f64), cube.map(|_| 0.0)], -1.0)
}

/// In cycles per voxel.
fn frequencies(cube: &Cube, index: [i64; 3]) -> [f64; 3] {
    from_fn(|axis| index[axis] as f64 / cube.lengths[axis] as f64).map(|it| it.min(1.0 - it))
}

#[test]
fn gibbs_ringing() {
    check(GibbsRinging::new(0.71), |cube| {
        let stays =
            |i| frequencies(&cube, i).iter().map(|it| 4.0 * it * it).sum::<f64>() <= 0.71 * 0.71;
        let [real, _] = fourier(
            spectrum(&cube).map(|part| part.with(|i| part.at(i) * f64::from(stays(i)))),
            1.0,
        );
        real
    });
    // A long prime, and a length with a large prime factor.
    let shape = &[1, 1, 211, 2 * 67];
    check_on(&only(GibbsRinging::new(2.0)), shape, &noise(shape), |cube, _| cube);
}

#[test]
fn fourier_domain_adaptation() {
    for shape in [&[2, 2, 19, 32][..], &[2, 1, 6, 9, 10], &[1, 1, 1, 1]] {
        let reference = noise(shape).iter().rev().map(|x| 2.0 * x * x).collect_vec();
        let arrays =
            image(shape, &noise(shape)).with("style", Role::Auxiliary, upload(shape, &reference));
        let adapted = run(Fda::new().reference("style").fraction(0.21).blend(0.6), arrays);
        let pairs =
            Cube::split(shape, &noise(shape)).into_iter().zip(Cube::split(shape, &reference));
        let expected = pairs.flat_map(|(cube, reference)| {
            let (own, theirs) = (spectrum(&cube), spectrum(&reference));
            let gain = |i| match frequencies(&cube, i).iter().all(|&it| it <= 0.21) {
                true => {
                    0.4 + 0.6 * theirs[0].at(i).hypot(theirs[1].at(i))
                        / own[0].at(i).hypot(own[1].at(i))
                }
                false => 1.0,
            };
            let [real, _] =
                fourier([0, 1].map(|part| cube.with(|i| own[part].at(i) * gain(i))), 1.0);
            real.voxels
        });
        assert_agrees(&get(&adapted, "image"), &expected.collect_vec(), "fda");
    }
}

#[test]
fn fda_takes_no_phase_from_rounding_errors() {
    let shape = &[1, 1, 5, 7, 9];
    let adapt = |level: f32| {
        let style = upload(shape, &noise(shape));
        let arrays = image(shape, &[level; 315]).with("reference", Role::Auxiliary, style);
        get::<f32>(&run(Fda::new().fraction(0.5), arrays), "image")
    };
    assert_agrees(&adapt(0.7), &adapt(0.0).into_iter().map_into().collect_vec(), "fda");
}

#[test]
fn a_nan_stays_where_it_is_under_a_motion() {
    let (shape, mut voxels) = (&[1, 1, 15, 15], vec![1.0; 225]);
    voxels[112] = f32::NAN;
    let blurred = apply(&only(MotionBlur::new(8.0).direction([1.0, 1.0])), shape, &voxels);
    assert_eq!(blurred.iter().positions(|it| it.is_nan()).collect_vec(), [112]);
}

#[test]
fn a_ridge_is_traced_along_its_crest() {
    for shape in [&[1, 1, 24, 40][..], &[1, 1, 12, 24, 40]] {
        let level = Cube::split(shape, &noise(shape)).remove(0);
        // In voxels along y, from a tilted sheet.
        let offset = |[z, y, x]: [i64; 3]| y as f64 - 8.0 - 0.2 * x as f64 - 0.1 * z as f64;
        let sheet = level.places().map(|at| (-offset(at).powi(2) / 8.0).exp() as f32).collect_vec();
        for (voxels, is_dark) in
            [(sheet.clone(), false), (sheet.iter().map(|x| -x).collect(), true)]
        {
            let crest = get::<u8>(
                &run(RidgeTrace::new().black_ridges(is_dark), image(shape, &voxels)),
                "image",
            );
            for (at, is_set) in level.places().zip(crest) {
                let distance = offset(at).abs();
                assert!(
                    if is_set == 1 { distance < 0.8 } else { distance > 0.4 },
                    "{at:?} at {distance}"
                );
            }
        }
    }
}
