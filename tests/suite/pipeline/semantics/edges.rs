//! What lies beyond an array or a region comes from a step's border, whatever is fused.

use itertools::iproduct;
use voxfeed::{
    Layers, Surface,
    datasets::{Class, ClassIndex},
};

use super::*;

const SHAPE: [usize; 3] = [7, 10, 9];

fn labelled_noise() -> (Known<u8>, Case) {
    let scan = Known::noise(SHAPE, 1);
    let labels = scan.volume.with_fill_id(-1).unwrap();
    let case = Case::new("image", scan.volume.clone()).label("label", labels).unwrap();
    (scan, case)
}

#[test]
fn a_loader_and_apply_agree_on_a_whole_image() {
    let (scan, case) = labelled_noise();
    let shape = [3, 1, 7, 10, 9];
    let floats = scan.voxels.iter().map(|&it| f32::from(it)).collect_vec().repeat(3);
    let ids = upload(&shape, &floats.iter().map(|&it| it as i32).collect_vec());
    let arrays = image(&shape, &floats).with("label", Role::Label, ids.with_fill_id(-1).unwrap());
    let borders = ["reflect", "mirror", "nearest", "wrap", "constant"];
    let chains = [
        "{ op = 'affine', rotation = { uniform = [-60, 60] }, scale = 0.6, BORDER }",
        "{ op = 'crop_pad', shape = [9, 8, 16], BORDER }, { op = 'flip', axes = 'x' }",
        "{ op = 'transpose', axes = 'zx' }, { op = 'affine', shift = 2.3, BORDER, labels = 'coverage' }",
        "{ op = 'affine', rotation = 20, BORDER }, { op = 'elastic', sigma = 3, magnitude = 1, BORDER }",
    ];
    for (border, chain) in iproduct!(borders, chains) {
        let steps = chain.replace("BORDER", &format!("border = '{border}'"));
        let batch =
            load_all(RandomCrops::new([case.clone()], SHAPE, 3).unwrap(), &recipe(&steps)).unwrap();
        let applied = batch.plan.apply(arrays.clone()).unwrap();
        assert_eq!(get::<i32>(&batch.arrays, "label"), get::<i32>(&applied, "label"), "{steps}");
        assert_close(&get(&batch.arrays, "image"), &widened(&get(&applied, "image")), 1e-3);
        assert_eq!(get::<i32>(&applied, "label").contains(&-1), border == "constant", "{steps}");
    }
}

#[test]
fn nnunet_never_sees_the_other_half() {
    let halves = Known::new([64; 3], |[z, ..]| if z < 32 { 1u8 } else { 2 }).volume;
    let case = Case::new("image", Known::noise([64; 3], 1).volume).label("label", halves).unwrap();
    let case = case.region([0; 3], [32, 64, 64]).unwrap();
    let ids = get::<i32>(&crops(case, &[24; 3], 200, &Pipeline::nnunet()), "label");
    assert!(ids.contains(&1) && !ids.contains(&2));
}

#[test]
fn a_region_holds_for_volumes_of_other_voxel_sizes() {
    let coarse = Known::new([8; 3], |[z, ..]| if z < 4 { 1u8 } else { 200 }).volume;
    let fine = Known::new([32; 3], |[z, ..]| if z < 16 { 1u8 } else { 200 }).volume;
    let case = Case::new("image", Known::noise([16; 3], 1).volume);
    let case = case.scaled("coarse", Role::Image, coarse, [2.0; 3]).unwrap();
    let case = case
        .scaled("fine", Role::Image, fine, [0.5; 3])
        .unwrap()
        .region([0; 3], [8, 16, 16])
        .unwrap();
    for (fusion, steps) in iproduct!(FUSIONS, ["", "{ op = 'affine', rotation = 30, scale = 0.5 }"])
    {
        let batch = crops(case.clone(), &[8; 3], 4, &recipe(steps).fusion(fusion));
        for name in ["coarse", "fine"] {
            assert_close(&get(&batch, name), &[1.0; 4 * 512], 1e-5);
        }
    }
}

