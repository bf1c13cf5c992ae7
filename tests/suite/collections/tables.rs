//! Cases from a CSV or a `dataset.json`, and their columns.

use std::fs;

use itertools::Itertools;
use voxfeed::datasets::{Collection, RandomCrops};

use super::Folder;
use crate::support::assert_fails_with;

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

#[test]
fn an_error_keeps_the_secrets_of_a_url_in_any_letter_case() {
    let folder = Folder::with("l/other");
    for scheme in ["https", "HTTPS"] {
        let text = format!("image\n{scheme}://user:secret@localhost/a.png?sig=secret");
        fs::write(folder.at("c.csv"), text).unwrap();
        // Pairing fails before any file is opened.
        let refusal = folder.refusal(folder.open("c.csv", Some("l/*")));
        assert!(refusal.contains("no label for") && !refusal.contains("secret"), "{refusal}");
    }
}
