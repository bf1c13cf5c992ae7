//! A plan by tiles, where more than one step or more than plain floats are at work.

use voxfeed::{
    kernels::filter::SharpenFilter,
    pipeline::custom::{self, Draws, Operation, Reach, Recorder, step},
};

use super::*;

fn noise(shape: &[usize]) -> Vec<f32> {
    rng(2).random_iter().take(shape.iter().product()).collect()
}

fn floats(shape: &[usize]) -> Volume {
    Volume::from_vec(shape, noise(shape)).unwrap()
}

#[track_caller]
fn check(volume: &Volume, steps: &str, tile: &[usize], tolerance: f64) {
    let plan = plan(steps);
    let [tiled, whole] =
        [Apply::new(volume, &plan).tile(tile), Apply::new(volume, &plan)].map(applied);
    assert_alike(&tiled.unwrap(), &whole.unwrap(), tolerance, steps);
}

#[test]
fn every_border_keeps_its_bits_also_beside_another() {
    let volume = floats(&[23, 30, 96]);
    for border in ["reflect", "mirror", "nearest", "constant", "wrap"] {
        let steps = format!(
            "{{ op = 'gaussian_blur', sigma = [0.7, 1.2, 1], border = '{border}' }}, {{ op = 'gaussian_noise', std = 0.1 }}, \
             {{ op = 'vignetting', strength = 0.5 }}, {{ op = 'median_filter', size = [1, 4, 3] }}"
        );
        check(&volume, &steps, &[5, 7, 32], 0.0);
    }
}

#[test]
fn a_halo_may_be_longer_than_the_array() {
    for border in ["reflect", "wrap"] {
        let steps = format!("{{ op = 'gaussian_blur', sigma = 6, border = '{border}' }}");
        check(&floats(&[9, 37]), &steps, &[1, 5], 0.0);
    }
}

#[test]
fn tiles_may_be_smaller_or_larger_than_shards_and_than_the_array() {
    let volume = floats(&[700, 1100]);
    for tile in [[300, 1000], [512, 512], [1, 2000], [1024, 1024], [5000, 5000]] {
        check(&volume, "{ op = 'multiplicative_noise', low = 0.5, high = 2 }", &tile, 0.0);
    }
}

#[test]
fn statistics_follow_each_other_in_passes() {
    let steps = "{ op = 'clip_outliers', lower = 5, upper = 80 }, { op = 'gaussian_blur', sigma = 1 }, \
                 { op = 'normalize', method = 'z_score' }, { op = 'gamma', gamma = 2, retain_stats = true }";
    check(&floats(&[50, 64]), steps, &[17, 32], 2e-6);
}

#[test]
fn quantiles_and_histograms_of_whole_numbers_are_exact() {
    let numbers = |scale: f32| noise(&[50, 64]).into_iter().map(move |it| (it * it - 0.2) * scale);
    let bytes = Volume::from_vec(&[50, 64], numbers(100.0).map(|it| it as i8).collect()).unwrap();
    let shorts =
        Volume::from_vec(&[50, 64], numbers(9000.0).map(|it| it as i16).collect()).unwrap();
    for (volume, step) in itertools::iproduct!(
        [bytes, shorts],
        [
            "'normalize', method = 'robust', nonzero = true",
            "'normalize', method = 'percentile'",
            "'threshold_otsu'",
            "'equalize'"
        ]
    ) {
        check(&volume, &format!("{{ op = {step} }}"), &[17, 32], 0.0);
    }
}

#[test]
fn one_fraction_in_the_last_tile_changes_the_bins_of_all() {
    let mut voxels = noise(&[40, 32]).into_iter().map(|it| (it * 900.0).floor()).collect_vec();
    voxels[39 * 32] += 0.5;
    check(&Volume::from_vec(&[40, 32], voxels).unwrap(), "{ op = 'equalize' }", &[10, 32], 0.0);
}

#[test]
fn a_wide_type_keeps_its_detail() {
    let voxels =
        noise(&[40, 64]).into_iter().map(|it| 2_000_000_000 + (it * 50.0) as u32).collect();
    let volume = Volume::from_vec(&[40, 64], voxels).unwrap();
    check(&volume, "{ op = 'sobel' }", &[9, 32], 0.0);
    check(
        &volume,
        "{ op = 'gaussian_blur', sigma = 1 }, { op = 'normalize', method = 'z_score' }",
        &[9, 32],
        2e-6,
    );
}

#[test]
fn a_nodata_stays_out_of_a_chain_of_filters() {
    let mut voxels = noise(&[90, 96]).into_iter().map(|it| (it * 1000.0) as i16).collect_vec();
    (20..60).for_each(|row| voxels[row * 96 + row..][..30].fill(-9999));
    let volume = Volume::from_vec(&[90, 96], voxels).unwrap().with_nodata(-9999).unwrap();
    let steps = "{ op = 'gaussian_blur', sigma = 0.8 }, { op = 'sobel' }, { op = 'normalize', method = 'min_max' }, \
                 { op = 'median_filter', size = 3 }";
    check(&volume, steps, &[8, 32], 0.0);
}

