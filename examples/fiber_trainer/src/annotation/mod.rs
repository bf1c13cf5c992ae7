//! Reads annotated fibers from NML, VC3D JSON and SWC: in a file, a folder or a zip archive.

pub mod nml;
mod swc;
mod vc3d;

use std::{
    fmt,
    fs::File,
    io::{Cursor, Read},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use walkdir::WalkDir;
use zip::ZipArchive;

use crate::fiber::{Course, Zyx};

/// No volume that voxfeed opens is longer.
const MAX_COORDINATE: f64 = (1 << 30) as f64;
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_ARCHIVE_DEPTH: usize = 3;

/// A fiber as its file has it, in the voxels of level 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree {
    pub nodes: Vec<Zyx>,
    /// Each holds two indices into `nodes`.
    pub edges: Vec<[usize; 2]>,
    pub course: Option<Course>,
    pub title: Title,
    /// What an NML file says that it was traced in.
    pub dataset: Option<Arc<Dataset>>,
}

/// How a fiber is known in its file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Title {
    pub id: Option<u64>,
    pub name: Option<String>,
}

/// A scan, as WebKnossos knows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dataset {
    pub name: Option<String>,
    /// A voxel's size, and its unit unless that is the nanometre.
    pub scale: Option<(Zyx, Option<String>)>,
}

/// A well-formed file that is about something else.
#[derive(Debug)]
struct Foreign(String);

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Every tree that has a node.
pub fn read(path: &Path) -> Result<Vec<Tree>> {
    let read = || {
        let file = File::open(path)?;
        let mut trees = if path.is_dir() {
            read_folder(path)?
        } else {
            let format = Format::of(path);
            let format =
                format.context("the name of a file of fibers ends in .nml, .json, .swc or .zip")?;
            named_after(path, format.read(file, 0)?)
        };
        trees.retain(|tree| !tree.nodes.is_empty());
        ensure!(!trees.is_empty(), "it holds no fiber in NML, VC3D JSON or SWC");
        let mut datasets =
            trees.iter().filter_map(|tree| tree.dataset.as_ref()?.name.as_ref()).unique();
        if let Some((one, another)) = datasets.next_tuple() {
            bail!(
                "its files belong to different datasets, {one:?} and {another:?}; give those of one"
            );
        }
        Ok(trees)
    };
    read().with_context(|| path.display().to_string())
}

/// VC3D and SWC have no names but those of their files.
fn named_after(file: &Path, mut trees: Vec<Tree>) -> Vec<Tree> {
    let (stem, is_alone) = (file.file_stem().unwrap_or_default().display(), trees.len() == 1);
    for (number, tree) in (1..).zip(&mut trees).filter(|(_, tree)| tree.title == Title::default()) {
        tree.title.name =
            Some(if is_alone { stem.to_string() } else { format!("{stem}_{number}") });
    }
    trees
}

fn read_folder(folder: &Path) -> Result<Vec<Tree>> {
    let files = WalkDir::new(folder)
        .follow_links(true)
        .into_iter()
        .filter_ok(|it| it.file_type().is_file());
    let names = files.map(|file| Ok(file?.path().strip_prefix(folder)?.to_owned()));
    read_members(names.collect::<Result<_>>()?, |name, format| {
        format.read(File::open(folder.join(name))?, 0)
    })
}

fn read_archive(bytes: Vec<u8>, depth: usize) -> Result<Vec<Tree>> {
    ensure!(
        depth < MAX_ARCHIVE_DEPTH,
        "archives lie more than {MAX_ARCHIVE_DEPTH} deep in each other"
    );
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let names = archive.file_names().filter_ok(|name| !name.ends_with('/'));
    let names = names.map_ok(|name| name.into_owned().into()).try_collect()?;
    read_members(names, |name, format| {
        format.read(archive.by_name(&name.to_string_lossy())?, depth + 1)
    })
}

/// Files of other kinds may lie among the fibers, such as a project's settings or a file manager's notes.
fn read_members(
    mut names: Vec<PathBuf>,
    mut read: impl FnMut(&Path, Format) -> Result<Vec<Tree>>,
) -> Result<Vec<Tree>> {
    let is_hidden = |part: Component| matches!(part, Component::Normal(name) if name.as_encoded_bytes()[0] == b'.');
    names.retain(|name| !name.components().any(is_hidden));
    names.sort();
    let mut trees = Vec::new();
    for name in names {
        match Format::of(&name).map(|format| read(&name, format)) {
            Some(Ok(more)) => trees.extend(named_after(&name, more)),
            Some(Err(error)) if !error.is::<Foreign>() => {
                return Err(error.context(name.display().to_string()));
            }
            _ => {}
        }
    }
    Ok(trees)
}

