//! What the catalogue's steps refuse, and how they say so.

use super::*;

const SHAPE: &[usize] = &[1, 2, 3, 4, 5];

fn arrays() -> Arrays {
    let other = upload(&[1, 1, 3, 4, 4], &[0.0f32; 48]);
    labelled(SHAPE, &[1u8; 120]).with("other", Role::Auxiliary, other)
}

#[test]
fn settings_that_make_no_sense() {
    for (step, cause) in [
        ("op = 'additive_noise', distribution = 'pink', scale = 1", "must be \"uniform\""),
        (
            "op = 'additive_noise', distribution = 'Laplace', scale = 1, alpha = 3",
            "are for distribution",
        ),
        (
            "op = 'bias_field', std = 1, scale = { uniform = [0.1, 0.2] }",
            "the same for every sample",
        ),
        ("op = 'blank_rectangle', count = 1, size = 2, filling = 'mean', fill = 1", "fill is for"),
        ("op = 'channel_misalignment', channels = []", "needs a channel"),
        ("op = 'clip_outliers', lower = 60, upper = 40", "below upper"),
        ("op = 'deep_supervision', scales = [[2]]", "up to 1"),
        ("op = 'defocus', radius = 17", "between 0 and 16"),
        ("op = 'multiplicative_noise', low = 2, high = 1", "above high"),
        ("op = 'random_binary_operator', operations = []", "needs an operation"),
        ("op = 'replace_label', from = [], to = [2]", "needs an id"),
        ("op = 'replace_label', from = [1, 1], to = [2]", "has 1 twice"),
        ("op = 'replace_label', from = [1, 2, 3], to = [2, 3]", "1 id or 3"),
        ("op = 'smear', alpha = 0.5, shift = 1, axis = 'w'", "\"z\", \"y\" or \"x\""),
    ] {
        assert_fails_with(Pipeline::from_toml(&format!("step = [{{ {step} }}]")), cause);
    }
}

#[test]
fn arrays_that_do_not_suit() {
    let steps: [(Step, &str); 9] = [
        (Fda::new().into(), "there is no array `reference`"),
        (HistogramMatching::new().reference("other").into(), "needs 2 channels, not 1"),
        (MaskImage::new().into(), "no array is a Mask"),
        (MaskImage::new().mask("other").into(), "cannot be blanked by one of [3, 4, 4]"),
        (ForegroundCrop::new([2, 2]).into(), "a 3D array cannot become [2, 2]"),
        (ChannelMisalignment::new([2]).into(), "there is no channel 2"),
        (ReplaceLabel::new([1], [256]).into(), "cannot hold 256"),
        (SurfacePerturb::new(1, 1.0).on(["image"]), "a surface is [3, Y, X]"),
        (FromPseudo2d::new().into(), "needs a `to_pseudo_2d`"),
    ];
    for (step, cause) in steps {
        assert_fails_with(only(step).apply(arrays(), &seeds(0..1)), cause);
    }
}

#[test]
fn geometry_that_cannot_be_undone_says_so_and_other_steps_are_left_out() {
    let undo = |step: Step| only(step).plan(&seeds(0..1)).unwrap().invert(arrays(), &SHAPE[2..]);
    for step in [
        SheetCompression::new(0.2).into(),
        ForegroundCrop::new([3, 4, 5]).into(),
        ToPseudo2d::new().into(),
    ] {
        assert_fails_with(undo(step), "cannot be undone");
    }
    for step in [Fda::new().into(), ObjectDropout::new().into(), MaskImage::new().into()] {
        assert_eq!(get::<f32>(&undo(step).unwrap(), "image"), noise(SHAPE));
    }
}
