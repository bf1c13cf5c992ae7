//! The names of cases: their words, their order, and how messages show them.

use std::{cmp::Ordering, fmt::Display, iter, path::Path};

use itertools::Itertools;
use voxfeed_io::{formats::stem, is_on_the_web, store::without_secrets};

/// How many names a message lists.
const MAX_LISTED: usize = 5;

pub(super) fn is_separator(character: char) -> bool {
    !character.is_alphanumeric()
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(is_separator).filter(|word| !word.is_empty())
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The runs of digits in `text`, and the runs between them.
pub(super) fn runs(mut text: &str) -> impl Iterator<Item = &str> + Clone {
    iter::from_fn(move || {
        let is_digit = text.bytes().next()?.is_ascii_digit();
        let end = text.bytes().position(|byte| byte.is_ascii_digit() != is_digit);
        let run;
        (run, text) = text.split_at(end.unwrap_or(text.len()));
        Some(run)
    })
}

/// The order in which `case_2` comes before `case_10`. No locale changes it.
pub(super) fn natural_order(a: &str, b: &str) -> Ordering {
    fn key(run: &str) -> (bool, usize, &str) {
        let digits = run.trim_start_matches('0');
        if is_number(run) { (false, digits.len(), digits) } else { (true, 0, run) }
    }
    runs(a).map(key).cmp(runs(b).map(key)).then_with(|| a.cmp(b))
}

/// A name for each of `paths`: the parts in which they differ, without extensions.
pub(super) fn of_paths<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<String> {
    let paths = paths.map(Path::to_string_lossy).collect_vec();
    let parts = paths.iter().map(|path| split_query(path).0.split('/').filter(|it| !it.is_empty()));
    let parts = parts.map(Vec::from_iter).collect_vec();
    let depth = parts.iter().map(Vec::len).max().unwrap_or(0);
    let differs = (0..depth).map(|at| !parts.iter().map(|it| it.get(at)).all_equal()).collect_vec();
    let name = |parts: &Vec<&str>| match differs.contains(&true) {
        true => parts.iter().zip(&differs).filter(|it| *it.1).map(|it| stem(it.0)).join("/"),
        // The path may go on within the array's file.
        false => {
            let file = parts.iter().rfind(|&&part| stem(part) != part).or(parts.last());
            file.map_or("", |it| stem(it)).into()
        }
    };
    parts.iter().map(name).collect()
}

/// A path or URL, and a web address's query with its `?`.
pub(super) fn split_query(name: &str) -> (&str, &str) {
    name.split_at(name.find('?').filter(|_| is_on_the_web(name)).unwrap_or(name.len()))
}

/// `path` for a message, without a URL's password and query.
pub(super) fn shown(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.contains("://") { without_secrets(&path) } else { path.into() }
}

/// The first few of `items`, and how many more there are.
pub(super) fn listed(items: impl IntoIterator<Item: Display>) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(MAX_LISTED).join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
