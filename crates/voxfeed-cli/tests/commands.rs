//! The command line's contract. tests/python compares its results with zarr-python and SciPy.

use std::{fs, process::Command};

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
    let refuses = |arguments: &str, cause: &str| {
        let error = folder.run(&format!("read -o out.npy {arguments}")).unwrap_err();
        assert!(error.contains(cause), "{arguments}: {error}");
        assert_eq!(folder.0.path().read_dir().unwrap().count(), 1, "{arguments}");
    };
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

    fs::write(folder.0.path().join("in.zarr/c/0/0/0"), b"junk").unwrap();
    refuses("in.zarr", "chunk c/0/0/0");
    refuses("in.zarr --shape 2,2,2 --axes 1,0,0,0,1,0,0,0,1", "chunk c/0/0/0");
}
