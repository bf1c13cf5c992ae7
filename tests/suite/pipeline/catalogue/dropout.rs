//! Steps that blank some voxels.

use super::*;

/// The first and one past the last place along each axis where `holds`, if those make a whole box.
#[track_caller]
fn whole_box(cube: &Cube, holds: impl Fn([i64; 3]) -> bool) -> [Range<i64>; 3] {
    let places = cube.places().filter(|&at| holds(at)).collect_vec();
    let ranges = from_fn(|axis| places[0][axis]..places[places.len() - 1][axis] + 1);
    assert_eq!(places.len(), ranges.iter().map(|it| it.clone().count()).product::<usize>());
    ranges
}

#[test]
fn a_rectangle_lies_anywhere_inside_and_has_its_filling() {
    let shape = &[600, 1, 3, 6, 8];
    let (voxels, step) = (noise(shape), BlankRectangle::new(1, [5, 2, 3]));
    let blanked = |step| Cube::split(shape, &apply(&only(step), shape, &voxels));
    let results = itertools::izip!(
        Cube::split(shape, &voxels),
        blanked(step.clone().fill(-1.0)),
        blanked(step.clone().filling(Filling::Mean)),
        blanked(step.filling(Filling::Median)),
    );
    let starts = results.map(|(before, filled, mean, median)| {
        let is_inside = |at| filled.at(at) == -1.0;
        let ranges = whole_box(&filled, is_inside);
        assert_eq!(ranges.clone().map(Iterator::count), [3, 2, 3]);
        let voxels = before.places().filter(|&at| is_inside(at)).map(|at| before.at(at)).collect();
        let inside = Cube { voxels, ..before.clone() };
        for (after, value) in
            [(&filled, -1.0), (&mean, inside.mean()), (&median, inside.quantile(0.5))]
        {
            let expected = |at| if is_inside(at) { value } else { before.at(at) };
            assert!(after.places().all(|at| (after.at(at) - expected(at)).abs() < 1e-6));
        }
        [ranges[1].start, ranges[2].start]
    });
    let starts = starts.collect_vec();
    assert_often(starts.iter().map(|[y, _]| *y == 4), 0.2);
    assert_often(starts.iter().map(|[_, x]| *x == 0), 1.0 / 6.0);
}

#[test]
fn each_sample_has_its_own_count_of_rectangles() {
    let blanked = of_level(BlankRectangle::new(0..=20, 1), &[300, 1, 1, 4096], 1.0);
    let counts =
        blanked.iter().map(|it| it.voxels.iter().filter(|&&x| x == 0.0).count()).collect_vec();
    assert_eq!(counts.iter().copied().minmax().into_option(), Some((0, 20)));
    assert_often(counts.iter().map(|&count| count < 7), 1.0 / 3.0);
}

#[test]
fn periodic_boxes_and_stripes() {
    let blanked = |cube: Cube, axes: Range<usize>| {
        cube.with(|i| {
            if axes.clone().all(|axis| (1..3).contains(&(i[axis] % 5))) { 9.0 } else { cube.at(i) }
        })
    };
    check(GridDropout::new(5, 0.4).phase(0.3).fill(9.0), |cube| {
        blanked(cube.clone(), 3 - cube.rank..3)
    });
    check(StripeMasking::new(5, 0.4).phase(0.3).fill(9.0).axis(Axis::Y), |cube| {
        blanked(cube, 1..2)
    });
    let grids = of_level(GridDropout::new(4, 0.5), &[1000, 1, 4, 4], 1.0);
    assert!(grids.iter().all(|grid| grid.mean() == 0.75));
    assert_often(grids.iter().map(|grid| grid.voxels[0] == 0.0), 0.25);
}

/// Ids that `f32` cannot tell apart touch each other, and the first is there twice.
const BIG: u64 = 1 << 40;
const ROW: [u64; 10] = [BIG, BIG, BIG + 1, 0, BIG, 0, 3, 3, 3, 3];
const OBJECTS: [Range<usize>; 4] = [0..2, 2..3, 4..5, 6..10];
const ROWS: &[usize] = &[1000, 1, 1, 10];

