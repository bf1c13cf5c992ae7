//! The command line's contract. tests/python compares its results with zarr-python and SciPy.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use voxfeed_io::{Axes, Block, DataType, Reader, Volume, Writer};

/// A folder that holds `in.zarr`: 2 × 2 × 2 bytes, 10 to 80.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let (folder, shape) = (TempDir::new().unwrap(), [1, 2, 2, 2]);
        let mut writer =
            Writer::create(folder.path().join("in.zarr"), Axes::Zyx, shape, DataType::U8).unwrap();
        writer.write(Block::new([0; 4], shape), &[10, 20, 30, 40, 50, 60, 70, 80]).unwrap();
        writer.finish().unwrap();
        Self(folder)
    }

    /// Standard output, or standard error if the command failed in good order.
    fn run(&self, line: &str) -> Result<String, String> {
        let output = Command::new(env!("CARGO_BIN_EXE_voxfeed"))
            .args(line.split(' '))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert!(
            matches!(output.status.code(), Some(0..=2)) && !stderr.contains("panicked"),
            "{line}: {stderr}"
        );
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }

    fn read(&self, flags: &str) -> Vec<u8> {
        self.run(&format!("read in.zarr -o out.npy {flags}")).unwrap();
        let volume = Volume::open(self.0.path().join("out.npy")).unwrap();
        Reader::builder().build().unwrap().read(&volume, volume.info().bounds()).unwrap()
    }

    /// Every file and folder, with the files' bytes.
    fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut contents, mut pending) = (BTreeMap::new(), vec![self.0.path().to_owned()]);
        while let Some(path) = pending.pop() {
            pending.extend(path.read_dir().into_iter().flatten().map(|it| it.unwrap().path()));
            contents.insert(path.clone(), fs::read(path).unwrap_or_default());
        }
        contents
    }

    /// Checks that a command fails for `cause`, and changes nothing.
    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) {
        let before = self.contents();
        let error = self.run(line).expect_err(line);
        assert!(error.contains(cause), "{line}: {error}");
        assert!(self.contents() == before, "{line} changed the folder");
    }
}

#[test]
fn doctor_checks_the_cpu() {
    let report = Folder::new().run("doctor").unwrap();
    assert!(
        report.lines().any(|line| line.starts_with("cpu: ") && line.ends_with("self-check ok")),
        "{report}"
    );
}

#[test]
fn info_speaks_json_and_text() {
    let folder = Folder::new();
    let info: Value = serde_json::from_str(&folder.run("info in.zarr --json").unwrap()).unwrap();
    assert_eq!(
        [&info["shape"], &info["dtype"], &info["chunks"]],
        [&json!([2, 2, 2]), &json!("uint8"), &json!([2, 2, 2])]
    );
    assert!(folder.run("info in.zarr").unwrap().contains("bytes,zstd"));
}

#[test]
fn lists_may_start_with_a_minus() {
    let folder = Folder::new();
    assert_eq!(folder.read("--origin -1,1,0 --shape 2,1,3"), [0, 0, 0, 30, 40, 0]);
    let backwards = "--origin 0.75,0,0 --shape 2,1,1 --axes -0.5,0,0,0,1,0,0,0,1";
    assert_eq!(folder.read(backwards), bytemuck::cast_slice::<f32, u8>(&[40.0, 20.0]));
    assert_eq!(folder.read(&format!("{backwards} --interpolation nearest")), [50, 10]);
}

