//! Each geometric step on its own.

use std::array::from_fn;

use voxfeed::pipeline::Labels;

use super::*;
use crate::reference::{indices, nearest};

/// The shape and the voxels that `step` makes of the ids 0, 1, 2 and so on, as `u64`.
fn rearranged(step: impl Into<Step>, shape: &[usize]) -> (Vec<usize>, Vec<u64>) {
    const BEYOND_FLOATS: u64 = 1 << 60;
    let ids =
        Vec::from_iter((0..shape.iter().product::<usize>() as u64).map(|id| id + BEYOND_FLOATS));
    let plan = only(step).plan(&seeds(0..1)).unwrap();
    let moved = plan.apply_to(upload(&[&[1, 1], shape].concat(), &ids), Role::Label).unwrap();
    let ids = moved
        .to_vec::<u64>()
        .unwrap()
        .into_iter()
        .map(|id| id.checked_sub(BEYOND_FLOATS).unwrap_or(99));
    (moved.shape()[2..].into(), ids.collect())
}

#[test]
fn flips_turns_and_transpositions_are_numpys() {
    use Axis::*;
    check(Flip::new([X]), |x| x.flip_x());
    assert_eq!(rearranged(Flip::new([Z, Y]), &[2, 2, 2]).1, [6, 7, 4, 5, 2, 3, 0, 1]);
    assert_eq!(rearranged(Rotate90::new().turns(1), &[2, 3]), (vec![3, 2], vec![2, 5, 1, 4, 0, 3]));
    assert_eq!(rearranged(Rotate90::new().turns(-1), &[2, 3]).1, [3, 0, 4, 1, 5, 2]);
    assert_eq!(rearranged(Rotate90::new().turns(2), &[2, 3]), (vec![2, 3], vec![5, 4, 3, 2, 1, 0]));
    let about_y = Rotate90::new().axes([X, Z]).turns(1);
    assert_eq!(rearranged(about_y, &[2, 1, 3]), (vec![3, 1, 2], vec![3, 0, 4, 1, 5, 2]));
    assert_eq!(rearranged(Transpose::new([Y, X]), &[2, 3]), (vec![3, 2], vec![0, 3, 1, 4, 2, 5]));
    let (shape, ids) = rearranged(Transpose::new([X, Z, Y]), &[2, 2, 3]);
    assert_eq!((shape, ids), (vec![3, 2, 2], vec![0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11]));
    assert_eq!(rearranged(Rotate90::new(), &[1, 1, 1]).1, [0]);
}

#[test]
fn crop_pad_cuts_and_fills() {
    assert_eq!(rearranged(CropPad::new([1, 6]), &[4, 3]), (vec![1, 6], vec![99, 3, 4, 5, 99, 99]));
    assert_eq!(rearranged(CropPad::new([1, 2]).position([1.0, 0.0]), &[4, 3]).1, [9, 10]);
    let padded = |border| rearranged(CropPad::new([1, 7]).border(border), &[1, 3]).1;
    assert_eq!(padded(Border::Reflect), [1, 0, 0, 1, 2, 2, 1]);
    assert_eq!(padded(Border::Mirror), [2, 1, 0, 1, 2, 1, 0]);
    assert_eq!(padded(Border::Wrap), [1, 2, 0, 1, 2, 0, 1]);
    assert_eq!(
        apply(&only(CropPad::new([1, 1, 3]).fill(-1.0)), &[1; 5], &[5.0]),
        [-1.0, 5.0, -1.0]
    );
}

#[test]
fn affine_agrees_with_the_reference_at_every_border() {
    let (sin, cos) = 25f64.to_radians().sin_cos();
    for border in [Border::Reflect, Border::Mirror, Border::Nearest, Border::Constant, Border::Wrap]
    {
        let fill = if border == Border::Constant { 2.0 } else { 0.0 };
        for shape in SHAPES {
            let affine = Affine::new().scale(0.6).shift(1.25).border(border).fill(fill);
            let affine = if shape.len() == 4 {
                affine.rotation(25.0)
            } else {
                affine.rotation([25.0, 0.0, 0.0])
            };
            check_on(&only(affine), shape, &noise(shape), |cube, _| {
                let centre = cube.lengths.map(|length| (length as f64 - 1.0) / 2.0);
                cube.warp(border, fill, |index| {
                    let [z, y, x] =
                        from_fn(|axis| (index[axis] as f64 - centre[axis] - 1.25) / 0.6);
                    let z = if cube.rank == 2 { 0.0 } else { z };
                    [centre[0] + z, centre[1] + cos * y + sin * x, centre[2] - sin * y + cos * x]
                })
            });
        }
    }
}

