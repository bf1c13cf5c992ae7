//! Folds, and the classes that they share.

use std::collections::HashSet;

use itertools::Itertools;

use super::Folder;
use crate::support::assert_fails_with;

#[test]
fn classes_come_from_folders_or_a_column_and_are_the_same_in_every_fold() {
    let folder = Folder::with("cat/cat_1 cat/cat_2 dog/dog_1");
    let cases = folder.open("*/*.png", None).unwrap();
    let classes = cases.classes("folder").unwrap();
    assert_eq!((classes.names.join(" "), classes.indices), ("cat dog".into(), vec![0, 0, 1]));
    for k in 0..3 {
        let held_out = cases.fold(k, 3).unwrap().1;
        let is_dog = held_out.names().eq(["dog/dog_1"]);
        assert_eq!(held_out.classes("folder").unwrap().indices, [usize::from(is_dog)]);
    }
    assert_eq!(folder.open("dog/*", None).unwrap().classes("folder").unwrap().names, ["dog"]);

    let table =
        folder.table("c.csv", "path,label,site\ncat/cat_1.png,10,a\ndog/dog_1.png,9,").unwrap();
    assert_eq!(table.classes("Label").unwrap().indices, [1, 0]);
    assert_fails_with(table.classes("site"), "the case dog/dog_1 has no `site`");
}

#[test]
fn folds_are_balanced_keep_groups_together_and_never_change() {
    let names = (1..=12)
        .flat_map(|patient| (0..=patient % 3).map(move |scan| format!("p{patient}_{scan}")));
    let folder = Folder::with(&names.clone().join(" "));
    let patient = |name: &str| name.split('_').next().unwrap().to_owned();
    let rows = names.map(|name| format!("{name}.png,{}\n", patient(&name))).collect_vec();
    let table =
        folder.table("c.csv", format!("image,patient\n{}", rows.iter().rev().join(""))).unwrap();
    let cases = folder.open("*.png", None).unwrap();

    let mut held_out = HashSet::new();
    for k in 0..5 {
        let (training, validation) = cases.fold(k, 5).unwrap();
        assert!((4..=5).contains(&validation.len()) && training.len() + validation.len() == 24);
        assert!(
            validation
                .names()
                .all(|name| held_out.insert(name.to_owned()) && !training.names().contains(name))
        );

        let (training, validation) = cases.fold_by_name(patient, k, 5).unwrap();
        assert!((4..=5).contains(&validation.len()));
        assert!(
            validation.names().all(|name| !training.names().map(patient).contains(&patient(name)))
        );
        assert!(
            table
                .fold_by("Patient", k, 5)
                .unwrap()
                .1
                .names()
                .sorted()
                .eq(validation.names().sorted())
        );
    }
    assert_eq!(held_out.len(), 24);
    assert_eq!(cases.fold(0, 5).unwrap().1.names().join(" "), "p5_0 p5_1 p7_0 p10_0 p11_0");
    assert_eq!(
        cases.fold_by_name(patient, 0, 5).unwrap().1.names().join(" "),
        "p1_0 p1_1 p8_0 p8_1 p8_2"
    );

    assert_fails_with(cases.fold(5, 5), "counted from 0");
    assert_fails_with(cases.fold(0, 1), "at least 2 folds");
    assert_fails_with(table.fold_by("patient", 0, 13), "13 folds need at least 13 groups, not 12");
}
