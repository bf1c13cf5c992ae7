//! From the names of files to open cases.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;
use voxfeed_io::{OpenOptions, PhotoPixels, Volume};
use voxfeed_ops::Role;

use super::{
    Collection, decathlon,
    files::{Files, Partners},
    names, picks, spreadsheet,
};
use crate::{Result, datasets::Case, error::ensure};

/// Says where a [`Collection`]'s files are, and what their metadata leaves open.
///
/// ```no_run
/// # mod voxfeed { pub use voxfeed_loader::*; }
/// let scenes = voxfeed::datasets::Collection::builder("s3://bucket/scenes/*_{B04,B03,B02}.tif")
///     .labels("cover/*.tif")
///     .nodata(0)
///     .fill_id(-1)
///     .open()?;
/// # Ok::<(), voxfeed_loader::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CollectionBuilder {
    source: PathBuf,
    labels: Option<PathBuf>,
    masks: Option<PathBuf>,
    options: OpenOptions,
    nodata: Option<String>,
    fill_id: Option<i64>,
    follows: Option<PhotoPixels>,
    stacks_channels: bool,
    is_rgb: bool,
    list: Option<String>,
}

impl CollectionBuilder {
    pub(super) fn new(source: &Path) -> Self {
        Self {
            source: source.into(),
            labels: None,
            masks: None,
            options: OpenOptions::default(),
            nodata: None,
            fill_id: None,
            follows: None,
            stacks_channels: true,
            is_rgb: false,
            list: None,
        }
    }

    /// Gives each case the file of its name among those that `pattern` matches, as the array `label`.
    pub fn labels(self, pattern: impl AsRef<Path>) -> Self {
        Self { labels: Some(pattern.as_ref().into()), ..self }
    }

    /// Gives each case the file of its name among those that `pattern` matches, as the array `mask`.
    pub fn masks(self, pattern: impl AsRef<Path>) -> Self {
        Self { masks: Some(pattern.as_ref().into()), ..self }
    }

    /// Opens the images with `options`, and the labels and masks [beside them](OpenOptions::open_all_beside).
    ///
    /// Where a case has several files, [`OpenOptions::channels`] picks among the channels of all of them.
    pub fn options(self, options: OpenOptions) -> Self {
        Self { options, ..self }
    }

    /// Gives every image three channels, as [`OpenOptions::rgb`] does, so that grey, RGB and RGBA photos
    /// can share a batch. Each case must be one file. Labels and masks stay as they are.
    pub fn rgb(self, is_rgb: bool) -> Self {
        Self { is_rgb, ..self }
    }

    /// Counts the images' voxels that equal `nodata` as missing, as [`Volume::with_nodata`] does.
    pub fn nodata(self, nodata: impl Display) -> Self {
        Self { nodata: Some(nodata.to_string()), ..self }
    }

    /// Sets the labels' id in padding and missing voxels, as [`Volume::with_fill_id`] does.
    pub fn fill_id(self, id: i64) -> Self {
        Self { fill_id: Some(id), ..self }
    }

    /// Says which `pixels` of a photo with an EXIF orientation the labels and masks follow.
    pub fn following(self, pixels: PhotoPixels) -> Self {
        Self { follows: Some(pixels), ..self }
    }

    /// Whether files such as `a_0000` and `a_0001`, or `a_B02` and `a_B03`, are the channels of one
    /// case, which is the default. Otherwise each file that the pattern matches is a case.
    pub fn stack_channels(self, stacks_channels: bool) -> Self {
        Self { stacks_channels, ..self }
    }

    /// Takes another list of a `dataset.json` than `training`, such as `validation` or `test`.
    pub fn list(self, name: impl Into<String>) -> Self {
        Self { list: Some(name.into()), ..self }
    }

    /// Whether the source is one array, and neither a pattern nor a table.
    pub fn is_one_array(&self) -> bool {
        self.table_format().is_none() && !self.options.is_pattern(&self.source)
    }

