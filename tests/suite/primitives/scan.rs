use voxfeed::{
    analysis::{self, Selection},
    kernels::scan,
};

use super::*;
use crate::support::assert_fails_with;

fn table_of(counts: &[u32]) -> Vec<u32> {
    let mut table = vec![0];
    counts.iter().for_each(|count| table.push(table[table.len() - 1] + count));
    table
}

#[test]
fn every_kind_of_sum_equals_a_loop_with_one_scratch() {
    let mut scratch = scratch(scan::scratch_bytes(LENGTHS[13]));
    for len in LENGTHS.into_iter().chain(LENGTHS.into_iter().rev()) {
        let mut rng = rng(len as u64);
        let counts: Vec<u32> = (0..len).map(|_| rng.random_range(0..7000)).collect();
        let (table, input) = (table_of(&counts), list(&counts));
        assert_same(&analysis::offsets(&input).unwrap().to_vec().unwrap(), &table, len);
        assert_same(&analysis::cumulative_sum(&input).unwrap().to_vec().unwrap(), &table[1..], len);

        type Scan = fn(
            &DeviceArray,
            &DeviceArray,
            &mut Scratch,
        ) -> voxfeed::kernels::Result<voxfeed::kernels::Total>;
        for (run, expected) in
            [(scan::exclusive as Scan, &table[..len]), (scan::inclusive, &table[1..])]
        {
            let (own, other) = (list(&counts).into_array(), input.array().empty_like().unwrap());
            for output in [&other, &own] {
                let total = run(&own, output, &mut scratch).unwrap();
                assert_eq!(total.read().unwrap(), table[len] as usize);
                assert_same(&contents(output), expected, len);
            }
        }
    }
}

#[test]
fn an_offset_table_may_grow_over_its_counts() {
    let table = list(&[3u32, 0, 4, 99]).into_array();
    let counts = table.prefix([1, 1, 1, 1, 3]).unwrap();
    let total = scan::offsets(&counts, &table, &mut scratch(scan::scratch_bytes(3))).unwrap();
    assert_eq!((total.read().unwrap(), contents::<u32>(&table)), (7, vec![0, 3, 3, 7]));
}

#[test]
fn compaction_lists_the_selected_indices() {
    let mut scratch = scratch(scan::scratch_bytes(LENGTHS[13]));
    for (len, share) in itertools::iproduct!(LENGTHS, [0.0, 0.03, 1.0]) {
        let values = speckles(len, share, 255, 1);
        let expected: Vec<u32> = (0..len as u32).filter(|&at| values[at as usize] != 0).collect();
        let indices = DeviceArray::list(&device().client(), expected.len()).unwrap();
        let total =
            scan::compact(list(&values).array(), Selection::NonZero, &indices, &mut scratch);
        assert_eq!(total.unwrap().read().unwrap(), expected.len());
        assert_same(&contents(&indices), &expected, (len, share));
    }
}

#[test]
fn a_sum_that_overflows_is_an_error_wherever_it_does() {
    let sum = |counts: &[u32]| analysis::cumulative_sum(&list(counts));
    assert_eq!(sum(&[u32::MAX - 2, 1]).unwrap().to_vec::<u32>().unwrap()[1], u32::MAX - 1);
    assert_fails_with(sum(&[1 << 31, 1 << 31]), "overflows");
    assert_fails_with(sum(&[u32::MAX; 9000]), "overflows");
    // No tile overflows by itself, and the sum wraps to exactly 0.
    assert_fails_with(sum(&vec![1 << 12; 1 << 20]), "overflows");
}

#[test]
fn too_little_room_is_an_error_and_nothing_beyond_it_is_written() {
    let (values, guarded) = (list(&[1u8; 100_000]).into_array(), list(&[7u32; 12]).into_array());
    let indices = guarded.prefix([1, 1, 1, 1, 10]).unwrap();
    let compact = |bytes| scan::compact(&values, Selection::NonZero, &indices, &mut scratch(bytes));
    assert_fails_with(compact(scan::scratch_bytes(100_000) - 1), "are needed");
    let total = compact(scan::scratch_bytes(100_000)).unwrap();
    assert_fails_with(total.read(), "100000 results, but room for only 10");
    assert_eq!(contents::<u32>(&guarded), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 7, 7]);

    assert_fails_with(scan::inclusive(&guarded, &indices, &mut scratch(512)), "12 results");
    assert_fails_with(scan::inclusive(&values, &values, &mut scratch(512)), "does not take");
}

#[test]
fn repeats_give_the_same_sums() {
    // Two inputs take turns, so that nothing left from the last scan is right.
    let len = 3_000_001;
    let cases = [2, 3].map(|seed| {
        let counts: Vec<u32> = speckles(len, 0.5, 255, seed).into_iter().map(u32::from).collect();
        (list(&counts), table_of(&counts))
    });
    let output = DeviceArray::list(&device().client(), len + 1).unwrap();
    let mut scratch = scratch(scan::scratch_bytes(len));
    for (repeat, (input, table)) in itertools::iproduct!(0..repeats(), &cases) {
        scan::offsets(input.array(), &output, &mut scratch).unwrap().read().unwrap();
        assert_same(&contents(&output), table, repeat);
    }
}
