//! No step invents, rounds or merges an id.

use voxfeed::{
    DataType,
    analysis::{self, Connectivity, Labelling},
    pipeline::Catalogue,
};

use super::*;

/// `f32` and `f64` round it and its next neighbours to one number.
const LARGE: i64 = 864_691_135_000_000_001;

fn rows(list: &Image) -> Vec<Vec<f64>> {
    list.to_vec::<f64>().unwrap().chunks(list.shape()[3]).map(Vec::from).collect()
}

#[test]
fn grey_morphology_treats_large_ids_as_it_does_small_ones() {
    let steps =
        ["erode", "dilate", "open", "close", "morphological_gradient"].into_iter().flat_map(|op| {
            ["box", "ball", "cross"]
                .map(|footprint| format!("op = '{op}', footprint = '{footprint}', radius = 2"))
        });
    let filters =
        ["op = 'minimum_filter', size = 4", "op = 'maximum_filter', size = 2, border = 'wrap'"];
    for (step, shape) in steps.chain(filters.map(Into::into)).cartesian_product(SHAPES) {
        let small = noise(shape).iter().map(|it| (it * 50.0) as u8).collect_vec();
        let large = small.iter().map(|&id| LARGE + i64::from(id)).collect_vec();
        let (pipeline, seeds) = (recipe(&format!("{{ {step} }}")), seeds(0..shape[0] as u64));
        let small = get::<u8>(&pipeline.apply(label(shape, &small), &seeds).unwrap(), "label");
        let base = if step.contains("gradient") { 0 } else { LARGE };
        let expected = small.iter().map(|&id| base + i64::from(id)).collect_vec();
        assert!(
            get::<i64>(&pipeline.apply(label(shape, &large), &seeds).unwrap(), "label") == expected,
            "{step} on {shape:?}"
        );
    }
}

#[test]
fn every_step_keeps_large_ids_or_refuses_them_by_name() {
    let shape = [1, 1, 11, 12];
    let ids = indices([1, 11, 12])
        .map(|[_, y, x]| if y == 0 { 0 } else { LARGE + x as i64 / 4 })
        .collect_vec();
    let mut kept = 0;
    for case in catalogue::cases().into_iter().filter(|case| case.before.is_empty()) {
        let plan = case.pipeline(2, "").unwrap().plan(&seeds(0..1)).unwrap();
        match plan.apply_to(upload(&shape, &ids), Role::Label) {
            Ok(result) if result.data_type() == DataType::I64 => {
                let is_known = |id: &i64| ids.contains(id) || case.name == "morphological_gradient";
                assert!(result.to_vec::<i64>().unwrap().iter().all(is_known), "{}", case.name);
                kept += 1;
            }
            // These give floats that are no ids.
            Ok(result) if result.data_type().is_float() => {
                assert!(["colorize", "distance_transform"].contains(&&*case.name), "{}", case.name);
            }
            Ok(_) => {}
            Err(error) => {
                let names =
                    Catalogue::new().operations().into_iter().map(|it| format!("{}: ", it.name));
                assert!(names.into_iter().any(|name| error.to_string().contains(&name)), "{error}");
            }
        }
    }
    assert!(kept > 20, "{kept}");
}

#[test]
fn a_step_in_floats_takes_ids_that_it_would_not_round() {
    let blur =
        |ids: [i64; 2]| run("{ op = 'uniform_filter', size = 1 }", label(&[1, 1, 1, 2], &ids));
    assert_eq!(get::<f32>(&blur([3, 1 << 24]).unwrap(), "label"), [3.0, 16_777_216.0]);
    assert_fails_with(blur([3, (1 << 24) + 1]), "uniform_filter: it works in float32");
}

#[test]
fn a_threshold_parts_neighbouring_ids() {
    let above = |value: f64| {
        let step = format!("{{ op = 'threshold', value = {value:?} }}");
        get::<u8>(
            &run(&step, label(&[1, 1, 1, 3], &[0u32, 1 << 30, (1 << 30) + 1])).unwrap(),
            "label",
        )
    };
    assert_eq!(
        [above(-1.0), above(0.0), above(1_073_741_824.0), above(1e20)],
        [[1; 3], [0, 1, 1], [0, 0, 1], [0; 3]]
    );
}

#[test]
fn each_id_is_an_object_of_its_own() {
    let ids = [0, 9, 9, 9, 9, 4, 4, 4, 4, 0, 9i32];
    let of = |op: &str| run(&format!("{{ op = '{op}' }}"), label(&[1, 1, 1, 11], &ids));
    let regions = rows(of("region_properties").unwrap().get("label").unwrap());
    assert_eq!(
        regions,
        [[0., 0., 4., 4., 0., 5., 1., 9., 0., 6.5], [0., 0., 9., 5., 0., 1., 1., 11., 0., 4.0]]
    );
    assert_eq!(
        get::<f32>(&of("distance_transform").unwrap(), "label"),
        [0., 1., 2., 2., 1., 1., 2., 2., 1., 0., 1.]
    );
    assert_eq!(
        get::<u32>(&of("connected_components").unwrap(), "label"),
        [0, 1, 1, 1, 1, 2, 2, 2, 2, 0, 3]
    );
    for op in ["thin", "fill_holes", "contours", "medial_surface", "polylines"] {
        assert_fails_with(
            of(op),
            &format!("{op}: it takes a mask, and would merge the ids of `label` that touch"),
        );
    }
    assert_fails_with(
        run("{ op = 'region_properties' }", label(&[1, 1, 1, 1], &[LARGE])),
        "past 2^53",
    );
}

