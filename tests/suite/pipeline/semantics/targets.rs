//! A step acts on what the user plainly means, or the pipeline is refused with its name.

use super::*;

const SHAPE: [usize; 4] = [1, 1, 9, 12];

#[test]
fn a_step_takes_what_the_step_before_it_has_made() {
    let voxels = noise(&SHAPE);
    for next in ["open", "dilate", "maximum_filter", "sobel", "downsample", "connected_components"]
    {
        let plan = recipe(&format!("{{ op = 'threshold', value = 0.3 }}, {{ op = '{next}' }}"))
            .plan(&seeds(0..1))
            .unwrap();
        let alone =
            plan.apply_to(upload(&SHAPE, &voxels), Role::Image).unwrap().download().unwrap();
        let with_label =
            image(&SHAPE, &voxels).with("label", Role::Label, upload(&SHAPE, &[5u8; 108]));
        let named = plan.apply(with_label).unwrap();
        let unopened = voxels.iter().map(|&it| u8::from(it > 0.3)).collect_vec();
        assert!(
            named.get("image").unwrap().download().unwrap()[..] == alone[..]
                && alone[..] != unopened,
            "{next}"
        );
        assert_eq!(get::<u8>(&named, "label"), [5; 108]);
    }
}

#[test]
fn no_step_is_skipped_for_want_of_an_array() {
    let other = Arrays::default().with("other", Role::Auxiliary, upload(&SHAPE, &noise(&SHAPE)));
    for case in catalogue::cases()
        .into_iter()
        .filter(|case| case.before.is_empty() && case.name != "one_of")
    {
        assert_fails_with(
            case.pipeline(2, "").unwrap().apply(other.clone(), &seeds(0..1)),
            &format!("{}: ", case.name),
        );
    }
    assert_fails_with(
        run("{ op = 'gamma', gamma = 2 }", label(&SHAPE, &[1u8; 108])),
        "gamma: it takes the role Image",
    );
    assert_fails_with(
        run("{ op = 'one_hot', classes = 2 }", image(&SHAPE, &[1.0; 108])),
        "one_hot: it takes the role Label",
    );
}
