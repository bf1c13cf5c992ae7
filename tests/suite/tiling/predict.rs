//! Blending a model's tiles, against a plain reference.

use std::array::from_fn;

use itertools::iproduct;
use voxfeed::Predicted;

use super::*;
use crate::reference::indices;

/// A model whose two outputs depend on where a voxel lies in its tile, and on a neighbour.
fn model(tiles: Tensor<5>) -> Tensor<5> {
    let shape @ [.., depth, height, width] = tiles.dims();
    let ramp = Vec::from_iter(indices([depth, height, width]).map(|at| ramp(at) as f32));
    let ramp =
        Tensor::<1>::from_data(&ramp[..], &tiles.device()).reshape([1, 1, depth, height, width]);
    let first = tiles.clone().slice([0..shape[0], 0..1, 0..1, 0..1, 0..1]).expand(shape);
    Tensor::cat(vec![tiles.clone() / 64.0 + ramp, (first - tiles) / 64.0 + 2.0], 1)
}

fn ramp([z, y, x]: [usize; 3]) -> f64 {
    (z as f64 - 2.0 * y as f64 + 0.5 * x as f64) / 8.0
}

/// What [`model`] gives at a voxel of the tile that `input` reads.
fn model_at(input: impl Fn([usize; 3]) -> f64, at: [usize; 3]) -> [f64; 2] {
    [input(at) / 64.0 + ramp(at), (input([0; 3]) - input(at)) / 64.0 + 2.0]
}

/// Sliding windows as MONAI has them, whose outputs lack a `margin` and are averaged over `mirrors`.
fn reference(
    known: &Known<u8>,
    [tile, overlap, margin]: [[usize; 3]; 3],
    mirrors: &[[bool; 3]],
) -> Values {
    let (shape, side): (_, [usize; 3]) =
        (known.shape, from_fn(|axis| tile[axis] - 2 * margin[axis]));
    let [z, y, x] = from_fn(|axis| match shape[axis] as i64 - side[axis] as i64 {
        spare @ ..=0 => vec![-(-spare / 2)],
        spare => (0..spare).step_by(side[axis] - overlap[axis]).chain([spare]).collect(),
    });
    let mut sums = vec![[0.0; 3]; known.voxels.len()];
    for (start, at, mirror) in
        iproduct!(iproduct!(z, y, x).map(<[i64; 3]>::from), indices(side).collect_vec(), mirrors)
    {
        let place: [i64; 3] = from_fn(|axis| start[axis] + at[axis] as i64);
        if (0..3).any(|axis| !(0..shape[axis] as i64).contains(&place[axis])) {
            continue;
        }
        let flip = |at: [usize; 3]| {
            from_fn(|axis| if mirror[axis] { tile[axis] - 1 - at[axis] } else { at[axis] })
        };
        let input = |at| {
            f64::from(
                known.at(from_fn(|axis| start[axis] - margin[axis] as i64 + flip(at)[axis] as i64)),
            )
        };
        let [first, second] = model_at(input, flip(from_fn(|axis| at[axis] + margin[axis])));
        let squares: f64 = (0..3)
            .map(|it| {
                ((at[it] as f64 - (side[it] - 1) as f64 / 2.0) / (side[it] as f64 / 8.0)).powi(2)
            })
            .sum();
        let (weight, [z, y, x]) = ((-squares / 2.0).exp().max(1e-3), place.map(|it| it as usize));
        let sum = &mut sums[(z * shape[1] + y) * shape[2] + x];
        *sum = [sum[0] + weight * first, sum[1] + weight * second, sum[2] + weight];
    }
    let channel = |channel: usize| sums.iter().map(move |sum| sum[channel] / sum[2]);
    ([2, shape[0], shape[1], shape[2]], channel(0).chain(channel(1)).collect())
}

fn tiles(known: &Known<u8>, tile: [usize; 3], overlap: [usize; 3]) -> Prediction<'static> {
    Prediction::new(Case::new("ct", known.volume.clone()), tile, overlap)
}