#[test]
fn the_distance_to_another_id_is_exact() {
    for shape in [&[1, 1, 1, 1, 1][..], &[2, 1, 7, 9, 11], &[1, 1, 530, 3]] {
        let blobs =
            apply(&only(GaussianBlur::new(2.0)).then(Normalize::min_max()), shape, &noise(shape));
        let ids = blobs.iter().map(|it| (it * 3.9).floor()).collect_vec();
        let arrays = label(shape, &ids.iter().map(|&id| id as u8).collect_vec());
        let distances =
            only(DistanceTransform::new()).apply(arrays, &seeds(0..shape[0] as u64)).unwrap();
        let expected = Cube::split(shape, &ids).into_iter().flat_map(|cube| {
            let places = indices(cube.lengths).map(|index| index.map(|at| at as i64)).collect_vec();
            let nearest = |here: [i64; 3]| {
                let others =
                    places.iter().filter(|&&at| cube.at(at) == 0.0 || cube.at(at) != cube.at(here));
                let squares =
                    others.map(|at| (0..3).map(|axis| (at[axis] - here[axis]).pow(2)).sum::<i64>());
                (squares.min().unwrap() as f64).sqrt()
            };
            cube.with(nearest).voxels
        });
        assert_agrees(&get(&distances, "label"), &expected.collect_vec(), "distances");
    }
}

#[test]
fn integers_alone_are_a_mask_if_they_have_one_value() {
    let ids = |row: [u8; 5]| {
        let list = analysis::apply(RegionProperties::new(), &upload(&[1, 1, 1, 5], &row)).unwrap();
        rows(&list).iter().map(|row| (row[2], row[3])).collect_vec()
    };
    assert_eq!(ids([255, 0, 255, 255, 0]), [(1.0, 1.0), (2.0, 2.0)]);
    assert_eq!(ids([255, 0, 255, 7, 0]), [(7.0, 1.0), (255.0, 2.0)]);
}

#[test]
fn the_fill_id_is_no_object() {
    let ids = upload(&[1, 1, 1, 6], &[255u8, 255, 0, 0, 3, 255]).with_fill_id(255).unwrap();
    let of =
        |step: &str| run(step, Arrays::default().with("label", Role::Label, ids.clone())).unwrap();
    for step in ["{ op = 'dilate' }", "{ op = 'morphology', operation = 'dilate' }"] {
        assert_eq!(get::<u8>(&of(step), "label"), [255, 255, 0, 3, 3, 255]);
    }
    let removed = of("{ op = 'remove_components', chance = 1, max_fraction = 1 }");
    assert_eq!(get::<u8>(&removed, "label"), [255, 255, 0, 0, 0, 255]);
    assert_eq!(rows(of("{ op = 'region_properties' }").get("label").unwrap()).len(), 1);
    let renamed =
        of("{ op = 'replace_label', from = [255], to = [9] }, { op = 'crop_pad', shape = [1, 8] }");
    assert_eq!(get::<u8>(&renamed, "label"), [9, 9, 9, 0, 0, 3, 9, 9]);
}

#[test]
fn the_fill_id_is_missing_to_floats_and_no_boundary() {
    let of = |step: &str| {
        let ids =
            upload(&[1, 1, 1, 7], &[u64::MAX, 2, 2, 2, 0, 0, u64::MAX]).with_fill_id(-1).unwrap();
        let result = run(step, Arrays::default().with("label", Role::Label, ids)).unwrap();
        format!("{:.1?}", get::<f32>(&result, "label"))
    };
    assert_eq!(of("{ op = 'uniform_filter' }"), "[NaN, 2.0, 2.0, 1.3, 0.7, 0.0, NaN]");
    assert_eq!(
        of("{ op = 'distance_transform', signed = true }"),
        "[NaN, -3.0, -2.0, -1.0, 1.0, 2.0, NaN]"
    );
    assert_eq!(
        of("{ op = 'threshold_otsu' }, { op = 'to_float' }"),
        "[0.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0]"
    );
}

#[test]
fn components_keep_the_fill_id_and_never_take_it() {
    let steps = "{ op = 'connected_components' }, { op = 'crop_pad', shape = [1, 8] }";
    for (fill, expected) in [(-1, [-1, 1, 0, 2, 3, -1, 0, -1]), (2, [2, 1, 0, 3, 4, 2, 0, 2])] {
        let ids =
            upload(&[1, 1, 1, 6], &[7, 0, 7, 8, fill, 0i16]).with_fill_id(fill.into()).unwrap();
        let components = run(steps, Arrays::default().with("label", Role::Label, ids)).unwrap();
        assert_eq!(get::<i64>(&components, "label"), expected);
    }
    for shape in SHAPES {
        let ignored = upload(shape, &vec![9u8; shape.iter().product()]).with_fill_id(9).unwrap();
        let ids = analysis::apply(ConnectedComponents::new(), &ignored).unwrap();
        assert!(ids.array().is_empty() || ids.to_vec::<i64>().unwrap().iter().all(|&id| id == 9));
    }
}

#[test]
fn components_know_their_original_ids() {
    let ids = upload(&[1, 2, 1, 4], &[LARGE, LARGE + 1, 0, LARGE, -5, -5, 0, 0]);
    let components =
        analysis::label(&ids, Labelling::new(Connectivity::Faces).multi_label(true)).unwrap();
    assert_eq!(
        components.source_values(&ids).unwrap().to_vec::<i64>().unwrap(),
        [LARGE, LARGE + 1, LARGE, -5]
    );
}
