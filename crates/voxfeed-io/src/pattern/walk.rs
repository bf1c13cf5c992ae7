//! Following a pattern's segments through folders, a level at a time.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::syntax::Segment;
use crate::{
    Error, ErrorKind, OpenOptions, Result,
    formats::{ARRAY_FOLDERS, container::is_container_name, has_extension, stem},
    parallel,
    store::{Entry, Location},
};

/// Folders that a system makes for itself, and whose names do not start with a dot.
const SYSTEM_FOLDERS: [&str; 4] = ["__MACOSX", "lost+found", "@eaDir", "$RECYCLE.BIN"];

pub(super) struct Walk<'a> {
    options: &'a OpenOptions,
    /// The choices of a pattern mostly lead through the same folders.
    listings: HashMap<PathBuf, Vec<Entry>>,
    /// Keeps a bucket's connection open from one listing to the next.
    start: Option<Location>,
}

/// A path that matches a pattern's segments so far.
#[derive(Clone)]
pub(super) struct Found {
    pub path: PathBuf,
    pub name: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Folder,
    File,
    /// A container, or a path within one. Only opening it shows what it holds.
    Contained,
}

impl<'a> Walk<'a> {
    pub fn new(options: &'a OpenOptions) -> Self {
        Self { options, listings: HashMap::new(), start: None }
    }

    /// All that `segments` lead to from the folder `root`.
    pub fn follow(&mut self, root: &str, mut segments: &[Segment]) -> Result<Vec<Found>> {
        let mut start = Found { path: root.into(), name: String::new(), kind: Kind::Folder };
        // The folders above the first wildcard are not listed, which a bucket may not allow.
        while let [segment @ (Segment::Fixed(name) | Segment::Chosen(name)), rest @ ..] = segments {
            (start, segments) = (start.join(name.as_ref(), Kind::Folder, segment), rest);
        }
        let is_container =
            |path: &Path| is_container_name(&path.to_string_lossy()) && !path.is_dir();
        if start.path.ancestors().any(is_container) {
            start.kind = Kind::Contained;
        } else if !segments.is_empty() {
            let absent = |error: Error| match error.kind() {
                ErrorKind::NotFound => {
                    Error::not_found(format!("there is no folder {}", start.path.display()))
                }
                _ => error,
            };
            self.start = Some(self.locate(&start.path).map_err(absent)?);
        }

        let mut found = segments.iter().try_fold(vec![start], |found, it| self.step(found, it))?;
        if segments.last() == Some(&Segment::AnyFolders) {
            found = self.children(&found, &Segment::AnyFolders)?;
            found.retain(|it| !it.is_plain_folder());
        }
        Ok(found)
    }

    fn step(&mut self, mut found: Vec<Found>, segment: &Segment) -> Result<Vec<Found>> {
        match segment {
            Segment::OnlyFolders => found.retain(|it| it.kind == Kind::Folder),
            Segment::AnyFolders => {
                let mut level = 0..found.len();
                while !level.is_empty() {
                    let below = self.children(&found[level.clone()], segment)?.into_iter();
                    found.extend(below.filter(|it| it.is_plain_folder() && !is_loop(&it.path)));
                    level = level.end..found.len();
                }
            }
            Segment::Fixed(name) | Segment::Chosen(name) => {
                let (unlisted, folders): (Vec<_>, Vec<_>) = (found.into_iter())
                    .partition(|it| it.kind == Kind::Contained || name == "." || name == "..");
                found = self.children(&folders, segment)?;
                found.extend(unlisted.iter().map(|it| it.join(name.as_ref(), it.kind, segment)));
            }
            Segment::Wildcards(_) => {
                let children = self.children(&found, segment)?;
                if children.is_empty() && found.iter().any(|it| it.kind == Kind::Contained) {
                    return Err(Error::unsupported(
                        "wildcards do not reach into an HDF5 file or a zip archive; list its arrays in braces, as {a,b}",
                    ));
                }
                found = children;
            }
        }
        Ok(found)
    }

    /// What the folders among `parents` hold that matches `segment`.
    fn children(&mut self, parents: &[Found], segment: &Segment) -> Result<Vec<Found>> {
        let folders = parents.iter().filter(|it| it.kind == Kind::Folder);
        let unknown =
            folders.clone().map(|it| &it.path).filter(|&it| !self.listings.contains_key(it));
        let unknown = Vec::from_iter(unknown.cloned());
        let list =
            |folder: &Path| self.locate(folder)?.entries().map_err(|it| it.at(folder.display()));
        let listings = parallel::try_map(&unknown, list)?;
        self.listings.extend(unknown.into_iter().zip(listings));

        let children = folders.flat_map(|folder| {
            self.listings[&folder.path].iter().filter_map(move |entry| {
                let name = entry.name.to_string_lossy();
                let kind = || match entry.is_folder {
                    true => Kind::Folder,
                    false if is_container_name(&name) => Kind::Contained,
                    false => Kind::File,
                };
                matches(segment, &name).then(|| folder.join(entry.name.as_ref(), kind(), segment))
            })
        });
        Ok(children.collect())
    }

    fn locate(&self, folder: &Path) -> Result<Location> {
        self.options.locate(if folder.as_os_str().is_empty() { ".".as_ref() } else { folder })
    }
}

impl Found {
    fn join(&self, part: &Path, kind: Kind, segment: &Segment) -> Self {
        let name = match segment {
            Segment::Fixed(_) => self.name.clone(),
            _ if self.name.is_empty() => stem(&part.to_string_lossy()).into(),
            _ => [&self.name, stem(&part.to_string_lossy())].join("/"),
        };
        Self { path: self.path.join(part), name, kind }
    }

    /// Whether `**` enters it. An array's folder may hold millions of chunks.
    fn is_plain_folder(&self) -> bool {
        self.kind == Kind::Folder && !has_extension(&self.path.to_string_lossy(), &ARRAY_FOLDERS)
    }
}

fn matches(segment: &Segment, name: &str) -> bool {
    let is_hidden = name.starts_with('.') || SYSTEM_FOLDERS.contains(&name);
    match segment {
        Segment::Fixed(own) | Segment::Chosen(own) => own == name,
        Segment::Wildcards(glob) => {
            (!is_hidden || glob.as_str().starts_with('.')) && glob.matches(name)
        }
        Segment::AnyFolders | Segment::OnlyFolders => !is_hidden,
    }
}

/// Whether `folder` is a link back to a folder on the way to it.
fn is_loop(folder: &Path) -> bool {
    let leads_back = |target: PathBuf| {
        let above = folder.ancestors().skip(1).map(|it| Path::new(".").join(it));
        above.filter_map(|it| it.canonicalize().ok()).any(|it| it.starts_with(&target))
    };
    folder.is_symlink() && folder.canonicalize().is_ok_and(leads_back)
}