const UNMIRRORED: &[[bool; 3]] = &[[false; 3]];

#[test]
fn tiles_are_blended_under_a_gaussian_on_odd_tiny_and_padded_shapes() {
    for (shape, tile, overlap) in [
        ([13, 9, 11], [4, 5, 6], [2, 4, 0]),
        ([13, 9, 11], [16, 12, 3], [0, 3, 1]),
        ([1, 1, 1], [1, 1, 1], [0, 0, 0]),
        ([20, 24, 48], [16, 16, 32], [8, 8, 16]),
    ] {
        let known = Known::noise(shape, 1);
        let expected = reference(&known, [tile, overlap, [0; 3]], UNMIRRORED);
        assert_alike(
            &predicted(tiles(&known, tile, overlap), model),
            &expected,
            1e-6,
            &format!("{tile:?}"),
        );
    }
}

#[test]
fn a_model_may_give_less_than_it_takes_and_mirrors_are_averaged() {
    let (known, tile, overlap) = (Known::noise([9, 14, 17], 2), [6, 9, 8], [1, 2, 2]);
    let inner = |tiles: Tensor<5>| model(tiles).narrow(2, 1, 4).narrow(3, 2, 5);
    let mirrors = [[false; 3], [true, false, false], [false, false, true], [true, false, true]];
    let expected = |mirrors| reference(&known, [tile, overlap, [1, 2, 0]], mirrors);
    assert_alike(
        &predicted(tiles(&known, tile, overlap), inner),
        &expected(UNMIRRORED),
        1e-6,
        "a margin",
    );
    let mirrored = tiles(&known, tile, overlap).mirrors([Axis::X, Axis::Z, Axis::X]);
    assert_alike(&predicted(mirrored, inner), &expected(&mirrors), 1e-6, "mirrors");
}

#[test]
fn neither_the_budget_nor_the_batches_change_a_bit() {
    let (known, tile, overlap) = (Known::noise([70, 140, 150], 3), [32, 48, 32], [8, 24, 16]);
    let usual = predicted(tiles(&known, tile, overlap), model);
    assert_alike(
        &usual,
        &reference(&known, [tile, overlap, [0; 3]], UNMIRRORED),
        1e-6,
        "one piece",
    );
    let mut seen = 0;
    let narrow =
        predicted(tiles(&known, tile, overlap).blend_bytes(1).batch_size(7), |tiles: Tensor<5>| {
            seen += tiles.dims()[0];
            model(tiles)
        });
    assert_alike(&narrow, &usual, 0.0, "columns of one chunk");
    assert!(seen > 2 * 3 * 5 * 9, "only {seen} tiles were seen, so there was one column");
}

#[test]
fn logits_become_probabilities_or_classes() {
    let (known, tile, overlap) = (Known::noise([7, 9, 11], 4), [4, 5, 6], [2; 3]);
    let (shape @ [_, z, y, x], logits) = reference(&known, [tile, overlap, [0; 3]], UNMIRRORED);
    let (first, second) = logits.split_at(logits.len() / 2);
    let gaps = first.iter().zip(second).map(|(a, b)| a - b).collect_vec();
    let byte = |logit: f64| 255.0 / (1.0 + (-logit).exp());
    let run = |values, channels| {
        predicted(tiles(&known, tile, overlap).values(values), |it| {
            model(it).narrow(1, 0, channels)
        })
    };
    // A byte is the nearest whole number.
    let check = |found: Values, expected: Values| {
        assert_eq!(found.0, expected.0);
        assert!(
            found
                .1
                .iter()
                .zip_eq(&expected.1)
                .all(|(found, expected)| (found - expected).abs() < 0.501)
        );
    };
    let softmax = gaps.iter().map(|&gap| byte(gap)).chain(gaps.iter().map(|&gap| byte(-gap)));
    check(run(Predicted::Probabilities, 2), (shape, softmax.collect()));
    check(run(Predicted::Sigmoids, 2), (shape, logits.iter().copied().map(byte).collect()));
    check(
        run(Predicted::Probabilities, 1),
        ([1, z, y, x], first.iter().copied().map(byte).collect()),
    );
    for (channels, margins) in [(2, gaps.iter().map(|gap| -gap).collect_vec()), (1, first.to_vec())]
    {
        let (shape, classes) = run(Predicted::Argmax, channels);
        assert_eq!(shape, [1, z, y, x]);
        assert!(
            classes
                .iter()
                .zip_eq(margins)
                .all(|(&class, margin)| margin.abs() < 1e-5 || class == f64::from(margin > 0.0))
        );
    }
}