#[test]
fn bad_input_names_its_cause_and_leaves_no_output() {
    let folder = Folder::new();
    let refuses =
        |arguments: &str, cause| folder.refuses(&format!("read -o out.npy {arguments}"), cause);
    refuses("missing.zarr", "missing.zarr");
    refuses("in.zarr --level 1", "no level 1");
    refuses("in.zarr --device cuda:63", "cuda:63");
    refuses("in.zarr --device gpu", "expected auto, cpu, cuda or cuda:N");
    refuses("in.zarr --shape 2,2", "--shape needs 3 numbers");
    refuses("in.zarr --shape -2,2,2", "\"-2\"");
    refuses("in.zarr --shape 100000,100000,100000", "limit");
    refuses("in.zarr --shape 2,2,2 --origin 0.5,0,0", "needs --axes");
    refuses("in.zarr --shape 2,2,2 --axes 1,0,0,1", "--axes needs 9 numbers");
    refuses("in.zarr --shape 2,2,2 --axes NaN,0,0,0,1,0,0,0,1", "--axes holds NaN");
    refuses("in.zarr --time 1", "no time point 1");
    refuses("in.zarr --channels 1", "channel");
    refuses("in.zarr --disk-cache-size 1G", "--disk-cache <DIR>");
    refuses("in.zarr --disk-cache cache --disk-cache-size lots", "such as 500MiB");
    refuses("in.zarr --layers 3", "--surface");
    refuses("in.zarr --surface missing.tifxyz", "missing.tifxyz");
    refuses("in.zarr --surface missing.tifxyz --layers 0", "--layers");
    refuses("in.zarr --surface missing.tifxyz --layer-step inf", "--layer-step holds inf");

    fs::write(folder.0.path().join("in.zarr/c/0/0/0"), b"junk").unwrap();
    refuses("in.zarr", "chunk c/0/0/0");
    refuses("in.zarr --shape 2,2,2 --axes 1,0,0,0,1,0,0,0,1", "chunk c/0/0/0");
}

#[test]
fn a_format_refuses_what_it_cannot_hold() {
    let folder = Folder::new();
    let five_channels = folder.0.path().join("five.zarr");
    Writer::create(five_channels, Axes::Cyx, [5, 1, 2, 2], DataType::U8).unwrap().finish().unwrap();
    folder.run("read in.zarr -o floats.npy --shape 1,2,2 --axes 1,0,0,0,1,0,0,0,1").unwrap();

    folder.refuses("convert in.zarr out.png", "not 2 slices");
    folder.refuses("convert floats.npy out.png", "not float32");
    folder.refuses("convert five.zarr out.png", "1 to 4 channels, not 5");
    folder.refuses("read in.zarr -o out.png --shape 1,50000,50000", "limit of 2 GiB");
    folder.refuses("read in.zarr -o out.png --shape 1,0,2", "empty shape");
    folder.refuses("read in.zarr -o out.tif --shape 0,2,2", "empty shape");
    folder.refuses("read in.zarr -o out.tif --shape 1048577,1,1", "2^20 pages");
    folder.refuses("convert in.zarr out.jpg", "unknown output format");
}

#[test]
fn a_failed_conversion_leaves_what_was_there() {
    let folder = Folder::new();
    folder.run("convert in.zarr out.zarr").unwrap();
    folder.run("read in.zarr -o floats.npy --shape 1,2,2 --axes 1,0,0,0,1,0,0,0,1").unwrap();

    folder.refuses("convert floats.npy out.zarr --labels", "labels must be integers");
    folder.refuses("convert in.zarr out.zarr --levels 0", "1 to 2 levels, not 0");
    folder.refuses("convert in.zarr out.zarr --levels 3", "1 to 2 levels, not 3");
    folder.refuses("convert in.zarr out.tif --levels 2", "only .zarr");
    folder.refuses("convert in.zarr missing/out.zarr", "missing: there is no such folder");
    fs::write(folder.0.path().join("in.zarr/c/0/0/0"), b"junk").unwrap();
    folder.refuses("convert in.zarr out.zarr", "chunk c/0/0/0");
    folder.refuses("convert in.zarr out.tif", "chunk c/0/0/0");
}

