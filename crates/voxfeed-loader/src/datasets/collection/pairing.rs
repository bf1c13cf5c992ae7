//! Which label goes with which image, by their names.
//!
//! Equal names pair. Otherwise names are compared without the words that only say what kind of file
//! each is. A number is left out only if the pattern spells it, and nothing is paired unless everything is.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use voxfeed_io::formats::stem;

use super::names::{is_number, is_separator, listed, runs, shown, words};
use crate::Error;

/// Words that say what a file holds, and not which case it belongs to. Each may have a plural's `s`.
const ROLES: [&str; 26] = [
    "image",
    "img",
    "im",
    "imaging",
    "volume",
    "vol",
    "scan",
    "raw",
    "input",
    "label",
    "lbl",
    "lab",
    "labelmap",
    "seg",
    "dseg",
    "segm",
    "segmentation",
    "mask",
    "msk",
    "gt",
    "groundtruth",
    "truth",
    "annotation",
    "ann",
    "manual",
    "target",
];

/// The images, the labels or the masks.
pub(super) struct Side<'a> {
    what: &'static str,
    pattern: Option<&'a str>,
    names: Vec<&'a str>,
    paths: Vec<&'a Path>,
}

/// Why two sides do not pair.
pub(super) struct Mismatch {
    /// How many images have a partner.
    pub pairs: usize,
    message: String,
}

impl<'a> Side<'a> {
    pub fn new(
        what: &'static str,
        pattern: Option<&'a str>,
        files: impl Iterator<Item = (&'a str, &'a PathBuf)>,
    ) -> Self {
        let (names, paths) = files.map(|(name, path)| (name, path.as_path())).unzip();
        Self { what, pattern, names, paths }
    }

    fn has_folders(&self) -> bool {
        self.names.iter().any(|name| name.contains('/'))
    }

    fn shown(&self, files: &[usize]) -> String {
        listed(files.iter().map(|&at| shown(self.paths[at])))
    }

    /// The whole words that the pattern has after its last wildcard, as `_1` in `*_1.png`.
    fn ending(&self) -> &str {
        let after =
            self.pattern.and_then(|it| it.rsplit(['*', '?', ']', '}']).next()?.split('/').next());
        after.map(stem).filter(|it| it.starts_with(is_separator)).unwrap_or_default()
    }

    /// Whether the user has written `word` beside a wildcard, and so has said that it is no part of a case's name.
    fn spells(&self, word: &str) -> bool {
        let parts = self.pattern.into_iter().flat_map(|pattern| pattern.split('/'));
        let spelt = parts.filter(|part| part.contains(['*', '?', '[', '{'])).flat_map(words);
        spelt.flat_map(|it| runs(it).chain([it])).any(|it| it.to_lowercase() == word)
    }
}

impl Mismatch {
    /// For a `partner` that is one file, beside several `cases`.
    pub fn of_one_file(cases: usize, partner: &Side) -> Self {
        let (what, file) = (partner.what, partner.shown(&[0]));
        let message = format!(
            "{file} is one {what} for {cases} cases; give a pattern that matches a {what} for each"
        );
        Self { pairs: 0, message }
    }

    /// Of two attempts, the one that came closer names the files that are really amiss.
    pub fn or(self, other: Self) -> Self {
        if other.pairs > self.pairs { other } else { self }
    }
}

impl From<Mismatch> for Error {
    fn from(mismatch: Mismatch) -> Self {
        Self::Invalid(mismatch.message)
    }
}

/// For each image, the number of its partner.
pub(super) fn pair(images: &Side, partners: &Side) -> Result<Vec<usize>, Mismatch> {
    let sides = [images, partners];
    let keeps_folders =
        [true].into_iter().chain((images.has_folders() != partners.has_folders()).then_some(false));
    let endings = sides.map(Side::ending);
    let attempts = [["", ""], endings].into_iter().dedup().cartesian_product(keeps_folders);
    attempts.fold(
        by_keys(sides, [&images.names, &partners.names]),
        |pairs, (endings, with_folders)| {
            pairs.or_else(|earlier| {
                let keys = loose_keys(sides, endings, with_folders);
                by_keys(sides, keys.each_ref().map(|keys| &keys[..])).map_err(|it| it.or(earlier))
            })
        },
    )
}