#[derive(Clone, Copy)]
enum Format {
    Nml,
    Vc3d,
    Swc,
    Zip,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match extension(path).as_str() {
            "nml" | "xml" => Some(Self::Nml),
            "json" => Some(Self::Vc3d),
            "swc" => Some(Self::Swc),
            "zip" => Some(Self::Zip),
            _ => None,
        }
    }

    /// `depth` archives lie around the file.
    fn read(self, file: impl Read, depth: usize) -> Result<Vec<Tree>> {
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than the limit of 1 GiB");
        // Only ASCII matters here, so a name in another encoding does no harm.
        let text =
            || String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        match self {
            Self::Nml => nml::parse(&text()).context("not valid NML"),
            Self::Vc3d => Ok(vec![vc3d::parse(&text()).context("not a valid VC3D fiber")?]),
            Self::Swc => swc::parse(&text()).context("not valid SWC"),
            Self::Zip => read_archive(bytes, depth),
        }
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// All three formats are XYZ.
fn position([x, y, z]: [f64; 3]) -> Result<Zyx> {
    ensure!(
        [x, y, z].iter().all(|coordinate| coordinate.abs() <= MAX_COORDINATE),
        "({x}, {y}, {z}) is not a finite position within 2^30 voxels"
    );
    Ok(Zyx::new(z, y, x))
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use tempfile::TempDir;
    use voxfeed::{Seed, rand::RngExt};
    use zip::{ZipWriter, write::SimpleFileOptions};

    use super::*;

    const FILES: [(&str, &str); 7] = [
        ("._a.nml", "\0\u{5}"),
        ("a.NML", "\u{feff}<things><thing><node id='1' x='1' y='2' z='3'/></thing></things>"),
        ("b.swc", "1 0 4 5 6 1 -1"),
        (
            "c.json",
            r#"{"type": "vc3d_fiber", "line_points": [[7, 8, 9]], "control_points": [[7, 8, 9]]}"#,
        ),
        ("meta.json", r#"{"scale": 2}"#),
        ("meta.xml", "<OME/>"),
        ("notes.txt", "Tuesday"),
    ];

    #[test]
    fn a_folder_and_an_archive_give_the_fibers_of_their_files() {
        let folder = TempDir::new().unwrap();
        let (whole, folder) = (folder.path(), &folder.path().join("export"));
        fs::create_dir(folder).unwrap();
        let mut archive = ZipWriter::new(File::create(whole.join("all.ZIP")).unwrap());
        for (name, text) in FILES.into_iter().rev() {
            fs::write(folder.join(name), text).unwrap();
            archive.start_file(format!("export/{name}"), SimpleFileOptions::default()).unwrap();
            archive.write_all(text.as_bytes()).unwrap();
        }
        archive.finish().unwrap();

        for path in [folder, &whole.join("all.ZIP")] {
            let nodes = read(path).unwrap().into_iter().flat_map(|tree| tree.nodes);
            assert!(nodes.map(|node| node.to_array()).eq([
                [3., 2., 1.],
                [6., 5., 4.],
                [9., 8., 7.]
            ]));
        }
        assert_eq!(read(whole).unwrap().len(), 2 * 3);
        let cause = |name| format!("{:#}", read(&folder.join(name)).unwrap_err());
        assert!(cause("meta.json").contains("vc3d_fiber"));
        assert!(cause("notes.txt").contains(".nml, .json, .swc or .zip"));
        assert_eq!(read(folder).unwrap()[1].title.name.as_deref(), Some("b"));
        for name in ["scan", "another"] {
            let parameters =
                format!("<things><parameters><experiment name='{name}'/></parameters>");
            fs::write(
                folder.join(name).with_extension("nml"),
                FILES[1].1.replace("<things>", &parameters),
            )
            .unwrap();
        }
        assert!(cause("").contains(r#"different datasets, "another" and "scan""#));
        fs::write(folder.join("d.json"), "{").unwrap();
        assert!(cause("").contains("d.json: not a valid VC3D fiber"));
    }

    #[test]
    fn a_mangled_file_gives_an_error_or_sound_trees() {
        let nml = "<things><thing><node id='1' x='1' y='2' z='3'/><node id='2' x='4' y='2' z='3'/>\
            <edge source='1' target='2'/></thing></things>";
        let json = r#"{"type": "vc3d_fiber", "line_points": [[0, 0, 1], [4, 0, 1], [8, 0, 1]],
            "control_points": [[1, 0, 1], [7, 0, 1]]}"#;
        let swc = "id type x y z radius parent\n1 0 4 5 6 1 -1\n2 0 5 5 6 1 1\n3 0 6 5 6 1 2\n";
        let splinters = ["", "0", "1", "-", "nan", "e99", "e-300", ",", ";", "\n", "é", "\0"];
        let mut rng = Seed::new(0).rng();
        for (format, text) in [(Format::Nml, nml), (Format::Vc3d, json), (Format::Swc, swc)] {
            let mut nodes = 0;
            for _ in 0..20_000 {
                let mut bytes = text.as_bytes().to_vec();
                for _ in 0..rng.random_range(1..4) {
                    let start = rng.random_range(0..bytes.len());
                    let end = bytes.len().min(start + rng.random_range(0..3));
                    bytes.splice(
                        start..end,
                        splinters[rng.random_range(0..splinters.len())].bytes(),
                    );
                }
                for tree in format.read(&bytes[..], 0).into_iter().flatten() {
                    let is_sound = tree.nodes.iter().all(|node| node.is_finite())
                        && tree.edges.iter().flatten().all(|&end| end < tree.nodes.len());
                    assert!(is_sound, "{}", bytes.escape_ascii());
                    nodes += tree.nodes.len();
                }
            }
            assert!(nodes > 0);
        }
    }
}