#[test]
fn only_an_untouched_output_is_replaced() {
    let folder = Folder::new();
    let out = folder.0.path().join("out.zarr");
    folder.run("read in.zarr -o out.zarr").unwrap();
    folder.run("convert in.zarr out.zarr --levels 2").unwrap();
    assert!(out.join("1").exists());
    folder.run("convert in.zarr out.zarr/").unwrap();
    assert!(!out.join("1").exists());

    for addition in ["labels", "1", "0/notes", "0/c/0/notes"] {
        fs::create_dir(out.join(addition)).unwrap();
        folder.refuses("convert in.zarr out.zarr", &format!("also holds out.zarr/{addition}"));
        fs::remove_dir(out.join(addition)).unwrap();
    }
    let mut group: Value =
        serde_json::from_slice(&fs::read(out.join("zarr.json")).unwrap()).unwrap();
    group["attributes"]["ome"]["omero"] = json!({ "channels": [] });
    fs::write(out.join("zarr.json"), group.to_string()).unwrap();
    folder.refuses("convert in.zarr out.zarr", "not replaced");
}

#[test]
fn the_input_is_never_written_over() {
    let folder = Folder::new();
    folder.run("convert in.zarr image.zarr").unwrap();
    folder.run("convert in.zarr in.npy").unwrap();
    let refuses = |line| folder.refuses(line, "would change the input");
    refuses("convert in.zarr in.zarr");
    refuses("convert in.zarr ./image.zarr/../in.zarr/");
    refuses("convert in.zarr in.zarr/c/out.zarr");
    refuses("convert image.zarr image.zarr");
    refuses("convert image.zarr image.zarr/out.tif");
    refuses("convert image.zarr/0 image.zarr");
    refuses("read in.npy -o in.npy --shape 1,1,1");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("in.zarr", folder.0.path().join("link.zarr")).unwrap();
        refuses("convert link.zarr in.zarr");
        refuses("convert in.zarr link.zarr");
    }
}

#[test]
fn label_and_mesh_name_what_they_refuse() {
    let folder = Folder::new();
    let flat = folder.0.path().join("flat.zarr");
    Writer::create(flat, Axes::Cyx, [2, 1, 2, 2], DataType::U8).unwrap().finish().unwrap();

    folder.refuses("label in.zarr -o out.npy --connectivity 8", "not 8 in 3D");
    folder.refuses("label in.zarr -o out.npy --threshold nan", "not NaN");
    folder.refuses("label in.zarr -o out.npy --sparse --multi-label", "cannot be used with");
    folder.refuses("label flat.zarr -o out.npy --sparse", "one channel, not 2");
    folder.refuses("label in.zarr -o out.npy --stats out.npy", "apart from OUT");
    folder.refuses("label in.zarr -o out.npy --stats flat.zarr/../out.npy", "apart from OUT");
    folder.refuses("label in.zarr -o out.npy --stats new/", "it is a folder");
    folder.refuses("label in.zarr -o out.npy --stats missing/s.csv", "no such folder");
    folder.refuses("label in.zarr -o out.npy --stats in.zarr/s.csv", "would change the input");
    folder.refuses("label in.zarr -o in.zarr", "would change the input");
    folder.refuses("mesh in.zarr --iso inf -o out.ply", "must be finite");
    folder.refuses("mesh in.zarr --iso 1 -o out.stl", ".ply or .obj");
    folder.refuses("mesh flat.zarr --iso 1 -o out.ply", "needs a 3D array");

    fs::write(folder.0.path().join("in.zarr/c/0/0/0"), b"junk").unwrap();
    folder.refuses("label in.zarr -o out.npy --stats s.csv", "chunk c/0/0/0");
    folder.refuses("label in.zarr -o out.zarr --sparse", "chunk c/0/0/0");
    folder.refuses("mesh in.zarr --iso 1 -o out.obj", "chunk c/0/0/0");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "Zsh", "fish"] {
        let script = Folder::new().run(&format!("completions {shell}")).unwrap();
        assert!(script.contains("preview") && script.contains("skip-failures"), "{shell}");
    }
}
