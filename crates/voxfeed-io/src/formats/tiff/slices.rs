//! A local folder of numbered TIFFs, one for each slice.

use std::{ffi::OsString, path::Path, sync::Arc};

use itertools::Itertools;
use rayon::prelude::*;

use super::{
    EXTENSIONS,
    arrangement::{Arrangement, page_axes},
    colours, description,
    file::TiffFile,
    stack::{NamedPage, Stack},
};
use crate::{Error, OpenOptions, Result, formats::has_extension, source::Source, store::Location};

/// `None` if the folder has no TIFF, or is remote and so cannot be listed.
pub(crate) fn open(location: &Location, options: &OpenOptions) -> Result<Option<Arc<dyn Source>>> {
    let Some(folder) = location.as_path() else { return Ok(None) };
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        // macOS leaves a hidden twin of each file on some disks.
        let is_hidden = name.as_encoded_bytes().starts_with(b".");
        if !is_hidden && has_extension(&name.to_string_lossy(), &EXTENSIONS) {
            names.push(name);
        }
    }
    if names.is_empty() {
        return Ok(None);
    }

    let names = in_order(names)?;
    let open = |name: &OsString| TiffFile::open(&Location::local(folder.join(name)));
    let slice = |(number, name): (usize, &OsString)| {
        let page = open(name).and_then(|mut file| match &file.chain.clone().images[..] {
            [image] => file.page(image),
            pages => Err(Error::unsupported(format!(
                "it has {} pages, so it is not a slice",
                pages.len()
            ))),
        });
        let name = name.display().to_string();
        Ok(NamedPage { number, page: page.map_err(|error| error.context(&name))?, name })
    };
    let pages = names.par_iter().enumerate().map(slice).collect::<Result<Vec<_>>>()?;
    let grid = pages[0].page.grid;
    let arrangement =
        Arrangement::new(&[vec![('Z', names.len())], page_axes(&grid)].concat(), &grid)?;
    let mut stack = Stack::new(location, "TIFF slices", arrangement, 0, pages)?;

    // The first slice speaks for all. The order of pages in its description is of no concern here.
    let mut first = open(&names[0])?;
    let (metadata, chain) =
        (description::metadata_of_slice(&mut first, options)?, first.chain.clone());
    metadata.describe(&mut stack.info, &mut first.tags(&chain.images[0]))?;
    stack.info.format = "TIFF slices";
    colours::apply(stack, &mut first.tags(&chain.images[0]), options).map(Some)
}

/// A file's name, taken apart.
struct Numbered {
    name: OsString,
    words: Vec<String>,
    numbers: Vec<u128>,
}

impl Numbered {
    fn new(name: OsString) -> Self {
        let stem =
            Path::new(&name).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let (mut words, mut numbers) = (Vec::new(), Vec::new());
        for (_, run) in &stem.chars().chunk_by(char::is_ascii_digit) {
            let run: String = run.collect();
            match run.parse() {
                Ok(number) => numbers.push(number),
                Err(_) => words.push(run),
            }
        }
        Self { name, words, numbers }
    }
}

/// A stray or missing file would shift every later slice, so the numbers must rise in even steps.
fn in_order(names: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut files = names.into_iter().sorted().map(Numbered::new).collect_vec();
    let differ = |(a, b): &(&Numbered, &Numbered)| {
        a.words != b.words || a.numbers.len() != b.numbers.len() || a.numbers == b.numbers
    };
    if let Some((a, b)) = files.iter().tuple_windows().find(differ) {
        let (a, b) = (a.name.display(), b.name.display());
        return Err(Error::corrupt(format!(
            "{a} and {b} are not named alike with different numbers, as slices are"
        )));
    }

    // Of several numbers in a name, the slice's is the one that takes the most values.
    let values = |&field: &usize| files.iter().map(|file| file.numbers[field]).unique().count();
    if let Some(field) = (0..files[0].numbers.len()).rev().max_by_key(values) {
        files.sort_by_key(|file| file.numbers[field]);
        let step = |pair: &[Numbered; 2]| pair[1].numbers[field] - pair[0].numbers[field];
        let least = files.array_windows().map(step).min().unwrap_or(1).max(1);
        if let Some(pair @ [a, b]) = files.array_windows().find(|pair| step(pair) != least) {
            let fault = if step(pair) == 0 {
                "a number is repeated in"
            } else {
                "a slice is missing between"
            };
            return Err(Error::corrupt(format!(
                "{fault} {} and {}",
                a.name.display(),
                b.name.display()
            )));
        }
    }
    Ok(files.into_iter().map(|file| file.name).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ordered(names: &str) -> String {
        in_order(names.split(' ').map(Into::into).collect()).map_or_else(
            |error| error.to_string(),
            |names| names.iter().map(|it| it.display()).join(" "),
        )
    }

    #[test]
    fn numbers_decide_the_order_and_must_be_evenly_spaced() {
        assert_eq!(ordered("S10.TIF s2.tif s06.tiff"), "s2.tif s06.tiff S10.TIF");
        assert_eq!(ordered("s7_z10_c1.tif s7_z9_c1.tif"), "s7_z9_c1.tif s7_z10_c1.tif");
        assert_eq!(ordered("only.tif"), "only.tif");
        assert_eq!(ordered("1.tif 2.tif 4.tif"), "a slice is missing between 2.tif and 4.tif");
        assert!(ordered("z1c1.tif z1c2.tif z2c1.tif z2c2.tif").contains("repeated"));
        assert!(ordered("1.tif 2.tif preview.tif").contains("not named alike"));
        assert!(ordered("a.tif b.tif").contains("not named alike"));
    }
}
