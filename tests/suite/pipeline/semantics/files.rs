//! Scalings and masks, which only a file can give a volume.

use voxfeed::{Values, io::OpenOptions, prelude::*};

use crate::support::*;

const SHAPE: [usize; 3] = [6, 9, 40];

fn with_attributes(attributes: &str, fill: u8) -> (RawZarr, Known<u8>) {
    let (zarr, known) = (RawZarr::new(SHAPE, SHAPE, fill), Known::<u8>::noise(SHAPE, 3));
    zarr.put("0.0.0", &known.voxels);
    zarr.put(".zattrs", attributes.as_bytes());
    (zarr, known)
}

/// A box over the edge, a turned one, and points.
fn crops(volume: &Volume) -> [Crop; 3] {
    let points = (0..40).map(|at| [0.13, 0.21, 0.9].map(|pace| pace * f64::from(at)));
    [
        Crop::aligned(volume, [-1, 2, 5], [4, 9, 37]),
        Crop::oriented(volume, [3.2, 4.1, 20.0], random_axes(&mut rng(1)), [5, 6, 7]),
        Crop::points(volume, points),
    ]
}

#[track_caller]
fn assert_same(actual: &[f32], expected: &[f32]) {
    let is_same = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-3 || a.is_nan() && b.is_nan();
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_same),
        "{actual:?} {expected:?}"
    );
}

#[test]
fn every_kind_of_crop_is_scaled() {
    for nodata in ["", r#", "_FillValue": 17"#] {
        let (zarr, _) =
            with_attributes(&format!(r#"{{"scale_factor": -0.25, "add_offset": 100{nodata}}}"#), 9);
        let (scaled, sampler) = (zarr.open(), &mut sampler(1 << 20));
        let stored = OpenOptions::default().stored(true).open(&scaled.info().location).unwrap();
        let expected =
            |stored: Vec<f32>| Vec::from_iter(stored.into_iter().map(|it| it * -0.25 + 100.0));
        for (scaled, stored) in crops(&scaled).into_iter().zip(crops(&stored)) {
            let [scaled, stored] = [scaled, stored]
                .map(|it| sampler.sample(&[it], Values::Float).unwrap().to_vec().unwrap());
            assert_same(&scaled, &expected(stored));
        }
        assert_fails_with(
            sampler.sample(&crops(&scaled)[..1], Values::Label),
            "a scale or an offset",
        );

        let [scaled, stored] = [scaled, stored].map(turned_by_a_loader);
        let is_present = |(_, stored): &(&f32, &f32)| **stored != 0.0;
        let (scaled, stored): (Vec<f32>, _) = scaled.iter().zip(&stored).filter(is_present).unzip();
        assert!(scaled.len() > 1000);
        assert_same(&scaled, &expected(stored));
    }
}

/// The whole volume, turned within the read.
fn turned_by_a_loader(volume: Volume) -> Vec<f32> {
    let recipe = "step = [{ op = 'affine', rotation = 17, border = 'reflect' }]";
    let grid = Grid::new(Case::new("image", volume), SHAPE, [0; 3]).unwrap();
    let loader = DataLoader::builder(grid)
        .pipeline(Pipeline::from_toml(recipe).unwrap())
        .build(&burn_device())
        .unwrap();
    floats(loader.iter().next().unwrap().unwrap().tensor::<5>("image").unwrap())
}

#[test]
fn a_mask_gives_what_a_nodata_in_its_place_would() {
    let (zarr, known) = with_attributes(
        r#"{"_ARRAY_DIMENSIONS": ["c", "y", "x"], "voxfeed": {"version": 1, "alpha": 5}}"#,
        0,
    );
    let mut voxels = known.voxels.clone();
    let (colours, alpha) = voxels.split_at_mut(5 * 9 * 40);
    alpha.iter_mut().for_each(|opacity| *opacity &= 3);
    let marked = colours
        .iter()
        .zip(alpha.iter())
        .map(|(&grey, &opacity)| if opacity == 0 { -1 } else { i16::from(grey) });
    let marked = Volume::from_vec(&[9, 40], marked.collect()).unwrap().with_nodata(-1).unwrap();
    zarr.put("0.0.0", &voxels);
    let masked = OpenOptions::default().channels([0]).open(&zarr.open().info().location).unwrap();

    let [masked, marked] = [masked, marked].map(|volume| {
        let crop = [Crop::oriented(
            &volume.with_fill_id(-7).unwrap(),
            [-0.7, 1.2],
            [[0.9, 0.1], [-0.1, 0.9]],
            [12, 45],
        )];
        let sample = |values| sampler(1 << 20).sample(&crop, values).unwrap();
        (
            sample(Values::Float).to_vec::<f32>().unwrap(),
            sample(Values::Label).to_vec::<i32>().unwrap(),
        )
    });
    assert_same(&masked.0, &marked.0);
    assert_eq!(masked.1, marked.1);
}
