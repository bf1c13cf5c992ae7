//! `affinities` and `boundaries`.

use super::*;

const IGNORED: i64 = -1;
/// Ids that agree in their lower 32 bits, in their upper ones, or as floats.
const IDS: [i64; 5] = [0, 1 << 32, (1 << 62) + 1, (1 << 62) + 2, IGNORED];

fn ids(shape: &[usize]) -> Vec<i64> {
    noise(shape).into_iter().map(|it| IDS[(it * 5.0) as usize]).collect()
}

fn label<T: Element>(shape: &[usize], ids: &[T], fill_id: Option<i64>) -> Arrays {
    let image = fill_id.into_iter().fold(upload(shape, ids), |it, id| it.with_fill_id(id).unwrap());
    Arrays::default().with("label", Role::Label, image)
}

/// For each channel, offset and voxel: its id and its neighbour's, if the pair is valid.
fn pairs(shape: &[usize], offsets: &[[i32; 3]]) -> Vec<Vec<Vec<Option<[i64; 2]>>>> {
    let all = ids(shape);
    let numbers = Vec::from_iter((0..all.len()).map(|it| it as f32));
    let of_channel = |numbers: &Cube| {
        let id = |at| {
            let number = Some(numbers.at(at)).filter(|it| !it.is_nan());
            number.map(|it| all[it as usize]).filter(|&id| id != IGNORED)
        };
        let pair = |at, offset: [i32; 3]| Some([id(at)?, id(plus(at, offset.map(i64::from)))?]);
        offsets.iter().map(|&it| numbers.places().map(|at| pair(at, it)).collect()).collect()
    };
    Cube::split(shape, &numbers).iter().map(of_channel).collect()
}

/// The mask called `name` and its validity, after a check that the label is as it was.
fn masks(step: impl Into<Step>, shape: &[usize], name: &str) -> [Vec<bool>; 2] {
    let results = run(step, label(shape, &ids(shape), Some(IGNORED)));
    assert_eq!(get::<i64>(&results, "label"), ids(shape));
    [name.into(), format!("{name}.valid")]
        .map(|name| get::<u8>(&results, &name).into_iter().map(|it| it == 1).collect())
}

/// Offsets for a `shape`, as ZYX and as a step takes them.
fn offsets_for(shape: &[usize]) -> (Vec<[i32; 3]>, voxfeed::pipeline::Offsets) {
    let far = [[0, 0, -1], [0, 2, 0], [-1, -3, 4], [0, 0, i32::MAX], [0, i32::MIN, 0]];
    let count = if shape[shape.len() - 1] == 1 { far.len() } else { 3 };
    match shape.len() {
        5 => (far[..count].into(), far[..count].to_vec().into()),
        _ => (far.map(|[_, y, x]| [0, y, x]).into(), far.map(|[_, y, x]| [y, x]).into()),
    }
}

#[test]
fn affinities_join_equal_ids_of_all_64_bits() {
    for shape in SHAPES {
        let back = [[-1, 0, 0], [0, -1, 0], [0, 0, -1]][5 - shape.len()..].to_vec();
        for (offsets, setting) in [offsets_for(shape), (back, Default::default())] {
            let pairs = pairs(shape, &offsets).concat().concat();
            let [joined, valid] =
                masks(Affinities::new().offsets(setting), shape, "label.affinities");
            let is_joined = |pair: &Option<[i64; 2]>| pair.is_some_and(|[a, b]| a == b && a != 0);
            assert!(joined == pairs.iter().map(is_joined).collect_vec(), "{shape:?}");
            assert!(valid == pairs.iter().map(Option::is_some).collect_vec(), "{shape:?}");
        }
    }
}

#[test]
fn boundaries_lie_where_any_neighbour_differs() {
    for shape in SHAPES {
        let faces = [[-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1], [0, 0, 1]];
        let faces = faces[2 * (5 - shape.len())..].to_vec();
        for (offsets, setting) in [offsets_for(shape), (faces, Default::default())] {
            let of_voxels = pairs(shape, &offsets).into_iter().flat_map(|each| {
                (0..each[0].len()).map(move |at| each.iter().map(|it| it[at]).collect_vec())
            });
            let (differs, is_valid): (Vec<_>, Vec<_>) = of_voxels
                .map(|it| {
                    (it.iter().flatten().any(|[a, b]| a != b), it.iter().all(Option::is_some))
                })
                .unzip();
            let actual = masks(Boundaries::new().offsets(setting), shape, "label.boundaries");
            assert!(actual == [differs, is_valid], "{shape:?}");
        }
    }
}

#[test]
fn the_background_is_valid_unless_it_is_the_fill_id_that_was_set() {
    let step = || Affinities::new().offsets([[0, 1]]).named(["near"]);
    for (fill_id, valid) in
        [(None, [1, 1, 1, 1, 0]), (Some(0), [0, 0, 1, 1, 0]), (Some(255), [1, 1, 1, 0, 0])]
    {
        let results = run(step(), label(&[1, 1, 1, 5], &[0u8, 0, 7, 7, 255], fill_id));
        assert_eq!(get::<u8>(&results, "near"), [0, 0, 1, 0, 0]);
        assert_eq!(get::<u8>(&results, "near.valid"), valid);
        assert_eq!(results.iter().map(|it| it.0).collect_vec(), ["label", "near", "near.valid"]);
    }
}

#[test]
fn a_loader_marks_what_a_border_has_added() {
    let ids = Volume::from_vec(&[1, 2], vec![u64::MAX - 1; 2]).unwrap().with_fill_id(-1).unwrap();
    let crops = dataset(1, move |_, _| {
        Ok(Sample::new(()).array("ids", Role::Label, Crop::aligned(&ids, [0; 2], [1, 2])))
    });
    let pipeline = only(CropPad::new([1, 4])).then(Affinities::new().offsets([[0, -1]]));
    let arrays = load_all(crops, &pipeline).unwrap().arrays;
    for name in ["ids.affinities", "ids.affinities.valid"] {
        assert_eq!(get::<u8>(&arrays, name), [0, 0, 1, 0]);
    }
}

#[test]
fn what_would_give_wrong_targets_is_refused() {
    let refused =
        |pipeline: Pipeline| pipeline.apply(label(&[1, 1, 1, 2], &[1u8, 2], None), &seeds(0..1));
    let flipped = only(Affinities::new()).then(Flip::new([Axis::X]));
    assert_fails_with(refused(flipped), "put `affinities` after all geometry");
    assert_fails_with(
        refused(only(Boundaries::new().offsets([[1, 0, 0]]))),
        "does not suit 2 axes",
    );
    assert_fails_with(refused(only(Boundaries::new().offsets([[1]]))), "must be ZYX or YX");
    assert_fails_with(refused(only(Affinities::new().p(0.5))), "must fire for every sample");
    let floats = only(Affinities::new()).apply(label(&[1, 1, 1, 1], &[1f32], None), &seeds(0..1));
    assert_fails_with(floats, "a label of integers");
}
