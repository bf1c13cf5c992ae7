//! Which files are the channels of one case.

use itertools::Itertools;
use voxfeed::{datasets::Collection, io::OpenOptions};

use super::{Folder, assert_cases, assert_refused};
use crate::support::assert_fails_with;

#[test]
fn channels_are_stacked_with_or_without_labels() {
    for (files, pattern, expected) in [
        ("a_0001 a_0000 b_0000 b_0001", "*", "a: a_0000+a_0001, b: b_0000+b_0001"),
        ("imagesTs/a_0000 imagesTs/a_0001", "imagesTs/*", "a: imagesTs/a_0000+imagesTs/a_0001"),
        ("la_0003_0000 la_0004_0000", "*", "la_0003: la_0003_0000, la_0004: la_0004_0000"),
        ("s_B09 s_B8A s_B08 s_B11", "*", "s: s_B08+s_B8A+s_B09+s_B11"),
        ("s_B02 s_B03 s_B04", "*_B0{4,3,2}.png", "s: s_B04+s_B03+s_B02"),
        ("s_B02_10m s_B05_20m", "*", "s: s_B02_10m+s_B05_20m"),
        ("s_band_10 s_band_9", "*", "s: s_band_9+s_band_10"),
        ("s/blue s/green s/red", "*/*", "s: s/red+s/green+s/blue"),
        ("red/s green/s", "{red,green}/*", "s: red/s+green/s"),
        ("s/R10m/s_B02_10m s/R20m/s_B11_20m", "**/*.png", "s: s/R10m/s_B02_10m+s/R20m/s_B11_20m"),
        (
            "s/R10m/s_B02_10m s/R20m/s_B11_20m",
            "*/R*/*_{B11_20m,B02_10m}.png",
            "s: s/R20m/s_B11_20m+s/R10m/s_B02_10m",
        ),
        (
            "R10m/s_B02_10m R20m/s_SCL_20m",
            "*/*_{B02,SCL}_*.png",
            "s: R10m/s_B02_10m+R20m/s_SCL_20m",
        ),
        ("s/s_SR_B4 s/s_ST_B10 s/s_QA_PIXEL", "*/*_B*.png", "s: s/s_SR_B4+s/s_ST_B10"),
        ("s_SR_B4 s_QA_PIXEL", "*_{SR_B4,QA_PIXEL}.png", "s: s_SR_B4+s_QA_PIXEL"),
        ("n/A/1 n/B/1 s/A/1 s/B/1", "*/{B,A}/*.png", "n/1: n/B/1+n/A/1, s/1: s/B/1+s/A/1"),
        ("p_t1_brain p_t1_gd_brain", "*_{t1,t1_gd}_brain.png", "p_brain: p_t1_brain+p_t1_gd_brain"),
        ("w.dapi.png w.gfp.png", "*.{gfp,dapi}.png", "w: w.gfp+w.dapi"),
        ("w_dapi w_gfp", "*_{gfp,dapi}.png", "w: w_gfp+w_dapi"),
    ] {
        assert_cases(files, pattern, None, expected);
        let (folder, labels) = (Folder::with(files), Folder::with(""));
        let names = folder.open(pattern, None).unwrap().names().map(String::from).collect_vec();
        names.iter().for_each(|name| labels.image(&format!("{name}_seg.png"), 1));
        assert!(
            Collection::labelled(folder.at(pattern), labels.at("**/*.png"))
                .unwrap()
                .names()
                .eq(&names),
            "{files}"
        );
    }
    assert_cases("red/s green/s s", "*/*", Some("*.png"), "s: red/s+green/s s");
    assert_cases("A/1 B/1 l/1", "{A,B}/*", Some("l/*"), "1: A/1+B/1 l/1");
    assert_cases("s/B1 s/B2 ink", "s/*", Some("ink.png"), "s: s/B1+s/B2 ink");
    assert_cases(
        "i/liver_0000 i/liver_0001 l/liver",
        "i/*",
        Some("l/*"),
        "liver: i/liver_0000+i/liver_0001 l/liver",
    );
    assert_cases(
        "i/a_0001 i/b_0001 l/a l/b",
        "i/*",
        Some("l/*"),
        "a: i/a_0001 l/a, b: i/b_0001 l/b",
    );
}

