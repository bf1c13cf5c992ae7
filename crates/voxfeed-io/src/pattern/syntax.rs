//! A pattern's text, taken apart into the steps of a walk through folders.

use std::ops::Range;

use itertools::Itertools;

use crate::{Error, Result, formats::stem};

/// The most choices that the braces of one pattern may list together.
const MAX_CHOICES: usize = 4096;
/// Marks where braces were. No path holds this character.
const CHOSEN: &str = "\0";

/// What a pattern has between two slashes.
#[derive(Debug, PartialEq)]
pub(super) enum Segment {
    /// A name that all matches share.
    Fixed(String),
    /// A name that braces have listed.
    Chosen(String),
    Wildcards(glob::Pattern),
    /// `**`
    AnyFolders,
    /// The end of a pattern whose last character is a slash.
    OnlyFolders,
}

/// A pattern with one item in place of each of its braces.
pub(super) struct Choice {
    pub items: Vec<String>,
    pub segments: Vec<Segment>,
    /// Equal for choices that differ only in their extensions.
    pub without_extensions: String,
}

pub(super) fn has_wildcards(text: &str) -> bool {
    is_glob(text) || first_braces(text).is_some()
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?']) || text.split_once('[').is_some_and(|(_, rest)| rest.contains(']'))
}

/// Each choice that `pattern`'s braces list, in their order.
pub(super) fn parse(pattern: &str) -> Result<Vec<Choice>> {
    let (mut choices, mut pending) = (Vec::new(), vec![(pattern.to_owned(), Vec::new())]);
    while let Some((text, taken)) = pending.pop() {
        match first_braces(&text) {
            Some((braces, items)) => pending.extend(items.iter().rev().map(|item| {
                let marked = item.split('/').map(|part| format!("{CHOSEN}{part}")).join("/");
                let text = [&text[..braces.start], &marked, &text[braces.end..]].concat();
                (text, [&taken[..], &[item.replace(CHOSEN, "")]].concat())
            })),
            None => choices.push(Choice {
                items: taken,
                segments: segments(&text)?,
                without_extensions: text.replace(CHOSEN, "").split('/').map(any_stem).join("/"),
            }),
        }
        if choices.len() + pending.len() > MAX_CHOICES {
            return Err(Error::over_limit(format!(
                "its braces list more than {MAX_CHOICES} choices"
            )));
        }
    }
    Ok(choices)
}

/// `name` without its extension, also if that is no format's.
fn any_stem(name: &str) -> &str {
    match stem(name) {
        whole if whole == name => name.rsplit_once('.').map_or(name, |it| it.0),
        stem => stem,
    }
}

/// The first braces that hold a comma, and the items between them. As in a shell, other braces are plain text.
fn first_braces(text: &str) -> Option<(Range<usize>, Vec<&str>)> {
    text.match_indices('{').find_map(|(open, _)| {
        let (mut depth, mut start, mut items) = (0, open + 1, Vec::new());
        for (at, byte) in text.bytes().enumerate().skip(start) {
            match (byte, depth) {
                (b'{', _) => depth += 1,
                (b'}', 1..) => depth -= 1,
                (b',' | b'}', 0) => {
                    items.push(&text[start..at]);
                    start = at + 1;
                    if byte == b'}' {
                        return (items.len() > 1).then_some((open..start, items));
                    }
                }
                _ => {}
            }
        }
        None
    })
}

fn segments(text: &str) -> Result<Vec<Segment>> {
    let is_absolute = text.trim_start_matches(CHOSEN).starts_with('/');
    let root = is_absolute.then(|| Ok(Segment::Fixed("/".into())));
    let parts = text.split('/').filter(|part| !part.trim_matches('\0').is_empty());
    let end = text.ends_with('/').then_some(Ok(Segment::OnlyFolders));
    root.into_iter().chain(parts.map(segment)).chain(end).collect()
}

fn segment(marked: &str) -> Result<Segment> {
    let text = marked.replace(CHOSEN, "");
    Ok(match &*text {
        "**" => Segment::AnyFolders,
        _ if is_glob(&text) => {
            // Shells take these two spellings, which the glob crate does not.
            let text: String =
                text.replace("[^", "[!").chars().dedup_by(|&a, &b| (a, b) == ('*', '*')).collect();
            let malformed = |error: glob::PatternError| {
                Error::invalid_input(format!("`{text}` is no pattern: {}", error.msg))
            };
            Segment::Wildcards(glob::Pattern::new(&text).map_err(malformed)?)
        }
        _ if marked.contains(CHOSEN) => Segment::Chosen(text),
        _ => Segment::Fixed(text),
    })
}
