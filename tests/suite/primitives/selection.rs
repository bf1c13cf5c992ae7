use half::f16;
use voxfeed::{
    analysis::{Selection, indices_of},
    kernels::Match,
};

use super::*;
use crate::support::assert_fails_with;

/// Which of `values` are selected. They repeat, so that each is met in a vector and in the tail.
fn selected<T: Element>(values: &[T], selection: Selection) -> Vec<usize> {
    let repeated: Vec<T> = values.iter().copied().cycle().take(64 + 31).collect();
    let indices = indices_of(&list(&repeated), selection).unwrap().to_vec::<u32>().unwrap();
    let found: Vec<_> = (0..values.len()).filter(|&at| indices.contains(&(at as u32))).collect();
    let expected: Vec<_> =
        (0..95).filter(|&at| found.contains(&(at as usize % values.len()))).collect();
    assert_eq!(indices, expected, "{selection:?}");
    found
}

#[test]
fn integers_are_compared_exactly_with_any_threshold() {
    let bytes = [i8::MIN, -1, 0, 1, i8::MAX];
    let cases: [(f64, &[usize]); 7] = [
        (f64::NEG_INFINITY, &[0, 1, 2, 3, 4]),
        (-128.5, &[0, 1, 2, 3, 4]),
        (-128.0, &[1, 2, 3, 4]),
        (-0.5, &[2, 3, 4]),
        (0.99, &[3, 4]),
        (127.0, &[]),
        (1e300, &[]),
    ];
    for (threshold, expected) in cases {
        assert_eq!(selected(&bytes, Selection::Above(threshold)), expected, "{threshold}");
    }
    assert_eq!(selected(&[0u8, 127, 128, 255], Selection::Above(127.0)), [2, 3]);
    assert_eq!(selected(&[0u8, 255], Selection::Above(-1.0)), [0, 1]);
    assert_eq!(selected(&[-300i16, 300], Selection::Above(0.0)), [1]);
    assert_eq!(selected(&[40_000u16, 300], Selection::Above(300.0)), [0]);
    assert_eq!(selected(&[-7i32, -6], Selection::Above(-7.0)), [1]);
    assert_eq!(selected(&[u32::MAX, 1], Selection::Above(2.0)), [0]);
    assert_eq!(selected(&[i64::MIN, 1 << 60, (1 << 60) + 1], Selection::Above(2f64.powi(60))), [2]);
    assert_eq!(selected(&[u64::MAX, 0], Selection::Above(0.0)), [0]);
}

#[test]
fn floats_are_compared_as_numpy_does() {
    let values = [f32::NAN, -0.0, 0.1, 0.2, f32::INFINITY, -1.0];
    assert_eq!(selected(&values, Selection::Above(0.1)), [3, 4]);
    assert_eq!(selected(&values, Selection::Above(1e300)), [0usize; 0]);
    assert_eq!(selected(&values, Selection::NonZero), [0, 2, 3, 4, 5]);
    assert_eq!(selected(&values.map(f16::from_f32), Selection::Above(-0.5)), [1, 2, 3, 4]);
    assert_eq!(selected(&values.map(f64::from), Selection::Above(0.1)), [2, 3, 4]);
    assert_fails_with(indices_of(&list(&values), Selection::Above(f64::NAN)), "NaN");
}

#[test]
fn an_id_that_the_type_cannot_hold_matches_nothing() {
    let ids = |matcher| selected(&[0u8, 1, 255], Selection::Ids(matcher));
    assert_eq!(ids(Match::Only(255)), [2]);
    assert_eq!(ids(Match::AllBut(1)), [0, 2]);
    assert_eq!(ids(Match::Only(-1)), [0usize; 0]);
    assert_eq!(ids(Match::AllBut(256)), [0, 1, 2]);
    assert_eq!(selected(&[u64::MAX, 1], Selection::Ids(Match::Only(-1))), [0]);
    assert_fails_with(indices_of(&list(&[1f32]), Selection::Ids(Match::Only(1))), "ids");
}
