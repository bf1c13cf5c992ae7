//! Which files make up each case, before any is opened.

use std::{
    collections::HashSet,
    env,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use voxfeed_io::OpenOptions;

use super::{
    channels::{self, Evidence},
    columns::Records,
    names::{self, natural_order},
    pairing::{self, Mismatch, Side},
};
use crate::{Result, error::ensure};

/// The files of at least one case.
pub(super) struct Files {
    pub records: Records,
    /// Equally many for each case, one case after the other.
    pub images: Vec<PathBuf>,
    /// One for each case, or none at all.
    pub labels: Vec<PathBuf>,
    /// One for each case, or none at all.
    pub masks: Vec<PathBuf>,
}

/// What a pattern has matched, or a file that was named outright.
#[derive(Clone)]
pub(super) struct Matches {
    /// The pattern, or `None` for a single file.
    pub pattern: Option<String>,
    /// In the natural order of their names.
    pub files: Vec<NamedFile>,
}

#[derive(Clone)]
pub(super) struct NamedFile {
    pub name: String,
    pub path: PathBuf,
    /// Which of the choices in the pattern's braces the file is.
    pub choice: usize,
}

/// The labels and the masks that are to be paired with images.
pub(super) struct Partners {
    labels: Option<Matches>,
    masks: Option<Matches>,
}

impl Files {
    /// The cases of a pattern or of a single file.
    pub fn find(
        source: &Path,
        mut partners: Partners,
        stacks: bool,
        options: &OpenOptions,
    ) -> Result<Self> {
        let mut images = Matches::find(source, options)?;
        partners.labels.iter_mut().chain(&mut partners.masks).for_each(|it| images.separate(it));
        let stacked = |evidence| if stacks { channels::stack(&images, evidence) } else { Ok(None) };
        let pattern = images.pattern.as_deref();
        if partners.labels.is_none() && partners.masks.is_none() {
            return Ok(stacked(Evidence::Names)?.unwrap_or_else(|| images.one_case_each()));
        }
        // Partners show what a case is: files that each have their own are not channels.
        let mismatch = match partners.give_to(images.one_case_each(), pattern) {
            Ok(files) => return Ok(files),
            Err(mismatch) => mismatch,
        };
        match stacked(Evidence::Partners) {
            Ok(Some(files)) => {
                partners.give_to(files, pattern).map_err(|it| it.or(mismatch).into())
            }
            Err(error) if mismatch.pairs == 0 => Err(error),
            _ => Err(mismatch.into()),
        }
    }

    /// These cases of a table, with the labels or masks that the table does not name.
    pub fn with(self, partners: &Partners) -> Result<Self> {
        for (own, given, what) in
            [(&self.labels, &partners.labels, "labels"), (&self.masks, &partners.masks, "masks")]
        {
            ensure(own.is_empty() || given.is_none(), || {
                format!("the table names its own {what}, so no others can be given")
            })?;
        }
        Ok(partners.give_to(self, None)?)
    }
}

impl Partners {
    pub fn find(
        labels: Option<&Path>,
        masks: Option<&Path>,
        options: &OpenOptions,
    ) -> Result<Self> {
        let find = |name: Option<&Path>| name.map(|name| Matches::find(name, options)).transpose();
        let (mut labels, mut masks) = (find(labels)?, find(masks)?);
        if let (Some(labels), Some(masks)) = (&mut labels, &mut masks) {
            labels.separate(masks);
        }
        Ok(Self { labels, masks })
    }

    /// Pairs them with the cases of `files`, which `pattern` has found.
    fn give_to(&self, mut files: Files, pattern: Option<&str>) -> Result<Files, Mismatch> {
        let firsts = files.images.iter().step_by(files.images.len() / files.records.len());
        let names = (0..files.records.len()).map(|row| files.records.name(row));
        let images = Side::new("image", pattern, names.zip(firsts));
        for (paths, partners, what) in
            [(&mut files.labels, &self.labels, "label"), (&mut files.masks, &self.masks, "mask")]
        {
            let Some(Matches { pattern, files: theirs }) = partners else { continue };
            let side =
                Side::new(what, pattern.as_deref(), theirs.iter().map(|it| (&*it.name, &it.path)));
            let order = match (files.records.len(), pattern) {
                (1, None) => vec![0],
                (cases, None) => return Err(Mismatch::of_one_file(cases, &side)),
                _ => pairing::pair(&images, &side)?,
            };
            *paths = order.into_iter().map(|at| theirs[at].path.clone()).collect();
        }
        Ok(files)
    }
}

impl Matches {
    fn find(name: &Path, options: &OpenOptions) -> Result<Self> {
        if !options.is_pattern(name) {
            let (path, name) = (name.into(), names::of_paths([name].into_iter()).remove(0));
            return Ok(Self { pattern: None, files: vec![NamedFile { name, path, choice: 0 }] });
        }
        let files = options.find(name)?.into_iter();
        let mut files = files
            .map(|it| NamedFile { name: it.name, path: it.path, choice: it.choice })
            .collect_vec();
        files.sort_by(|a, b| natural_order(&a.name, &b.name));
        Ok(Self { pattern: Some(name.to_string_lossy().into()), files })
    }

    /// Leaves the files that both have to the narrower pattern, as where `*.png` also matches
    /// `*_mask.png`. If both have only those, the files are meant to serve twice.
    fn separate(&mut self, other: &mut Self) {
        let here = env::current_dir().unwrap_or_default();
        let absolute = |file: &NamedFile| here.join(&file.path);
        let theirs: HashSet<_> = other.files.iter().map(absolute).collect();
        let shared: HashSet<_> =
            self.files.iter().map(absolute).filter(|it| theirs.contains(it)).collect();
        let wider = [self, other].into_iter().find(|it| it.files.len() > shared.len());
        if let Some(wider) = wider.filter(|_| !shared.is_empty()) {
            wider.files.retain(|file| !shared.contains(&absolute(file)));
        }
    }

    fn one_case_each(&self) -> Files {
        let names = self.files.iter().map(|it| &it.name).collect();
        let images = self.files.iter().map(|it| it.path.clone()).collect();
        Files { records: Records::of_names(names), images, labels: Vec::new(), masks: Vec::new() }
    }
}