#[test]
fn each_channel_keeps_its_own_draws_and_statistics() {
    let volume = Volume::from_vec_with_channels(&[3, 30, 64], noise(&[3, 30, 64])).unwrap();
    let steps = "{ op = 'gaussian_blur', sigma = { uniform = [0.3, 1] }, per_channel = true }, \
                 { op = 'contrast', factor = { uniform = [0.5, 2] }, per_channel = true }, \
                 { op = 'gaussian_noise', std = { uniform = [0, 1] }, per_channel = true }";
    check(&volume, steps, &[11, 32], 2e-6);
}

#[test]
fn labels_keep_their_fill_id_and_a_named_result_leaves_other_steps_out() {
    let ids = noise(&[30, 64]).into_iter().map(|it| (it * 4.0) as i16 - 1).collect();
    let volume = Volume::from_vec(&[30, 64], ids).unwrap().with_fill_id(-1).unwrap();
    let plan = plan(
        "{ op = 'morphology', operation = 'close' }, { op = 'boundaries' }, \
         { op = 'connected_components', on = ['image'], into = ['objects'] }",
    );
    for name in ["image", "image.boundaries", "image.boundaries.valid"] {
        let apply = || Apply::new(&volume, &plan).labels(true).result(name);
        assert_alike(
            &applied(apply().tile([7, 32])).unwrap(),
            &applied(apply()).unwrap(),
            0.0,
            name,
        );
    }
    let objects = Apply::new(&volume, &plan).labels(true).result("objects").tile([7, 32]);
    assert_fails_with(applied(objects), "connected_components: it needs the whole array");
}

#[test]
fn a_wrap_is_refused_only_if_a_voxel_is_missing() {
    let (mut voxels, plan) = (noise(&[20, 32]), plan("{ op = 'uniform_filter', border = 'wrap' }"));
    voxels[19 * 32] = f32::NAN;
    let volume = Volume::from_vec(&[20, 32], voxels).unwrap();
    assert_fails_with(
        applied(Apply::new(&volume, &plan).tile([5, 32])),
        "uniform_filter: with missing voxels",
    );
}

step! {
    /// Sharpens twice.
    pub struct Crisp as "crisp" {
        required {
            /// Whether the step says how far it reaches.
            says_reach: bool,
        }
    }
}

impl Operation for Crisp {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> custom::Result<()> {
        step.each_image(|step, x| {
            let sharpen = SharpenFilter::new(step.table(), &custom::each_drawn(draws, |_| 1.0));
            let step = if self.says_reach { step.reaching(Reach::new([2; 3])) } else { step };
            step.filter("twice", x, move |x| sharpen.launch(&sharpen.launch(x)?))
        })
    }
}

#[test]
fn a_step_of_ones_own_runs_by_tiles_if_it_says_its_reach() {
    let volume = floats(&[9, 20, 32]);
    let [says, silent] =
        [true, false].map(|it| Pipeline::new().then(Crisp::new(it)).plan(&[Seed::new(0)]).unwrap());
    let whole = applied(Apply::new(&volume, &silent)).unwrap();
    assert_alike(
        &applied(Apply::new(&volume, &says).tile([3, 6, 32])).unwrap(),
        &whole,
        0.0,
        "crisp",
    );
    assert_fails_with(
        applied(Apply::new(&volume, &silent).tile([3, 6, 32])),
        "crisp: it needs the whole array",
    );
}

#[test]
fn what_cannot_be_done_is_refused_before_anything_is_read_or_written() {
    let (input, folder) = (RawZarr::new([2000; 3], [100; 3], 0), TempDir::new().unwrap());
    input.put("0.0.0", b"damaged");
    let write = |steps: &str, tile: Option<&[usize]>| {
        let plan = plan(steps);
        let apply = Apply::new(&input.open(), &plan).device(&device());
        tile.into_iter().fold(apply, Apply::tile).write(folder.path().join("out.zarr"))
    };
    assert_fails_with(
        write("{ op = 'invert' }, { op = 'thin' }", None),
        "and thin: it needs the whole array",
    );
    assert_fails_with(write("{ op = 'invert' }", Some(&[8, 8])), "a tile needs 3 numbers above 0");
    assert_fails_with(
        write("{ op = 'invert' }", Some(&[8, 0, 8])),
        "a tile needs 3 numbers above 0",
    );
    assert_fails_with(
        write("{ op = 'invert' }", Some(&[2000; 3])),
        "with its halo is past the limit",
    );
    assert_fails_with(
        write("{ op = 'gaussian_blur', sigma = 500 }", None),
        "with its halo is past the limit",
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
