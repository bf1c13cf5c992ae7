use itertools::Itertools;
use voxfeed::{Arrays, Role, Seed};

use super::*;
use crate::reference::indices;

fn drawn(lines: &[&str]) -> Image {
    let pixels = lines.concat().bytes().map(|byte| u8::from(byte != b'.')).collect_vec();
    Image::upload(&device(), &[1, 1, lines.len(), lines[0].len()], &pixels).unwrap()
}

fn polylines(skeleton: Image) -> Vec<Vec<Vec<f64>>> {
    let arrays = Arrays::default().with("lines", Role::Mask, skeleton);
    let found = Pipeline::new().then(Polylines::new()).apply(arrays, &[Seed::new(0)]).unwrap();
    let [lines, points] = ["lines", "lines.points"].map(|name| rows(found.get(name).unwrap()));
    lines.iter().map(|row| points[row[2] as usize..][..row[3] as usize].into()).collect()
}

#[test]
fn only_short_lines_from_an_end_to_a_junction_are_pruned() {
    let lines = [
        "....s.......",
        "....s...s...",
        "############",
        "......#.....",
        "##....#.....",
        "......#.....",
    ];
    let (skeleton, kept) = (drawn(&lines), lines.map(|line| line.replace('s', ".")));
    let kept = drawn(&kept.each_ref().map(String::as_str));
    assert_eq!(values(&apply(PruneSpurs::new(2), &skeleton).unwrap()), values(&kept));
    assert_eq!(values(&apply(PruneSpurs::new(0), &skeleton).unwrap()), values(&skeleton));
}

#[test]
fn lines_run_between_ends_and_junctions_and_a_loop_closes() {
    let lines = polylines(drawn(&["#.#..#..#", ".#..#.#..", ".##..#..."]));
    let expected: [&[[f64; 2]]; 5] = [
        &[[0., 0.], [1., 1.]],
        &[[0., 2.], [1., 1.]],
        &[[0., 5.], [1., 4.], [2., 5.], [1., 6.], [0., 5.]],
        &[[0., 8.]],
        &[[1., 1.], [2., 1.], [2., 2.]],
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_thick_ring_thins_to_one_loop_along_its_core() {
    let off_core = |[z, y, x]: [f64; 3]| ((y - 20.0).hypot(x - 33.0) - 14.0).hypot(z - 6.0);
    let ring = indices([13, 41, 60]).map(|at| u8::from(off_core(at.map(|at| at as f64)) < 4.5));
    let ring = Image::upload(&device(), &[1, 1, 13, 41, 60], &ring.collect_vec()).unwrap();
    let skeleton = apply(PruneSpurs::new(5), &apply(Thin::new(), &ring).unwrap()).unwrap();
    let [line] = &polylines(skeleton)[..] else { panic!("there is not just one line") };
    assert_eq!(line[0], line[line.len() - 1]);
    assert!(
        line.len() > 70 && line.iter().all(|at| off_core([at[0], at[1], at[2]]) < 1.8),
        "{line:?}"
    );
}
