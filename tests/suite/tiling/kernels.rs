//! What the runs by tiles cannot show of their kernels: huge wholes, empty shapes and wrong arguments.

use voxfeed::{
    DataType, Image,
    kernels::{
        DeviceArray, Table,
        blend::{Activation, MirrorMean, Overlap, ResultAxis, Sums, TileWeights, blank_unless},
        pointwise::{Call, Expression},
        statistics::QuantileSearch,
        tiles::{Part, copy_box, cut_box},
    },
};

use super::*;
use crate::reference::indices;

fn zeros(shape: [usize; 5]) -> DeviceArray {
    Image::zeros(&device(), &shape, DataType::F32).unwrap().into_array()
}

#[test]
fn a_box_is_cut_out_of_each_channel() {
    let numbers = Vec::from_iter(0..2 * 3 * 4 * 32u16);
    let array = Image::upload(&device(), &[1, 2, 3, 4, 32], &numbers).unwrap().into_array();
    for (origin, lengths) in [
        ([1, 1, 3], [2, 3, 5]),
        ([0, 2, 16], [3, 1, 16]),
        ([2, 3, 31], [1; 3]),
        ([3, 0, 0], [0, 4, 8]),
    ] {
        let at = |channel: usize, [z, y, x]: [usize; 3]| {
            (((channel * 3 + origin[0] + z) * 4 + origin[1] + y) * 32 + origin[2] + x) as u16
        };
        let expected = (0..2)
            .flat_map(|channel| indices(lengths).map(move |it| at(channel, it)))
            .collect_vec();
        assert_eq!(cut_box(&array, origin, lengths).unwrap().to_vec::<u16>().unwrap(), expected);
    }
    assert_fails_with(cut_box(&array, [0, 0, 30], [1, 1, 3]), "has no [1, 1, 3] at [0, 0, 30]");
    assert_fails_with(copy_box((&array, [0; 3]), (&array, [1, 0, 0]), [1; 3]), "shares no memory");
    assert_fails_with(
        copy_box((&array, [0; 3]), (&zeros([1, 2, 1, 1, 1]), [0; 3]), [1; 3]),
        "cannot copy",
    );
}

#[test]
fn noise_does_not_repeat_after_2_to_the_32_voxels() {
    let (table, input) = (Table::default(), zeros([1, 1, 1, 1, 32]));
    let call = Call::new::<GaussianNoise, _, 1>(&table, &[7], &[Some(1.0)], |&it| [it]);
    let noise = |part: Option<&Part>| {
        Expression::of(&input)
            .within(part)
            .then(&call, &[], &[])
            .store()
            .unwrap()
            .to_vec::<f32>()
            .unwrap()
    };
    let [first, second, third] =
        [0, 1, 2].map(|z| noise(Some(&Part::new([3, 1 << 16, 1 << 16], [z, 0, 0], [1, 1, 32]))));
    assert_eq!(first, noise(None));
    assert!([first, second, third].concat().into_iter().map(f32::to_bits).all_unique());
}

#[test]
fn empty_arrays_add_nothing() {
    let (client, empty) = (device().client(), zeros([1, 1, 2, 0, 3]));
    let mut search = QuantileSearch::new(vec![vec![0.5]], false);
    search.add(&empty).unwrap();
    assert_eq!(search.end_pass(), Some(vec![0.0]));
    MirrorMean::new(&client, empty.shape(), 2).unwrap().add(&empty, [true; 3]).unwrap();
    blank_unless(&empty, &empty.empty_like().unwrap(), true).unwrap();

    let (mut sums, weights) = (
        Sums::new(&client, 1, [1, 1, 2]).unwrap(),
        TileWeights::new(&client, [&[1.0]; 3], 0.0).unwrap(),
    );
    let overlap =
        |x, width| Overlap { in_tile: [0; 3], in_sums: [0, 0, x], lengths: [1, 1, width] };
    let tile = Image::upload(&device(), &[1; 5], &[5f32]).unwrap().into_array();
    sums.add((&tile, 0), &weights, overlap(0, 0)).unwrap();
    sums.add((&tile, 0), &weights, overlap(1, 1)).unwrap();
    assert_fails_with(sums.add((&tile, 1), &weights, overlap(1, 1)), "has no sample 1");
    assert_fails_with(
        sums.add((&tile, 0), &weights, overlap(2, 1)),
        "has no [1, 1, 1] at [0, 0, 2]",
    );
    let mut axes = [0, 1, 2].map(|along| ResultAxis { along, blends: vec![(0, 0, 0.0)] });
    axes[2].blends.extend([(0, 1, 0.25), (9, 9, 0.0)]);
    let resolved = sums.resolve(&axes, Activation::None).unwrap().to_vec::<f32>().unwrap();
    assert!(resolved[0].is_nan() && resolved[1..] == [5.0; 2], "{resolved:?}");
}
