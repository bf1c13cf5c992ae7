//! Cases from patterns and tables. Each file is one pixel, so a test is its files' names.

use std::{collections::HashSet, fs, path::PathBuf};

use itertools::Itertools;
use tempfile::TempDir;
use voxfeed::{
    DataType, ErrorKind,
    datasets::{Case, Collection, RandomCrops},
    io::{Axes, Block, OpenOptions, Writer},
};
use voxfeed_loader::Result;

use crate::support::assert_fails_with;

struct Folder(TempDir);

impl Folder {
    /// Has an image for each of the words of `names`. A name without an extension gets `.png`.
    fn with(names: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        names.split_whitespace().for_each(|name| folder.image(name, 1));
        folder
    }

    fn image(&self, name: &str, side: usize) {
        let path = self.at(&if name.contains('.') { name.into() } else { format!("{name}.png") });
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let block = Block::new([0; 4], [1, 1, side, side]);
        let mut writer = Writer::create(path, Axes::Yx, block.shape, DataType::U8).unwrap();
        writer.write(block, &vec![1; block.voxels()]).unwrap();
        writer.finish().unwrap();
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn open(&self, images: &str, labels: Option<&str>) -> Result<Collection> {
        let builder = Collection::builder(self.at(images));
        labels.into_iter().fold(builder, |builder, labels| builder.labels(self.at(labels))).open()
    }

    fn table(&self, name: &str, text: impl AsRef<[u8]>) -> Result<Collection> {
        fs::write(self.at(name), text).unwrap();
        self.open(name, None)
    }

    /// Each case as `name: image+image label mask`.
    fn describe(&self, cases: Result<Collection>) -> String {
        let root = format!("{}/", self.0.path().display());
        let files = |case: &Case, array| {
            case.volumes_of(array)
                .map(|it| it.info().location.replace(&root, "").replace(".png", ""))
                .join("+")
        };
        let arrays = |case| ["image", "label", "mask"].map(|it| files(case, it)).join(" ");
        let cases = cases.unwrap();
        cases
            .names()
            .zip(cases.iter())
            .map(|(name, case)| format!("{name}: {}", arrays(case).trim()))
            .join(", ")
    }

    fn refusal(&self, outcome: Result<Collection>) -> String {
        outcome
            .unwrap_err()
            .to_string()
            .replace(&format!("{}/", self.0.path().display()), "")
            .replace(".png", "")
    }
}

#[track_caller]
fn assert_cases(files: &str, images: &str, labels: Option<&str>, expected: &str) {
    let folder = Folder::with(files);
    assert_eq!(folder.describe(folder.open(images, labels)), expected);
}

#[track_caller]
fn assert_refused(files: &str, images: &str, labels: Option<&str>, cause: &str) {
    let folder = Folder::with(files);
    let refusal = folder.refusal(folder.open(images, labels));
    assert!(refusal.contains(cause), "{refusal}");
}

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

#[test]
fn a_csv_is_read_as_spreadsheets_save_it() {
    let folder = Folder::with("i/a i/b l/a l/b");
    for text in [
        "image,label,age\ni/b.png,l/b.png,61\ni/a.png,l/a.png,7",
        "\u{feff}Image;LABEL;Age\r\ni/b.png;l/b.png;61\r\n;;\r\n\r\n./i/a.png;l/a.png;7\r\n",
        "Images,,,\n\"Site 1, 2026\",,,\n\n,Age, Label file ,image_path\n0,61,l\\b.png,\"i\\b.png\"\n1, 7 ,l\\a.png,i\\a.png,,",
        "sep=\t\nfilename\tlabels\tage\ni/b.png\tl/b.png\t61\ni/a.png\tl/a.png\t7\n",
    ] {
        let cases = folder.table("cases.CSV", text);
        assert_eq!(cases.as_ref().unwrap().values::<u8>("age").unwrap(), [61, 7]);
        assert_eq!(folder.describe(cases), "b: i/b l/b, a: i/a l/a");
    }
    assert_eq!(
        folder.describe(folder.table("c.csv", "image_1,image_2,mask\ni/a.png,i/b.png,l/a.png")),
        "a: i/a+i/b  l/a"
    );
    fs::write(folder.at("c.csv"), "image\ni/b.png\ni/a.png").unwrap();
    assert_eq!(folder.describe(folder.open("c.csv", Some("l/*"))), "b: i/b l/b, a: i/a l/a");
}

#[test]
fn a_faulty_csv_is_refused_with_its_line() {
    let folder = Folder::with("a b");
    for (text, cause) in [
        (&b"a.png,b.png"[..], "c.csv: it has no column `image`"),
        (b"image,label\n", "c.csv: it lists no image"),
        (b"image,label\na.png,b.png\nb.png,", "c.csv: line 3 has no label"),
        (b"image,label\r\n\r\na.png,b.png\r\n\r\nb.png,", "c.csv: line 5 has no label"),
        (b"image,age\na.png,1,5", "c.csv: line 2 has 3 cells for 2 columns"),
        (b"image,label,seg\na.png,b.png,b.png", "only one of `label`, `seg`"),
        (b"image\n\xe4.png", "c.csv: it is not in UTF-8"),
        (b"image\nabsent.png", "absent: No such file"),
    ] {
        let refusal = folder.refusal(folder.table("c.csv", text));
        assert!(refusal.contains(cause), "{refusal}");
    }
    let cases = folder.table("c.csv", "image,label,age\na.png,b.png,old").unwrap();
    assert_fails_with(cases.values::<u8>("age"), "the case a has \"old\" as its `age`");
    assert_fails_with(cases.values::<u8>("sex"), "no column `sex`; their columns are: age, folder");
    assert_fails_with(folder.open("c.csv", Some("b.png")), "names its own labels");
}

#[test]
fn each_kind_of_dataset_json_gives_its_cases() {
    let folder = Folder::with(
        "imagesTr/a_0000 imagesTr/a_0001 labelsTr/a imagesTs/t_1_0000 imagesTs/t_1_0001",
    );
    let describe = |text: &str| folder.describe(folder.table("dataset.json", text));
    let test =
        || folder.describe(Collection::builder(folder.at("dataset.json")).list("test").open());
    let decathlon = r#"{"training": [{"image": "./imagesTr/a_0001.png", "label": "./labelsTr/a.png"}], "test": ["labelsTr/a.png"]}"#;
    assert_eq!(
        (&*describe(decathlon), &*test()),
        ("a_0001: imagesTr/a_0001 labelsTr/a", "a: labelsTr/a")
    );

    let (stacked, files) = (
        "a: imagesTr/a_0000+imagesTr/a_0001 labelsTr/a",
        r#"["imagesTr/a_0000.png", "imagesTr/a_0001.png"]"#,
    );
    assert_eq!(
        describe(&format!(
            r#"{{"training": [{{"fold": 3, "image": {files}, "label": "labelsTr/a.png"}}]}}"#
        )),
        stacked
    );
    assert_eq!(folder.open("dataset.json", None).unwrap().values::<u8>("fold").unwrap(), [3]);
    assert_eq!(
        describe(&format!(
            r#"{{"file_ending": ".png", "dataset": {{"a": {{"images": {files}, "label": "labelsTr/a.png"}}}}}}"#
        )),
        stacked
    );
    assert_eq!(
        describe(r#"{"file_ending": ".png", "channel_names": {"0": "T2", "1": "ADC"}}"#),
        stacked
    );
    assert_eq!(test(), "t_1: imagesTs/t_1_0000+imagesTs/t_1_0001");

    for (text, cause) in [
        (
            r#"{"file_ending": ".png", "channel_names": {"0": "CT"}}"#,
            "imagesTr has 2 for each case",
        ),
        (
            r#"{"training": [{"image": "a.png", "label": "b.png"}, {"image": "c.png"}]}"#,
            "entry 2 of `training` has no label",
        ),
        (r#"{"name": "Liver"}"#, "neither a list `training`"),
        ("[1", "it is no dataset.json"),
    ] {
        assert_fails_with(folder.table("dataset.json", text), cause);
    }
}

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

#[test]
fn mapped_cases_keep_their_names_and_columns_and_feed_a_dataset() {
    let folder = Folder::with("");
    folder.image("a", 8);
    folder.image("b", 4);
    let cases = folder.table("c.csv", "image,age\na.png,1\nb.png,2").unwrap();
    assert_fails_with(
        cases.clone().try_map(|case| case.region([0, 0], [6, 6])),
        "b.png: the region",
    );
    let cases = cases.try_map(|case| case.region([0, 0], [3, 3])).unwrap();
    assert_eq!((cases.names().join(" "), cases.values("age").unwrap()), ("a b".into(), vec![1, 2]));
    assert!(RandomCrops::new(&cases, [3, 3], 1).is_ok());
    assert_fails_with(
        RandomCrops::new([cases[1].clone()], [4, 4], 1),
        "b.png: a crop of [4, 4] does not fit",
    );
}
