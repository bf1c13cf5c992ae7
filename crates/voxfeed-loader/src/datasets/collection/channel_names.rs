//! The ways in which a file's name can hold a case and a channel.

use itertools::Itertools;
use voxfeed_io::formats::stem;

use super::{
    files::NamedFile,
    names::{is_number, is_separator, runs, words},
};

/// Bands, polarisations and modalities, in the order in which they are stacked.
pub(super) const CHANNELS: [&str; 25] = [
    "red", "green", "blue", "nir", "swir1", "swir2", "vv", "vh", "hh", "hv", "t1", "t1n", "t1w",
    "t1c", "t1ce", "t1gd", "t2", "t2w", "t2f", "flair", "adc", "dwi", "ct", "pet", "suv",
];
/// Higher numbers count slices, frames or cases, unless a word such as `band` says otherwise.
const MAX_NUMBER: u32 = 31;
/// Sentinel-2 puts a resolution after each band and on its folder, as in `R10m/scene_B02_10m`.
const RESOLUTIONS: [&str; 3] = ["10m", "20m", "60m"];
/// Landsat puts a band's product before it, as in `scene_SR_B4` and `scene_ST_B10`.
const PRODUCTS: [&str; 2] = ["_SR", "_ST"];
/// In braces, these choose cases and never channels.
const SPLITS: [&str; 7] = ["train", "training", "val", "valid", "validation", "test", "testing"];

/// A file, with its name taken apart.
pub(super) struct Channel<'a> {
    pub case: String,
    /// In lower case.
    pub channel: String,
    /// The channel as the file's name has it, with any resolution.
    pub spelt: &'a str,
    pub file: &'a NamedFile,
}

impl<'a> Channel<'a> {
    /// Of `scene_B02` or `scene/band_2`.
    pub fn at_last_word(file: &'a NamedFile) -> Self {
        let name = without_resolution(&file.name);
        let before_word = |text| str::trim_end_matches(text, char::is_alphanumeric);
        let mut case = before_word(name);
        let earlier = before_word(case.trim_end_matches(is_separator));
        if is_number(&name[case.len()..]) && is_numbered(&name[earlier.len()..].to_lowercase()) {
            case = earlier;
        }
        Self { spelt: &file.name[case.len()..], ..Self::new(file, case, &name[case.len()..]) }
    }

    /// Of `red/scene`.
    pub fn at_first_folder(file: &'a NamedFile) -> Option<Self> {
        file.name.split_once('/').map(|(channel, case)| Self::new(file, case, channel))
    }

    /// Of a name that has one of `items` as whole words, anywhere.
    pub fn among(file: &'a NamedFile, items: &[&'a str]) -> Option<Self> {
        let found = items.iter().filter(|item| places(&file.name, item).next().is_some());
        let (item, mut case) = (found.max_by_key(|it| it.len())?, file.name.clone());
        for at in places(&file.name, item) {
            // The separator before it goes too.
            let start = file.name[..at].strip_suffix(['_', '-', '.', ' ']).map_or(at, str::len);
            case.replace_range(start..at + item.len(), "");
        }
        Some(Self::new(file, &case, item))
    }

    fn new(file: &'a NamedFile, case: &str, spelt: &'a str) -> Self {
        let channel = spelt.to_lowercase();
        let mut case = case.trim_end_matches(is_separator);
        let has_resolution = without_resolution(&file.name) != file.name;
        if has_resolution {
            case = without_resolution(case);
        }
        if is_band(&channel) {
            case = PRODUCTS.iter().find_map(|it| case.strip_suffix(it)).unwrap_or(case);
        }
        let is_of_resolution = |folder: &str| {
            (has_resolution || is_band(&channel))
                && folder.strip_prefix('R').is_some_and(|it| RESOLUTIONS.contains(&it))
        };
        let case = case.split('/').filter(|it| !it.is_empty() && !is_of_resolution(it)).join("/");
        Self { case, channel, spelt, file }
    }

    /// Whether it is such as `B02` or `B8A`.
    pub fn is_band(&self) -> bool {
        is_band(&self.channel)
    }

    /// Whether it is a word that names a channel wherever it is found.
    pub fn is_known(&self) -> bool {
        self.is_band() || CHANNELS.contains(&&*self.channel) || is_numbered(&self.channel)
    }

    /// Whether it is such as the `0001` of `liver_0001`.
    pub fn is_nnunet(&self) -> bool {
        self.channel.len() == 4 && is_low(&self.channel) && !self.case.is_empty()
    }
}

/// The items of each pair of braces in `pattern` that could be channels, from the last pair to the first.
pub(super) fn lists_in_braces(pattern: &str) -> impl Iterator<Item = Vec<&str>> {
    let braces = pattern.rmatch_indices('{');
    let lists = braces.filter_map(|(at, _)| Some(pattern[at + 1..].split_once('}')?.0));
    let is_word = |item: &&str| {
        !item.is_empty() && !is_number(item) && !SPLITS.contains(&&*item.to_lowercase())
    };
    lists.map(move |list| {
        list.split(',').map(|it| stem(it).trim_matches(is_separator)).filter(is_word).collect()
    })
}

/// Where `name` has `item` as whole words, from the last place to the first.
fn places(name: &str, item: &str) -> impl Iterator<Item = usize> {
    name.rmatch_indices(item).map(|it| it.0).filter(move |&at| {
        let around = [name[..at].chars().next_back(), name[at + item.len()..].chars().next()];
        around.into_iter().flatten().all(is_separator)
    })
}

fn without_resolution(name: &str) -> &str {
    RESOLUTIONS.iter().find_map(|it| name.strip_suffix(it)?.strip_suffix('_')).unwrap_or(name)
}

fn is_low(number: &str) -> bool {
    number.parse().is_ok_and(|number: u32| number <= MAX_NUMBER)
}

fn is_band(channel: &str) -> bool {
    channel.strip_prefix('b').is_some_and(|it| is_low(it.trim_end_matches('a')))
}

/// Whether `channel` is such as `band7` or `ch_01`.
fn is_numbered(channel: &str) -> bool {
    matches!(words(channel).flat_map(runs).collect_vec()[..], ["band" | "ch" | "channel", number] if is_number(number))
}
