//! What holds for every geometric step: within a region, and on voxels that are not cubes.

use voxfeed::{datasets::Case as Volumes, pipeline::Fusion};

use super::*;

const SIZE: [f64; 3] = [4.0, 1.0, 2.0];
const SHAPE: [usize; 3] = [9, 20, 14];

/// The cases that move points, which only geometry does, and some that reach far beyond a crop.
fn geometry() -> Vec<Case> {
    let shape = [1, 1, 5, 7, 9];
    let (voxels, point) = (noise(&shape), [1f32, 2.0, 3.0]);
    let moves_points = |case: &Case| {
        let arrays = labelled(&shape, &voxels.iter().map(|&it| u8::from(it > 0.5)).collect_vec());
        let arrays = arrays.with("points", Role::Points, upload(&[1, 1, 1, 3], &point));
        let moved = case.pipeline(3, "").unwrap().apply(arrays, &seeds(0..1));
        moved.is_ok_and(|moved| get::<f32>(&moved, "points") != point)
    };
    let far = Case::read(
        "affine = { with = 'rotation = { uniform = [-180, 180] }, scale = 0.5, shift = 3' }
        elastic = { with = 'sigma = 3, magnitude = 2', before = [\"op = 'affine', rotation = 30, border = 'mirror'\"] }
        crop_pad = { with = \"shape = [12, 30, 9], border = 'wrap'\" }",
    );
    let found = cases().into_iter().filter(moves_points).collect_vec();
    assert_eq!(
        found.iter().map(|it| &it.name).join(" "),
        "affine crop_pad elastic flip foreground_crop random_resized_crop resize rotate90 \
         sheet_compression strip_geometry transpose"
    );
    [found, far.unwrap()].concat()
}

#[test]
fn a_region_gives_what_its_voxels_alone_would() {
    let (region, origin) = (Known::noise(SHAPE, 1), [5, 0, 33]);
    let around = Known::new([20, 20, 50], |index| {
        match region.at(from_fn(|axis| index[axis] as i64 - origin[axis])) {
            0 => 30_000,
            inside => u16::from(inside),
        }
    });
    let case = |volume: &Volume| {
        Volumes::new("image", volume.with_voxel_size(SIZE).unwrap())
            .label("label", volume.clone())
            .unwrap()
    };
    let both = [case(&region.volume), case(&around.volume).region(origin, SHAPE).unwrap()];
    let own = geometry().into_iter().map(|case| case.pipeline(3, "").unwrap());
    for pipeline in own.chain([Pipeline::nnunet(), Pipeline::scroll_ct()]) {
        for fusion in [Fusion::Full, Fusion::WithinCrop, Fusion::Off] {
            let [alone, within] = both.clone().map(|case| {
                let samples = RandomCrops::new([case], [8; 3], 6).unwrap();
                load_all(samples, &pipeline.clone().fusion(fusion)).unwrap().arrays
            });
            let context = format!("{fusion:?} and\n{}", pipeline.to_toml());
            assert!(get::<i32>(&within, "label") == get::<i32>(&alone, "label"), "{context}");
            let expected = get::<f32>(&alone, "image").into_iter().map_into().collect_vec();
            assert_agrees(&get(&within, "image"), &expected, &context);
        }
    }
}

/// Its channels hold each voxel's own place in the world.
fn places() -> Image {
    let places = (0..3)
        .flat_map(|axis| indices(SHAPE).map(move |index| (index[axis] as f64 * SIZE[axis]) as f32));
    upload(&[1, 3, 9, 20, 14], &places.collect_vec()).with_voxel_size(SIZE).unwrap()
}

#[test]
fn points_and_labels_follow_the_image_on_unequal_voxels() {
    let (point, ids) = ([4usize, 10, 7], Vec::from_iter(1..=9 * 20 * 14));
    let arrays = Arrays::default()
        .with("image", Role::Image, places())
        .with("label", Role::Label, upload(&[1, 1, 9, 20, 14], &ids))
        .with("points", Role::Points, upload(&[1, 1, 1, 3], &point.map(|at| at as f32)));
    // A tent that shrinks is no trilinear blend, so the steps that resize have a test of their own.
    let others = ["foreground_crop", "random_resized_crop", "resize"];
    for case in geometry().into_iter().filter(|case| !others.contains(&&*case.name)) {
        let moved = case.pipeline(3, "").unwrap().apply(arrays.clone(), &seeds(0..1)).unwrap();
        let sources =
            Cube::split(&moved.get("image").unwrap().shape(), &get::<f32>(&moved, "image"));
        let at: [f64; 3] = from_fn(|axis| get::<f32>(&moved, "points")[axis].into());
        for axis in 0..3 {
            let source = crate::reference::trilinear(at, |index| {
                sources[axis].beyond(index, Border::Nearest, 0.0)
            });
            assert!(
                (source / SIZE[axis] - point[axis] as f64).abs() < 0.1,
                "{source} after {}",
                case.name
            );
        }
        for (voxel, id) in get::<i32>(&moved, "label").into_iter().enumerate().filter(|it| it.1 > 0)
        {
            let labelled = [(id - 1) / 280, (id - 1) / 14 % 20, (id - 1) % 14].map(f64::from);
            let is_near = |axis: usize| {
                (sources[axis].voxels[voxel] / SIZE[axis] - labelled[axis]).abs() < 0.501
            };
            assert!((0..3).all(is_near), "id {id} after {}", case.name);
        }
    }
}

#[test]
fn every_rotation_keeps_the_lengths_of_the_world() {
    let way = [0.5f32, -2.0, 1.0];
    let length = |way: [f32; 3]| {
        (0..3).map(|axis| (f64::from(way[axis]) * SIZE[axis]).powi(2)).sum::<f64>().sqrt()
    };
    let ends = [[4.0, 10.0, 7.0], [4.5, 8.0, 8.0f32]];
    let arrays = Arrays::default()
        .with("image", Role::Image, places())
        .with(
            "ways",
            Role::VectorField,
            upload(&[1, 3, 9, 20, 14], &way.map(|part| [part; 9 * 20 * 14]).concat()),
        )
        .with("points", Role::Points, upload(&[1, 1, 2, 3], ends.as_flattened()));
    let turns: [Step; 3] = [
        Affine::new().rotation([20.0, -35.0, 50.0]).into(),
        StripGeometry::new().rotation(40.0).into(),
        ChannelMisalignment::new([0, 1, 2]).rotation([20.0, -35.0, 50.0]).into(),
    ];
    for turn in turns {
        let moved = run(turn, arrays.clone());
        let [sources, ways] = ["image", "ways"]
            .map(|name| Cube::split(&[1, 3, 9, 20, 14], &get::<f32>(&moved, name)));
        let middle = [4, 10, 7];
        for (axis, size) in SIZE.into_iter().enumerate() {
            let next = plus(middle, from_fn(|other| i64::from(other == axis)));
            let side =
                sources.iter().map(|it| (it.at(next) - it.at(middle)).powi(2)).sum::<f64>().sqrt();
            assert!((side - size).abs() < 1e-4, "a side of {side} along {axis}");
        }
        let ends = get::<f32>(&moved, "points");
        let (between, vector): ([f32; 3], [f32; 3]) = (
            from_fn(|axis| ends[3 + axis] - ends[axis]),
            from_fn(|axis| ways[axis].at(middle) as f32),
        );
        assert!((length(between) - length(way)).abs() < 1e-4);
        assert_close(&vector, &between.map(f64::from), 1e-4);
    }
}
