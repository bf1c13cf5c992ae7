//! Which files are the channels of one case, by their names.

use std::{collections::HashMap, path::Path};

use itertools::Itertools;
use voxfeed_io::formats::stem;

use super::{
    channel_names::{CHANNELS, Channel, lists_in_braces},
    columns::Records,
    files::{Files, Matches, NamedFile},
    names::{self, listed, natural_order, shown, words},
};
use crate::{Error, Result};

const NNUNET_FOLDERS: [&str; 2] = ["imagesTr", "imagesTs"];
/// Words in the names of the files that Sentinel-2 and Landsat have beside their plain bands.
const OTHER_LAYERS: [&str; 6] = ["QA", "SCL", "TCI", "AOT", "WVP", "VCID"];
const OR_NO_STACK: &str =
    "if each file is a case of its own, say so with --no-stack, or in Rust `stack_channels(false)`";

/// What shows that files belong together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// Only their own names, which must leave little doubt.
    Names,
    /// They will be stacked only if each stack then has its label or mask.
    Partners,
}

/// The cases that `images` are the channels of, or `None` if they are not channels.
pub(super) fn stack(images: &Matches, evidence: Evidence) -> Result<Option<Files>> {
    let Some(pattern) = &images.pattern else { return Ok(None) };
    let Some(mut files) = by_last_words(&images.files, evidence)
        .or_else(|| by_braces(&images.files, pattern, evidence))
        .or_else(|| by_first_folders(&images.files, evidence))
    else {
        return check_no_bands_among_layers(&images.files).map(|()| None);
    };

    let order = in_order(&files);
    let ranks: HashMap<_, _> = order.iter().zip(0..).collect();
    files.sort_by(|a, b| {
        natural_order(&a.case, &b.case).then(ranks[&a.channel].cmp(&ranks[&b.channel]))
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

fn by_last_words(files: &[NamedFile], evidence: Evidence) -> Option<Vec<Channel<'_>>> {
    let files = files.iter().map(Channel::at_last_word).collect_vec();
    let are_channels = match files.iter().all(Channel::is_nnunet) {
        true => are_numbered_channels(&files, evidence),
        false => files.iter().all(Channel::is_known) && make_stacks(&files),
    };
    are_channels.then_some(files)
}

/// Braces before any wildcard usually choose cases, as in `{cat,dog}/*`, so there it takes known channels or partners.
fn by_braces<'a>(
    files: &'a [NamedFile],
    pattern: &'a str,
    evidence: Evidence,
) -> Option<Vec<Channel<'a>>> {
    let (before, after) = pattern.split_once(['*', '?']).unwrap_or((pattern, ""));
    let split = |items: Vec<_>| {
        let files: Vec<_> =
            files.iter().map(|it| Channel::among(it, &items)).collect::<Option<_>>()?;
        make_stacks(&files).then_some(files)
    };
    let is_sure =
        |files: &Vec<_>| evidence == Evidence::Partners || files.iter().all(Channel::is_known);
    lists_in_braces(after)
        .find_map(split)
        .or_else(|| lists_in_braces(before).filter_map(split).find(is_sure))
}

/// Without partners, `red/1` and `green/1` may as well be pictures of two classes.
fn by_first_folders(files: &[NamedFile], evidence: Evidence) -> Option<Vec<Channel<'_>>> {
    if evidence != Evidence::Partners {
        return None;
    }
    let files: Vec<_> = files.iter().map(Channel::at_first_folder).collect::<Option<_>>()?;
    (files.iter().all(Channel::is_known) && make_stacks(&files)).then_some(files)
}

fn make_stacks(files: &[Channel]) -> bool {
    !files.iter().map(|it| &it.channel).all_equal() && !files.iter().map(|it| &it.case).all_unique()
}

/// Pictures and frames are numbered just as nnU-Net's channels are, so numbers alone are no evidence.
fn are_numbered_channels(files: &[Channel], evidence: Evidence) -> bool {
    let has_first = files.iter().any(|it| it.channel == "0000");
    if evidence == Evidence::Partners {
        return has_first || files.iter().map(|it| &it.channel).all_equal();
    }
    let is_in_nnunet_folder = |it: &Channel| {
        let folder = it.file.path.parent().and_then(Path::file_name);
        folder.is_some_and(|folder| NNUNET_FOLDERS.iter().any(|&it| folder == it))
    };
    let stems_share_numbers = || {
        let numbers = files.iter().map(|it| ((it.file.path.parent(), &it.case), &it.channel));
        let stems = numbers.into_group_map().into_iter().filter(|it| it.1[0] == "0000");
        !stems.map(|((folder, _), numbers)| (folder, numbers)).all_unique()
    };
    has_first && (files.iter().all(is_in_nnunet_folder) || stems_share_numbers())
}

/// A scene's other layers keep its bands from stacking, and nobody wants each of those files as a case.
fn check_no_bands_among_layers(files: &[NamedFile]) -> Result<()> {
    if !files.iter().any(|file| words(&file.name).any(|it| OTHER_LAYERS.contains(&it))) {
        return Ok(());
    }
    let (bands, others): (Vec<_>, Vec<_>) =
        files.iter().map(Channel::at_last_word).partition(Channel::is_band);
    if others.is_empty() || !make_stacks(&bands) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the pattern matches bands, and also files that are none: {}; {}; {OR_NO_STACK}",
        paths(&others),
        advice(bands.iter().filter(|it| it.case == bands[0].case))
    )))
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
    let fault = match case.chunk_by(|a, b| a.channel == b.channel).find(|it| it.len() > 1) {
        Some(twice) => {
            let (channel, advice) = (spelt(&twice[0].channel), advice(case.iter()));
            format!("has the channel {channel} more than once: {}; {advice}", paths(twice))
        }
        None if case.len() == channels.len() => return Ok(()),
        None => {
            let lacking =
                channels.iter().filter(|&channel| case.iter().all(|it| it.channel != *channel));
            format!(
                "lacks the channel {}, which other cases have: it has only {}; add what is \
                 missing, or list in braces only channels that all cases have",
                listed(lacking.map(|it| spelt(it))),
                paths(case)
            )
        }
    };
    Err(Error::Invalid(format!("the case {} {fault}; {OR_NO_STACK}", name_of(&case[0]))))
}

/// How to match just one file for each of the channels of a `case`.
fn advice<'a>(case: impl Iterator<Item = &'a Channel<'a>>) -> String {
    let files = case.unique_by(|it| &it.channel).collect_vec();
    let name = files[0].file.path.file_name().unwrap_or_default().to_string_lossy();
    let (channels, extension) =
        (files.iter().map(|it| it.spelt).join(","), &name[stem(&name).len()..]);
    format!("name the channels in braces, as in '*{{{channels}}}{extension}'")
}

fn paths(files: &[Channel]) -> String {
    listed(files.iter().map(|it| shown(&it.file.path)))
}

fn spelt(channel: &str) -> String {
    match channel.strip_prefix('b').is_some_and(|it| it.starts_with(char::is_numeric)) {
        true => channel.to_uppercase(),
        false => channel.into(),
    }
}

fn name_of(Channel { case, file, .. }: &Channel) -> String {
    match case.as_str() {
        // The files are called only after their bands.
        "" => names::of_paths(file.path.parent().into_iter()).concat(),
        _ => case.split('/').dedup().join("/"),
    }
}
