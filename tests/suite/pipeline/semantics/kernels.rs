//! The kernels that serve missing voxels and exact ids, against plain references.

use voxfeed::kernels::{
    DeviceArray,
    labels::{exceed_bits, has_several_ids, ids_touch},
    missing::{restore, stand_in},
    precision::centre,
};

use super::*;

fn with_missing(shape: &[usize], share: f32) -> Vec<f32> {
    noise(shape).into_iter().map(|it| if it < share { f32::NAN } else { it }).collect()
}

fn read<T: Element>(array: &DeviceArray) -> Vec<T> {
    bytemuck::pod_collect_to_vec(&array.download().unwrap())
}

#[test]
fn a_stand_in_is_a_nearest_voxel_by_steps_along_the_axes() {
    for (shape, share) in SHAPES[..6].iter().cartesian_product([0.0, 0.3, 0.97, 1.0]) {
        let voxels = with_missing(shape, share);
        let filled = read(&stand_in(upload(shape, &voxels).array()).unwrap());
        for (own, filled) in
            Cube::split(shape, &voxels).into_iter().zip_eq(Cube::split(shape, &filled))
        {
            let present =
                indices(own.lengths).zip(&own.voxels).filter(|it| it.1.is_finite()).collect_vec();
            for (here, value) in indices(own.lengths).zip(&filled.voxels) {
                let steps = |there: [usize; 3]| {
                    (0..3).map(|axis| here[axis].abs_diff(there[axis])).sum::<usize>()
                };
                let nearest = present.iter().min_set_by_key(|it| steps(it.0));
                assert!(
                    nearest.iter().any(|it| it.1 == value) || present.is_empty() && *value == 0.0,
                    "{here:?}"
                );
            }
        }
    }
}

#[test]
fn restoring_makes_floats_missing_and_integers_0() {
    for shape in SHAPES {
        let (voxels, len) = (with_missing(shape, 0.4), shape.iter().product());
        let source = upload(shape, &voxels);
        let floats = restore(upload(shape, &vec![2f32; len]).array(), source.array()).unwrap();
        let bytes = restore(upload(shape, &vec![2u8; len]).array(), source.array()).unwrap();
        let is_present = voxels.iter().map(|it| it.is_finite()).collect_vec();
        assert_eq!(read::<f32>(&floats).iter().map(|&it| it == 2.0).collect_vec(), is_present);
        assert_eq!(read::<u8>(&bytes), is_present.iter().map(|&it| 2 * u8::from(it)).collect_vec());
    }
}

#[test]
fn centred_voxels_and_their_offsets_add_up() {
    for shape in SHAPES {
        let voxels = noise(shape).iter().map(|it| (1i64 << 40) + (it * 999.0) as i64).collect_vec();
        let [centred, offsets] =
            centre(upload(shape, &voxels).array()).unwrap().map(|it| read::<f32>(&it));
        let len = shape[2..].iter().product::<usize>();
        let true_value = |(at, &value): (usize, &f32)| {
            value as i64 + offsets[at / len * 2..][..2].iter().map(|&it| it as i64).sum::<i64>()
        };
        assert_eq!(centred.iter().enumerate().map(true_value).collect_vec(), voxels);
    }
}

#[test]
fn questions_about_ids_have_their_plain_answers() {
    let ids = |shape: &[usize], ids: &[u64]| upload(shape, ids).into_array();
    let row = |row: &[u64]| ids(&[1, 1, 1, row.len()], row);
    let several = [&[][..], &[0], &[7, 0, 7], &[7, 0, 6], &[1, 1 + (1 << 40)]]
        .map(|it| has_several_ids(&row(it)).unwrap());
    assert_eq!(several, [false, false, false, true, true]);
    assert_eq!(
        [&[][..], &[16], &[3, 17], &[u64::MAX]].map(|it| exceed_bits(&row(it), 4).unwrap()),
        [false, false, true, true]
    );

    let corners = [1, 0, 0, 0, 0, 0, 0, 2];
    let shapes: [&[usize]; 4] = [&[1, 1, 2, 2, 2], &[1, 2, 2, 2], &[1, 1, 2, 4], &[1, 1, 4, 2]];
    assert_eq!(
        shapes.map(|shape| ids_touch(&ids(shape, &corners)).unwrap()),
        [true, false, false, false]
    );
    assert!(!ids_touch(&row(&[])).unwrap() && !ids_touch(&row(&[4, 4, 0, 5])).unwrap());
}
