//! Which files are the channels of one case, by their names.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    columns::Records,
    files::{Files, Matches, NamedFile},
    names::{self, is_number, is_separator, listed, natural_order, runs, shown, words},
};
use crate::{Error, Result};

/// Bands, polarisations and modalities, in the order in which they are stacked.
const CHANNELS: [&str; 25] = [
    "red", "green", "blue", "nir", "swir1", "swir2", "vv", "vh", "hh", "hv", "t1", "t1n", "t1w",
    "t1c", "t1ce", "t1gd", "t2", "t2w", "t2f", "flair", "adc", "dwi", "ct", "pet", "suv",
];
/// Higher numbers count slices, frames or cases, unless a word such as `band` says otherwise.
const MAX_NUMBER: u32 = 31;

/// What shows that files belong together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// Only their own names, which must leave little doubt.
    Names,
    /// They will be stacked only if each stack then has its label or mask.
    Partners,
}

/// A file, with its name taken apart.
struct Channel<'a> {
    case: &'a str,
    channel: String,
    file: &'a NamedFile,
}

/// The cases that `images` are the channels of, or `None` if they are not channels.
pub(super) fn stack(images: &Matches, evidence: Evidence) -> Result<Option<Files>> {
    let Some(pattern) = &images.pattern else { return Ok(None) };
    let split = |split: fn(&str) -> Option<(&str, &str)>| {
        let channels = images.files.iter().map(|file| {
            let (case, channel) = split(&file.name)?;
            Some(Channel { case, channel: channel.to_lowercase(), file })
        });
        channels.collect::<Option<Vec<_>>>()
    };
    let in_braces = words_in_braces(pattern);
    let Some(mut files) = (split(at_last_word).filter(|it| are_channels(it, &in_braces, evidence)))
        .or_else(|| split(at_first_folder).filter(|it| are_channels(it, &[], evidence)))
    else {
        return Ok(None);
    };

    let order = in_order(&files);
    let ranks: HashMap<_, _> = order.iter().zip(0..).collect();
    files.sort_by(|a, b| {
        natural_order(a.case, b.case).then(ranks[&a.channel].cmp(&ranks[&b.channel]))
    });
    let cases = files.chunk_by(|a, b| a.case == b.case);
    let names = cases.map(|case| check(case, &order).map(|()| name_of(&case[0]))).try_collect()?;
    let images = files.iter().map(|it| it.file.path.clone()).collect();
    Ok(Some(Files {
        records: Records::of_names(names),
        images,
        labels: Vec::new(),
        masks: Vec::new(),
    }))
}

/// `scene_B02` and `scene/band_2` as their case and their channel.
fn at_last_word(name: &str) -> Option<(&str, &str)> {
    // Sentinel-2 puts a resolution after the band, as in `B02_10m`.
    let name = ["_10m", "_20m", "_60m"].iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name);
    let before_word = |text| str::trim_end_matches(text, char::is_alphanumeric);
    let mut case = before_word(name);
    let earlier = before_word(case.trim_end_matches(is_separator));
    if is_number(&name[case.len()..]) && numbered(&name[earlier.len()..].to_lowercase()) {
        case = earlier;
    }
    Some((case.trim_end_matches(is_separator), &name[case.len()..]))
}

/// `red/scene` as its case and its channel.
fn at_first_folder(name: &str) -> Option<(&str, &str)> {
    name.split_once('/').map(|(channel, case)| (case, channel))
}

/// Whether `channel` is such as `band7` or `ch_01`.
fn numbered(channel: &str) -> bool {
    matches!(words(channel).flat_map(runs).collect_vec()[..], ["band" | "ch" | "channel", number] if is_number(number))
}

/// The words that `pattern` lists in braces after a wildcard, as `*_{dapi,gfp}.tif` does.
fn words_in_braces(pattern: &str) -> Vec<String> {
    let after_wildcard = pattern.split_once(['*', '?']).map_or("", |it| it.1);
    let lists = after_wildcard.split('{').skip(1).filter_map(|it| Some(it.split_once('}')?.0));
    lists.flat_map(words).filter(|word| !is_number(word)).map(str::to_lowercase).collect()
}

fn are_channels(files: &[Channel], in_braces: &[String], evidence: Evidence) -> bool {
    let is_low = |number: &str| number.parse().is_ok_and(|number: u32| number <= MAX_NUMBER);
    let is_nnunet =
        |it: &Channel| it.channel.len() == 4 && is_low(&it.channel) && !it.case.is_empty();
    let is_named = |Channel { channel, .. }: &Channel| {
        let band = channel.strip_prefix('b').map(|it| it.trim_end_matches('a'));
        band.is_some_and(is_low)
            || CHANNELS.contains(&&**channel)
            || in_braces.contains(channel)
            || numbered(channel)
    };
    let is_one_channel = files.iter().map(|it| &it.channel).all_equal();
    let shares_a_case = || !files.iter().map(|it| it.case).all_unique();
    if !files.iter().all(is_nnunet) {
        return files.iter().all(is_named) && !is_one_channel && shares_a_case();
    }
    let has_first = files.iter().any(|it| it.channel == "0000");
    match evidence {
        Evidence::Partners => has_first || is_one_channel,
        // `liver_0000` and `liver_0001` are two cases, since nothing else in their names could tell cases apart.
        Evidence::Names => {
            let names_cases =
                !files.iter().map(|it| it.case).all_equal() || runs(files[0].case).any(is_number);
            has_first && names_cases && (is_one_channel || shares_a_case())
        }
    }
}

/// All channels: as the pattern's braces list them, or else in their usual or natural order.
fn in_order(files: &[Channel]) -> Vec<String> {
    let choices = files.iter().map(|it| (&it.channel, it.file.choice)).into_grouping_map().min();
    let rank = |channel: &String| (choices[channel], CHANNELS.iter().position(|it| it == channel));
    let channels = choices.keys().map(|&it| it.clone());
    channels.sorted_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| natural_order(a, b))).collect()
}

/// Refuses the files of a `case` unless they are each of `channels` once.
fn check(case: &[Channel], channels: &[String]) -> Result<()> {
    let paths = |files: &[Channel]| listed(files.iter().map(|it| shown(&it.file.path)));
    let fault = match case.chunk_by(|a, b| a.channel == b.channel).find(|it| it.len() > 1) {
        Some(twice) => {
            format!("has the channel {} more than once: {}", twice[0].channel, paths(twice))
        }
        None if case.len() == channels.len() => return Ok(()),
        None => {
            let lacking =
                channels.iter().filter(|&channel| case.iter().all(|it| it.channel != *channel));
            let spelt = |channel: &String| match channel
                .strip_prefix('b')
                .is_some_and(|it| it.starts_with(char::is_numeric))
            {
                true => channel.to_uppercase(),
                false => channel.clone(),
            };
            format!(
                "lacks the channel {}, which other cases have: it has only {}",
                listed(lacking.map(spelt)),
                paths(case)
            )
        }
    };
    Err(Error::Invalid(format!(
        "the case {} {fault}; if each file is a case of its own, say so with --no-stack, or in Rust `stack_channels(false)`",
        name_of(&case[0])
    )))
}

fn name_of(Channel { case, file, .. }: &Channel) -> String {
    match *case {
        // The files are called only after their bands.
        "" => names::of_paths(file.path.parent().into_iter()).concat(),
        _ => case.split('/').dedup().join("/"),
    }
}