#[test]
fn more_than_256_classes_get_16_bits() {
    let volume = Volume::from_vec(&[2, 3], vec![0u16, 1, 255, 256, 257, 299]).unwrap();
    let nearest = |tiles: Tensor<4>| {
        let classes = Tensor::<1>::from_data(
            &Vec::from_iter((0..300u16).map(f32::from))[..],
            &tiles.device(),
        );
        -(tiles - classes.reshape([1, 300, 1, 1])).abs()
    };
    let tiles =
        Prediction::new(Case::new("ct", volume.clone()), [2, 2], [0, 1]).values(Predicted::Argmax);
    assert_eq!(predicted(tiles, nearest), values_of(&volume));
}

#[test]
fn each_tile_goes_through_the_pipeline_which_must_not_move_it() {
    let known = Known::noise([4, 6, 8], 5);
    let through = |step: voxfeed::pipeline::Step| {
        tiles(&known, [4; 3], [2; 3]).pipeline(Pipeline::new().then(step))
    };
    let (shape, voxels) = values_of(&known.volume);
    let expected = (shape, voxels.iter().map(|it| (it - 100.0) / 50.0).collect());
    assert_alike(
        &predicted::<5>(through(Normalize::fixed(100.0, 50.0).into()), |it| it),
        &expected,
        1e-6,
        "fixed",
    );
    let flipped = voxfeed::predict::<5>(
        through(Flip::new([Axis::X]).p(0.5)),
        "out.npy",
        &burn_device(),
        |_| unreachable!(),
    );
    assert_fails_with(flipped, "flip: it moves voxels");
}

#[test]
fn a_wrong_setting_or_model_is_named_and_leaves_nothing() {
    let (known, folder) = (Known::noise([4, 6, 8], 6), TempDir::new().unwrap());
    let refuse = |tiles, model: fn(Tensor<5>) -> Tensor<5>, cause| {
        let path = folder.path().join("out.nii.gz");
        assert_fails_with(
            voxfeed::predict(tiles, path, &burn_device(), |batch| Ok(model(batch.tensor("ct")?))),
            cause,
        );
    };
    let usual = || tiles(&known, [4; 3], [2; 3]);
    refuse(tiles(&known, [4; 3], [4, 0, 0]), |it| it, "must be smaller than the tiles");
    refuse(usual().batch_size(0), |it| it, "batch_size");
    refuse(usual().within("body"), |it| it, "no array called `body`");
    refuse(usual().levels(2), |it| it, "only .zarr");
    refuse(usual(), |it| it.narrow(4, 0, 3), "equally many voxels less on both sides");
    refuse(usual(), |it| it.narrow(4, 1, 2), "smaller than the model's outputs of [4, 4, 2]");
    refuse(usual(), |it| it.narrow(0, 0, 1), "for 4 tiles");
    let mut calls = 0;
    let fails_later =
        voxfeed::predict(usual(), folder.path().join("out.tif"), &burn_device(), |batch| {
            calls += 1;
            if calls > 2 { Err("no memory".into()) } else { Ok(batch.tensor::<5>("ct")?) }
        });
    assert_fails_with(fails_later, "the model failed: no memory");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
