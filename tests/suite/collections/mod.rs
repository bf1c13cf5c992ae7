//! Cases from patterns and tables. Each file is one pixel, so a test is its files' names.

mod channels;
mod folds;
mod pairing;
mod tables;

use std::{fs, path::PathBuf};

use itertools::Itertools;
use tempfile::TempDir;
use voxfeed::{
    DataType,
    datasets::{Case, Collection},
    io::{Axes, Block, Writer},
};
use voxfeed_loader::Result;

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