    /// Finds and pairs the files, and opens them. Only their metadata is read.
    ///
    /// # Errors
    ///
    /// If a pattern matches nothing, a table is malformed, a file has no partner or several, a case
    /// lacks a channel, or a file cannot be opened or does not line up with its image.
    pub fn open(&self) -> Result<Collection> {
        let Files { mut records, images: paths, labels, masks } = self.files()?;
        ensure(!labels.is_empty() || self.fill_id.is_none(), || {
            "a fill id is for labels, and there are none; name them with --label, or in Rust `labels`".into()
        })?;
        ensure(!labels.is_empty() || !masks.is_empty() || self.follows.is_none(), || {
            "there are no labels to follow a photo's pixels; name them with --label, or in Rust `labels`".into()
        })?;
        let per_case = paths.len() / records.len();
        let (options, picks) = self.image_options(per_case)?;
        let images = options.open_all(&paths)?;
        let labels = self.options.open_all_beside(&{ labels })?;
        let masks = self.options.open_all_beside(&{ masks })?;

        records.add_folders(images.iter().step_by(per_case).map(|image| &*image.info().location));
        let case = |(at, (stack, paths))| {
            let picked =
                picks.as_ref().map(|it| picks::pick(it, stack, paths, &options)).transpose()?;
            self.case(picked.as_deref().unwrap_or(stack), labels.get(at), masks.get(at))
        };
        let stacks = images.par_chunks(per_case).zip(paths.par_chunks(per_case));
        let cases: Vec<_> = stacks.enumerate().map(case).collect();
        let cases = cases.into_iter().collect::<Result<_>>()?;
        Ok(Collection { cases, rows: (0..records.len()).collect(), records: Arc::new(records) })
    }

    /// The options for each of a case's `files`, and the channels that remain to be picked among them all.
    fn image_options(&self, files: usize) -> Result<(OpenOptions, Option<Box<[usize]>>)> {
        ensure(files == 1 || !self.is_rgb, || {
            format!(
                "RGB is for cases of one file, and these have {files}; in place of --rgb, pick \
                 three channels with --channels, or make each file a case with --no-stack"
            )
        })?;
        let options = self.options.clone();
        Ok(match files {
            1 if self.is_rgb => (options.rgb(true), None),
            1 => (options, None),
            _ => options.split_channels(),
        })
    }

    fn table_format(&self) -> Option<TableFormat> {
        let source = self.source.to_string_lossy();
        match &*names::split_query(&source).0.rsplit_once('.')?.1.to_lowercase() {
            "csv" | "tsv" => Some(TableFormat::Spreadsheet),
            "json" => Some(TableFormat::Decathlon),
            _ => None,
        }
    }

    fn files(&self) -> Result<Files> {
        let (source, options, format) = (&*self.source, &self.options, self.table_format());
        ensure(self.list.is_none() || format == Some(TableFormat::Decathlon), || {
            "only a dataset.json has lists to choose from".into()
        })?;
        let partners = Partners::find(self.labels.as_deref(), self.masks.as_deref(), options)?;
        match format {
            None => Files::find(source, partners, self.stacks_channels, options),
            Some(TableFormat::Spreadsheet) => spreadsheet::read(source, options)?.with(&partners),
            Some(TableFormat::Decathlon) => {
                decathlon::read(source, self.list.as_deref(), options)?.with(&partners)
            }
        }
    }

    fn case(
        &self,
        channels: &[Volume],
        label: Option<&Volume>,
        mask: Option<&Volume>,
    ) -> Result<Case> {
        let image = |volume: &Volume| match &self.nodata {
            Some(nodata) => volume.with_nodata(nodata),
            None => Ok(volume.clone()),
        };
        let ids = |volume: &Volume| match self.follows {
            Some(pixels) => volume.following(pixels),
            None => volume.clone(),
        };
        let mut case = Case::new(Collection::IMAGE, image(&channels[0])?);
        for channel in &channels[1..] {
            case = case.channels(image(channel)?)?;
        }
        if let Some(label) = label.map(ids) {
            let filled = self.fill_id.map(|id| label.with_fill_id(id)).transpose()?;
            case = case.label(Collection::LABEL, filled.unwrap_or(label))?;
        }
        if let Some(mask) = mask.map(ids) {
            case = case.array(Collection::MASK, Role::Mask, mask)?;
        }
        Ok(case)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum TableFormat {
    Spreadsheet,
    Decathlon,
}
