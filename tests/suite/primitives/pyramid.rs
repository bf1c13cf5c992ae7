use voxfeed::{
    analysis::{self, Selection},
    kernels::histopyramid::{HistoPyramid, NONE},
};

use super::*;
use crate::support::assert_fails_with;

#[test]
fn compaction_and_expansion_equal_loops() {
    for (len, share) in itertools::iproduct!(LENGTHS, [0.0, 0.03, 1.0]) {
        let counts: Vec<u32> = speckles(len, share, 3, 3).into_iter().map(u32::from).collect();
        let (sources, ranks): (Vec<u32>, Vec<u32>) = (0..)
            .zip(&counts)
            .flat_map(|(at, &count)| (0..count).map(move |rank| (at, rank)))
            .unzip();
        let (found_sources, found_ranks) = analysis::expand(&list(&counts)).unwrap();
        assert_same(&found_sources.to_vec().unwrap(), &sources, (len, share));
        assert_same(&found_ranks.to_vec().unwrap(), &ranks, (len, share));

        let mut selected = sources;
        selected.dedup();
        let indices = analysis::indices_of(&list(&counts), Selection::NonZero).unwrap();
        assert_same(&indices.to_vec().unwrap(), &selected, (len, share));
        let mut scratch = scratch(HistoPyramid::selection_scratch_bytes(len));
        let pyramid =
            HistoPyramid::of_selection(list(&counts).array(), Selection::NonZero, &mut scratch);
        let emitted = list(&vec![NONE; selected.len()]).into_array();
        assert_eq!(pyramid.unwrap().emit(&emitted, None).unwrap().read().unwrap(), selected.len());
        assert_same(&contents(&emitted), &selected, (len, share));
    }
}

#[test]
fn a_key_finds_its_element_or_none() {
    let counts = list(&[0u32, 3, 0, 0, 3_000_000_000, 1]);
    let mut scratch = scratch(HistoPyramid::selection_scratch_bytes(6));
    let keys = list(&[0u32, 2, 3, 3_000_000_002, 3_000_000_003, 3_000_000_004, u32::MAX]);
    let find = |pyramid: HistoPyramid| contents::<u32>(&pyramid.find(keys.array()).unwrap());
    let found = find(HistoPyramid::of_counts(counts.array(), &mut scratch).unwrap());
    assert_eq!(found, [1, 1, 4, 4, 5, NONE, NONE]);
    let pyramid = HistoPyramid::of_selection(counts.array(), Selection::NonZero, &mut scratch);
    assert_eq!(find(pyramid.unwrap()), [1, 5, NONE, NONE, NONE, NONE, NONE]);
}

#[test]
fn a_draw_stays_within_its_sample() {
    for (samples, len) in [(0, 3), (2, 0), (40, 1), (64, 33), (9, 32_768)] {
        let values = speckles(samples * len, 2.0 / (len + 2) as f64, 9, 4);
        let mut randoms: Vec<u32> = rng(5).random_iter().take(samples).collect();
        randoms.iter_mut().step_by(3).for_each(|random| *random = u32::MAX);
        let expected = |sample: usize| {
            let set: Vec<_> = (0..len).filter(|at| values[sample * len + at] != 0).collect();
            set.get((set.len() * randoms[sample] as usize) >> 32).map_or(NONE, |&at| at as u32)
        };
        let mut scratch = scratch(HistoPyramid::selection_scratch_bytes(values.len()));
        let pyramid =
            HistoPyramid::of_selection(list(&values).array(), Selection::NonZero, &mut scratch);
        let drawn = pyramid.unwrap().draw(list(&randoms).array()).unwrap();
        assert_same(&contents(&drawn), &Vec::from_iter((0..samples).map(expected)), (samples, len));
    }
}

#[test]
fn an_overflow_or_too_little_room_is_an_error() {
    assert_fails_with(analysis::expand(&list(&vec![1u32 << 12; 1 << 20])), "overflows");
    assert_fails_with(analysis::expand(&list(&[3_000_000_000u32])), "limit of 2^31");

    let (guarded, mut scratch) = (list(&[7u32; 4]).into_array(), scratch(1024));
    let sources = guarded.prefix([1, 1, 1, 1, 3]).unwrap();
    let mut emit = |counts: &[u32]| {
        HistoPyramid::of_counts(list(counts).array(), &mut scratch)?.emit(&sources, None)?.read()
    };
    assert_fails_with(emit(&[u32::MAX, 5]), "overflows");
    assert_eq!(contents::<u32>(&guarded), [7; 4]);
    assert_fails_with(emit(&[2, 5]), "7 results, but room for only 3");
    assert_eq!(contents::<u32>(&guarded), [0, 0, 1, 7]);
    assert_fails_with(emit(&[1; 1000]), "are needed");
}
