//! Finding the arrays that a pattern such as `images/*.nii.gz` names, on a disk or in a bucket.

mod companions;
mod syntax;
mod walk;

use std::{
    collections::HashSet,
    env,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use self::{syntax::Choice, walk::Walk};
use crate::{Error, ErrorKind, OpenOptions, Result, store::without_secrets};

/// A file or folder that a pattern names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Match {
    /// The path or URL, as [`OpenOptions::open`] takes it.
    pub path: PathBuf,
    /// The parts of the path for which the pattern has wildcards or braces, without their extensions:
    /// `north/017` for `*/images/*.tif`.
    pub name: String,
    /// Which of the choices that the pattern's braces list has matched first, counted from 0.
    pub choice: usize,
}

impl OpenOptions {
    /// Whether `name` is a pattern for [`find`](Self::find), and not the name of one array.
    ///
    /// What exists is no pattern, whatever characters its name has. Nor is a web address's query.
    pub fn is_pattern(&self, name: impl AsRef<Path>) -> bool {
        let Some(name) = name.as_ref().to_str() else { return false };
        if is_on_the_web(name) {
            return without_secrets(name).contains('*');
        }
        let is_absent =
            |error: Error| [ErrorKind::NotFound, ErrorKind::Forbidden].contains(&error.kind());
        syntax::has_wildcards(split_root(name).1)
            && (!name.contains("://")
                || name.contains('*')
                || self.open(name).is_err_and(is_absent))
    }

    /// Finds the files and folders that `pattern` names, locally or in a bucket, in the order of their paths.
    ///
    /// A pattern may have `*`, `?`, `[a-z]`, `{this,that}`, and `**` for any number of folders. It may
    /// go on within a container, as `*.h5/volumes/raw` does. Wildcards pass over hidden files, and over
    /// files that only accompany an array, such as the `.raw` of a `.mhd`.
    ///
    /// # Errors
    ///
    /// If the pattern is malformed or matches nothing, an item in its braces that is no extension
    /// matches nothing, or a folder cannot be listed.
    pub fn find(&self, pattern: impl AsRef<Path>) -> Result<Vec<Match>> {
        let pattern = pattern.as_ref().to_string_lossy();
        let is_on_the_web = is_on_the_web(&pattern);
        let matches = match is_on_the_web {
            true => Err(Error::unsupported(
                "a web server cannot be listed; name the files in a CSV, or use an s3://, gs:// or az:// URL",
            )),
            false => self.matches(&pattern),
        };
        matches.map_err(|it| {
            it.at(if is_on_the_web { without_secrets(&pattern) } else { pattern.into() })
        })
    }

    fn matches(&self, pattern: &str) -> Result<Vec<Match>> {
        // The quotes that keep a shell from expanding the wildcards keep it from expanding `~` too.
        let at_home = pattern.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
        let (root, rest) =
            split_root(at_home.as_ref().and_then(|it| it.to_str()).unwrap_or(pattern));
        let (mut walk, mut matches) = (Walk::new(self), Vec::new());
        let choices = syntax::parse(rest)?;
        for (choice, Choice { segments, .. }) in choices.iter().enumerate() {
            let found = walk.follow(root, segments)?.into_iter();
            matches.extend(found.map(|it| Match { path: it.path, name: it.name, choice }));
        }
        let unmatched = unmatched_items(&choices, &matches);
        matches.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        matches.dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());
        companions::remove(&mut matches);
        match (&matches[..], &unmatched[..]) {
            ([], _) => Err(Error::not_found("no file matches this pattern")),
            (_, []) => Ok(matches),
            (_, items) => Err(Error::not_found(format!(
                "no file matches `{}` in this pattern's braces; correct that, or leave it out",
                items.join("`, `")
            ))),
        }
    }
}

/// The items in braces that have led to none of `matches`, and would not have with another extension.
fn unmatched_items<'a>(choices: &'a [Choice], matches: &[Match]) -> Vec<&'a str> {
    let found: HashSet<_> = matches
        .iter()
        .map(|it| it.choice)
        .dedup()
        .map(|at| &choices[at].without_extensions)
        .collect();
    let matched = choices.iter().filter(|it| found.contains(&it.without_extensions));
    let matched: HashSet<_> = matched.flat_map(|it| &it.items).collect();
    let items = choices.iter().flat_map(|it| &it.items).unique();
    items.filter(|it| !matched.contains(it)).map(String::as_str).collect()
}

/// Whether `name` is an `http` or `https` URL, in any letter case.
pub fn is_on_the_web(name: &str) -> bool {
    let is_web = |scheme: &str| ["http", "https"].iter().any(|it| scheme.eq_ignore_ascii_case(it));
    name.split_once("://").is_some_and(|(scheme, _)| is_web(scheme))
}

/// Splits off the start of `pattern` that is to be taken literally: its bucket, or as much of it as exists.
fn split_root(pattern: &str) -> (&str, &str) {
    let mut ends = pattern.match_indices('/').map(|(at, _)| at + 1).chain([pattern.len()]);
    let end = match pattern.find("://") {
        Some(scheme) => ends.find(|&end| end > scheme + "://".len()),
        None => ends.rfind(|&end| Path::new(pattern[..end].trim_end_matches('/')).exists()),
    };
    pattern.split_at(end.unwrap_or(0))
}
