//! A prediction lies on its case's stored voxels, in every format.

use voxfeed::{Conversion, Predicted, datasets::Orientation, io::Placement};

use super::*;

/// A scan whose voxels rise linearly, so that interpolation keeps them, and whose axes are swapped and reversed.
fn scan(folder: &Path, shape @ [z, y, x]: [usize; 3]) -> Volume {
    let ramp = Known::new(shape, |[z, y, x]| (3 * z + 2 * y + x) as f32);
    let header = format!(
        "NRRD0004\ntype: float\nendian: little\ndimension: 3\nspace: right-anterior-superior\n\
         sizes: {x} {y} {z}\nspace directions: (0,1,0) (0,0,-2) (-3,0,0)\n\
         space origin: (5,6,7)\nencoding: raw\n\n"
    );
    let path = folder.join("scan.nrrd");
    fs::write(&path, [header.as_bytes(), bytemuck::cast_slice(&ramp.voxels)].concat()).unwrap();
    Volume::open(path).unwrap()
}

fn identity(tiles: Prediction, path: &Path) -> Volume {
    voxfeed::predict(tiles, path, &burn_device(), |batch| Ok(batch.tensor::<5>("ct")?)).unwrap();
    Volume::open(path).unwrap()
}

#[track_caller]
fn assert_same_place(found: Placement, expected: Placement) {
    let numbers = |it: Placement| [it.axes().concat(), it.offset.into()].concat();
    assert!(
        numbers(found).iter().zip(numbers(expected)).all(|(a, b)| (a - b).abs() < 1e-5),
        "{found:?} is not {expected:?}"
    );
}

#[test]
fn another_orientation_comes_back_voxel_for_voxel_in_each_format() {
    let folder = TempDir::new().unwrap();
    let scan = scan(folder.path(), [70, 9, 130]);
    let case = Case::new("ct", scan.clone()).oriented(Orientation::STANDARD).unwrap();
    assert_eq!(case.shape(), [9, 130, 70]);
    for name in ["out.zarr", "out.nii.gz", "out.tif", "out.npy"] {
        let tiles = Prediction::new(case.clone(), [8, 48, 32], [2, 8, 8]).blend_bytes(1);
        let output = identity(tiles, &folder.path().join(name));
        assert_alike(&values_of(&output), &values_of(&scan), 1e-6, name);
        if name != "out.npy" {
            assert_same_place(output.info().in_space.unwrap(), scan.info().in_space.unwrap());
        }
    }
}

#[test]
fn another_spacing_is_interpolated_back_onto_the_stored_voxels_of_a_region() {
    let folder = TempDir::new().unwrap();
    let (scan, origin, shape) = (scan(folder.path(), [80, 24, 90]), [4, 3, 5], [70, 18, 80]);
    for spacing in [[4.0, 2.0, 6.0], [0.7, 1.3, 2.2]] {
        let case = Case::new("ct", scan.clone())
            .region(origin, shape)
            .unwrap()
            .with_spacing(spacing)
            .unwrap();
        let output = identity(
            Prediction::new(case, [6, 16, 16], [2, 4, 4]).blend_bytes(1),
            &folder.path().join("out.zarr"),
        );
        let (place, frame) = (output.info().in_space.unwrap(), scan.info().in_space.unwrap());
        let corner = place.relative_to(frame).offset.map(f64::round);
        assert_same_place(place, frame.of_frame(Placement::upright([1.0; 3], corner)));
        let ([_, lengths @ ..], values) = values_of(&output);
        assert!((0..3).all(|axis| lengths[axis] + 4 >= shape[axis] && corner[axis] >= origin[axis] as f64), "{lengths:?} at {corner:?}");
        // Near a face, the outermost voxel of the model's grid goes on.
        let is_inner =
            |at: &[usize; 3]| (0..3).all(|axis| (4..lengths[axis] - 4).contains(&at[axis]));
        for (at, value) in
            crate::reference::indices(lengths).zip(values).filter(|it| is_inner(&it.0))
        {
            let expected: f64 =
                (0..3).map(|axis| (3 - axis) as f64 * (corner[axis] + at[axis] as f64)).sum();
            assert!(
                (value - expected).abs() < 0.3,
                "{at:?} is {value}, not {expected}, at {spacing:?}"
            );
        }
    }
}

#[test]
fn each_level_of_the_pyramid_is_what_a_conversion_makes() {
    let (known, folder) = (Known::noise([66, 139, 270], 1), TempDir::new().unwrap());
    let [own, converted] = ["own.zarr", "converted.zarr"].map(|name| folder.path().join(name));
    // All levels are written with their shard, then some, and then none.
    for (values, budget) in [
        (Predicted::Logits, 1 << 30),
        (Predicted::Argmax, 128 << 20),
        (Predicted::Probabilities, 1),
    ] {
        let tiles = Prediction::new(Case::new("ct", known.volume.clone()), [66, 80, 96], [0; 3])
            .values(values)
            .blend_bytes(budget);
        voxfeed::predict(tiles, &own, &burn_device(), |batch| {
            Ok((batch.tensor::<5>("ct")? - 128.0) / 50.0)
        })
        .unwrap();
        let image = Volume::open(&own).unwrap();
        assert_eq!((image.info().levels, image.info().is_labels), (4, values == Predicted::Argmax));
        Conversion::new(&image).device(&device()).write(&converted).unwrap();
        for level in 1..4 {
            let [own, converted] =
                [&own, &converted].map(|it| Volume::open(it).unwrap().level(level).unwrap());
            assert_alike(
                &values_of(&own),
                &values_of(&converted),
                0.0,
                &format!("level {level} of {values:?}"),
            );
            assert_eq!(own.info().in_level_0, converted.info().in_level_0);
        }
    }
}