fn by_keys<K: AsRef<str>>(sides: [&Side; 2], keys: [&[K]; 2]) -> Result<Vec<usize>, Mismatch> {
    let [ours, theirs] = keys.map(|keys| keys.iter().map(K::as_ref).enumerate());
    let numbers: HashMap<_, _> = theirs.clone().map(|(at, key)| (key, at)).collect();
    let order = ours.clone().filter_map(|(_, key)| numbers.get(key).copied()).collect_vec();
    let pairs = order.iter().unique().count();
    if keys.iter().all(|keys| keys.len() == pairs) {
        return Ok(order);
    }

    let files = [ours, theirs].map(|keys| keys.map(|(at, key)| (key, at)).into_group_map());
    let mut faults = Vec::new();
    for (own, other) in [(0, 1), (1, 0)] {
        let (side, wanted) = (sides[own], sides[other].what);
        let keys = keys[own].iter().map(K::as_ref);
        let lone = keys.clone().positions(|key| !files[other].contains_key(key)).collect_vec();
        if !lone.is_empty() {
            faults.push(format!("there is no {wanted} for {}", side.shown(&lone)));
        }
        let mut rivals = keys.filter_map(|key| Some((&files[own][key], files[other].get(key)?[0])));
        if let Some((rivals, partner)) = rivals.find(|(rivals, _)| rivals.len() > 1) {
            let (partner, rivals) = (sides[other].shown(&[partner]), side.shown(rivals));
            faults.push(format!("{partner} could go with more than one {}: {rivals}", side.what));
        }
    }
    if pairs == 0 {
        faults.push(
            "if their names differ in more than a word such as _seg, write that into the patterns, as \
             in '*_left.png' and '*_fine.png', list channels as in '*_{ct,pet}.nii', or name the pairs in a CSV"
                .into(),
        );
    }
    Err(Mismatch { pairs, message: faults.join("; ") })
}

/// Each side's names without its ending, their letter case, their separators, and the words that mark the side.
fn loose_keys(sides: [&Side; 2], endings: [&str; 2], with_folders: bool) -> [Vec<String>; 2] {
    let names = [0, 1].map(|own| {
        let names = sides[own].names.iter().map(|it| it.strip_suffix(endings[own]).unwrap_or(it));
        names.map(|it| plain(it, with_folders)).collect_vec()
    });
    let mut marks = [0, 1].map(|own| marks(&names[own], &names[1 - own]));
    // `cat_1` is not `dog_1`. So only one side may be marked by words that nothing explains.
    let is_explained =
        |own: usize, word: &str| runs(word).next().is_some_and(is_role) || sides[own].spells(word);
    if [0, 1].iter().all(|&own| marks[own].iter().any(|word| !is_explained(own, word))) {
        (0..2).for_each(|own| marks[own].retain(|word| is_explained(own, word)));
    }
    [0, 1].map(|own| {
        let key = |name: &String| {
            let is_kept = |word: &&str| !marks[own].contains(word) && !is_role(word);
            let key = words(name).filter(is_kept).flat_map(runs).filter(is_kept).join(" ");
            if key.is_empty() { name.clone() } else { key }
        };
        names[own].iter().map(key).collect()
    })
}

/// `name` in lower case, and without a folder that the next part repeats, as in `p01/p01_seg`.
fn plain(name: &str, with_folders: bool) -> String {
    let mut parts = name.rsplit('/');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for folder in parts.filter(|_| with_folders) {
        if !plain
            .strip_prefix(folder)
            .is_some_and(|rest| rest.chars().next().is_none_or(is_separator))
        {
            plain = format!("{folder}/{plain}");
        }
    }
    plain.to_lowercase()
}

/// The words that all of `names` have and none of `others`, and the like runs of letters within words.
fn marks<'a>(names: &'a [String], others: &[String]) -> Vec<&'a str> {
    fn pieces(name: &str) -> impl Iterator<Item = &str> {
        words(name).flat_map(|word| runs(word).chain([word]))
    }
    let theirs: HashSet<_> = others.iter().flat_map(|name| pieces(name)).collect();
    // A word such as `p1` is a case's number if the others have a `p2`, and a word such as `img7` if they have a 7.
    let is_foreign = |word: &&str| match runs(word).next() {
        Some(first) if !is_number(first) && !theirs.contains(first) => {
            names.len() > 1 || runs(word).all(|run| !theirs.contains(run))
        }
        _ => false,
    };
    let mut marks = pieces(&names[0]).filter(is_foreign).unique().collect_vec();
    marks.retain(|&mark| names.iter().all(|name| pieces(name).contains(&mark)));
    // A run within a word that is a mark itself needs no explanation of its own.
    let whole = words(&names[0]).filter(|word| marks.contains(word)).collect_vec();
    marks
        .retain(|mark| whole.contains(mark) || !whole.iter().any(|word| runs(word).contains(mark)));
    marks
}

fn is_role(word: &str) -> bool {
    ROLES.contains(&word.strip_suffix('s').unwrap_or(word))
}
