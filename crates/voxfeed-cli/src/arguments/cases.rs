//! The arguments that name many cases, with their labels and masks, and choose a fold of them.

use std::{path::PathBuf, str::FromStr};

use anyhow::Result;
use voxfeed_io::{PhotoPixels, Volume};
use voxfeed_loader::datasets::{Collection, CollectionBuilder};

use super::{Nodata, SampledInput};

/// The input of a command that takes one array, a pattern or a table.
#[derive(clap::Args)]
#[command(mut_arg("input", |input| input.help(
    "One array, by its path or URL; a quoted pattern such as 'images/*.nii.gz'; a CSV of cases; or a dataset.json"
)))]
pub struct Cases {
    #[command(flatten)]
    input: SampledInput,
    #[command(flatten)]
    nodata: Nodata,
    /// The labels: one array, or a quoted pattern whose files are paired with IN's by name
    #[arg(long, value_name = "IN2", help_heading = "Cases")]
    label: Option<PathBuf>,
    /// The masks: one array, or a quoted pattern whose files are paired with IN's by name
    #[arg(long, value_name = "IN3", help_heading = "Cases")]
    mask: Option<PathBuf>,
    /// The label's id in padding and missing voxels [default: its nodata or fill value]
    #[arg(long, value_name = "ID", allow_hyphen_values = true, help_heading = "Cases")]
    label_fill: Option<i64>,
    /// Which pixels the labels and masks follow, if IN is a photo with an EXIF orientation
    #[arg(long, value_enum, value_name = "PIXELS", ignore_case = true, help_heading = "Cases")]
    label_follows: Option<PixelsChoice>,
    /// Each file is a case, even if files are named as channels are, such as a_0000 and a_0001
    #[arg(long, help_heading = "Cases")]
    no_stack: bool,
    /// Give every image three channels: grey is repeated, alpha dropped, and a PNG's palette looked up
    #[arg(long, help_heading = "Cases")]
    rgb: bool,
    /// Which list of a dataset.json, such as validation or test [default: training]
    #[arg(long, value_name = "NAME", help_heading = "Cases")]
    list: Option<String>,
    /// Split the cases into N folds, and hold out fold K, counted from 0
    #[arg(long, value_name = "K/N", help_heading = "Cases")]
    fold: Option<Fold>,
    /// Which side of --fold to take
    #[arg(
        long,
        value_enum,
        default_value = "train",
        requires = "fold",
        ignore_case = true,
        help_heading = "Cases"
    )]
    split: Split,
    /// Keep cases in one fold that agree in this column of the table, or in `folder`
    #[arg(long, value_name = "COLUMN", requires = "fold", help_heading = "Cases")]
    group: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PixelsChoice {
    /// In the order of the file, as Pillow gives them
    Stored,
    /// Flipped or turned, as a browser or OpenCV shows them
    Shown,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Split {
    /// The cases outside fold K
    #[value(alias = "training")]
    Train,
    /// The cases in fold K
    #[value(alias = "val")]
    Validation,
}

#[derive(Clone, Copy)]
struct Fold {
    k: usize,
    of: usize,
}

impl FromStr for Fold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse().ok();
        let fold =
            text.split_once('/').and_then(|(k, of)| Some(Self { k: number(k)?, of: number(of)? }));
        fold.ok_or("expected a fold and the number of folds, such as 0/5")
    }
}

impl Cases {
    /// The cases, or the chosen side of their fold.
    pub fn open(&self) -> Result<Collection> {
        let cases = self.builder()?.open()?;
        let Some(Fold { k, of }) = self.fold else { return Ok(cases) };
        let (training, validation) = match &self.group {
            Some(column) => cases.fold_by(column, k, of)?,
            None => cases.fold(k, of)?,
        };
        Ok(match self.split {
            Split::Train => training,
            Split::Validation => validation,
        })
    }

    pub fn names_labels(&self) -> bool {
        self.label.is_some()
    }

    /// IN, if it is one array and no flag makes a case of it.
    pub fn one_array(&self) -> Result<Option<Volume>> {
        let is_alone =
            self.label.is_none() && self.mask.is_none() && self.fold.is_none() && !self.rgb;
        let is_one = is_alone && self.builder()?.is_one_array();
        is_one.then(|| self.nodata.declare(self.input.open()?)).transpose()
    }

    fn builder(&self) -> Result<CollectionBuilder> {
        let follows = self.label_follows.map(|choice| match choice {
            PixelsChoice::Stored => PhotoPixels::Stored,
            PixelsChoice::Shown => PhotoPixels::Shown,
        });
        let mut builder = Collection::builder(&self.input.array.input)
            .options(self.input.options()?)
            .rgb(self.rgb)
            .stack_channels(!self.no_stack);
        builder = self.label.iter().fold(builder, CollectionBuilder::labels);
        builder = self.mask.iter().fold(builder, CollectionBuilder::masks);
        builder = self.list.iter().fold(builder, CollectionBuilder::list);
        builder = self.nodata.nodata.iter().fold(builder, CollectionBuilder::nodata);
        builder = self.label_fill.into_iter().fold(builder, CollectionBuilder::fill_id);
        Ok(follows.into_iter().fold(builder, CollectionBuilder::following))
    }
}
