//! Steps on ids.

use super::*;

/// Blocks of 3 voxels of the ids −1 to 3, which are mostly 0.
fn blocks(shape: &[usize]) -> Vec<f32> {
    let (noise, width) = (noise(shape), shape[shape.len() - 1]);
    let id = |at: usize| (noise[at / (3 * width) * width + at % width / 3] * 9.0).floor();
    (0..noise.len()).map(|at| if id(at) > 4.0 { 0.0 } else { id(at) - 1.0 }).collect()
}

fn morphed(cube: &Cube, operation: Morph, offsets: &[[i64; 3]]) -> Cube {
    let under = |cube: &Cube, at| {
        let ids = offsets.iter().map(|&offset| cube.at(plus(at, offset)));
        ids.filter(|id| !id.is_nan()).collect_vec()
    };
    let of = |cube: &Cube, operation| morphed(cube, operation, offsets);
    match operation {
        Morph::Dilate => cube.with(|i| match cube.at(i) {
            0.0 => {
                under(cube, i).into_iter().filter(|&id| id != 0.0).reduce(f64::max).unwrap_or(0.0)
            }
            id => id,
        }),
        Morph::Erode => {
            cube.with(|i| if under(cube, i).iter().all_equal() { cube.at(i) } else { 0.0 })
        }
        Morph::Open => of(&of(cube, Morph::Erode), Morph::Dilate),
        _ => {
            let closed = of(&of(cube, Morph::Dilate), Morph::Erode);
            cube.with(|i| if cube.at(i) == 0.0 { closed.at(i) } else { cube.at(i) })
        }
    }
}

const MORPHS: [Morph; 4] = [Morph::Dilate, Morph::Erode, Morph::Open, Morph::Close];

#[test]
fn morphology_keeps_ids_apart() {
    let footprints = [(Footprint::Ball, 2, 4), (Footprint::Box, 1, 3), (Footprint::Cross, 1, 1)];
    for (shape, operation, (footprint, radius, reach)) in
        itertools::iproduct!(&SHAPES[..6], MORPHS, footprints)
    {
        let ids = blocks(shape);
        let label = labelled(shape, &ids.iter().map(|&id| id as i16).collect_vec());
        let results = run(Morphology::new(operation).radius(radius).footprint(footprint), label);
        let expected = Cube::split(shape, &ids).into_iter().flat_map(|cube| {
            let offsets =
                cube.offsets(radius.into()).into_iter().filter(|&it| squared(it) <= reach);
            morphed(&cube, operation, &offsets.collect_vec()).voxels
        });
        let expected = expected.map(|id| id as i16).collect_vec();
        assert_eq!(
            get::<i16>(&results, "label"),
            expected,
            "{operation:?} by {footprint:?} of {shape:?}"
        );
    }
}

#[test]
fn each_binary_operation_is_equally_likely_and_other_channels_stay() {
    let shape = &[1, 2, 12, 13];
    let ones = blocks(shape).iter().map(|&id| f32::from(id != 0.0)).collect_vec();
    let [kept, changed] = Cube::split(shape, &ones).try_into().unwrap();
    let cross = changed.offsets(1).into_iter().filter(|&it| squared(it) <= 1).collect_vec();
    let (step, shape) = (RandomBinaryOperator::new().channels([1]), &[600, 2, 12, 13]);
    let results = Cube::split(shape, &apply(&only(step), shape, &ones.repeat(600)));
    assert!(results.iter().step_by(2).all(|it| it.voxels == kept.voxels));
    for expected in MORPHS.map(|operation| morphed(&changed, operation, &cross)) {
        assert_often(results[1..].iter().step_by(2).map(|it| it.voxels == expected.voxels), 0.25);
    }
}

#[test]
fn ids_are_replaced_at_once_and_never_through_floats() {
    let (shape, big) = (&[1, 2, 1, 3], 1 << 60);
    let swap = ReplaceLabel::new([big, -1, 7], [-1, big, 0]);
    let swapped = run(swap, labelled(shape, &[big, big + 1, -1, 7, 0, 8i64]));
    assert_eq!(get::<i64>(&swapped, "label"), [-1, big + 1, big, 0, 0, 8]);
    // 255 is not −1, and 1 is not 257.
    let merged =
        run(ReplaceLabel::new([-1, 257, 2, 3], [9]), labelled(&[1, 1, 1, 4], &[255u8, 1, 2, 3]));
    assert_eq!(get::<u8>(&merged, "label"), [255, 1, 9, 9]);
}

#[test]
fn groups_of_ids_become_channels() {
    let ids = || labelled(&[2, 1, 1, 4], &[0i16, 1, 2, -1, 3, 3, 2, 0]);
    let regions = run(Regions::new([vec![1, 2, 3], vec![], vec![-1, 3]]), ids());
    let expected = [[0, 1, 1, 0], [0; 4], [0, 0, 0, 1], [1, 1, 1, 0], [0; 4], [1, 1, 0, 0]];
    assert_eq!(get::<u8>(&regions, "label"), expected.concat());
    let hot = run(OneHot::new(2), ids());
    assert_eq!(hot.get("label").unwrap().shape(), [2, 2, 1, 4]);
    assert_eq!(
        get::<u8>(&hot, "label"),
        [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0; 4]].concat()
    );
}

#[test]
fn deep_supervision_takes_the_voxels_under_the_coarse_centres() {
    let ids = (0..120u32).map(|at| (1 << 30) + at).collect_vec();
    let step = DeepSupervision::new([vec![0.5], vec![1.0, 0.25, 0.3]]);
    let results = run(step, labelled(&[1, 1, 3, 4, 10], &ids));
    let picked = |z: &[usize], y: &[usize], x: &[usize]| {
        itertools::iproduct!(z, y, x).map(|(z, y, x)| ids[40 * z + 10 * y + x]).collect_vec()
    };
    assert_eq!(get::<u32>(&results, "label"), ids);
    assert_eq!(get::<u32>(&results, "label.1"), picked(&[0, 2], &[1, 3], &[1, 3, 5, 7, 9]));
    assert_eq!(get::<u32>(&results, "label.2"), picked(&[0, 1, 2], &[2], &[1, 5, 8]));
    assert_eq!(results.get("label.2").unwrap().shape(), [1, 1, 3, 1, 3]);
}

#[test]
fn a_medial_surface_is_each_slices_skeleton() {
    let shape = &[2, 1, 3, 14, 20];
    let ones = blocks(shape).iter().map(|&id| u8::from(id == 0.0)).collect_vec();
    let mask = |shape| Arrays::default().with("mask", Role::Mask, upload(shape, &ones));
    let surface = run(MedialSurface::new(), mask(shape));
    assert_eq!(surface.get("mask").unwrap().shape(), shape);
    assert_ne!(get::<u8>(&surface, "mask"), ones);
    assert_eq!(
        get::<u8>(&surface, "mask"),
        get::<u8>(&run(Thin::new(), mask(&[6, 1, 14, 20])), "mask")
    );
}