#[test]
fn a_crop_of_ones_own_keeps_within_a_box() {
    let halves = Known::new([16; 3], |[z, ..]| if z < 8 { 1u8 } else { 2 }).volume;
    let crop = Crop::aligned(&halves, [2, 4, 4], [6; 3]).within([0; 3], [8, 16, 16]);
    let samples = dataset(8, move |_, _| Ok(Sample::new(()).label("label", crop.clone())));
    let batch = load_all(samples, &only(Affine::new().rotation(-90.0..90.0).scale(0.4))).unwrap();
    assert_eq!(get::<i32>(&batch.arrays, "label"), [1; 8 * 216]);
}

#[test]
fn all_padding_of_a_label_has_its_fill_id() {
    let padders = [
        ([7, 10, 9], "{ op = 'crop_pad', shape = [9, 12, 12] }"),
        ([7, 10, 9], "{ op = 'crop_pad', shape = [9, 12, 12], fill = 3 }"),
        ([7, 10, 9], "{ op = 'invert' }, { op = 'crop_pad', shape = [9, 12, 12] }"),
        ([7, 10, 9], "{ op = 'foreground_crop', shape = [9, 12, 12] }"),
        (
            [7, 10, 9],
            "{ op = 'morphology', operation = 'dilate' }, { op = 'crop_pad', shape = [9, 12, 12] }",
        ),
        ([9, 12, 12], ""),
        ([8, 11, 11], "{ op = 'crop_pad', shape = [9, 12, 12] }, { op = 'dilate', on = 'label' }"),
    ];
    for (fusion, (shape, steps)) in iproduct!(FUSIONS, padders) {
        let ids = get::<i32>(
            &crops(labelled_noise().1, &shape, 1, &recipe(steps).fusion(fusion)),
            "label",
        );
        let padding = ids.iter().filter(|&&id| id == -1).count();
        assert!(padding == 9 * 12 * 12 - 7 * 10 * 9 && !ids.contains(&0), "{padding} for {steps}");
    }
}

#[test]
fn the_fill_id_is_by_default_the_fill_value_or_the_nodata() {
    let zarr = RawZarr::new([1, 1, 2], [1, 1, 2], 9);
    zarr.put("0.0.0", &[1, 7]);
    let padded = |labels: Volume| {
        let case = Case::new("image", labels.clone()).label("label", labels).unwrap();
        get::<i32>(&crops(case, &[1, 1, 2], 1, &only(CropPad::new([1, 1, 4]))), "label")
    };
    let with_nodata = zarr.open().with_nodata(7).unwrap();
    assert_eq!(padded(zarr.open()), [9, 1, 7, 9]);
    assert_eq!(padded(with_nodata.clone()), [7, 1, 7, 7]);
    assert_eq!(padded(with_nodata.with_fill_id(-100).unwrap()), [-100, 1, -100, -100]);
}

#[test]
fn geometry_along_z_leaves_a_flat_label_alone() {
    let (scan, ink) = (Known::noise([30; 3], 1).volume, Vec::from_iter(1..=30i32));
    let flat = Volume::from_vec(&[5, 6], ink.clone()).unwrap();
    let points = indices([1, 9, 9]).map(|[_, y, x]| [15.0, y as f32 + 3.0, x as f32 + 3.0]);
    let surface = Surface::new([9, 9], points.collect(), [1.0; 2]).unwrap();
    let stacks = [
        Crop::aligned(&scan, [5; 3], [15, 5, 6]),
        Crop::surface(&scan, &surface, [1, 1], [5, 6], Layers::new(15, -7.0, 1.0)),
    ];
    let along_z = [
        "{ op = 'crop_pad', shape = [32, 5, 6] }",
        "{ op = 'crop_pad', shape = [32, 5, 6], position = 0 }",
        "{ op = 'crop_pad', shape = [4, 5, 6], position = 1 }",
        "{ op = 'affine', shift = [11, 0, 0], scale = [0.3, 1, 1], border = 'constant' }",
        "{ op = 'flip', axes = 'z' }, { op = 'thick_slice', scale = 0.3 }",
    ];
    for (stack, fusion, steps) in iproduct!(stacks, FUSIONS, along_z) {
        let label = Crop::aligned(&flat, [0; 2], [5, 6]);
        let samples = dataset(1, move |_, _| {
            Ok(Sample::new(()).image("image", stack.clone()).label("ink", label.clone()))
        });
        let batch = load_all(samples, &recipe(steps).fusion(fusion)).unwrap().arrays;
        assert_eq!(
            (batch.get("ink").unwrap().shape(), get::<i32>(&batch, "ink")),
            (vec![1, 1, 5, 6], ink.clone()),
            "{steps}"
        );
    }
}