#[test]
fn affine_takes_points_where_its_documentation_says() {
    let moved = |affine: Affine| {
        let points = upload(&[1, 1, 1, 3], &[2f32, 3.0, 4.0]);
        let arrays = image(&[1, 1, 3, 3, 3], &[0.0; 27]).with("points", Role::Points, points);
        get::<f32>(&only(affine).apply(arrays, &seeds(0..1)).unwrap(), "points")
    };
    // From the centre, the point is at [1, 2, 3].
    assert_close(&moved(Affine::new().rotation([90.0, 0.0, 0.0])), &[2.0, -2.0, 3.0], 1e-5);
    assert_close(&moved(Affine::new().rotation([90.0, 0.0, 90.0])), &[-1.0, -2.0, 2.0], 1e-5);
    assert_close(&moved(Affine::new().shear([45.0, 0.0, -45.0])), &[0.0, 6.0, 4.0], 1e-5);
    assert_close(&moved(Affine::new().scale([1.0, 2.0, 0.5]).shift(1.0)), &[3.0, 6.0, 3.5], 1e-5);
}

#[test]
fn elastic_agrees_with_the_reference() {
    // The second is limited by its slope.
    for (sigma, magnitude) in [(6.0, 1.0), (1.7, 50.0), (0.0, 0.1)] {
        for shape in SHAPES {
            check_on(
                &only(Elastic::new(sigma, magnitude)),
                shape,
                &noise(shape),
                |cube, sample| {
                    cube.warp(
                        Border::Nearest,
                        0.0,
                        cube.elastic(sigma, magnitude, key(sample, 0).bits()),
                    )
                },
            );
        }
    }
}

#[test]
fn labels_take_the_nearest_id_or_the_one_that_covers_most() {
    let shape = [1, 1, 9, 10, 11];
    let ids = Vec::from_iter(noise(&shape).iter().map(|x| (3.0 * x) as i32 * 500_000_001));
    let id = |index: [i64; 3]| {
        let [z, y, x] = from_fn(|axis| index[axis].clamp(0, shape[2 + axis] as i64 - 1) as usize);
        ids[(z * 10 + y) * 11 + x]
    };
    let shift = [0.3, -0.45, 0.4];
    let sources =
        || indices([9, 10, 11]).map(|index| from_fn(|axis| index[axis] as f64 - shift[axis]));
    let moved = |labels| {
        let plan = only(Affine::new().shift(shift).border(Border::Nearest).labels(labels))
            .plan(&seeds(0..1));
        plan.unwrap().apply_to(upload(&shape, &ids), Role::Label).unwrap().to_vec::<i32>().unwrap()
    };
    assert!(sources().map(|source| id(nearest(source))).eq(moved(Labels::Nearest)));
    for (source, chosen) in sources().zip(moved(Labels::Coverage)) {
        let coverage = |own| crate::reference::trilinear(source, |at| f64::from(id(at) == own));
        assert!(ids[..20].iter().all(|&other| coverage(other) <= coverage(chosen) + 1e-6));
    }
    assert_ne!(moved(Labels::Nearest), moved(Labels::Coverage));
}

#[test]
fn coverage_keeps_thin_sheets_closer_to_the_truth() {
    let lengths = [24, 41, 41];
    // Sheets that are one voxel thick and five apart, turned by `degrees` about z.
    let sheets = |degrees: f64| {
        let (sin, cos) = (degrees + 17.0).to_radians().sin_cos();
        Vec::from_iter(indices(lengths).map(|index| {
            let [z, y, x] = index.map(|index| index as f64 - 20.0);
            u8::from((0.6 * z + 0.8 * (cos * y + sin * x)).rem_euclid(5.0) < 1.0)
        }))
    };
    let wrong_voxels = |labels| {
        let turn = only(Affine::new().rotation([25.0, 0.0, 0.0]).labels(labels));
        let ids = upload(&[1, 1, 24, 41, 41], &sheets(0.0));
        let turned = turn.plan(&seeds(0..1)).unwrap().apply_to(ids, Role::Label).unwrap();
        let voxels = indices(lengths).zip(turned.to_vec::<u8>().unwrap()).zip(sheets(25.0));
        let is_inner = |[_, y, x]: [usize; 3]| (y as f64 - 20.0).hypot(x as f64 - 20.0) < 19.0;
        voxels.filter(|&((index, id), truth)| is_inner(index) && id != truth).count() as f64
    };
    assert!(wrong_voxels(Labels::Coverage) < 0.85 * wrong_voxels(Labels::Nearest));
}

#[test]
fn a_step_that_changes_the_shape_must_do_so_for_every_sample() {
    let apply = |step: Step| only(step).apply(image(&[1, 1, 1, 2], &[0.0; 2]), &seeds(0..1));
    assert_fails_with(apply(CropPad::new([2, 2]).p(0.5)), "must fire for every sample");
    assert_fails_with(
        apply(Transpose::new([Axis::X, Axis::Y]).p(0.0)),
        "must fire for every sample",
    );
    assert_fails_with(apply(Rotate90::new().into()), "rotate90: odd and even turns");
    assert_fails_with(apply(Flip::new([Axis::Z]).into()), "flip: a 2D image has no z axis");
    assert_fails_with(apply(CropPad::new([2, 2, 2]).into()), "a 2D array cannot become");
    assert_fails_with(
        apply(GaussianBlur::new([1.0; 3]).into()),
        "sigma lists 3 axes, but the array has 2",
    );
    assert_fails_with(apply(CropPad::new([1 << 24; 2]).into()), "limit of 2^31 voxels");
}