/// For each sample, whether each object is gone. No object goes in part.
fn gone(results: &Arrays) -> Vec<[bool; 4]> {
    let gone = |row: &[u64]| {
        OBJECTS.map(|object| {
            let is_gone = row[object.clone()].iter().all(|&id| id == 0);
            assert!(is_gone || row[object.clone()] == ROW[object]);
            is_gone
        })
    };
    get(results, "label").chunks(10).map(gone).collect()
}

/// The image has the `fill` just where the label has lost an id.
fn assert_image_follows(results: &Arrays, fill: f32) {
    let voxels = itertools::izip!(get::<u64>(results, "label"), ROW.repeat(1000), noise(ROWS));
    let expected = voxels.map(|(id, old_id, old)| if id == old_id { old } else { fill });
    assert_eq!(get::<f32>(results, "image"), expected.collect_vec());
}

#[test]
fn objects_go_whole_and_each_by_its_own_lot() {
    let results =
        run(ObjectDropout::new().chance(0.3).fill(-1.0), labelled(ROWS, &ROW.repeat(1000)));
    assert_image_follows(&results, -1.0);
    for [a, b] in (0..4).array_combinations() {
        assert_often(gone(&results).iter().map(|it| it[b]), 0.3);
        assert_often(gone(&results).iter().map(|it| it[a] && it[b]), 0.09);
    }
}

#[test]
fn only_small_components_are_removed() {
    let results = run(
        RemoveComponents::new().max_fraction(0.2).chance(0.4),
        labelled(ROWS, &ROW.repeat(1000)),
    );
    assert_eq!(get::<f32>(&results, "image"), noise(ROWS));
    for (object, chance) in [0.4, 0.4, 0.4, 0.0].into_iter().enumerate() {
        assert_often(gone(&results).iter().map(|it| it[object]), chance);
    }
}

#[test]
fn a_component_is_measured_whole_across_units_and_channels() {
    let (shape, len) = (&[1, 2, 30, 41], 30 * 41);
    let ones = (0..2 * len).map(|at| u8::from(at % len < 615 + at / len)).collect_vec();
    let left = get::<u8>(
        &run(RemoveComponents::new().max_fraction(0.5).chance(1.0), labelled(shape, &ones)),
        "label",
    );
    assert_eq!(left, [&vec![0; len], &ones[len..]].concat());
}

#[test]
fn a_box_blanks_the_foreground_around_an_evenly_drawn_voxel() {
    let results = run(ForegroundDropout::new(1, 2).fill(5.0), labelled(ROWS, &ROW.repeat(1000)));
    assert_image_follows(&results, 5.0);
    let around = |centre: usize| {
        from_fn::<_, 10, _>(|x| if x + 1 == centre || x == centre { 0 } else { ROW[x] })
    };
    let rows = get::<u64>(&results, "label");
    for centre in (0..10).filter(|&x| ROW[x] != 0) {
        assert_often(rows.chunks(10).map(|row| row == around(centre)), 1.0 / 8.0);
    }
}

#[test]
fn foreground_boxes_have_their_count_and_their_lengths() {
    let (shape, mut ids) = (&[400, 1, 7, 7, 7], vec![1u8; 400 * 343]);
    ids[..343].fill(0);
    let results = run(ForegroundDropout::new(0..=1, [1, 3, 5]).fill(5.0), labelled(shape, &ids));
    let images = Cube::split(shape, &get(&results, "image"));
    assert!(!images[0].voxels.contains(&5.0));
    assert_often(images[1..].iter().map(|it| it.voxels.contains(&5.0)), 0.5);
    let boxes = images
        .iter()
        .filter(|it| it.voxels.contains(&5.0))
        .map(|it| whole_box(it, |at| it.at(at) == 5.0));
    assert_eq!(
        boxes.map(|ranges| ranges.map(Iterator::count)).minmax().into_option(),
        Some(([1, 2, 3], [1, 3, 5]))
    );
}

#[test]
fn an_image_is_kept_where_any_channel_of_its_mask_is_set() {
    let mask = upload(&[1, 2, 1, 3], &[0i8, -1, 0, 0, 1, 1]);
    let arrays = image(&[1, 3, 1, 3], &[1.0, 2.0, 3.0].repeat(3)).with("valid", Role::Mask, mask);
    assert_eq!(
        get::<f32>(&run(MaskImage::new().fill(-7.0), arrays), "image"),
        [-7.0, 2.0, 3.0].repeat(3)
    );
}