#[test]
fn a_strong_zoom_out_before_an_elastic_warp_stays_within_the_budget() {
    // The crop spans 640 voxels along each axis, and a box of that would take a gigabyte.
    let zarr = RawZarr::new([2048; 3], [64; 3], 7);
    let pipeline = only(Affine::new().scale(0.1)).then(Elastic::new(8.0, 2.0));
    let crop = Crop::aligned(&zarr.open(), [992; 3], [64; 3]);
    let samples = dataset(1, move |_, _| Ok(Sample::new(()).image("image", crop.clone())));
    let batch = load_within(16 << 20, samples, &pipeline).unwrap();
    assert_close(&get(&batch.arrays, "image"), &vec![7.0; 64 * 64 * 64], 1e-5);
}

#[test]
fn a_folded_warp_is_the_same_through_any_cache() {
    let case = Case::new("image", Known::noise([130; 3], 1).volume);
    let pipeline =
        only(Affine::new().scale(0.2).rotation(-30.0..30.0)).then(Elastic::new(4.0, 1.5));
    let [tiny, roomy] = [TINY_CACHE, ROOMY_CACHE].map(|cache| {
        let samples = RandomCrops::new([case.clone()], [20; 3], 2).unwrap();
        get::<f32>(&load_within(cache, samples, &pipeline).unwrap().arrays, "image")
    });
    assert!(tiny == roomy && tiny.iter().all(|it| (0.99..255.01).contains(it)));
}

#[test]
fn a_label_that_covers_a_part_puts_no_border_into_the_image() {
    let plain = Case::new("image", Known::noise([30; 3], 1).volume);
    let corner = Known::new([9; 3], |_| 1u8).volume.with_fill_id(-1).unwrap();
    let labelled = plain.clone().scaled("label", Role::Label, corner, [1.0; 3]).unwrap();
    let turn = only(Affine::new().rotation(40.0));
    let [alone, both] = [plain, labelled].map(|case| crops(case, &[8; 3], 40, &turn));
    assert!(get::<f32>(&both, "image") == get::<f32>(&alone, "image"));
    assert_eq!(get::<i32>(&both, "label").into_iter().unique().sorted().collect_vec(), [-1, 1]);
}

#[test]
fn a_case_crops_a_flat_label_with_its_stack() {
    let stack = Known::new([20, 9, 9], |[_, y, x]| (9 * y + x) as u8).volume;
    let ink = Volume::from_vec(&[9, 9], Vec::from_iter(0..81u8)).unwrap();
    let index = ClassIndex::build(&ink, [Class::Id(70)], &device()).unwrap();
    let case = Case::new("image", stack).label("ink", ink).unwrap().indexed(index).unwrap();
    let samples =
        RandomCrops::new([case.region([5, 0, 0], [15, 9, 9]).unwrap()], [2, 4, 4], 16).unwrap();
    let pipeline = only(Flip::new([Axis::Z, Axis::X]).p(0.5))
        .then(CropPad::new([3, 6, 6]).border(Border::Mirror));
    let batch = load_all(samples.around(Class::Id(70), 1.0).unwrap(), &pipeline).unwrap();
    assert_eq!(batch.arrays.get("ink").unwrap().shape(), [16, 1, 6, 6]);
    for (ink, stack) in get::<i32>(&batch.arrays, "ink")
        .chunks(36)
        .zip(get::<f32>(&batch.arrays, "image").chunks(108))
    {
        assert!(
            ink.contains(&70) && ink.repeat(3).into_iter().eq(stack.iter().map(|&it| it as i32))
        );
    }
    assert!(batch.data.iter().map(|place| place.origin[0]).unique().count() > 4);
}
