//! Which label or mask goes with which image.

use itertools::Itertools;
use voxfeed::{ErrorKind, datasets::Collection};

use super::{Folder, assert_cases, assert_refused};
use crate::support::assert_fails_with;

#[test]
fn images_and_labels_pair_by_name_in_natural_order() {
    for (image, label) in [
        ("case_#", "case_#"),
        ("case_#", "case_#.tif"),
        ("case_#", "case_#_seg"),
        ("case_#", "mask_case_#"),
        ("case_#", "CASE-#_GT"),
        ("case_#", "case_#_lesion"),
        ("case_#_T1w", "case_#_dseg"),
        ("volume-#", "segmentation-#"),
        ("img#", "label#"),
        ("#_training", "#_manual1"),
        ("#", "#_mask"),
    ] {
        for numbers in [&["1", "2", "10"][..], &["7"]] {
            let pairs = numbers.iter().map(|it| (image.replace('#', it), label.replace('#', it)));
            let files =
                pairs.clone().map(|(image, label)| format!("i/{image} l/{label}")).join(" ");
            let expected =
                pairs.map(|(image, label)| format!("{image}: i/{image} l/{label}")).join(", ");
            assert_cases(&files, "i/*", Some("l/*"), &expected);
        }
    }
}

#[test]
fn the_layouts_of_well_known_datasets_pair() {
    let check =
        |files, images, labels, expected| assert_cases(files, images, Some(labels), expected);
    check(
        "c1/imaging c1/truth c2/imaging c2/truth",
        "c*/imaging.png",
        "c*/truth.png",
        "c1: c1/imaging c1/truth, c2: c2/imaging c2/truth",
    );
    check(
        "c1/ct c2/ct l/c1_seg l/c2_seg",
        "c*/ct.png",
        "l/*",
        "c1: c1/ct l/c1_seg, c2: c2/ct l/c2_seg",
    );
    check("a a_mask b b_mask", "*.png", "*_mask.png", "a: a a_mask, b: b b_mask");
    check("a_img a b_img b", "*_img.png", "*.png", "a_img: a_img a, b_img: b_img b");
    check("n/i/1 n/l/1 s/i/1 s/l/1", "*/i/*", "*/l/*", "n/1: n/i/1 n/l/1, s/1: s/i/1 s/l/1");
    check("i/n/1 i/s/2 l/1 l/2", "i/**/*.png", "l/*", "n/1: i/n/1 l/1, s/2: i/s/2 l/2");
    check(
        "i/a_1_leftImg8bit i/b_1_leftImg8bit l/a_1_gtFine_labelIds l/b_1_gtFine_labelIds l/b_1_gtFine_color",
        "i/*",
        "l/*_gtFine_labelIds.png",
        "a_1_leftImg8bit: i/a_1_leftImg8bit l/a_1_gtFine_labelIds, b_1_leftImg8bit: i/b_1_leftImg8bit l/b_1_gtFine_labelIds",
    );
    check(
        "B1/B1_flair B1/B1_t1 B1/B1_seg B2/B2_flair B2/B2_t1 B2/B2_seg",
        "*/*",
        "*/*_seg.png",
        "B1: B1/B1_t1+B1/B1_flair B1/B1_seg, B2: B2/B2_t1+B2/B2_flair B2/B2_seg",
    );
    check("1_0 1_1 2_0 2_1", "*_0.png", "*_1.png", "1_0: 1_0 1_1, 2_0: 2_0 2_1");
    check("01L 01L_1stHO", "*", "*_1stHO.png", "01L: 01L 01L_1stHO");
    check("scan[1] ink", "scan[1].png", "ink.png", "scan[1]: scan[1] ink");
}

#[test]
fn no_pair_is_guessed() {
    let check = |files, cause| assert_refused(files, "i/*", Some("l/*"), cause);
    check("i/case_1 l/case_10", "there is no label for i/case_1; there is no image for l/case_10");
    check("i/case1 l/case2", "there is no label for i/case1");
    check("i/img1 l/label2", "there is no label for i/img1");
    check("i/alice l/bob_seg", "there is no label for i/alice");
    check("i/case_1 l/case_01", "there is no label for i/case_1");
    check("i/a_1_11 l/a_11_1", "there is no label for i/a_1_11");
    check("i/cat_1 i/cat_2 l/dog_1 l/dog_2", "write that into the patterns");
    check("i/p1_1 i/p1_2 l/p2_1 l/p2_2", "there is no label for i/p1_1, i/p1_2");
    check("i/a l/a_seg l/a_mask", "i/a could go with more than one label: l/a_mask, l/a_seg");
    check("i/a i/a.tif l/a", "l/a could go with more than one image: i/a, i/a.tif");
    assert_refused("i/a i/b a", "i/*", Some("a.png"), "a is one label for 2 cases");
    check("i/p1_slice1 i/p1_slice2 l/p1", "there is no image for l/p1");
    assert_refused(
        "i/n/1 i/s/2 l/s/1 l/n/2",
        "i/*/*",
        Some("l/*/*"),
        "there is no label for i/n/1, i/s/2",
    );
}

#[test]
fn an_error_names_only_the_files_that_are_amiss() {
    let refusal = |files| {
        let folder = Folder::with(files);
        folder.refusal(folder.open("i/*", Some("l/*")))
    };
    assert_eq!(refusal("i/c_1 i/c_10 i/c_2 l/c_10_seg l/c_2_seg"), "there is no label for i/c_1");
    assert_eq!(refusal("i/c_1 l/c_1_seg l/c_2_seg"), "there is no image for l/c_2_seg");
    assert_eq!(
        refusal("i/a_0000 i/a_0001 i/b_0000 i/b_0001 l/a"),
        "there is no label for i/b_0000"
    );
    assert_eq!(
        refusal("i/a_0000 i/a_0001 i/a_0002 l/a_0000 l/a_0002"),
        "there is no label for i/a_0001"
    );

    let folder = Folder::with("i/a i/b l/a");
    folder.image("l/b", 5);
    assert!(
        folder
            .refusal(folder.open("i/*", Some("l/*")))
            .starts_with("l/b of [5, 5] does not line up with i/b")
    );
    let nothing = folder.open("i/*", Some("l/*.tif")).unwrap_err();
    assert_eq!(
        (nothing.kind(), nothing.path()),
        (ErrorKind::NotFound, folder.at("l/*.tif").to_str())
    );
}

#[test]
fn masks_pair_as_labels_do_and_may_be_the_images() {
    let folder = Folder::with("a a_gt a_mask");
    let builder = Collection::builder(folder.at("*"));
    let both = builder.labels(folder.at("*_gt.png")).masks(folder.at("*_mask.png"));
    assert_eq!(folder.describe(both.open()), "a: a a_gt a_mask");
    let own = Collection::builder(folder.at("?.png")).masks(folder.at("?.png"));
    assert_eq!(folder.describe(own.open()), "a: a  a");
    assert_fails_with(own.fill_id(-1).open(), "a fill id is for labels");
}