#[test]
fn numbered_cases_are_not_channels() {
    for files in [
        "liver_0001 liver_0002",
        "liver_0000 liver_0001",
        "0000 0001",
        "clip1_0000 clip1_0001",
        "cat_0000 cat_0001 dog_0000",
        "v1_0000 v1_0099",
        "e_t1 e_t2 e_t3",
        "p1_ct p2_pet",
    ] {
        assert_cases(
            files,
            "*",
            None,
            &files.split(' ').map(|it| format!("{it}: {it}")).join(", "),
        );
    }
    let folder = Folder::with("i/v1_0000 i/v1_0001 l/v1_0000 l/v1_0001");
    assert_eq!(folder.open("i/*", Some("l/*")).unwrap().len(), 2);
    assert_eq!(
        Collection::builder(folder.at("i/*")).stack_channels(false).open().unwrap().len(),
        2
    );
}

#[test]
fn pictures_in_a_folder_for_each_class_are_not_channels() {
    for (files, pattern) in [
        ("cat/0000 cat/0001 dog/0000 dog/0001", "*/*.png"),
        ("cat/0000 cat/0001 dog/0000 dog/0001", "{cat,dog}/*.png"),
        ("cat/cat_0000 cat/cat_0001 dog/dog_0000 dog/dog_0001", "*/*.png"),
        ("cat/img_0000 cat/img_0001 dog/img_0000", "*/*.png"),
        ("green/0 green/1 red/0 red/1", "*/*.png"),
        ("n/train/1 n/val/1", "*/{train,val}/*.png"),
    ] {
        assert_cases(
            files,
            pattern,
            None,
            &files.split(' ').map(|it| format!("{it}: {it}")).join(", "),
        );
    }
}

#[test]
fn a_scene_that_does_not_stack_is_refused_with_a_pattern_that_does() {
    for (files, cause, remedy, expected) in [
        (
            "s/s_SR_B1 s/s_ST_B10 s/s_QA_PIXEL",
            "also files that are none: s/s_QA_PIXEL",
            "*{B1,B10}",
            "s: s/s_SR_B1+s/s_ST_B10",
        ),
        (
            "R10m/s_B02_10m R20m/s_B02_20m R20m/s_B11_20m",
            "the channel B02 more than once",
            "*{B02_10m,B11_20m}",
            "s: R10m/s_B02_10m+R20m/s_B11_20m",
        ),
    ] {
        assert_refused(files, "*/*", None, cause);
        assert_refused(files, "*/*", None, &format!("as in '{remedy}'"));
        assert_cases(files, &format!("*/{remedy}.png"), None, expected);
    }
}

#[test]
fn each_item_in_braces_must_match_unless_it_is_an_extension() {
    let files = "n/a/p_t1 n/a/p_flair s/b/q_t1 s/b/q_flair";
    for (pattern, item) in [
        ("**/*_{t1,flare}.png", "flare"),
        ("**/*_{t1,flare}.{png,jpg}", "flare"),
        ("**/*_{t1,fla{ir,re}}.png", "re"),
        ("*/{a,c}/*", "c"),
    ] {
        assert_refused(files, pattern, None, &format!("no file matches `{item}` in"));
    }
    for pattern in
        ["**/*.{jpg,png,webp}", "**/{*.png,*.nii.gz}", "**/*.{png,nii{,.gz}}", "{n,s}/{a,b}*/*"]
    {
        assert_eq!(Folder::with(files).open(pattern, None).unwrap().len(), 2, "{pattern}");
    }
}

#[test]
fn channels_are_picked_among_those_of_the_stack() {
    let folder = Folder::with("s_B1 s_B2 s_B3");
    let picked = |picks: &[usize]| {
        let options = OpenOptions::default().channels(picks.iter().copied());
        Collection::builder(folder.at("*")).options(options).open()
    };
    assert_eq!(folder.describe(picked(&[1])), "s: s_B2");
    assert_eq!(folder.describe(picked(&[2, 0, 2])), "s: s_B3+s_B1+s_B3");
    assert_fails_with(picked(&[0, 3]), "cannot take channels [0, 3] of the 3 that");
    assert_fails_with(picked(&[]), "cannot take channels []");
    assert_fails_with(Collection::builder(folder.at("*")).rgb(true).open(), "these have 3");
}

#[test]
fn a_case_must_have_each_channel_once() {
    let files = "i/a_0000 i/a_0001 i/b_0000 i/c_0000 i/c_0001 l/a l/b l/c";
    for labels in [None, Some("l/*")] {
        assert_refused(
            files,
            "i/*",
            labels,
            "the case b lacks the channel 0001, which other cases have: it has only i/b_0000",
        );
    }
    assert_refused("a_B1 a_B2 b_B1", "*", None, "the case b lacks the channel B2");
    assert_refused("a_B1 a_B2 a_B2.tif", "*", None, "more than once: a_B2, a_B2.tif");
}
